"""The step that picks columns and puts them on like scales, with constants of few bits."""

from copy import copy
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from jointfit.features.column_stats import ColumnStats, logarithms
from jointfit.rows import Array, beside, cast, namespace

SCALERS = MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
RULES = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
# What an output is of its column. Outputs are in this order.
LOGGED, SCALED, AS_IS, GAP = range(4)
# The furthest bound in standard deviations, so that a bound takes three bits.
MOST_BOUND = 7


class CoarseScaler(TransformerMixin, BaseEstimator):
    """Standardises roughly, as ``(x * factor_ - shift_) * step``.

    The factors are powers of two and the shifts are integers, so exported C holds both in about
    ten bits a column. A column's standard deviation ends between 0.7 and 1.4, and glitches do not
    count towards it. Columns of 0 and 1 stay as they are, and constant ones are dropped. Sparse
    columns are only scaled, so that their largest value is about 1.

    Parameters
    ----------
    columns : list of int or None
        Those to keep. ``n_features + j`` stands for the flag of a gap in column j.
    scaling : {"own", "log", "shared", "none"}
        With "log", a skewed column that is never negative first becomes ``log(1 + gain_ * x)``.
        "shared" gives all columns one factor and shift, as pixels need.
    clip : bool
        Whether outputs are held between `low_` and `high_`, about the range of the training rows.
    gaps : {"keep", "fill", "refuse"}
        "fill" puts zero in the place of NaN, and adds a flag for each column that had gaps.
    dense : bool
        Whether sparse columns become dense.
    exact_log : bool
        If not, the logarithm is binary, and a line between powers of two, as integers compute it.

    Attributes
    ----------
    sources_, kinds_ : ndarray of int
        For each output, the column that it is made of, and how.
    """

    step = 0.25

    def __init__(
        self,
        columns: list[int] | None = None,
        *,
        scaling: str = "own",
        clip: bool = False,
        gaps: str = "keep",
        dense: bool = False,
        exact_log: bool = True,
    ) -> None:
        self.columns = columns
        self.scaling = scaling
        self.clip = clip
        self.gaps = gaps
        self.dense = dense
        self.exact_log = exact_log

    def fit(self, X: Any, y: Any = None) -> Self:
        X = validate_data(self, X, ensure_all_finite="allow-nan", **RULES)
        return self._fit_to(ColumnStats.of(X, self.columns, self.dense))

    def _fit_to(self, stats: ColumnStats) -> Self:
        """Settle the outputs and their constants."""
        if self.scaling == "log":
            stats = stats.logged
        is_left = stats.is_flag & (self.scaling != "shared") | (self.scaling == "none")
        kinds = np.where(stats.gain > 0, LOGGED, np.where(is_left, AS_IS, SCALED))
        if stats.is_sparse and not is_left.all():
            kinds[:] = SCALED
        has_flag = stats.has_gaps & (self.gaps == "fill")
        ids = np.concatenate(
            [stats.columns[stats.varies], self.n_features_in_ + stats.columns[has_flag]]
        )
        kinds = np.concatenate([kinds[stats.varies], np.full(has_flag.sum(), GAP)])
        if not len(ids):  # a model needs an input
            ids, kinds = stats.columns[:1], np.array([SCALED])
        chosen = (
            np.arange(len(ids))
            if self.columns is None
            else np.flatnonzero(np.isin(ids, self.columns))
        )
        chosen = chosen[np.argsort(kinds[chosen], kind="stable")]
        self.sources_, self.kinds_ = ids[chosen] % self.n_features_in_, kinds[chosen]
        own = stats.take(np.searchsorted(stats.columns, self.sources_[self.kinds_ <= SCALED]))
        own = own.pooled if self.scaling == "shared" else own
        self.gain_ = own.gain[own.gain > 0]
        unit = np.where((own.gain > 0) & (not self.exact_log), np.log(2), 1.0)
        self.factor_ = 2 ** -np.log2(self.step * own.spread / unit).round()
        self.shift_ = (own.mean / unit * self.factor_).round()
        ends = (np.array([own.low, own.high]) / unit * self.factor_ - self.shift_) * self.step
        self.low_, self.high_ = np.clip(
            [np.floor(ends[0]), np.ceil(ends[1])], -MOST_BOUND, MOST_BOUND
        )
        self._is_sparse = stats.is_sparse
        return self

    @property
    def _ids(self) -> np.ndarray:
        """Each output as `columns` would name it."""
        return self.sources_ + self.n_features_in_ * (self.kinds_ == GAP)

    def _keeping(self, outputs: np.ndarray) -> Self:
        """Return the fitted scaler that gives only these outputs, which are in order."""
        twin, scaled = copy(self), outputs[self.kinds_[outputs] <= SCALED]
        twin.columns = sorted(self._ids[outputs].tolist())
        twin.sources_, twin.kinds_ = self.sources_[outputs], self.kinds_[outputs]
        twin.gain_ = self.gain_[outputs[twin.kinds_ == LOGGED]]
        for name in ("factor_", "shift_", "low_", "high_"):
            setattr(twin, name, getattr(self, name)[scaled])
        return twin

    def transform(self, X: Any) -> Any:
        return self._of_checked(self._checked(X))

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, ensure_all_finite="allow-nan", **RULES)
        if self.gaps == "refuse" and np.isnan(X.sum()):
            self._refuse_gap(X)
        return X

    def _of_checked(self, X: Array) -> Array:
        stays_sparse = self._is_sparse and sparse.issparse(X)
        return self._of_sparse(sparse.csr_array(X)) if stays_sparse else self._of_dense(X)

    def _refuse_gap(self, X: Any) -> None:
        X = sparse.coo_array(X)
        rows, columns = (at[np.isnan(X.data)] for at in X.coords)
        name = getattr(self, "feature_names_in_", range(self.n_features_in_))[columns[0]]
        raise ValueError(
            f"X has NaN in column {name!r} at position {rows[0]} ({len(set(rows))} such row(s) in "
            "all), but the model was trained without gaps. Fill them in, leave those rows out, or "
            "train on rows that have some."
        )

    def _of_dense(self, X: Array) -> Array:
        n_logged, n_scaled, n_values = np.searchsorted(self.kinds_, [SCALED, AS_IS, GAP]).tolist()
        if sparse.issparse(X):
            X = X[:, self.sources_].toarray()
        elif not np.array_equal(self.sources_, np.arange(X.shape[1])):
            X = namespace(X).take(X, beside(self.sources_, X), axis=1)
        xp, scaled, plain = namespace(X), X[:, :n_scaled], X[:, n_scaled:n_values]
        if n_logged:
            # In float32, they could fall on the other side of a threshold than an export's.
            scaled = scaled.astype(float) if isinstance(X, np.ndarray) else scaled
            logged = logarithms(scaled[:, :n_logged], cast(self.gain_, scaled), self.exact_log)
            scaled = xp.concat([logged, scaled[:, n_logged:]], axis=1)
        factor, shift = (cast(self.step * one, scaled) for one in (self.factor_, self.shift_))
        scaled = xp.astype(scaled * factor - shift, X.dtype, copy=False)
        if self.clip and not self._is_sparse:
            scaled = xp.minimum(xp.maximum(scaled, cast(self.low_, X)), cast(self.high_, X))
            plain = xp.clip(plain, 0.0, 1.0)
        parts = [scaled, plain, cast(xp.isnan(X[:, n_values:]), X)]
        X = scaled if n_scaled == X.shape[1] else xp.concat(parts, axis=1)
        return xp.where(xp.isnan(X), 0.0, X) if self.gaps == "fill" else X

    def _of_sparse(self, X: sparse.csr_array) -> sparse.csr_array:
        X = X[:, self.sources_]
        factors = np.ones(X.shape[1], X.dtype)
        factors[: len(self.factor_)] = self.step * self.factor_
        values = np.where(
            self.kinds_[X.indices] == GAP, np.isnan(X.data), X.data * factors[X.indices]
        )
        X.data = np.nan_to_num(values) if self.gaps == "fill" else values
        return X

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name each output after its column, and a flag after the gaps in it."""
        check_is_fitted(self)
        numbered = [f"x{at}" for at in range(self.n_features_in_)]
        names = (
            getattr(self, "feature_names_in_", numbered)
            if input_features is None
            else input_features
        )
        prefixes = {LOGGED: "log_", GAP: "missingindicator_"}
        pairs = zip(self.kinds_, self.sources_, strict=True)
        return np.array([f"{prefixes.get(kind, '')}{names[at]}" for kind, at in pairs], object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.gaps != "refuse"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def line_of(scaler: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the terms with which one of the `SCALERS` is ``(x - origin) * slope``."""
    width = scaler.n_features_in_
    origin, one = scaler.inverse_transform(np.array([np.zeros(width), np.ones(width)]))
    return origin, 1 / (one - origin)
