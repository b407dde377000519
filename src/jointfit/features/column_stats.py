"""What a scaler needs to know of each column, measured so that a glitch does not sway it."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from jointfit.integer import arrays
from jointfit.integer.functions import octaves
from jointfit.rows import Array, namespace, sample_rows
from jointfit.rows.summaries import fences

SAMPLE_ROWS = 4000
# A logarithm is offered to a column with this much skewness, if it takes at least half away.
LEAST_SKEWNESS = 1.5
# Below this quantile of a column's positive values, its logarithm turns into a line.
KNEE = 0.05


def logarithms(X: Array, gain: Array, is_exact: bool = True) -> Array:
    """See `CoarseScaler` for those that are not exact, which only rows in memory have."""
    xp = namespace(X)
    X = xp.maximum(X, 0.0) * gain + 1.0
    return xp.log(X) if is_exact else octaves(arrays, X)


@dataclass(frozen=True, eq=False)
class ColumnStats:
    """Vectors with an entry for each of `columns`, and the `sample` that they were measured on.

    Attributes
    ----------
    low, high, mean, spread : ndarray
        Of the values inside the fences. Sparse columns have zeros, and their largest size.
    gain : ndarray
        Where it is not zero, the other figures are those of the column's `logarithms`.
    """

    columns: np.ndarray
    varies: np.ndarray
    has_gaps: np.ndarray
    is_flag: np.ndarray
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    gain: np.ndarray
    sample: np.ndarray | None

    @classmethod
    def of(cls, X: Any, ids: list[int] | None = None, dense: bool = False) -> Self:
        """Measure all columns, or those that `ids` name. `dense` reads sparse ones as dense."""
        columns = np.arange(X.shape[1]) if ids is None else np.unique(np.mod(ids, X.shape[1]))
        X = X if ids is None else X[:, columns]
        if sparse.issparse(X) and not dense:
            return cls._of_sparse(sparse.coo_array(X), columns)
        X = X.toarray() if sparse.issparse(X) else X
        least, most = np.fmin.reduce(X).astype(float), np.fmax.reduce(X).astype(float)
        is_gap = np.isnan(X)
        is_flag = (least == 0) & (most == 1)
        is_flag[is_flag] = ~(X[:, is_flag] % 1 > 0).any(axis=0)
        sample = X[sample_rows(len(X), SAMPLE_ROWS, 0)].astype(float)
        low, high, mean, spread = _moments(sample)
        # The sample may miss the few rows in which a column has another value.
        is_flat = ~(high > low)
        low, high = np.where(is_flat, np.nan_to_num([least, most]), [low, high])
        spread = np.where(is_flat, np.where(high > low, high - low, 1.0), spread)
        has_gaps = is_gap.any(axis=0) & ~is_gap.all(axis=0)
        figures = low, high, np.nan_to_num(mean), spread, np.zeros(len(columns))
        return cls(columns, most > least, has_gaps, is_flag, *figures, sample)

    @classmethod
    def _of_sparse(cls, X: sparse.coo_array, columns: np.ndarray) -> Self:
        def anywhere(entries: np.ndarray) -> np.ndarray:
            return np.bincount(X.coords[1], entries, len(columns)) > 0

        zeros, peaks = np.zeros((2, len(columns)))
        np.fmax.at(peaks, X.coords[1], abs(X.data))
        spread, is_flag = np.where(peaks > 0, peaks, 1.0), ~anywhere(~np.isin(X.data, (0, 1)))
        flags = peaks > 0, anywhere(np.isnan(X.data)), is_flag
        return cls(columns, *flags, zeros, zeros, zeros, spread, zeros, None)

    @property
    def is_sparse(self) -> bool:
        return self.sample is None

    def take(self, at: np.ndarray) -> Self:
        vectors = {one.name: getattr(self, one.name)[at] for one in fields(self)[:-1]}
        return replace(self, **vectors)

    @property
    def pooled(self) -> Self:
        """The same, with figures that all columns share."""
        if not len(self.columns):
            return self
        mean = self.mean.mean()
        spread = np.sqrt(np.mean(self.spread**2))
        shared = {"low": self.low.min(), "high": self.high.max(), "mean": mean, "spread": spread}
        return replace(self, **{name: np.full_like(self.mean, one) for name, one in shared.items()})

    @cached_property
    def logged(self) -> Self:
        """The same, after skewed columns that are never negative have become their logarithms."""
        if self.sample is None:
            return self
        at = np.flatnonzero((self.low >= 0) & self.varies & ~self.is_flag)
        before = _skewness(self.sample[:, at], self.low[at], self.high[at])
        at, before = at[before > LEAST_SKEWNESS], before[before > LEAST_SKEWNESS]
        knees = [np.quantile(one[one > 0], KNEE) for one in self.sample[:, at].T]
        gain = 2 ** -np.log2(knees).round()
        X = logarithms(self.sample[:, at], gain)
        low, high, mean, spread = _moments(X)
        helps = abs(_skewness(X, low, high)) < before / 2
        figures = {"low": low, "high": high, "mean": mean, "spread": spread, "gain": gain}
        changed = {name: getattr(self, name).copy() for name in figures}
        for name, values in figures.items():
            changed[name][at[helps]] = values[helps]
        return replace(self, **changed)


def _moments(X: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the least, largest and mean value inside the fences, and the standard deviation."""
    low, high = fences(X)
    X = np.where((low <= X) & (high >= X), X, np.nan)
    count = np.maximum(np.count_nonzero(~np.isnan(X), axis=0), 1)
    mean = np.nansum(X, axis=0) / count
    spread = np.sqrt(np.nansum((X - mean) ** 2, axis=0) / count)
    return np.fmin.reduce(X), np.fmax.reduce(X), mean, spread


def _skewness(X: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    X = np.clip(X, low, high)
    count = np.maximum(np.count_nonzero(~np.isnan(X), axis=0), 1)
    X = np.nan_to_num(X - np.nansum(X, axis=0) / count)
    squares = X * X
    return (
        np.sum(squares * X, axis=0) / count / np.maximum(squares.sum(axis=0) / count, 1e-200) ** 1.5
    )
