"""The trace norm's subspace step: L-BFGS on the factors of ``W = U @ V.T``.

The trace norm is the least ``(||U||^2 + ||V||^2) / 2`` over all factors of W, which is smooth.
"""

from itertools import islice
from typing import NamedTuple

import numpy as np

from jointfit.lifted.entries import Entries, MovingEntries
from jointfit.lifted.loop import Record
from jointfit.lifted.low_rank import LowRank, diagonalize
from jointfit.lifted.preconditioner import FactorPreconditioner
from jointfit.lifted.problem import Curvature, Problem, Slope
from jointfit.solvers.lbfgs import Sample, lbfgs

# After polishing, the gap is about this many times the penalty times a `Descent`'s squared error.
EXCESS_PER_ERROR = 8


class Descent(NamedTuple):
    """A point and its objective.

    Attributes
    ----------
    scores : array of shape (rank,)
        Each atom's inner product with -G, which is alpha at the optimum.
    error : float
        The root mean square over the atoms of their gradient's norm, over alpha.
    """

    point: LowRank
    objective: float
    scores: np.ndarray
    error: float


def factor_steps(
    problem: Problem,
    alpha: float,
    start: LowRank,
    survey: tuple[Slope, Curvature],
    count: int,
    floor: float,
    record: Record,
    moving: MovingEntries | None = None,
) -> Descent:
    """Take at most `count` steps from `start`, where the problem has the given `survey`.

    A positive `floor` marks a problem that only stands in for the real one: the steps end when
    the squared error reaches it, and they forecast no gap. The problem's entries take the
    steps too if they are `moving`, whose roots are then updated.
    """
    (features, outputs), rank = problem.shape, start.rank
    size = (features + outputs) * rank
    end = size + outputs

    def split(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        factors = x[:size].reshape(-1, rank)
        return factors[:features], factors[features:], x[size:end]

    def join(*parts: np.ndarray) -> np.ndarray:
        return np.concatenate(parts, axis=None, dtype=problem.rows.dtype)

    def squares(x: np.ndarray) -> np.ndarray:
        factors = x[:size].reshape(-1, rank)
        return np.einsum("ij,ij->j", factors, factors, dtype=np.float64)

    def sample(x: np.ndarray, slope: Slope) -> Sample:
        value, parts = slope.value, [slope.left, slope.right, slope.intercept]
        if moving:
            value += moving.added_penalty(x[end:])
            parts.append(moving.gradient(x[end:], slope.entries))
        gradient = join(*parts)
        gradient[:size] += alpha * x[:size]
        return Sample(x, value + alpha / 2 * squares(x).sum(), gradient)

    def evaluate(x: np.ndarray) -> Sample:
        model = problem.factored(*split(x))
        if moving:
            model.entries = Entries(moving.matrix(x[end:]), problem.center)
        return sample(x, problem.slope(model))

    def error(here: Sample) -> float:
        return float(np.sqrt(2 * np.mean(squares(here.gradient) / squares(here.x)))) / scale

    scale = alpha or problem.ridge * float(start.values.mean()) or 1e-30
    roots, bends = (moving.roots, moving.bends) if moving else np.zeros((2, 0))
    here = sample(join(*start.factors(), start.intercept, roots), survey[0])
    preconditioner = FactorPreconditioner(problem, survey[1], *split(here.x)[:2], alpha)
    steps = lbfgs(
        evaluate,
        here,
        lambda gradient: join(*preconditioner(*split(gradient)), gradient[end:] / bends),
        problem.noise(here.value),
        # Both factors can make the same change within the subspaces, and each block would.
        scale=0.5,
    )
    for here in islice(steps, count):
        square = error(here) ** 2
        share = max(alpha * start.values.sum() / here.value, 0.05)
        if (
            not record(here.value, np.inf if floor else EXCESS_PER_ERROR * share * square)
            or square < floor
        ):
            break
    del steps
    if moving:
        moving.roots = here.x[end:]
    U, V, intercept = split(here.x)
    point, to_right = diagonalize(U, V, intercept)
    pulled = (alpha * U - split(here.gradient)[0]) @ to_right
    objective = here.value + alpha * (point.values.sum() - squares(here.x).sum() / 2)
    return Descent(point, float(objective), np.einsum("ij,ij->j", point.left, pulled), error(here))
