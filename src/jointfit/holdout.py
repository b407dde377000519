"""The one way in which rows are held out, and in which their evidence is counted.

The unit of evidence is not the row. Rows of one group, and copies of one row, form a *unit*: they
stay on one side of every split, and count once. A rare class has only as much evidence as it has
units. `strata` is a vector of classes, a 0/1 matrix of labels, or None for numbers.

Windows that overlap form units too. Where they have `starts`, as in `recordings.overlaps`, a split
trains on no window that overlaps a held-out one.
"""

from collections.abc import Iterable
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from jointfit.recordings.overlaps import find_starts, overlapping
from jointfit.recordings.units import window_units
from jointfit.rows import Array, Block, Rows, fetched, namespace
from jointfit.rows.summaries import fingerprints

# More rows than this sharpen a judgement little, and are better spent on training.
MOST_HELD_ROWS = 20_000
# Copies are put down to chance unless they are this many times as common as it predicts.
CHANCE_FACTOR = 30.0
# A unit outside the largest class tells as much as this many units of a balanced problem.
RARE_WORTH = 4.0
MOST_CLASSES_OF_ONE = 1000
# Copies are sought in so many values at a time, as doubles.
KEY_VALUES = 2**19


class Split(NamedTuple):
    """The sorted positions of the rows to train on, and of those to hold out."""

    train: np.ndarray
    test: np.ndarray


def find_units(X: Any, y: Any, groups: Any = None) -> np.ndarray:
    """Number each row's unit: its group if there are any, or else its copies (equal X and y).

    X is anything that a pipeline takes, or `Rows`. Copies that chance explains, as it does among
    a few discrete columns, are independent draws and so units of their own.
    """
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
    if groups is not None:
        if (groups := np.asarray(fetched(groups))).shape != (n_rows,):
            raise ValueError(
                f"groups has {groups.size} entries for {n_rows} rows. Pass one for each."
            )
        return _codes(groups)
    halves = _half_keys(X)
    same = _codes(halves @ [1, np.e])
    if same.max() + 1 == n_rows or _is_chance(same, halves):
        return np.arange(n_rows)
    return same if y is None else _codes(same * np.pi + _half_keys(y) @ [1, np.e])


def find_units_and_starts(
    X: Any, y: Any, groups: Any, classify: bool, shape: tuple[int, ...] = ()
) -> tuple[np.ndarray, np.ndarray | None]:
    """The same, for an X that may hold windows. Return also their starts, if some overlap.

    `shape` is that of a row before it was flattened.
    """
    units, shape = find_units(X, y, groups), X.shape[1:] if getattr(X, "ndim", 0) > 2 else shape
    is_numeric = isinstance(X, Rows) or (isinstance(X, np.ndarray) and X.dtype.kind in "biuf")
    if len(shape) != 2 or not is_numeric or prod(shape) != prod(X.shape[1:]):
        return units, None
    starts, classes = find_starts(X, shape), _codes(y) if classify and y.ndim == 1 else None
    return window_units(units, starts, classes, groups is not None), starts


def _is_chance(same: np.ndarray, halves: np.ndarray) -> bool:
    """Whether rows agree about as often as distinct rows that agree on each half would predict."""
    distinct = halves[np.unique(same, return_index=True)[1]]
    expected = np.prod([np.sum((np.bincount(_codes(key)) / len(key)) ** 2) for key in distinct.T])
    counts = np.bincount(same).astype(float)
    return bool(counts @ (counts - 1) / len(same) ** 2 <= CHANCE_FACTOR * expected)


def _half_keys(X: Any) -> np.ndarray:
    """Return two numbers for each row, which tell apart its left and its right columns."""
    if hasattr(X, "columns") and all(
        isinstance(one, np.dtype) and one.kind == "f" for one in getattr(X, "dtypes", [None])
    ):
        X = np.asarray(X)
    elif hasattr(X, "columns"):
        columns = (np.asarray(_safe_indexing(X, j, axis=1)) for j in range(X.shape[1]))
        X = np.column_stack([*map(_codes, columns)] or [np.zeros(len(X))])
    elif sparse.issparse(X):
        X = sparse.csr_array(X)
    elif not isinstance(X, Rows):
        X = X if isinstance(X, np.ndarray) else np.fromiter(map(str, X), object)
        X = X.reshape(len(X), -1)
        X = X if X.dtype.kind in "biuf" else np.column_stack([*map(_codes, X.T)])
    size = None if sparse.issparse(X) else KEY_VALUES // max(X.shape[1], 1) + 1
    rows, cut = X if isinstance(X, Rows) else Rows(X, block_rows=size), X.shape[1] // 2

    def keys(block: Block) -> Array:
        X, xp = block.X, namespace(block.weight)
        if sparse.issparse(X):
            X = sparse.csr_array((np.nan_to_num(X.data, nan=np.e), X.indices, X.indptr), X.shape)
        else:
            X = xp.where(xp.isfinite(X), X, np.e)
        right = fingerprints(X[:, cut:])
        return xp.stack([fingerprints(X[:, :cut]) if cut else right, right], axis=1)

    return rows.collect(keys)


def _codes(values: np.ndarray) -> np.ndarray:
    """Number the distinct values from zero. Those that may not sort go by their text."""
    if values.dtype != object:
        return np.unique(values, return_inverse=True)[1]
    seen: dict[str, int] = {}
    return np.array([seen.setdefault(str(value), len(seen)) for value in values])


