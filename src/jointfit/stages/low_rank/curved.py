"""Directions along which the targets bend, which no linear fit can see.

With residuals r_t of a linear fit and whitened inputs x, they are the leading eigenvectors of
``sum_t mean(r_t x x')^2``: the principal Hessian directions of K.-C. Li (1992).
"""

import numpy as np

from jointfit.rows import Array, Block, Column, Rows, cast, namespace
from jointfit.solvers.design import Design

POWER_STEPS = 6
MOST_RESIDUALS = 10


def curved_directions(
    rows: Rows,
    design: Design,
    ridge: np.ndarray,
    surrogate: Column,
    known: np.ndarray,
    width: int,
    seed: int,
) -> np.ndarray:
    """Extend the columns of `known` to `width` directions whose outputs are white."""
    random = np.random.default_rng(seed)
    moments = design.moments(rows, surrogate)
    linear = design.affine(design.solve(rows, moments.cross, ridge), moments.mean)
    mix = np.linalg.qr(random.standard_normal((len(moments.mean), MOST_RESIDUALS)))[0]

    def residuals(block: Block) -> Array:
        return (surrogate(block) - design.outputs(block, linear)) @ cast(mix, block.weight)

    def bent(V: np.ndarray, *, summed: bool) -> np.ndarray:
        """Apply each Hessian to all of V, or to its own share of V's columns and add up."""
        projection = design.affine(V, np.zeros(V.shape[1]))

        def products(block: Block) -> Array:
            Z, R = design.outputs(block, projection), residuals(block)
            xp = namespace(Z)
            Z = xp.reshape(Z, (len(block), mix.shape[1] if summed else 1, -1)) * R[:, :, None]
            return xp.sum(Z, axis=1) if summed else xp.reshape(Z, (len(block), -1))

        return design.solve(rows, design.moments(rows, products).cross, ridge)

    count = known.shape[1]
    spare = random.standard_normal((len(known), width - count))
    for _ in range(POWER_STEPS):
        spare = _white(rows, design, np.hstack([known, spare]))[:, count:]
        spare = bent(bent(spare, summed=False), summed=True)
    return _white(rows, design, np.hstack([known, spare]))


def _white(rows: Rows, design: Design, V: np.ndarray) -> np.ndarray:
    """Orthonormalise the columns' outputs, in order. Those that add nothing stay near zero."""
    gram = V.T @ design.times(rows, V)
    unit = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), np.inf))
    gram = gram / np.outer(unit, unit)
    floor = 1e-9 + 2 * max(-np.linalg.eigvalsh(gram)[0], 0)
    return np.linalg.solve(np.linalg.cholesky(gram + floor * np.eye(len(gram))), (V / unit).T).T
