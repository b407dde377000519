"""Which windows share samples, found from their values alone.

Each row is known by its first *phrase*: its first few changes of value. A row that holds another's
first phrase, and agrees with it from there to its own end, is followed by that row. Time is linear
in the size of X, which is read in three passes as a rule, and memory is linear in the rows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jointfit.rows import Block, Rows, to_host

# The numbers of changes in a phrase. Each is twice that of two places before.
SIZES = np.array([2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64])
# A size tells rows apart if at most this share of them begin as another does. Phrases are twice as
# long as that, which about squares the chance of a match.
MOST_ALIKE = 0.01
PIECE_VALUES, RANGES_A_PHRASE = 2**18, 16
# Starts are multiples of one frame, so a gap above this is a whole window.
NEARLY_ONE = 1 - 1e-6


def find_starts(X: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    """Return each window's start on one line of time, in window lengths, or None if none overlap.

    Two rows overlap where their starts are less than 1 apart. X is an array or `Rows`, whose rows
    may be flat. `shape` is (frames, channels) or, if the second is larger, perhaps the reverse.
    """
    rows = X if isinstance(X, Rows) else Rows(X.reshape(len(X), -1))
    axes = (1, 2) if shape[1] > shape[0] else (1,)
    readings = [(shape[axis - 1], *_Reading(rows, shape, axis).links()) for axis in axes]
    length, following, shifts = max(readings, key=lambda reading: np.count_nonzero(reading[2]))
    if (following == np.arange(len(rows))).all():
        return None
    return _laid_out(following, shifts, length) / length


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


@dataclass(frozen=True)
class _Reading:
    """Rows of this `shape`, with their frames along `axis` of (rows, *shape)."""

    rows: Rows
    shape: tuple[int, ...]
    axis: int

    def links(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the row that follows each, or else itself, and by how many frames."""
        from jointfit.recordings import kernels

        every, length = np.arange(len(self.rows)), self.shape[self.axis - 1]
        powers = np.cumprod(np.r_[np.uint64(1), np.full(length, kernels.BASE)])
        wholes, offsets, phrases = self._map(kernels.first_phrases, every, (), powers, SIZES)
        distinct = np.unique(wholes, return_index=True)[1]
        following, shifts, index = every.copy(), np.zeros_like(every), every
        # A match by chance hides a row's true one, so such rows try again with longer phrases.
        for at in range(_telling_size(phrases[distinct], offsets[distinct]) + 2, len(SIZES), 2):
            table = _table(phrases[:, at], offsets)
            other, shift, tail = self._map(
                kernels.first_matches, index, (index,), powers, SIZES[at], table
            )
            if not len(found := np.argsort(other)[np.count_nonzero(other < 0) :]):
                break
            index, other, shift = index[found], other[found], shift[found]
            agree = tail[found] == self._map(kernels.heads, other, (length - shift,))[0]
            following[index[agree]], shifts[index[agree]] = other[agree], shift[agree]
            if not len(index := np.sort(index[~agree])):
                break
        return following, shifts

    def _map(self, kernel: Any, index: np.ndarray, each: tuple, *shared: Any) -> list[Any]:
        """Run a kernel on the rows of the sorted `index`, with their entries of `each`."""
        shape, axis, size = self.shape, self.axis, max(PIECE_VALUES // self.rows.n_features, 1)

        def of_block(block: Block) -> list[Any]:
            first, end = np.searchsorted(index, [block.start, block.start + len(block)])
            X, results = to_host(block.raw), []
            for piece in (slice(at, min(at + size, end)) for at in range(first, end, size)):
                frames = X[index[piece] - block.start].reshape(-1, *shape).swapaxes(1, axis)
                words = np.ascontiguousarray(frames, np.float64).view(np.uint64)
                results.append(kernel(words, *(entries[piece] for entries in each), *shared))
            return results

        pieces = [piece for pieces in self.rows.map_list(of_block) for piece in pieces]
        return [np.concatenate(parts) for parts in zip(*pieces, strict=True)]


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
