"""The steps that turn a user's columns into comparable numbers, for ``steps=None``."""

from numbers import Number
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler
from sklearn.utils import Tags, _safe_indexing, check_array
from sklearn.utils.extmath import row_norms

from jointfit.nested.data import Data
from jointfit.rows import Rows

MOST_CATEGORIES = 100
MOST_WORDS = 50_000
# Strings with this many words on average, and this many different values, are text.
LEAST_WORDS, LEAST_TEXTS = 3, 20

Kind: TypeAlias = Literal["number", "category", "text"]


class Preparation(NamedTuple):
    """Steps for the front of a chain, and what they do in words."""

    steps: tuple[Any, ...]
    reason: str


class Strings(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Gives the cells of one or more columns as strings, in which a missing cell is empty."""

    def fit(self, X: Any, y: Any = None) -> Self:
        self.n_features_in_ = np.shape(X)[1] if np.ndim(X) == 2 else 1
        return self

    def transform(self, X: Any) -> np.ndarray:
        return np.frompyfunc(_spelling, 1, 1)(np.asarray(X, dtype=object))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags


def preparations(data: Data, sample: Data) -> list[Preparation]:
    """Return the ways worth trying, the likeliest first. `sample` is part of `data`, in memory."""
    X = sample.X
    if sparse.issparse(X):
        return [_for_sparse(data, check_array(X, accept_sparse="csr", ensure_all_finite=False))]
    if not hasattr(X, "columns"):
        X = np.asarray(X, dtype=None if hasattr(X, "dtype") else object)
    if len(X.shape) == 1 and X.dtype.kind in "OUT" and _kind(X, "X") != "number":
        return [Preparation(_for_text(), "X is text, so its words are weighted by TF-IDF")]
    if len(X.shape) == 2 and (hasattr(X, "columns") or X.dtype.kind in "OUT"):
        names = list(getattr(X, "columns", range(X.shape[1])))
        kinds = [_kind(_safe_indexing(X, j, axis=1), name) for j, name in enumerate(names)]
        if set(kinds) - {"number"}:
            return [_for_table(kinds)]
    return _for_numbers(data, check_array(X, dtype=float, ensure_all_finite="allow-nan"))


def _for_numbers(data: Data, X: np.ndarray) -> list[Preparation]:
    if _has_gaps(data):
        reason = "The columns are standardised, and missing values are filled in and flagged"
        return [Preparation((StandardScaler(), _imputer()), reason)]
    scaled = Preparation((StandardScaler(),), "The columns are standardised")
    spread, span = X.std(axis=0), np.ptp(X, axis=0)
    if not spread.any() or np.median(span) < span.max() / 2:
        return [scaled]
    if spread.max() < 3 * spread[spread > 0].min():  # scaling changes little either way
        return [scaled]
    # Scaling would blow up those pixels or counts that are nearly always the same.
    return [Preparation((), "The columns seem to share a unit, so they are not scaled"), scaled]


def _for_sparse(data: Data, X: Any) -> Preparation:
    if _has_gaps(data):
        reason = "X stays sparse, with its columns scaled and its missing values filled in"
        return Preparation((MaxAbsScaler(), _imputer()), reason)
    lengths = row_norms(X.astype(float))
    if np.allclose(lengths[lengths > 0], 1, atol=1e-3):
        return Preparation((), "X stays sparse, and its rows have unit length already")
    return Preparation((MaxAbsScaler(),), "X stays sparse, with its columns scaled to at most 1")


def _for_text() -> tuple[Any, ...]:
    # The default pattern skips words of one character, which may be all there is.
    words = TfidfVectorizer(sublinear_tf=True, max_features=MOST_WORDS, token_pattern=r"\w+")
    return Strings(), words


def _for_table(kinds: list[Kind]) -> Preparation:
    numbers, categories, texts = (
        [j for j, other in enumerate(kinds) if other == kind]
        for kind in ("number", "category", "text")
    )
    one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=MOST_CATEGORIES)
    parts = [
        # Scaling comes first, so that the flags of missing cells stay 0 or 1.
        ("number", make_pipeline(StandardScaler(), _imputer()), numbers),
        ("category", make_pipeline(Strings(), one_hot), categories),
        *((f"text{j}", make_pipeline(*_for_text()), j) for j in texts),
    ]
    uses = [
        (numbers, "of numbers (standardised, with missing values filled in and flagged)"),
        (categories, "of categories (one column for each value)"),
        (texts, "of text (words weighted by TF-IDF)"),
    ]
    reason = ", ".join(f"{len(columns)} column(s) {use}" for columns, use in uses if columns)
    encoder = ColumnTransformer(parts, sparse_threshold=1.0 if texts else 0.0)
    return Preparation((encoder,), f"X has {reason}")


def _imputer() -> SimpleImputer:
    return SimpleImputer(add_indicator=True, keep_empty_features=True)


def _has_gaps(data: Data) -> bool:
    if isinstance(data.X, Rows):
        return not data.X.is_finite(allow_nan=False)
    X = check_array(data.X, accept_sparse="csr", ensure_all_finite="allow-nan")
    return bool(np.isnan(X.sum()))


def _kind(column: Any, name: Any) -> Kind:
    dtype = str(column.dtype).lower()
    if dtype.startswith(("date", "time", "duration", "period")):
        raise TypeError(
            f"Column {name!r} holds dates or times. Turn it into numbers, such as the day of the "
            "week or the days since some date, or drop it."
        )
    if dtype.startswith(("categor", "enum")):
        return "category"
    if (values := np.asarray(column)).dtype.kind not in "OUT":
        return "number"
    cells = [cell for cell in values.tolist() if _spelling(cell)]
    # Anything but a string is left for the conversion to numbers, which takes it or says why not.
    if not any(isinstance(cell, str) for cell in cells) or (
        values.dtype.kind == "U" and all(map(_is_numeral, cells))
    ):
        return "number"
    words = np.mean([len(str(cell).split()) for cell in cells])
    is_varied = len(set(map(str, cells))) > min(LEAST_TEXTS, len(cells) / 2)
    return "text" if words >= LEAST_WORDS and is_varied else "category"


def _is_numeral(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _spelling(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if cell is None or str(cell) in ("nan", "<NA>", "NaT"):
        return ""
    # A column of whole numbers becomes one of floats as soon as a cell is missing.
    return str(cell).removesuffix(".0") if isinstance(cell, Number) else str(cell)
