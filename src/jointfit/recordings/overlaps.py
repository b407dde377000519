"""Which windows share samples, found from their values alone.

Each row is known by its first *phrase*: its first few changes of value. A row that holds another's
first phrase, and agrees with it from there to its own end, is followed by that row. Time is linear
in the size of X, which is read in pieces, and memory is linear in the rows.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jointfit.rows import fetched

# The numbers of changes in a phrase. Each is twice that of two places before.
SIZES = np.array([2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64])
# A size tells rows apart if at most this share of them begin as another does. Phrases are twice as
# long as that, which about squares the chance of a match.
MOST_ALIKE = 0.01
PIECE_VALUES, RANGES_A_PHRASE = 2**18, 16
# Starts are multiples of one frame, so a gap above this is a whole window.
NEARLY_ONE = 1 - 1e-6


def find_starts(X: Any) -> np.ndarray | None:
    """Return each window's start on one line of time, in window lengths, or None if none overlap.

    Two rows overlap where their starts are less than 1 apart. X is (rows, frames, channels) or, if
    its last axis is the longer, perhaps (rows, channels, frames).
    """
    if not holds_windows(X):
        return None
    readings = [
        (X.shape[axis], *_links(X, axis)) for axis in range(1, 2 + (X.shape[2] > X.shape[1]))
    ]
    length, following, shifts = max(readings, key=lambda reading: np.count_nonzero(reading[2]))
    if (following == np.arange(X.shape[0])).all():
        return None
    return _laid_out(following, shifts, length) / length


def holds_windows(X: Any) -> bool:
    """Whether X is an array of numbers with three axes."""
    shape = getattr(X, "shape", ())
    return (
        len(shape) == 3 and 0 not in shape and np.asarray(fetched(X[:1, ...])).dtype.kind in "biuf"
    )


def chains(starts: np.ndarray) -> np.ndarray:
    """Number the runs of rows that overlap, each the next."""
    order = np.argsort(starts, kind="stable")
    chain = np.empty(len(starts), int)
    chain[order] = np.cumsum(np.diff(starts[order], prepend=starts[order[0]]) > NEARLY_ONE)
    return chain


def overlapping(starts: np.ndarray | None, chosen: np.ndarray) -> np.ndarray:
    """Mark the rows of the mask `chosen`, and all that overlap one of them."""
    if starts is None:
        return chosen
    others = np.sort(starts[chosen])
    before, after = np.searchsorted(others, [starts - NEARLY_ONE, starts + NEARLY_ONE])
    return after > before


def components(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    """Number the connected parts of a graph of `count` nodes with these edges."""
    graph = sparse.coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return connected_components(graph, directed=False)[1].astype(int)


def _links(X: Any, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the row that follows each, or else itself, and by how many frames along `axis`."""
    from jointfit.recordings import kernels

    every = np.arange(X.shape[0])
    powers = np.cumprod(np.r_[np.uint64(1), np.full(X.shape[axis], kernels.BASE)])
    parts = (kernels.first_phrases(_words(X, at, axis), powers, SIZES) for at in _pieces(X, every))
    wholes, offsets, phrases = map(np.concatenate, zip(*parts, strict=True))
    distinct = np.unique(wholes, return_index=True)[1]
    following, shifts, unsettled = every.copy(), np.zeros_like(every), every
    # A match by chance hides a row's true one, so such rows try again with longer phrases.
    for at in range(_telling_size(phrases[distinct], offsets[distinct]) + 2, len(SIZES), 2):
        table, mistaken = _table(phrases[:, at], offsets), [every[:0]]
        for index in _pieces(X, unsettled):
            words = _words(X, index, axis)
            other, shift = kernels.first_matches(words, index, powers, SIZES[at], table).T
            if not (found := other >= 0).any():
                continue
            index, other, shift = index[found], other[found], shift[found]
            agree = _agree(words[found], _words(X, other, axis), shift)
            following[index[agree]], shifts[index[agree]] = other[agree], shift[agree]
            mistaken.append(index[~agree])
        if not len(unsettled := np.concatenate(mistaken)):
            break
    return following, shifts


def _pieces(X: Any, index: np.ndarray) -> Iterator[np.ndarray]:
    size = max(PIECE_VALUES // (X.shape[1] * X.shape[2]), 1)
    return (index[first : first + size] for first in range(0, len(index), size))


def _words(X: Any, index: np.ndarray, axis: int) -> np.ndarray:
    """Return the bits of some rows as doubles, with the frames second. NaN then equals itself."""
    rows = np.asarray(fetched(X[index])).swapaxes(1, axis)
    return np.ascontiguousarray(rows, np.float64).view(np.uint64)


def _telling_size(phrases: np.ndarray, offsets: np.ndarray) -> int:
    """Return the place in `SIZES` of the shortest beginning by which distinct rows differ."""
    for at, column in enumerate(phrases.T):
        beginnings = (column + offsets.astype(np.uint64))[column > 0]
        if len(np.unique(beginnings)) >= (1 - MOST_ALIKE) * len(beginnings):
            return at
    return len(SIZES)


def _table(phrases: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, ...]:
    """Index the rows by their phrases. Of those that share one, the latest to start has it."""
    order = np.argsort(offsets, kind="stable")
    order = order[phrases[order] > 0]
    phrases, first = np.unique(phrases[order], return_index=True)
    n_ranges = RANGES_A_PHRASE * len(phrases) + 1
    ranges = ((phrases >> 32) * n_ranges >> 32).astype(int)
    bounds = np.cumsum(np.bincount(ranges + 1, minlength=n_ranges + 1), dtype=np.int32)
    return phrases, order[first], offsets[order[first]], bounds


def _agree(earlier: np.ndarray, later: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Mark the pairs of rows that are equal wherever they overlap."""
    agree, length = np.empty(len(shifts), bool), earlier.shape[1]
    for shift in np.unique(shifts):
        at = shifts == shift
        agree[at] = (earlier[at, shift:] == later[at, : length - shift]).all(axis=(1, 2))
    return agree


def _laid_out(following: np.ndarray, shifts: np.ndarray, length: int) -> np.ndarray:
    """Return each row's first frame, with the chains one after another as their rows first come."""
    every = np.arange(len(following))
    chain = components(every, following, len(every))
    # Every chain ends in a circle: of its last row alone, or of several if the signal repeats.
    _, first = np.unique(chain, return_index=True)
    last = _followed(following, np.zeros_like(shifts))[0][first]
    following, shifts = following.copy(), shifts.copy()
    following[last], shifts[last] = last, 0
    before_last = _followed(following, shifts)[1]
    spans = np.zeros(len(first), int)
    np.maximum.at(spans, chain, before_last)
    return (np.cumsum(spans + length) - length)[chain] - before_last


def _followed(following: np.ndarray, shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each row leads after more steps than there are rows, and their total shift."""
    for _ in range(len(following).bit_length()):
        following, shifts = following[following], shifts + shifts[following]
    return following, shifts
