"""Symmetric whitening of coordinates."""

import numpy as np

from jointfit.maps import Affine
from jointfit.rows import Array, Block, Column, Rows, as_float

# Directions with less than this share of the largest variance are rounding error.
LEAST_VARIANCE = 1e-10


def whitener(rows: Rows, column: Column, *, isotropic: bool = False) -> Affine:
    """Return the map to zero mean and unit covariance that moves the rows least.

    It has no rotation, which would ruin a tree fitted to the coordinates. If `isotropic`,
    it scales all directions alike, to a mean variance of one.
    """

    def sums(block: Block) -> tuple[Array, Array]:
        Z, weight = as_float(column(block), np.float64), as_float(block.weight, np.float64)
        return weight @ Z, (weight[:, None] * Z).T @ Z

    mean, square = rows.map_sum(sums)
    variances, axes = np.linalg.eigh(square - np.outer(mean, mean))
    alive = variances > LEAST_VARIANCE * np.trace(square)
    if isotropic and alive.any():
        variances, alive = np.full_like(variances, variances.mean()), np.ones_like(alive)
    axes = axes[:, alive]
    return Affine(axes / np.sqrt(variances[alive]) @ axes.T, np.zeros_like(mean), mean)
