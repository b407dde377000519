"""A list of texts. Its columns are words and pairs of words, which exports know by their hashes."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from jointfit.features.base import Features, FittedFeatures, View
from jointfit.features.tables.readers import Strings
from jointfit.features.terms import KEY_BITS, HashedTerms, common_terms
from jointfit.steps import named

IDF_BITS = 4
TERM_BYTES = (KEY_BITS + IDF_BITS) / 8


class Text(Features):
    description = "X is text, so its words and pairs of words are weighted by TF-IDF"
    column_bytes = least_column_bytes = TERM_BYTES

    def __init__(self, X: Any) -> None:
        self.reader, self._strings, self._terms = (
            FittedFeatures([], X),
            Strings().fit(X),
            common_terms(X),
        )
        self._counts = counting(self._terms)[0].fit().transform(self._strings.transform(X))

    @cached_property
    def columns(self) -> Any:
        return self.keep(None, View()).X

    def offers(self, view: View) -> bool:
        return not view.dense

    def keep(self, kept: np.ndarray | None, view: View) -> FittedFeatures:
        terms, counts = self._terms, self._counts
        if kept is not None:
            terms, counts = terms[kept], counts[:, kept]
        hashed, weights = counting(terms)
        X = sparse.csr_array(round_idf(weights.fit(counts)).transform(counts), dtype=np.float32)
        return FittedFeatures(named([self._strings, hashed.fit(), weights]), X)


def counting(terms: np.ndarray) -> tuple[HashedTerms, TfidfTransformer]:
    return HashedTerms(terms.tolist(), KEY_BITS), TfidfTransformer(sublinear_tf=True)


def round_idf(weights: TfidfTransformer) -> TfidfTransformer:
    """Whole numbers weigh terms as well, in `IDF_BITS` each."""
    weights.idf_ = weights.idf_.round()
    return weights
