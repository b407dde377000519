"""A scaler whose constants take few bits."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

RULES = {
    "accept_sparse": "csr",
    "dtype": [np.float64, np.float32],
    "ensure_all_finite": "allow-nan",
}


class CoarseScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Standardises roughly, as ``(X * factor_ - shift_) * step``.

    The factors are powers of two and the shifts are integers, so exported C holds both in about
    ten bits a column. A column's standard deviation ends between 0.7 and 1.4. Sparse columns are
    not shifted, and their largest value ends there. NaN stays.
    """

    step = 0.25

    def fit(self, X: Any, y: Any = None) -> Self:
        X = validate_data(self, X, **RULES).astype(np.float64)
        with np.errstate(invalid="ignore"):  # a column may have only gaps
            exact = (MaxAbsScaler() if sparse.issparse(X) else StandardScaler()).fit(X)
        self.factor_ = 2 ** -np.log2(self.step * np.nan_to_num(exact.scale_, nan=1.0)).round()
        self.shift_ = (np.nan_to_num(getattr(exact, "mean_", 0.0)) * self.factor_).round()
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **RULES)
        if sparse.issparse(X) and not self.shift_.any():
            return X @ sparse.diags_array((self.step * self.factor_).astype(X.dtype))
        X = X.toarray() if sparse.issparse(X) else X
        return ((X * self.factor_ - self.shift_) * self.step).astype(X.dtype)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
