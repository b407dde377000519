"""The subspace step for a nearly full rank, where the subspace is the whole space.

When the features are uncorrelated, hundreds of atoms score close to alpha and factors are slow to
sort them out. A proximal step adds, drops and weighs all of them at once, for the price of a Gram
matrix that is no larger than a few times the rank.
"""

import numpy as np
from scipy.linalg import eigh

from jointfit.lifted.covariance import top_variance
from jointfit.lifted.factor_steps import EXCESS_PER_ERROR
from jointfit.lifted.loop import Record
from jointfit.lifted.low_rank import LowRank, diagonalize
from jointfit.lifted.problem import Problem
from jointfit.lifted.scores import DenseScores, Scores

MOST_STEPS = 60
LEAST_ATOMS = 32
# The largest curvature over the mean curvature, up to which one step size serves all directions.
MOST_SPREAD = 4.0


def is_worthwhile(problem: Problem, atoms: int) -> bool:
    """Whether proximal steps beat factors when at least `atoms` atoms are wanted."""
    if atoms < max(LEAST_ATOMS, min(problem.shape) / 8):
        return False
    mass = problem.null_curvature.mass
    largest = top_variance(problem.rows, problem.center, problem.seed) * mass.max()
    return bool(largest <= MOST_SPREAD * problem.variance.mean() * mass.mean())


def proximal_steps(
    problem: Problem,
    alpha: float,
    point: LowRank,
    objective: float,
    gradient: np.ndarray,
    record: Record,
) -> tuple[LowRank, float]:
    """Take accelerated proximal steps, and return the last point with its objective.

    `objective` and `gradient` are taken at `point`, whose intercept is optimal. The intercept
    moves as a last row of W, for a constant feature as large as the others.
    """
    variance = float(problem.variance.mean())
    dtype, unit = problem.rows.dtype, variance**0.5
    (U, V), intercept = point.factors(), point.intercept
    W = np.vstack([U @ V.T, intercept / unit], dtype=dtype)
    G = np.vstack([gradient, 0 * intercept], dtype=dtype)
    step = 0.3 / float(variance * problem.null_curvature.mass.mean() + problem.ridge)
    ahead_W, ahead_G = W, G
    for count in range(MOST_STEPS):
        new_W = ahead_W - step * ahead_G
        left, right, norm = _threshold(new_W[:-1], step * alpha)
        np.matmul(left, right.T, out=new_W[:-1])
        if problem.entries is not None or left.shape[1] * sum(problem.shape) < 0.8 * W.size:
            model: Scores = problem.factored(left, right, new_W[-1] * unit)
        else:
            model = DenseScores(new_W[:-1], new_W[-1] * unit, problem.center)
        value, gradient, totals = problem.dense_slope(model)
        new_G = np.vstack([gradient, totals * unit], dtype=dtype)
        move, change = new_W - ahead_W, new_G - ahead_G
        bend = float(np.vdot(move, change))
        secant = float(np.vdot(move, move)) / bend if bend > 0 else step
        if value + alpha * norm > objective + problem.noise(objective):
            step = min(secant, step / 2 if ahead_W is W else step)
            ahead_W, ahead_G = W, G
            continue
        # The objective has this subgradient at the new point.
        change -= move / step
        error = float(np.vdot(change, change)) / (max(left.shape[1], 1) * alpha**2)
        step = min(1.3 * step, secant)
        # Extrapolating the gradient too makes each step cost one evaluation.
        momentum = min(0.9, (count + 1) / (count + 3))
        ahead_W, ahead_G = new_W + momentum * (new_W - W), new_G + momentum * (new_G - G)
        W, G, objective = new_W, new_G, value + alpha * norm
        U, V, intercept = left, right, W[-1] * unit
        if not record(objective, EXCESS_PER_ERROR * error):
            break
    return diagonalize(U, V, intercept)[0], objective


def _threshold(W: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Lower W's singular values by `level`; return the result's factors and its trace norm."""
    if W.shape[0] < W.shape[1]:
        right, left, norm = _threshold(W.T, level)
        return left, right, norm
    squares, vectors = eigh(W.T @ W, driver="evd", check_finite=False)
    keep = squares > level**2
    values, vectors = np.sqrt(squares[keep]), vectors[:, keep]
    return W @ (vectors * (1 - level / values)), vectors, float(np.sum(values - level, dtype=float))
