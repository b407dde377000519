"""What the solver knows of the features' covariance C: its diagonal and a sketch of its top."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from jointfit.rows import Array, Block, Rows, beside, namespace, slice_rows

SKETCH_RANK = 128
SAMPLE_ROWS = 2048
PROBES = 8


def moments(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's mean and variance."""
    mean, square = rows.map_sum(_moments)
    return mean, np.maximum(square - mean**2, 0)


@dataclass(frozen=True)
class Sketch:
    """``C ~ basis @ diag(values) @ basis.T``, plus ``diag(rest)`` outside the span of `basis`."""

    basis: np.ndarray
    values: np.ndarray
    rest: np.ndarray

    def variances(self, directions: np.ndarray) -> np.ndarray:
        """Return the variance along each column of `directions`."""
        directions = directions.astype(self.basis.dtype, copy=False)
        inside = self.basis.T @ directions
        return self.values @ inside**2 + self.rest @ (directions - self.basis @ inside) ** 2

    def solver(self, scales: np.ndarray, shifts: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Return the function that divides column j by ``scales[j] * C + shifts[j]``."""
        basis = self.basis
        scales, shifts = scales.astype(basis.dtype), shifts.astype(basis.dtype)
        within = 1 / (self.values[:, None] * scales + shifts)
        if len(self.values) == len(self.rest):
            return lambda right_sides: basis @ (basis.T @ right_sides * within)
        beyond = 1 / (self.rest[:, None] * scales + shifts)

        def solve(right_sides: np.ndarray) -> np.ndarray:
            inside = basis.T @ right_sides
            outside = basis @ -inside
            outside += right_sides
            outside *= beyond
            outside += basis @ (inside * within - basis.T @ outside)
            return outside

        return solve


def sketch(rows: Rows, center: np.ndarray, variance: np.ndarray, seed: int) -> Sketch:
    """Return a Nyström sketch of the covariance about `center`, whose diagonal is `variance`."""
    dtype: Any = rows.dtype
    # Rounding leaves this much variance in directions that have none.
    floor = np.finfo(dtype).eps * (variance.max() or 1.0)
    if rows.n_features <= SKETCH_RANK:
        values, basis = np.linalg.eigh(_times(rows, center, np.eye(rows.n_features), 1))
        rest = np.zeros(rows.n_features)
    else:
        stride = _stride(rows)
        probes = np.random.default_rng(seed).random((rows.n_features, SKETCH_RANK), dtype) - 0.5
        product = _times(rows, center, probes, stride)
        # A shift as large as the rounding keeps the core positive definite.
        product += 16 * np.finfo(dtype).eps * (variance.sum() or 1.0) * probes
        root = np.linalg.cholesky(probes.T @ product)
        factor = solve_triangular(root, product.T, lower=True, check_finite=False).T
        values, rotation = np.linalg.eigh(factor.T @ factor)
        keep = values > floor
        values, basis = values[keep], factor @ (rotation[:, keep] / np.sqrt(values[keep]))
        leverage = basis**2
        rest = np.maximum(variance - leverage @ values, 0)
        values = values + rest @ leverage
        rest = np.maximum(rest / np.maximum(1 - leverage.sum(axis=1), 0.01), floor)
        if len(values):
            rest = np.maximum(rest, np.minimum(variance, values.min()))
    return Sketch(basis.astype(dtype), np.maximum(values, floor).astype(dtype), rest.astype(dtype))


def top_variance(rows: Rows, center: np.ndarray, seed: int) -> float:
    """Return a rough lower estimate of the covariance's largest eigenvalue."""
    vector = np.random.default_rng(seed).normal(size=(rows.n_features, 1))
    for _ in range(4):
        vector = _times(rows, center, vector / (np.linalg.norm(vector) or 1.0), _stride(rows))
    return float(np.linalg.norm(vector))


def redundancy(rows: Rows, center: np.ndarray, variance: np.ndarray, seed: int) -> float:
    """Estimate a feature's sum of squared correlations, over that among independent features."""
    varies = variance > 0
    unit = varies[:, None] / np.sqrt(np.where(varies, variance, 1))[:, None]
    probes = np.random.default_rng(seed).choice([-1.0, 1.0], (len(variance), PROBES))
    squares = np.sum((unit * _times(rows, center, unit * probes, 1)) ** 2) / PROBES / varies.sum()
    return float(squares / (1 + varies.sum() / rows.n_rows))


def whitener(gram: np.ndarray, cutoff: float) -> np.ndarray:
    """Return T with ``T.T @ gram @ T = I``, without the relative eigenvalues below `cutoff`."""
    values, vectors = np.linalg.eigh(gram)
    keep = values > cutoff * values.max(initial=0)
    return vectors[:, keep] / np.sqrt(values[keep])


def _stride(rows: Rows) -> int:
    return 1 if rows.is_sparse else min(max(rows.n_rows // SAMPLE_ROWS, 1), 4)


def _times(rows: Rows, center: np.ndarray, vectors: np.ndarray, stride: int) -> np.ndarray:
    """Return ``C @ vectors``, estimated from every `stride`-th row."""
    vectors = vectors.astype(rows.dtype, copy=False)
    product, sums, weight = rows.map_sum(_product, vectors, center @ vectors, stride)
    product -= np.outer(center, sums)
    return product / (weight or 1.0)


def _moments(block: Block) -> tuple[Array, Array]:
    X = block.X
    return block.weight @ X, block.weight @ (X * X)


def _product(block: Block, vectors: Array, offset: Array, stride: int) -> tuple[Array, ...]:
    chosen = block.every(stride)
    X, weight = slice_rows(block.X, chosen), block.weight[chosen]
    xp = namespace(weight)
    projected = (X @ beside(vectors, X) - beside(offset, X)) * weight[:, None]
    return X.T @ projected, xp.sum(projected, axis=0), xp.sum(weight)
