"""Words and n-grams that are known by a hash, so that exported C need not store their letters.

Exports know the terms of scikit-learn's vectorizers so. `HashedTerms` is in older model files.
"""

import re
import string
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, murmurhash3_32

KEY_BITS = 24
# Odd, and below 2**31, so that a product with a key fits an int64.
MULTIPLIER = 0x5BD1E995
ASCII_LETTERS = frozenset(string.ascii_lowercase + string.digits + "_")


def term_key(term: str, seed: int = 0, analyzer: str = "word") -> int:
    """Return 32 bits: a polynomial in the MurmurHash3 of each of the term's words or characters."""
    key = 0
    for part in term.split(" ") if analyzer == "word" else term:
        key = (key * MULTIPLIER + murmurhash3_32(part, seed, positive=True)) % 2**32
    return key


@cache
def capitals() -> dict[int, int]:
    """Return the code point of the small letter of every capital."""
    lowered = ((code, ord(chr(code).lower()[0])) for code in range(sys.maxunicode + 1))
    return {code: small for code, small in lowered if code != small}


def letter_class(letters: Iterable[str]) -> str:
    """Return a regular expression for one of the letters, none of which needs an escape."""
    return f"[{''.join(sorted(letters))}]"


class HashedTerms(TransformerMixin, BaseEstimator):
    """Counts given terms in texts, and tells terms apart by `bits` bits of their `term_key`.

    Texts are lowered letter by letter. A word is a run of ASCII letters, digits, underscores and
    letters that occur in `terms`. An unknown term counts as a known one with probability
    ``len(terms) / 2**bits``, here and in the exports alike.

    Parameters
    ----------
    terms : sequence of str
        Words in lower case, or several joined by spaces. Of two with one key, the first is kept.
    bits : int
        At most 32.

    Attributes
    ----------
    terms_ : ndarray of str
        The term of each column. They are in the order of their keys, which C searches.
    """

    def __init__(self, terms: Sequence[str], bits: int = KEY_BITS) -> None:
        self.terms = terms
        self.bits = bits

    def fit(self, X: Any = None, y: Any = None) -> Self:
        _, first = np.unique([self._key(term) for term in self.terms], return_index=True)
        self.terms_ = np.array(self.terms, object)[first]
        return self

    @property
    def letters(self) -> frozenset[str]:
        return ASCII_LETTERS.union(re.findall(r"\w", "".join(self.terms_)))

    @property
    def most_words(self) -> int:
        return 1 + max(term.count(" ") for term in self.terms_)

    def transform(self, X: Iterable[str]) -> sparse.csr_array:
        """Return how often each term occurs in each text."""
        known = {self._key(term): column for column, term in enumerate(self.terms_)}
        word, most_words = re.compile(letter_class(self.letters) + "+"), self.most_words
        columns, ends = [], [0]
        for text in X:
            if not isinstance(text, str):
                raise ValueError(f"{text!r} is not a text. Pass strings, with '' for a gap.")
            keys: list[int] = []  # of the n-grams that end at the current word
            for last in map(term_key, word.findall(text.translate(capitals()))):
                keys = [(key * MULTIPLIER + last) % 2**self.bits for key in [0, *keys][:most_words]]
                columns += [known[key] for key in keys if key in known]
            ends.append(len(columns))
        parts = np.ones(len(columns)), np.array(columns, np.int32), np.array(ends, np.int32)
        counts = sparse.csr_array(parts, (len(ends) - 1, len(known)))
        counts.sum_duplicates()
        return counts

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return self.terms_.copy()

    def _key(self, term: str) -> int:
        return term_key(term) % 2**self.bits

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags
