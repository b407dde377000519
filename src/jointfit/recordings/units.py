"""The units in which windows are held out: groups or chains, or blocks of them if they are few."""

import numpy as np

from jointfit.recordings.overlaps import NEARLY_ONE, chains, components

# A class in fewer of the user's groups than this cannot spare one.
FEWEST_GROUPS = 3
# Nor can it spare a chain that has more than this share of its rows.
MOST_SHARE = 0.25
# Groups interleave if more than this share of the overlaps between neighbours joins two of them.
MOST_CROSSINGS = 0.25
# All rows make this many blocks, unless a block would then be shorter than so many windows: the
# windows around a held-out block are not trained on. Yet each of five folds gets one of each unit.
BLOCKS, BLOCK_WINDOWS, FEWEST_BLOCKS = 100, 4, 5
# A unit that spans fewer window lengths than this stays whole.
SHORTEST = 3


def window_units(
    units: np.ndarray, starts: np.ndarray | None, classes: np.ndarray | None, are_groups: bool
) -> np.ndarray:
    """Return the units of windows, given their groups or else their copies.

    `starts` are those of `find_starts`, and `classes` are numbered from zero. Rows of different
    units may still overlap where a group or a block ends, so a split needs `starts` too.
    """
    if starts is None and not are_groups:
        return units
    starts = np.arange(len(units), dtype=float) if starts is None else starts
    classes = np.zeros_like(units) if classes is None else classes
    if are_groups and not _interleave(units, starts):
        return _in_blocks(units, starts, _are_too_few(units, classes))
    joined = components(units, len(units) + chains(starts), 2 * len(units))[units]
    units = np.unique(joined, return_inverse=True)[1]
    unit, kind, size = _pairs(units, classes)
    is_large = np.bincount(unit, size > MOST_SHARE * np.bincount(classes)[kind]) > 0
    return _in_blocks(units, starts, is_large)


def _interleave(groups: np.ndarray, starts: np.ndarray) -> bool:
    order = np.argsort(starts, kind="stable")
    crosses = (np.diff(groups[order]) != 0)[np.diff(starts[order]) < NEARLY_ONE]
    return bool(crosses.sum() > MOST_CROSSINGS * len(crosses))


def _pairs(units: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the unit, the class and the number of rows of each pair of them that occurs."""
    pairs, size = np.unique(units * (classes.max() + 1) + classes, return_counts=True)
    return *np.divmod(pairs, classes.max() + 1), size


def _are_too_few(groups: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Mark the groups that are to be cut, since holding out whole ones would not work."""
    group, kind, _ = _pairs(groups, classes)
    homes = np.bincount(kind)[kind]
    is_scarce = np.bincount(group, homes >= FEWEST_GROUPS) == 0
    # The only group of a class is never held out, which matters if that is true of most rows.
    is_needed = np.bincount(group, homes == 1) > 0
    return is_scarce | (is_needed & (is_needed[groups].mean() > 0.5))


def _in_blocks(units: np.ndarray, starts: np.ndarray, is_cut: np.ndarray) -> np.ndarray:
    """Cut the marked units into blocks that are contiguous in time."""
    order, sizes = np.lexsort([starts, units]), np.bincount(units)
    unit, first = units[order], np.cumsum(sizes) - sizes
    # Time within a unit is counted in window lengths, without the gaps between its chains.
    time = np.cumsum(np.clip(np.diff(starts[order], prepend=0), 0, 1))
    time -= time[first][unit]
    spans = time[first + sizes - 1] + 1
    counts = np.minimum(spans // BLOCK_WINDOWS, BLOCKS * sizes // len(units))
    counts = np.where(is_cut & (spans >= SHORTEST), np.maximum(counts, FEWEST_BLOCKS), 1)
    block = np.minimum(time / np.maximum(spans - 1, 1)[unit] * counts[unit], counts[unit] - 1)
    numbers = np.empty_like(units)
    numbers[order] = (np.cumsum(counts) - counts)[unit] + block.astype(int)
    return np.unique(numbers, return_inverse=True)[1]
