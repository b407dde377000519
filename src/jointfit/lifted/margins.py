"""Margins for the atoms' scores, with which a point can be certified long before it is exact.

Near the optimum the top singular values of G are alpha plus a term of second order in the error.
Rescaling the residuals by the largest such excess charges it to every atom's weight, although it
belongs to the light atoms, which converge last. If instead the weights are solved for scores of
``alpha - K``, with K just large enough to bring ``||G||`` down to alpha, the gap is
``trace(K @ diag(weights))``: each atom pays for its own error.
"""

import numpy as np
from scipy.linalg import solve_triangular

from jointfit.lifted.low_rank import LowRank

# Solving for the weights changes the errors that K was computed from.
SAFETY, DIAGONAL_SAFETY = 1.2, 0.5
# Beyond this share of alpha, an excess is no longer of second order.
MOST_MARGIN = 0.05
# The shares of the gap that rescaling alone may take, and that margins may.
RESCALED_SHARE, MOST_SHARE = 0.8, 0.5


def margins(G: np.ndarray, point: LowRank, alpha: float, gap: float) -> np.ndarray | None:
    """Return the K that brings the point's certificate within `gap`, to second order.

    It is a Schur complement in ``G.T @ G``. Return None if no margins are needed, or none help.
    """
    allowance = RESCALED_SHARE * gap / (alpha * point.values.sum())
    left, right = point.left.astype(G.dtype), point.right
    if G.shape[0] < G.shape[1]:
        G, left, right = G.T, point.right.astype(G.dtype), point.left
    G = G / -alpha
    # The Gram matrix once the core's symmetric part, which the weights decide, is the identity.
    inside = (left.T @ G).astype(float)
    core = inside @ right
    solved = inside + (np.eye(point.rank) - (core + core.T) / 2) @ right.T
    gram = G.T @ G + solved.T @ solved - inside.T @ inside
    coupling = gram @ right
    within = right.T @ coupling
    coupling -= right @ within
    gram -= right @ (within @ right.T + coupling.T) + coupling @ right.T
    limit = (1 + allowance) ** 2
    try:
        root = np.linalg.cholesky(limit * np.eye(len(gram)) - gram)
    except np.linalg.LinAlgError:
        return None
    coupling = solve_triangular(root, coupling, lower=True, check_finite=False)
    excess = within + coupling.T @ coupling - np.eye(point.rank)
    values, vectors = np.linalg.eigh(excess / 2)
    if not allowance < values[-1] <= MOST_MARGIN:
        return None
    least = (vectors * np.maximum(values - allowance / 4, 0)) @ vectors.T
    found = alpha * (SAFETY * least + DIAGONAL_SAFETY * np.diag(np.diag(least)))
    return found if np.diag(found) @ point.values <= MOST_SHARE * gap else None