def count_evidence(units: np.ndarray, strata: Any = None, weight: Any = None) -> float:
    """Return the number of independent rows, of equal weight and balanced classes, that match."""
    if not len(units):
        return 0.0
    totals = np.bincount(units, weight).astype(float)
    count = float(totals.sum() ** 2 / (totals @ totals))  # Kish's effective sample size
    if strata is None or strata.ndim > 1:
        return count
    classes = _codes(strata)
    pairs = np.unique(units * (classes.max() + 1) + classes)
    sizes = np.bincount(pairs % (classes.max() + 1))
    return min(count, RARE_WORTH * float(sizes.sum() - sizes.max()))


def is_imbalanced(strata: Any) -> bool:
    """Return whether one class is so common that the rows of the others limit the evidence."""
    return strata is not None and count_evidence(np.arange(len(strata)), strata) < len(strata)


def random_split(
    units: np.ndarray, strata: Any, fraction: float, seed: int, starts: np.ndarray | None = None
) -> Split:
    """Hold out this fraction of the units of each class, but never a whole class or label."""
    fraction = min(fraction, MOST_HELD_ROWS / len(units))
    place = _places(units, strata, seed)
    is_held = np.diff(np.floor(fraction * np.arange(place.max() + 2) + 0.5)) > 0
    is_held[-1] |= len(is_held) < len(units) and not is_held.any()
    return _split(is_held[place], place, strata, starts)


def random_folds(
    units: np.ndarray, strata: Any, n_folds: int, seed: int, starts: np.ndarray | None = None
) -> list[Split]:
    """Return such splits, whose held-out rows do not overlap. None of them is empty."""
    place = _places(units, strata, seed)
    splits = (_split(place % n_folds == fold, place, strata, starts) for fold in range(n_folds))
    return [split for split in splits if len(split.test)]


def enough_splits(
    splits: Iterable[Split], enough: float, units: np.ndarray, strata: Any, weight: Any = None
) -> list[Split]:
    """Return the first splits, as many as hold out `enough` evidence, or else all."""
    chosen, total = [], 0.0
    for split in splits:
        chosen.append(split)
        held = (None if part is None else part[split.test] for part in (strata, weight))
        if (total := total + count_evidence(units[split.test], *held)) >= enough:
            break
    return chosen


def _places(units: np.ndarray, strata: Any, seed: int) -> np.ndarray:
    """Return each row's unit's place in a random order that is sorted by its rarest class."""
    _, first, units = np.unique(units, return_index=True, return_inverse=True)
    units = np.argsort(np.argsort(first))[units]  # numbered as they come, whatever they were called
    order = np.random.default_rng(seed).permutation(units.max() + 1)
    if strata is not None and strata.ndim == 1:
        classes, stratum = _codes(strata), np.zeros(len(order), int)
        common_first = np.argsort(-np.bincount(classes)[classes], kind="stable")
        stratum[units[common_first]] = classes[common_first]  # the last assignment stays
        order = order[np.argsort(stratum[order], kind="stable")]
    return np.argsort(order)[units]


def _split(is_held: np.ndarray, place: np.ndarray, strata: Any, starts: np.ndarray | None) -> Split:
    """Return the split, after a unit of each class or label that it would lack has gone back."""
    strata = np.zeros(len(place)) if strata is None else strata
    is_barred = overlapping(starts, is_held)
    order = np.argsort(1 * is_barred + is_held, kind="stable")
    needed = order[representatives(strata[order])]
    goes_back = np.isin(place, place[needed[is_held[needed]]])
    goes_back[needed] = True
    is_held = is_held & ~overlapping(starts, goes_back)
    return Split(np.flatnonzero(~overlapping(starts, is_held)), np.flatnonzero(is_held))


def representatives(strata: Array) -> np.ndarray:
    """Return the first row of each class, or the first with and without each label."""
    if strata.ndim == 1:
        return np.unique(strata, return_index=True)[1]
    return np.union1d(strata.argmax(axis=0), strata.argmin(axis=0))


class Gain(NamedTuple):
    """How much less one model loses than another on held-out rows. Splits add up by `pooled`.

    `total` is a weighted sum over the rows, and `variance` is what it would have if each unit's
    share had a random sign, and if one more of the heaviest units had differed as much as any did.
    """

    total: float
    variance: float
    weight: float
    mistakes: float = 0.0
    """The same sum for wrong answers."""

    @classmethod
    def of(cls, differences: np.ndarray, units: np.ndarray, weight: np.ndarray) -> Self:
        sums, sizes = (np.bincount(_codes(units), part) for part in (weight * differences, weight))
        # The few heavy units of a rare class may agree by luck, which says nothing of the next one.
        unseen = (sizes.max() ** 2 - sizes.mean() ** 2) * np.max(
            (sums / np.maximum(sizes, 1e-300)) ** 2
        )
        return cls(float(sums.sum()), float(sums @ sums + max(unseen, 0)), float(weight.sum()))

    @classmethod
    def pooled(cls, gains: Iterable["Gain"]) -> Self:
        return cls(*map(float, np.sum([*gains], axis=0)))

    def exceeds(self, standard_errors: float) -> bool:
        return bool(self.total > (standard_errors and standard_errors * np.sqrt(self.variance)))

    def is_clear(self, standard_errors: float) -> bool:
        """The same, and better calibration alone must not buy more mistakes."""
        return self.exceeds(standard_errors) and self.mistakes >= -1e-12 * self.weight


def check_not_identifiers(y: np.ndarray, choosing: str, remedy: str) -> None:
    """Raise if there are too many classes of one row for held-out rows to choose anything."""
    sizes = np.bincount(_codes(y))
    if len(sizes) > MOST_CLASSES_OF_ONE and np.mean(sizes == 1) > 0.5:
        raise ValueError(
            f"y has {len(sizes):,} classes, {np.sum(sizes == 1):,} of them with one row, so it "
            f"looks like an identifier, and held-out rows cannot choose {choosing}. Check that "
            f"the target is the right column, use a regressor if it is a quantity, or {remedy}."
        )
