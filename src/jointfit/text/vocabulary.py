"""The terms that a model may choose from: words, pairs of words, and a few letters of a word."""

from collections.abc import Sequence

import numpy as np

from jointfit.text.alphabet import BOUNDARY, UNKNOWN, Alphabet, letters_of
from jointfit.text.trie import Trie, read

# In letters, with any spaces: the longest part of a word, and the longest term.
LONGEST_NGRAM, LONGEST_TERM = 4, 24
# At any place in a text, these may go on: the empty match, parts of a word, a word and a pair.
MOST_MATCHES = LONGEST_NGRAM + 2
# Where there are too many terms, a word stays before a part that is up to so many times as common.
MOST_TERMS, WORD_WORTH = 100_000, 8
# Terms are counted in about this many code points, of which a text may give at least the second.
MOST_READ, LEAST_READ = 2_000_000, 1000
# Long texts all have the common parts of words, which would take most of the time and tell little.
# So those are left out until the mean text has this many.
MOST_PARTS = 300


def recurring_terms(texts: Sequence[str], most_terms: int = MOST_TERMS) -> Trie:
    """Return the commonest terms. None is from a single text, since a model file would show it."""
    texts = _bounded(texts)
    alphabet = Alphabet.of(letters_of(" ".join(texts)))
    letters, ends = read(alphabet, texts)
    letters = np.insert(letters, ends, UNKNOWN)
    text_of = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0) + 1)
    # All matches grow by a letter at a time, as long as two texts have them. Each has its place,
    # its node, whether it began with a space, and how many spaces it has met since.
    at = np.flatnonzero(letters != UNKNOWN)
    node, n_spaces = np.zeros((2, len(at)), np.int64)
    begins_word = letters[at] == BOUNDARY
    levels, n_nodes = [np.zeros((4, 1), np.int64)], 1
    for length in range(1, LONGEST_TERM + 1):
        keys = node * len(alphabet.letters) + letters[at]
        order = np.argsort(keys, kind="stable")
        at, keys, n_spaces, begins_word = (
            at[order],
            keys[order],
            n_spaces[order],
            begins_word[order],
        )
        is_first = np.diff(keys, prepend=-1) != 0
        group = np.cumsum(is_first) - 1
        counts = np.bincount(group[is_first | (np.diff(text_of[at], prepend=-1) != 0)])
        ends_word = (letters[at] == BOUNDARY) & (length > 1)
        is_part = (n_spaces == 0) & (length <= LONGEST_NGRAM) & ~(begins_word & (length == 1))
        is_whole, recurs = begins_word & ends_word, counts > 1
        kinds = (counts * one[is_first] for one in (is_whole, is_part & ~is_whole))
        levels.append(
            np.array([*np.divmod(keys[is_first], len(alphabet.letters)), *kinds])[:, recurs]
        )
        node, n_spaces = (n_nodes - 1 + np.cumsum(recurs))[group], n_spaces + ends_word
        n_nodes += int(recurs.sum())
        goes_on = np.where(begins_word, n_spaces < 2, (n_spaces == 0) & (length < LONGEST_NGRAM))
        goes_on &= recurs[group] & (letters[at + 1] != UNKNOWN)
        at, node, n_spaces, begins_word = (
            one[goes_on] for one in (at + 1, node, n_spaces, begins_word)
        )
    parents, labels, of_words, of_parts = np.hstack(levels)
    rarest = np.argsort(of_parts, kind="stable")
    of_parts[rarest[np.cumsum(of_parts[rarest]) > MOST_PARTS * len(texts)]] = 0
    counts = WORD_WORTH * of_words + of_parts
    commonest = np.argsort(-counts[counts > 0], kind="stable")[:most_terms]
    return Trie.of(alphabet, parents, labels, counts > 0).keeping(commonest)


def _bounded(texts: Sequence[str]) -> Sequence[str]:
    """Return the beginnings of the texts, or of some of them."""
    if sum(map(len, texts)) <= MOST_READ:
        return texts
    texts = [text[: max(MOST_READ // len(texts), LEAST_READ)] for text in texts]
    return texts[:: max(sum(map(len, texts)) // MOST_READ, 1)]
