"""Products of a block's features with dense matrices, compiled where they are sparse and large."""

import numpy as np
from scipy import sparse

from jointfit.rows import Array, beside, namespace, slice_rows

# SciPy serves below this many multiplications, which do not repay loading the kernels.
LEAST_COMPILED = 2**20
# So many values stay in a processor's nearer caches.
CACHED_ENTRIES = 2**15


def times(X: Array, matrix: Array) -> Array:
    """Return ``X @ matrix``."""
    if not _is_compiled(X, matrix):
        return X @ matrix
    from jointfit.lifted.kernels import project

    product = np.empty((X.shape[0], matrix.shape[1]), X.dtype)
    project(csr_parts(X), np.arange(X.shape[0]), np.ascontiguousarray(matrix), product)
    return product


def transposed_times(
    X: Array, matrix: Array, rows: slice = slice(None), total: Array = 0.0
) -> Array:
    """Return ``total + X[rows].T @ matrix``. An array `total` is overwritten."""
    if not _is_compiled(X, matrix):
        X = X if rows == slice(None) else slice_rows(X, rows)
        product = X.T @ matrix if sparse.issparse(X) else (matrix.T @ X).T
        if isinstance(total, float):
            return product
        total += product
        return total
    from jointfit.lifted.kernels import spread

    total = np.zeros((X.shape[1], matrix.shape[1]), X.dtype) if isinstance(total, float) else total
    spread(csr_parts(X), rows.start or 0, np.ascontiguousarray(matrix), total)
    return total


def subtract_outer(matrix: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """Subtract ``outer(left, right)`` from `matrix` in place, with no temporary of its size."""
    if matrix.flags.f_contiguous:
        matrix, left, right = matrix.T, right, left
    left, right = left.astype(matrix.dtype), right.astype(matrix.dtype)
    size = CACHED_ENTRIES // max(len(right), 1) + 1
    for start in range(0, len(left), size):
        matrix[start : start + size] -= left[start : start + size, None] * right


def select(X: Array, columns: np.ndarray | None) -> Array:
    if columns is None:
        return X
    return (
        X[:, columns] if sparse.issparse(X) else namespace(X).take(X, beside(columns, X), axis=-1)
    )


def csr_parts(X: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return X.indptr, X.indices, X.data


def _is_compiled(X: Array, matrix: Array) -> bool:
    is_csr = sparse.issparse(X) and X.format == "csr" and X.dtype == matrix.dtype
    return is_csr and X.nnz * matrix.shape[1] >= LEAST_COMPILED
