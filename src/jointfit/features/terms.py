"""The step that turns texts into the terms that they have."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from jointfit.text.trie import Trie
from jointfit.text.vocabulary import MOST_TERMS, recurring_terms


class Terms(TransformerMixin, BaseEstimator):
    """A column for each term: 0 if a text lacks it, else 1 over the root of how many the text has.

    Parameters
    ----------
    terms : sequence of str or None
        Parts of texts as `text.alphabet` reads them, such as " cat ", " the cat " and "ing ".
        None: the words, pairs of words and parts of words that two or more of the texts have.
    max_terms : int
        Of those, the commonest so many.

    Attributes
    ----------
    terms_ : ndarray of str
        The term of each column.
    """

    trie_: Trie
    terms_: np.ndarray

    def __init__(self, terms: Sequence[str] | None = None, max_terms: int = MOST_TERMS) -> None:
        self.terms = terms
        self.max_terms = max_terms

    @classmethod
    def holding(cls, trie: Trie) -> Self:
        """Return the fitted step of a trie's terms, which its clones know too."""
        step = cls((terms := trie.terms()).tolist())
        step.trie_, step.terms_ = trie, terms
        return step

    def fit(self, X: Any = None, y: Any = None) -> Self:
        if self.terms is None:
            self.trie_ = vocabulary_of(X, self.max_terms)
        else:
            self.trie_ = Trie.of_terms(self.terms)
        self.terms_ = self.trie_.terms()
        return self

    def transform(self, X: Iterable[str]) -> sparse.csr_array:
        check_is_fitted(self, "trie_")
        return unit_rows(self.trie_.find(checked_texts(X)))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return self.terms_.copy()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


def vocabulary_of(X: Iterable[str], max_terms: int = MOST_TERMS) -> Trie:
    if not (trie := recurring_terms(checked_texts(X), max_terms)).n_terms:
        raise ValueError(
            "No word occurs in two texts, nor any part of one, so there is nothing to learn from. "
            "Add rows."
        )
    return trie


def checked_texts(X: Any) -> list[str]:
    if isinstance(X, str) or getattr(X, "ndim", 1) != 1:
        raise ValueError("The model takes one text for each row. Pass a list of strings.")
    texts = list(X)
    for text in texts:
        if not isinstance(text, str):
            raise ValueError(f"{text!r} is not a text. Pass strings, with '' for a gap.")
    return texts


def unit_rows(found: sparse.csr_array) -> sparse.csr_array:
    """Give the entries of each row one value, so that its length is 1."""
    counts = np.diff(found.indptr)
    values = np.repeat((np.maximum(counts, 1) ** -0.5).astype(np.float32), counts)
    return sparse.csr_array((values, found.indices, found.indptr), found.shape)
