"""Re-optimising the atoms' weights and the intercept, with the subspaces held fixed.

The gap of a rescaled residual is of first order in the error of ``left.T @ G @ right = -alpha * I``
and of second order in all other errors. Minimising over ``W = left @ M @ right.T`` with M
symmetric, where the trace norm is the trace of M, removes that error without reading X again.
"""

from itertools import islice
from typing import NamedTuple

import numpy as np

from jointfit.lifted.certificate import intercept_slack
from jointfit.lifted.covariance import whitener
from jointfit.lifted.low_rank import LowRank
from jointfit.lifted.problem import Problem, Slope
from jointfit.lifted.scores import FactoredScores
from jointfit.solvers.lbfgs import Sample, lbfgs

MOST_STEPS = 15


class Polished(NamedTuple):
    """A point with its objective, and the intercept's gradient and curvature there."""

    point: LowRank
    objective: float
    intercept_gradient: np.ndarray
    mass: np.ndarray


def polish(
    problem: Problem, alpha: float, start: LowRank, margins: np.ndarray | float, tol: float
) -> Polished:
    """Return a point near `start` whose core of -G is ``alpha - margins``, ready to certify."""
    point, penalty = start, alpha * np.eye(start.rank) - margins
    while True:
        polished = _minimize(problem, alpha, point, penalty, tol)
        kept = polished.point.keep(polished.point.values > 0)
        if kept.rank == point.rank:
            return polished
        turn = point.right.T @ kept.right
        point, penalty = kept, turn.T @ penalty @ turn


def solve_intercept(problem: Problem, alpha: float, start: LowRank, tol: float) -> Polished:
    """Return `start` with the intercept that a certificate needs."""
    return _minimize(problem, alpha, start, None, tol)


def _minimize(
    problem: Problem, alpha: float, point: LowRank, penalty: np.ndarray | None, tol: float
) -> Polished:
    """Minimise ``f + trace(penalty @ M)``, or without a penalty only over the intercept."""
    rank, V = point.rank, point.right
    if rank == 0:
        null = problem.null_slope
        point = point._replace(intercept=problem.null_intercept)
        return Polished(point, null.value, null.intercept, problem.null_curvature.mass)
    projection = problem.projection(point.left)
    move_weights = penalty is not None
    prices = np.zeros((rank, rank)) if penalty is None else penalty

    def split(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return x[: rank**2].reshape(rank, rank), x[rank**2 :]

    def model(x: np.ndarray) -> FactoredScores:
        core, intercept = split(x)
        return FactoredScores(projection, V @ core, intercept, problem.entries)

    def sample(x: np.ndarray, slope: Slope) -> Sample:
        pull = (_symmetric(V.T @ slope.right) + prices) * move_weights
        value = slope.value + np.vdot(prices, split(x)[0])
        return Sample(x, value, np.append(pull, slope.intercept))

    x = np.append(np.diag(point.values), point.intercept)
    slope, (mass, means, within, along) = problem.survey(model(x), left=False)
    if not problem.fit_intercept:
        within, means = within + (means.T * mass) @ means / mass.sum(), 0 * means
    # The Hessian in M is close to that of ``trace(M @ within @ M @ along) / 2``, and one basis
    # diagonalises both matrices.
    axes = whitener(along / np.outer(point.values, point.values), problem.eps) * move_weights
    scales, rotation = np.linalg.eigh(axes.T @ within @ axes)
    axes = axes @ rotation
    scales = np.maximum(scales, 1e-14 * scales.max(initial=0) + 1e-300)
    curvature = (scales[:, None] + scales) / 2 + problem.ridge * _gram_diagonal(axes)

    def precondition(gradient: np.ndarray) -> np.ndarray:
        pull, intercept = split(gradient)
        pull = pull - _symmetric((V.T * intercept) @ means)
        move = axes @ (axes.T @ pull @ axes / curvature) @ axes.T
        return np.append(move, intercept / mass - np.vecdot(V @ move, means))

    def objective(here: Sample) -> float:
        return here.value + float(np.vdot(alpha * np.eye(rank) - prices, split(here.x)[0]))

    def is_ready(here: Sample) -> bool:
        pull, intercept = split(here.gradient)
        excess = -np.linalg.eigvalsh(pull)[0] * point.values.sum()
        slack = intercept_slack(intercept, mass, objective(here))
        return bool(max(excess, 3 * slack) <= 0.3 * tol * objective(here))

    here = sample(x, slope)
    steps = lbfgs(
        lambda x: sample(x, problem.slope(model(x), left=False)),
        here,
        precondition,
        problem.noise(here.value),
    )
    steps = islice(steps, MOST_STEPS)
    while not is_ready(here) and (there := next(steps, None)):
        here = there
    core, intercept = split(here.x)
    values, rotation = np.linalg.eigh(core)
    if values[0] < 0 and axes.shape[1] == rank:
        values, rotation = _nearest_semidefinite(core, axes * scales**-0.25)
    rotation = rotation[:, ::-1]
    point = LowRank(point.left @ rotation, values[::-1], V @ rotation, intercept)
    return Polished(point, objective(here), split(here.gradient)[1], mass)


def _nearest_semidefinite(core: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenpairs of the nearest such matrix, by the distance in the `basis`."""
    inverse = np.linalg.inv(basis)
    weights, vectors = np.linalg.eigh(inverse @ core @ inverse.T)
    vectors = basis @ vectors
    values, rotation = np.linalg.eigh((vectors * np.maximum(weights, 0)) @ vectors.T)
    values[: max(np.sum(weights <= 0), 1)] = 0
    return values, rotation


def _symmetric(matrix: np.ndarray) -> np.ndarray:
    return (matrix + matrix.T) / 2


def _gram_diagonal(axes: np.ndarray) -> np.ndarray:
    squares = np.sum(axes**2, axis=0)
    return np.outer(squares, squares)
