"""Lower bounds on the optimum, from the residuals at a point.

For any R with ``polar(X'R) <= alpha`` and columns that sum to zero, the optimum is at least
``-sum_i weight_i * conjugate(R_i / weight_i)``. The ridge counts as extra rows of squared loss.
"""

from typing import NamedTuple

import numpy as np

from jointfit.lifted.problem import Problem
from jointfit.lifted.scores import Scores, residual_tiles
from jointfit.losses import DualLoss
from jointfit.rows import Block


class Evidence(NamedTuple):
    """What a search knows of its point W and the gradient G there.

    Attributes
    ----------
    polar : float
        An upper bound on the inner product of -G with any atom.
    gradient_norm : float
        An upper bound on ``||G||_F``.
    weight_norm : float
        ``||W||_F``.
    mass : array of shape (outputs,)
        The curvature in the intercept.
    """

    model: Scores
    polar: float
    gradient_norm: float
    weight_norm: float
    intercept: np.ndarray
    intercept_gradient: np.ndarray
    mass: np.ndarray


def lower_bound(problem: Problem, alpha: float, objective: float, evidence: Evidence) -> float:
    """Return a number that is at most the optimal objective, rounding errors included."""
    scale = alpha / evidence.polar if evidence.polar > alpha else 1.0
    ridge, weight_norm = problem.ridge, evidence.weight_norm
    # Either all residuals shrink into the dual ball, or the ridge's own take up the excess.
    options = [(scale, ridge / 2 * (scale * weight_norm) ** 2)]
    if ridge:
        excess = (1 - scale) * evidence.gradient_norm
        cost = (ridge * weight_norm + excess) ** 2 / (2 * ridge)
        if cost - ridge / 2 * weight_norm**2 < objective:
            options.append((1.0, cost))
    gradient = evidence.intercept_gradient
    dual = max(
        share * float(gradient @ evidence.intercept)
        - problem.rows.map_sum(_conjugate, problem.loss, evidence.model, share)
        - cost
        for share, cost in options
    )
    slack = intercept_slack(gradient, evidence.mass, objective) + 4 * problem.noise(objective)
    return max(float(dual) - slack, 0.0) + problem.constant


def intercept_slack(gradient: np.ndarray, mass: np.ndarray, objective: float) -> float:
    """Return what the bound gives up because the residuals sum to `gradient`, not quite to zero.

    The exact amount is ``gradient @ (best intercept - intercept)``. This is its Cauchy-Schwarz
    bound if the intercept were so far off as to account for the whole objective.
    """
    return float(np.sqrt(2 * max(objective, 0) * np.sum(gradient**2 / mass)))


def _conjugate(block: Block, loss: DualLoss, model: Scores, scale: float) -> float:
    return sum(
        loss.conjugate(float(scale) * tile.residual, tile.y, tile.weight)
        for tile in residual_tiles(block, loss, model)
    )
