"""The gradient G of the smooth part: a matrix where that is cheap, else an operator on the rows."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from jointfit.lifted.low_rank import LowRank
from jointfit.lifted.problem import Problem
from jointfit.lifted.products import transposed_times
from jointfit.lifted.scores import Projection, Tile, residual_tiles
from jointfit.losses import Softmax
from jointfit.rows import Array, Block, Place, beside, namespace

Gradient: TypeAlias = np.ndarray | LinearOperator
Residuals: TypeAlias = Callable[[Block], Iterable[Tile]]

MOST_DENSE_ENTRIES = 2**23
# Dense rows are larger than such a gradient, and a pass over them costs more.
DENSE_ROWS_FACTOR = 4


def is_cheap(problem: Problem, width: int, products: int) -> bool:
    """Whether forming G beats `products` products with `width` vectors, and is as lean."""
    features, outputs = problem.shape
    if min(features, outputs) <= 2 * width:
        return True
    most = MOST_DENSE_ENTRIES * (1 if problem.rows.is_sparse else DENSE_ROWS_FACTOR)
    return features * outputs <= min(products * width * (features + outputs), most)


def gradient(problem: Problem, point: LowRank, dense: bool) -> Gradient:
    """Return G at `point`."""
    takes_sparse = problem.rows.place is not Place.DEVICE
    is_null = point.rank == 0 and problem.entries is None
    if is_null and isinstance(problem.loss, Softmax) and takes_sparse:
        return _from_class_sums(problem, dense)
    model = problem.scores(point)
    if dense or problem.entries is not None:
        return problem.dense_slope(model)[1].astype(problem.rows.dtype, copy=False)
    residuals = partial(residual_tiles, loss=problem.loss, model=model)
    atoms = point if problem.ridge else point.keep(slice(0))
    return _operator(problem, residuals, atoms.left, problem.ridge * atoms.values * atoms.right)


def _from_class_sums(problem: Problem, dense: bool) -> Gradient:
    """At W = 0 all rows predict alike, so R is the sparse labels plus a term of rank one."""
    outputs = problem.shape[1]
    residuals = partial(_negative_labels, outputs=outputs)
    predicted = np.exp(problem.null_intercept)
    left, right = problem.mean - problem.center, predicted / predicted.sum()
    if not dense:
        return _operator(problem, residuals, left[:, None], right[:, None])
    sums, totals = problem.rows.map_sum(_class_sums, outputs)
    sums += np.column_stack([right, -totals]) @ np.vstack([left, problem.center])
    return sums.T.astype(problem.rows.dtype, copy=False)


def _operator(
    problem: Problem, residuals: Residuals, left: np.ndarray, right: np.ndarray
) -> LinearOperator:
    """Return ``(X - center).T @ R + left @ right.T``; each product is one pass over the rows."""
    rows, center = problem.rows, problem.center

    def times(vectors: np.ndarray) -> np.ndarray:
        product, totals = rows.map_sum(_times, residuals, vectors.astype(rows.dtype))
        product += np.column_stack([left, center]) @ np.vstack([right.T @ vectors, -totals])
        return product

    def times_transposed(vectors: np.ndarray) -> np.ndarray:
        product = rows.map_sum(_transposed_times, residuals, Projection(vectors, center))
        return product[:, :-1] + right @ (left.T @ vectors)

    return LinearOperator(
        problem.shape,
        matvec=lambda vector: times(vector.reshape(-1, 1)),
        rmatvec=lambda vector: times_transposed(vector.reshape(-1, 1)),
        matmat=times,
        rmatmat=times_transposed,
        dtype=rows.dtype,
    )


def _negative_labels(block: Block, outputs: int) -> list[Tile]:
    parts = -block.weight, block.y, np.arange(len(block) + 1)
    labels = sparse.csr_array(parts, shape=(len(block), outputs))
    return [Tile(slice(None), block.y, block.weight, 0.0, labels)]


def _class_sums(block: Block, outputs: int) -> tuple[Array, Array]:
    labels = _negative_labels(block, outputs)[0].residual
    sums = labels.T @ block.X
    return sums.toarray() if sparse.issparse(sums) else sums, labels.sum(axis=0)


def _times(block: Block, residuals: Residuals, vectors: Array) -> tuple[Array, Array]:
    xp, vectors = namespace(block.weight), beside(vectors, block.weight)
    pulled = xp.concat([tile.residual @ vectors for tile in residuals(block)])
    return transposed_times(block.X, pulled), xp.sum(pulled, axis=0)


def _transposed_times(block: Block, residuals: Residuals, projection: Projection) -> Array:
    projected = projection(block)
    return sum(tile.residual.T @ projected[tile.rows, :] for tile in residuals(block))
