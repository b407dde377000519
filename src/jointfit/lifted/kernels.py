"""Compiled leaves of the lifted solver. Importing this module imports Numba.

A sparse matrix comes as the tuple ``(indptr, indices, data)`` of its CSR form.
"""

from typing import TypeAlias

import numpy as np

from jointfit.compiler import compiled

CSR: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]

# The share of a row's running sum of squared gradients that outlives one of its steps.
DECAY = 0.9


@compiled
def project(X: CSR, rows: np.ndarray, U: np.ndarray, out: np.ndarray) -> None:
    """Set the first columns of `out` to ``X[rows] @ U``."""
    indptr, indices, data = X
    for i, row in enumerate(rows):
        total = out[i]
        total[: U.shape[1]] = 0
        for entry in range(indptr[row], indptr[row + 1]):
            value, factor = data[entry], U[indices[entry]]
            for k in range(len(factor)):
                total[k] += value * factor[k]


@compiled
def spread(X: CSR, first: int, matrix: np.ndarray, out: np.ndarray) -> None:
    """Add ``X[first : first + len(matrix)].T @ matrix`` to `out`."""
    indptr, indices, data = X
    for i in range(len(matrix)):
        pull = matrix[i]
        for entry in range(indptr[first + i], indptr[first + i + 1]):
            value, total = data[entry], out[indices[entry]]
            for k in range(len(pull)):
                total[k] += value * pull[k]


@compiled
def _step(
    row: np.ndarray, gradient: np.ndarray, squares: float, rate: float, penalty: float, width: int
) -> float:
    """Take an RMSprop step with one rate for the whole row, and return its new `squares`.

    The penalty on the first `width` entries is applied implicitly, which is stable at any rate.
    """
    real = row.dtype.type
    square = real(0)
    for k in range(len(row)):
        square += gradient[k] * gradient[k]
    squares = DECAY * squares + square
    if squares < 1e-60:
        return squares
    length = rate / np.sqrt(squares)
    shrink = 1 / (1 + length * penalty)
    keep, move = real(shrink), real(length * shrink)
    for k in range(width):
        row[k] = keep * row[k] - move * gradient[k]
    for k in range(width, len(row)):
        row[k] -= real(length) * gradient[k]
    return squares


@compiled
def dense_step(
    factor: np.ndarray,
    gradient: np.ndarray,
    squares: np.ndarray,
    rate: float,
    penalty: float,
    width: int,
) -> None:
    """Step every row of `factor`, of which the first `width` columns are penalised."""
    for j in range(len(factor)):
        squares[j] = _step(factor[j], gradient[j], squares[j], rate, penalty, width)


@compiled
def sparse_step(
    X: CSR,
    rows: np.ndarray,
    pulled: np.ndarray,
    U: np.ndarray,
    squares: np.ndarray,
    rate: float,
    penalties: np.ndarray,
    latest: np.ndarray,
    columns: tuple[int, int],
) -> None:
    """Step the rows of U in the range `columns` that ``X[rows].T @ pulled`` reaches.

    Each entry of column j brings ``penalties[j]`` with it. `latest` is scratch space with a -1
    for each column, and is left so.
    """
    indptr, indices, data = X
    size = 0
    for row in rows:
        size += indptr[row + 1] - indptr[row]
    # Each column's entries are chained, from its latest back to its first.
    earlier, owners, used = np.empty((3, size), np.int32)
    values = np.empty(size, data.dtype)
    count = n_used = 0
    for i, row in enumerate(rows):
        for entry in range(indptr[row], indptr[row + 1]):
            j = indices[entry]
            if columns[0] <= j < columns[1]:
                if latest[j] < 0:
                    used[n_used] = j
                    n_used += 1
                earlier[count], owners[count], values[count] = latest[j], i, data[entry]
                latest[j] = count
                count += 1
    gradient = np.empty(U.shape[1], U.dtype)
    for j in used[:n_used]:
        gradient[:] = 0
        entry, penalty = latest[j], 0.0
        latest[j] = -1
        while entry >= 0:
            value, pull = values[entry], pulled[owners[entry]]
            for k in range(len(gradient)):
                gradient[k] += value * pull[k]
            entry, penalty = earlier[entry], penalty + penalties[j]
        squares[j] = _step(U[j], gradient, squares[j], rate, penalty, len(gradient))


@compiled
def add_entries(X: CSR, first: int, S: CSR, scores: np.ndarray) -> None:
    """Add ``X[first : first + len(scores)] @ S`` to `scores`."""
    (indptr, indices, data), (starts, outputs, weights) = X, S
    for i in range(len(scores)):
        for at in range(indptr[first + i], indptr[first + i + 1]):
            for entry in range(starts[indices[at]], starts[indices[at] + 1]):
                scores[i, outputs[entry]] += data[at] * weights[entry]


@compiled
def entry_products(X: CSR, first: int, S: CSR, matrix: np.ndarray) -> np.ndarray:
    """Return ``X[first : first + len(matrix)].T @ matrix`` at the stored entries of S."""
    (indptr, indices, data), (starts, outputs, _) = X, S
    products = np.zeros(len(outputs))
    for i in range(len(matrix)):
        for at in range(indptr[first + i], indptr[first + i + 1]):
            for entry in range(starts[indices[at]], starts[indices[at] + 1]):
                products[entry] += data[at] * matrix[i, outputs[entry]]
    return products
