"""A trie as the tables of few bits that C reads. A node takes a letter and under four bits more."""

from typing import NamedTuple

import numpy as np

from jointfit.text.trie import Trie, TrieSize

# One node in so many has its first child and its column written out. C counts bits from there.
BLOCK = 32


class Layout(NamedTuple):
    """The length of a table, and the bits of each entry."""

    length: int
    bits: int

    @property
    def n_bytes(self) -> int:
        return (self.length * self.bits + 7) // 8


def layouts(size: TrieSize) -> dict[str, Layout]:
    """Return the layout of each of the `tables`."""
    alphabet, n_nodes, n_terms = size
    codes, spellings = alphabet.codes, alphabet.spellings
    letter_bits, n_blocks = (len(alphabet.letters) - 1).bit_length(), -(-n_nodes // BLOCK)
    return {
        "codes": Layout(len(codes), int(codes.max(initial=1)).bit_length()),
        "other_codes": Layout(len(spellings), int(spellings[:, 0].max(initial=1)).bit_length()),
        "added_to": Layout(len(spellings), letter_bits),
        "spelt": Layout(len(spellings), letter_bits),
        "labels": Layout(n_nodes, letter_bits),
        "families": Layout(2 * n_nodes - 1, 1),
        "is_term": Layout(n_nodes, 1),
        "first_children": Layout(n_blocks, n_nodes.bit_length()),
        "first_columns": Layout(n_blocks, n_terms.bit_length()),
    }


def n_bytes(size: TrieSize) -> int:
    return sum(layout.n_bytes for layout in layouts(size).values())


def tables(trie: Trie) -> dict[str, np.ndarray]:
    """`families` has, for each node in turn, a 1 for each of its children and then a 0."""
    n_nodes, is_term = len(trie.labels), trie.columns >= 0
    families = np.ones(2 * n_nodes - 1, int)
    families[trie.first_child[1:] - 1 + np.arange(n_nodes)] = 0
    other_codes, added_to, spelt = trie.alphabet.spellings.T
    return {
        "codes": trie.alphabet.codes,
        "other_codes": other_codes,
        "added_to": added_to,
        "spelt": spelt,
        "labels": trie.labels,
        "families": families,
        "is_term": is_term,
        "first_children": trie.first_child[:-1:BLOCK],
        "first_columns": (np.cumsum(is_term) - is_term)[::BLOCK],
    }
