"""Summaries of columns and of rows, wherever the rows live."""

import numpy as np
from scipy import sparse

from jointfit.rows.arrays import Array, as_float, beside, cast, namespace, to_host
from jointfit.rows.block import Block
from jointfit.rows.table import Rows


def column_moments(rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each column's total weight, mean and variance, leaving NaN out."""
    # Measuring from a row keeps the digits of a large offset, and a constant column exact.
    origin = np.nan_to_num(rows.collect(dense_features, np.arange(1))[0].astype(np.float64))

    def sums(block: Block) -> tuple[Array, ...]:
        X = as_float(dense_features(block), np.float64)
        xp, weight = namespace(X), cast(block.given_weight, X)
        seen = ~xp.isnan(X)
        X = xp.where(seen, X - cast(origin, X), 0.0)
        return weight @ cast(seen, X), weight @ X, weight @ (X * X)

    count, total, squares = rows.map_sum(sums)
    shift, square = np.array([total, squares]) / np.where(count > 0, count, np.nan)
    return count, origin + shift, np.maximum(square - shift**2, 0)


def extremes(rows: Rows) -> np.ndarray:
    """Return a row of the least values and a row of the largest, leaving NaN out."""

    def of_block(block: Block) -> Array:
        X, xp = dense_features(block), namespace(block.weight)
        least = xp.min(xp.where(xp.isnan(X), np.inf, X), axis=0)
        return to_host(xp.stack([least, xp.max(xp.where(xp.isnan(X), -np.inf, X), axis=0)]))

    ends = np.array(rows.map_list(of_block))
    least, largest = ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)
    return np.where(least <= largest, [least, largest], np.nan)


def dense_features(block: Block) -> Array:
    return X.toarray() if sparse.issparse(X := block.X) else X


def fingerprints(X: Array) -> np.ndarray:
    """Return a number for each row. Distinct rows almost surely get distinct ones."""
    direction = np.random.default_rng(0).standard_normal(X.shape[1])
    if (xp := namespace(X)) is not np:
        return xp.sum(X * beside(direction, X), axis=1)
    # Unlike BLAS, einsum rounds equal rows in the same way wherever they stand.
    return X @ direction if sparse.issparse(X) else np.einsum("ij,j->i", X, direction)


def fences(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's bounds, beyond which a value is taken for a glitch."""
    ordered, count = np.sort(X, axis=0), np.count_nonzero(~np.isnan(X), axis=0)
    k = np.minimum(np.maximum(count // 100, 1), np.maximum(count - 1, 0) // 2)
    low, high = (ordered[at, np.arange(X.shape[1])].astype(float) for at in (k, count - 1 - k))
    reach = np.where(high > low, 3 * (high - low), np.inf)
    return low - reach, high + reach
