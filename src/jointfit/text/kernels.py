"""The tokeniser's two loops. Exported C has the same two, joined into one."""

import numpy as np

from jointfit.compiler import compiled, part_of_kernel
from jointfit.text import alphabet
from jointfit.text.alphabet import ACCENT, BOUNDARY, CODE_BITS, SPACE, SYMBOL, UNKNOWN


@part_of_kernel
def _find(values: np.ndarray, low: int, high: int, value: int) -> int:
    """Return the place of a value in a sorted part of an array, or -1."""
    end = high
    while low < high:
        middle = (low + high) >> 1
        if values[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low if low < end and values[low] == value else -1


@compiled(uses=(alphabet,))
def read_letters(
    codes: np.ndarray, ends: np.ndarray, kinds: np.ndarray, keys: np.ndarray, results: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """See `trie.read`. A key is a letter above the bits of a code point that is added to it."""
    letters, new_ends = np.empty(2 * codes.size + ends.size, np.int32), np.empty_like(ends)
    start = size = 0
    for text in range(ends.size):
        letters[size], previous = BOUNDARY, SPACE
        size += 1
        for at in range(start, ends[text]):
            code = int(codes[at])
            kind, before = int(kinds[min(code, kinds.size - 1)]), 0
            if kind == ACCENT and previous != SPACE:
                size -= 1
                kind, before = previous, letters[size]
            elif previous != SPACE and (kind in (SPACE, SYMBOL) or previous == SYMBOL):
                letters[size] = BOUNDARY
                size += 1
            if kind != SPACE:
                code += 32 * (65 <= code <= 90)
                place = _find(keys, 0, keys.size, before << CODE_BITS | code)
                letters[size] = results[place] if place >= 0 else UNKNOWN
                size += 1
            previous = kind
        if previous != SPACE:
            letters[size] = BOUNDARY
            size += 1
        start, new_ends[text] = ends[text], size
    return letters[:size], new_ends


@compiled
def find_terms(
    letters: np.ndarray,
    ends: np.ndarray,
    labels: np.ndarray,
    first_child: np.ndarray,
    columns: np.ndarray,
    n_terms: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the terms that each text has, as the unsorted indices and the indptr of a matrix."""
    indices, indptr = np.empty(letters.size + n_terms, np.int32), np.zeros(ends.size + 1, np.int64)
    last_seen_in = np.full(n_terms, -1, np.int32)
    start = size = 0
    for text in range(ends.size):
        if size + n_terms > indices.size:
            indices = np.concatenate((indices, indices))
        for first in range(start, ends[text]):
            node = 0
            for at in range(first, ends[text]):
                node = _find(labels, first_child[node], first_child[node + 1], letters[at])
                if node < 0:
                    break
                column = columns[node]
                if column >= 0 and last_seen_in[column] != text:
                    last_seen_in[column], indices[size] = text, column
                    size += 1
        start, indptr[text + 1] = ends[text], size
    return indices[:size].copy(), indptr
