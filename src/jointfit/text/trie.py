"""A vocabulary as a trie. Terms share their first letters, and are matched exactly."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from jointfit.text.alphabet import CODE_BITS, LETTERS, Alphabet, folded, kinds


def read(alphabet: Alphabet, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers of all the texts' letters and spaces, and where each text ends."""
    from jointfit.text.kernels import read_letters

    own, (code, before, letter) = alphabet.codes, alphabet.spellings.astype(np.int64).T
    keys = np.concatenate([own, before << CODE_BITS | code])
    letters, order = np.concatenate([1 + np.arange(len(own)), letter]), np.argsort(keys)
    codes = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")
    ends = np.cumsum([*map(len, texts)], dtype=np.int64)
    return read_letters(codes, ends, kinds(), keys[order], letters[order])


class TrieSize(NamedTuple):
    """What the cost of a trie in C depends on."""

    alphabet: Alphabet
    n_nodes: int
    n_terms: int


@dataclass(frozen=True, eq=False)
class Trie:
    """Nodes in the order of their parents and then of their letters, from the root at 0.

    Attributes
    ----------
    labels : ndarray of shape (n_nodes,)
        The letter that leads to each node.
    first_child : ndarray of shape (n_nodes + 1,)
        A node's children end where the next one's begin.
    columns : ndarray of shape (n_nodes,)
        The number of the term that ends in each node, or -1. They rise with the nodes.
    """

    alphabet: Alphabet
    labels: np.ndarray
    first_child: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(
        cls, alphabet: Alphabet, parents: np.ndarray, labels: np.ndarray, is_term: np.ndarray
    ) -> Self:
        first_child = 1 + np.searchsorted(parents[1:], np.arange(len(parents) + 1))
        columns = np.where(is_term, np.cumsum(is_term) - 1, -1)
        return cls(alphabet, *(one.astype(np.int32) for one in (labels, first_child, columns)))

    @classmethod
    def of_terms(cls, terms: Iterable[str]) -> Self:
        spelt = {tuple(map(folded, LETTERS.findall(term))) for term in terms}
        alphabet = Alphabet.of(letter for term in spelt for letter in term)
        number = {letter: at for at, letter in enumerate(alphabet.letters)}
        ends = {tuple(map(number.__getitem__, term)) for term in spelt}
        paths = {(), *(term[:size] for term in ends for size in range(1, len(term) + 1))}
        nodes = {path: at for at, path in enumerate(sorted(sorted(paths), key=len))}
        rows = [(nodes[path[:-1]], sum(path[-1:]), bool(path) and path in ends) for path in nodes]
        return cls.of(alphabet, *np.transpose(rows))

    @property
    def size(self) -> TrieSize:
        return TrieSize(self.alphabet, len(self.labels), self.n_terms)

    @property
    def n_terms(self) -> int:
        return int(self.columns.max()) + 1

    @property
    def parents(self) -> np.ndarray:
        """The root is its own."""
        return np.append(0, np.repeat(np.arange(len(self.labels)), np.diff(self.first_child)))

    @property
    def levels(self) -> list[slice]:
        """The nodes of each depth from 1 on."""
        starts = [1]
        while starts[-1] < len(self.labels):
            starts.append(int(self.first_child[starts[-1]]))
        return [slice(*pair) for pair in pairwise(starts)]

    def terms(self) -> np.ndarray:
        names, parents = np.full(len(self.labels), "", object), self.parents
        for level in self.levels:
            names[level] = names[parents[level]] + self.alphabet.letters[self.labels[level]]
        return names[self.columns >= 0]

    def most_matches(self) -> int:
        """Return how many nodes with children can match the end of one text, the root included."""
        parents, n_letters = self.parents, len(self.alphabet.letters)
        keys, is_open = parents * n_letters + self.labels, np.diff(self.first_child) > 0
        keys[0] = -1
        # Aho and Corasick's links: the longest end of each node's path that is a path too.
        link, count = np.zeros(len(parents), int), np.ones(len(parents), int)
        for level in self.levels:
            nodes = np.arange(level.start, level.stop)
            tried = parents[nodes]
            while len(nodes := nodes[tried > 0]):
                tried = link[tried[tried > 0]]
                wanted = tried * n_letters + self.labels[nodes]
                found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
                is_there = keys[found] == wanted
                link[nodes[is_there]], tried[is_there] = found[is_there], 0
            count[level] = count[link[level]] + is_open[level]
        return int(count.max())

    def first_uses(self, columns: np.ndarray) -> np.ndarray:
        """Return, for each node, the first of these terms that needs it; else how many they are."""
        first, parents = np.full(len(self.labels), len(columns)), self.parents
        first[np.flatnonzero(self.columns >= 0)[columns]] = np.arange(len(columns))
        for level in reversed(self.levels):
            np.minimum.at(first, parents[level], first[level].copy())
        first[0] = -1
        return first

    def sizes(self, columns: np.ndarray) -> Callable[[int], TrieSize]:
        """Return a quick way to the `size` of the trie that keeps the first so many `columns`."""
        nodes, letters = self.first_uses(columns), np.full(len(self.alphabet.letters), len(columns))
        np.minimum.at(letters, self.labels, nodes)
        order = np.argsort(letters, kind="stable")
        nodes, letters = np.sort(nodes), letters[order]
        alphabet = cache(lambda count: Alphabet.of(self.alphabet.letters[order[:count]]))
        return lambda count: TrieSize(
            alphabet(np.searchsorted(letters, count)),
            int(np.searchsorted(nodes, count)),
            int(count),
        )

    def keeping(self, columns: np.ndarray) -> Self:
        """Return the trie of some of the terms. It knows only their letters."""
        stays = self.first_uses(columns) < len(columns)
        labels, old = self.labels[stays], self.alphabet.letters
        alphabet = Alphabet.of(old[np.unique(labels)])
        new_labels = np.cumsum([*map(set(alphabet.letters).__contains__, old)]) - 1
        parents = (np.cumsum(stays) - 1)[self.parents[stays]]
        return self.of(alphabet, parents, new_labels[labels], np.isin(self.columns[stays], columns))

    def find(self, texts: Sequence[str]) -> sparse.csr_array:
        """Return a matrix with a 1 for each term that a text has."""
        from jointfit.text.kernels import find_terms

        shape, nodes = (len(texts), self.n_terms), (self.labels, self.first_child, self.columns)
        indices, indptr = find_terms(*read(self.alphabet, texts), *nodes, shape[1])
        indptr = indptr.astype(sparse.get_index_dtype(maxval=len(indices)))
        found = sparse.csr_array((np.ones(len(indices), np.float32), indices, indptr), shape)
        return found.tocsc().tocsr()  # which sorts the indices in linear time
