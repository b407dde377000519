"""The steps that turn a user's columns into comparable numbers, for ``steps=None``."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.utils import check_array
from sklearn.utils.extmath import row_norms
from sklearn.utils.sparsefuncs import mean_variance_axis, min_max_axis

from jointfit.features.tables.columns import needs_encoder, table_features
from jointfit.features.tables.encoder import table_encoder, word_weights
from jointfit.features.tables.kinds import declared_kind
from jointfit.features.tables.readers import Strings
from jointfit.features.tables.words import check_words_recur
from jointfit.rows import Rows


class Data(Protocol):
    @property
    def X(self) -> Any: ...


class Preparation(NamedTuple):
    """Steps for the front of a chain, and what they do in words."""

    steps: tuple[Any, ...]
    reason: str


def preparations(data: Data, sample: Data) -> list[Preparation]:
    """Return the ways worth trying, the likeliest first. `sample` is part of `data`, in memory."""
    if sparse.issparse(sample.X):
        X = check_array(sample.X, accept_sparse="csr", ensure_all_finite=False)
        return [_for_sparse(data, X)]
    # One cell of any row can show that a column holds strings, or that its days come first.
    X = _as_table(sample.X if isinstance(data.X, Rows) else data.X)
    if len(X.shape) == 1 and X.dtype.kind in "OUT" and declared_kind(X) != "number":
        check_words_recur(X)
        reason = "X is text, so its words are weighted by TF-IDF"
        return [Preparation((Strings(), word_weights()), reason)]
    if needs_encoder(X):
        features, reason = table_features(X)
        return [Preparation((table_encoder(X, features),), reason)]
    X = check_array(_as_table(sample.X), dtype=float, ensure_all_finite="allow-nan")
    return _for_numbers(data, X)


def _as_table(X: Any) -> Any:
    return X if hasattr(X, "columns") else np.asarray(X, None if hasattr(X, "dtype") else object)


def _for_numbers(data: Data, X: np.ndarray) -> list[Preparation]:
    if _has_gaps(data):
        reason = "The columns are standardised, and missing values are filled in and flagged"
        return [Preparation((StandardScaler(), _imputer()), reason)]
    scaled = Preparation((StandardScaler(),), "The columns are standardised")
    spread, span = X.std(axis=0), np.ptp(X, axis=0)
    is_flag = ((X == 0) | (X == 1)).all(axis=0)
    if _is_encoded(is_flag, X.mean(axis=0), spread, span):
        return [Preparation((), "The columns are indicators, or standardised already")]
    if not spread.any() or np.median(span) < span.max() / 2:
        return [scaled]
    if spread.max() < 3 * spread[spread > 0].min():  # scaling changes little either way
        return [scaled]
    # Scaling would blow up those pixels or counts that are nearly always the same.
    return [Preparation((), "The columns seem to share a unit, so they are not scaled"), scaled]


def _is_encoded(
    is_small: np.ndarray, mean: np.ndarray, spread: np.ndarray, span: np.ndarray
) -> bool:
    """Whether standardised columns stand beside indicators or word weights, which `is_small` marks.

    An encoder gives such columns, and to scale them again would blow up rare categories and words.
    """
    is_standard = (abs(mean) < 0.5) & (spread < 2) & (span > 1)
    return bool(is_small.any() and is_standard.any() and (is_small | is_standard).all())


def _for_sparse(data: Data, X: Any) -> Preparation:
    if _has_gaps(data):
        reason = "X stays sparse, with its columns scaled and its missing values filled in"
        return Preparation((MaxAbsScaler(), _imputer()), reason)
    lengths = row_norms(X := X.astype(float))
    if np.allclose(lengths[lengths > 0], 1, atol=1e-3):
        return Preparation((), "X stays sparse, and its rows have unit length already")
    mean, variance = mean_variance_axis(X, axis=0)
    least, most = min_max_axis(X, axis=0)
    if (least < 0).any() and _is_encoded(
        (least >= 0) & (most <= 1), mean, np.sqrt(variance), most - least
    ):
        return Preparation((), "X stays sparse, and its columns are on like scales already")
    return Preparation((MaxAbsScaler(),), "X stays sparse, with its columns scaled to at most 1")


def _imputer() -> SimpleImputer:
    return SimpleImputer(add_indicator=True, keep_empty_features=True)


def _has_gaps(data: Data) -> bool:
    if isinstance(data.X, Rows):
        return not data.X.is_finite(allow_nan=False)
    X = check_array(data.X, accept_sparse="csr", ensure_all_finite="allow-nan")
    return bool(np.isnan(X.sum()))
