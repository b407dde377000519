"""Hashes of the stretches of a window. Importing this module imports Numba.

`words` holds the bits of each value as a double, as (rows, frames, channels). A *phrase* of k
changes runs from the frame before one change of value to the k-th, so that silence is never one.
"""

import numpy as np

from jointfit.compiler import compiled

BASE, MIXER, HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93), np.uint64(32)


@compiled
def _scan(row: np.ndarray, prefixes: np.ndarray, changes: np.ndarray) -> int:
    """Fill in the hashes of the row's prefixes, and the frames that change. Return how many do."""
    count, previous = 0, np.uint64(0)
    for frame in range(row.shape[0]):
        code = BASE
        for channel in range(row.shape[1]):
            # Whole numbers differ only in a float's high bits, which a product would lose.
            word = row[frame, channel]
            code = (code ^ word ^ (word >> HALF)) * MIXER
            code ^= code >> HALF
        prefixes[frame + 1] = prefixes[frame] * BASE + code
        changes[count] = frame
        count += frame > 0 and code != previous
        previous = code
    return count


@compiled
def first_phrases(
    words: np.ndarray, powers: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's hash, its first change, and its first phrase of each size, or else 0."""
    n_rows, n_frames, _ = words.shape
    wholes, offsets = np.empty(n_rows, np.uint64), np.zeros(n_rows, np.int64)
    phrases = np.zeros((n_rows, len(sizes)), np.uint64)
    prefixes, changes = np.zeros(n_frames + 1, np.uint64), np.zeros(n_frames, np.int64)
    for i in range(n_rows):
        count = _scan(words[i], prefixes, changes)
        wholes[i], offsets[i] = prefixes[n_frames], changes[0]
        for at in range(len(sizes)):
            if sizes[at] <= count:
                first, end = changes[0] - 1, changes[sizes[at] - 1] + 1
                phrases[i, at] = prefixes[end] - prefixes[first] * powers[end - first]
    return wholes, offsets, phrases


@compiled
def first_matches(
    words: np.ndarray,
    index: np.ndarray,
    powers: np.ndarray,
    size: int,
    table: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return for each row another whose first phrase it holds, its shift, and the overlap's hash.

    `index` numbers the rows. `table` has sorted phrases, their rows, those rows' first changes, and
    where each of many equal ranges of hashes begins among the phrases. Without a match, the
    other row is -1.
    """
    phrases, owners, offsets, bounds = table
    n_rows, n_frames, _ = words.shape
    others, shifts = np.full(n_rows, -1), np.zeros(n_rows, np.int64)
    tails, n_ranges = np.zeros(n_rows, np.uint64), np.uint64(len(bounds) - 1)
    prefixes, changes = np.zeros(n_frames + 1, np.uint64), np.zeros(n_frames, np.int64)
    for i in range(n_rows):
        for change in range(_scan(words[i], prefixes, changes) - size + 1):
            first, end = changes[change] - 1, changes[change + size - 1] + 1
            phrase = prefixes[end] - prefixes[first] * powers[end - first]
            bucket = np.int64((phrase >> HALF) * n_ranges >> HALF)
            for at in range(bounds[bucket], bounds[bucket + 1]):
                shift = changes[change] - offsets[at]
                if phrases[at] == phrase and owners[at] != index[i] and shift >= 0:
                    others[i], shifts[i] = owners[at], shift
                    tails[i] = prefixes[n_frames] - prefixes[shift] * powers[n_frames - shift]
            if others[i] >= 0:
                break
    return others, shifts, tails


@compiled
def heads(words: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray]:
    """Return the hash of so many of each row's first frames."""
    n_rows, n_frames, _ = words.shape
    hashes = np.empty(n_rows, np.uint64)
    prefixes, changes = np.zeros(n_frames + 1, np.uint64), np.zeros(n_frames, np.int64)
    for i in range(n_rows):
        _scan(words[i], prefixes, changes)
        hashes[i] = prefixes[lengths[i]]
    return (hashes,)
