"""The plain linear model, in floats. It is solved in the columns' principal axes, so that strongly
correlated columns do it no harm."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from jointfit.families.base import Model, ModelSpec, SearchProblem, TrainingRows
from jointfit.families.sizes import FLOAT, HALF
from jointfit.families.training import (
    Predictor,
    as_last,
    compact,
    descend,
    fitted_stage,
    last_rescale,
)
from jointfit.features.base import View
from jointfit.integer.cost import Usage
from jointfit.integer.layers import product_usage
from jointfit.integer.rounding import FLOAT_BITS, HALF_BITS
from jointfit.maps import Affine
from jointfit.solvers.readout import Readout
from jointfit.solvers.span import TrainingSchedule
from jointfit.stages import Linear
from jointfit.stages.constrained.fit import times
from jointfit.stages.ridge import RidgeFit
from jointfit.steps import Step

# The longest side of a matrix that is decomposed.
MOST_SIDE = 2000
LEAST_COLUMNS = 2
# An axis with less than this share of the largest variance is rounding error.
LEAST_VARIANCE = 1e-12
# Times the mean variance, the ridges among which generalised cross-validation chooses.
RIDGES = np.geomspace(1e-12, 1e3, 46)
# In whitened columns a convex loss needs few steps.
SCHEDULE = TrainingSchedule(300, 256, 0.5)


class PrincipalAxes(NamedTuple):
    """``scores = (X - mean) @ axes``, whose columns are uncorrelated and have these variances."""

    mean: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    scores: np.ndarray


def principal_axes(rows: TrainingRows) -> PrincipalAxes:
    share = rows.weight / rows.weight.sum()
    X = rows.data.X - (mean := share @ rows.data.X)
    A = np.sqrt(share)[:, None] * X
    is_wide = A.shape[0] < A.shape[1]
    variances, axes = np.linalg.eigh(A @ A.T if is_wide else A.T @ A)
    alive = variances > LEAST_VARIANCE * max(variances[-1], 1e-20)
    variances, axes = variances[alive], axes[:, alive]
    axes = A.T @ axes / np.sqrt(variances) if is_wide else axes
    return PrincipalAxes(mean, axes, variances, X @ axes)


@dataclass(frozen=True)
class PlainLinear(ModelSpec):
    """Without `clip` it extrapolates. `size` is that of a weight in bytes."""

    clip: bool = False
    size: int = HALF

    strength_stride = 10.0
    family = "a linear model"

    @classmethod
    def propose(cls, problem: SearchProblem) -> Iterator[Self]:
        if not cls._suits(problem):
            return
        count = problem.affordable(HALF * problem.n_outputs, fixed=FLOAT * problem.n_outputs)
        if count is None or count >= LEAST_COLUMNS:
            yield cls(count, is_baseline=count is None or not problem.task.classifies)
            yield cls(count, clip=True)

    @classmethod
    def holds(cls, problem: SearchProblem) -> bool:
        """Whether it can read all the columns."""
        return any(spec.n_columns is None for spec in cls.propose(problem))

    @staticmethod
    def _suits(problem: SearchProblem) -> bool:
        return not problem.is_sparse and min(problem.n_rows, problem.n_inputs) <= MOST_SIDE

    def scaled(self, scaling: str) -> Self:
        """The plain one takes no logarithms, since a target may be linear in a skewed column."""
        return replace(self, scaling="own" if scaling == "log" and not self.clip else scaling)

    def step_names(self, problem: SearchProblem) -> tuple[str, ...]:
        return ("linear",)

    @property
    def view(self) -> View:
        return View(self.scaling, self.clip)

    def n_bytes(self, problem: SearchProblem) -> int:
        return (
            (self.size * problem.n_inputs + FLOAT) * problem.n_outputs
            + HALF
            + FLOAT * (self.size == HALF)
        )

    def usage(self, problem: SearchProblem) -> Usage:
        bits, width = HALF_BITS if self.size == HALF else FLOAT_BITS, problem.n_outputs
        return product_usage(problem.n_inputs, width, bits, True) + last_rescale(problem)

    def sized(self, problem: SearchProblem) -> Self | None:
        specs = (replace(self, size=size) for size in (FLOAT, HALF))
        return next((spec for spec in specs if spec.load(problem) <= 1), None)

    def train(self, rows: TrainingRows, problem: SearchProblem, effort: float) -> Model:
        task, (mean, axes, variances, scores) = problem.task, rows.shared(principal_axes)
        objective, bias = task.objective(), task.best_constant(rows.rows())
        typical = variances.sum() / problem.n_inputs
        if objective.loss.is_quadratic or not len(variances):
            W, ridge = _least_squares(scores, variances, rows.targets - bias, rows.weight, typical)
        else:
            ridge = self.strength * typical / problem.n_rows
            spread = np.sqrt(variances + ridge)
            start = Affine(
                np.zeros((len(spread), len(bias))), bias.clip(-20, 20), np.zeros(len(spread))
            )
            unit = Readout(None, start, ridge / spread**2, schedule=SCHEDULE, shifted=True)
            (unit,) = descend([unit], rows, objective, (scores / spread).astype(np.float32))
            W, bias = unit.affine.weight / spread[:, None], unit.affine.bias
        affine = Affine(axes @ W, bias, mean)
        if self.size == HALF:
            affine = replace(affine, weight=affine.weight.astype(np.float16).astype(float))
        affine = compact(affine, halves=False)
        steps = partial(self._steps, affine, float(f"{ridge:.2g}"), rows)
        return self.model(problem, Predictor(task, affine), steps)

    def _steps(self, affine: Affine, ridge: float, rows: TrainingRows) -> list[Step]:
        return [Step("linear", last_linear(affine, ridge, rows, None, {}))]


def last_linear(
    affine: Affine, ridge: float, rows: TrainingRows, bits: int | None, codes: Any
) -> Any:
    """Return the last step that computes this map to the task's scores."""
    task = rows.settings.task
    factor, offset = task.output_units()
    affine = Affine(affine.weight * factor, affine.bias * factor + offset, affine.origin)
    if bits:
        affine = compact(affine, halves=task.classifies)
    fit = RidgeFit(None, np.array([ridge]), False, readout=affine)  # type: ignore[arg-type]
    codes = times(codes, "weights", factor)
    return as_last(fitted_stage(Linear(ridge=ridge), fit, affine.weight.shape, bits, codes), rows)


def _least_squares(
    scores: np.ndarray, variances: np.ndarray, T: np.ndarray, weight: np.ndarray, typical: float
) -> tuple[np.ndarray, float]:
    """Return the weights on the axes, and the ridge that generalised cross-validation picks."""
    share = weight / weight.sum()
    cross, ridges = scores.T @ (share[:, None] * T), typical * RIDGES
    kept = variances / (variances + ridges[:, None])
    errors = np.sum(share @ T**2) - kept * (2 - kept) @ (np.sum(cross**2, axis=1) / variances)
    spare = 1 - (1 + kept.sum(axis=1)) * (share @ share)
    ridge = ridges[
        np.argmin(
            np.where(spare > 0.15, np.maximum(errors, 0) / np.maximum(spare, 0.1) ** 2, np.inf)
        )
    ]
    return cross / (variances + ridge)[:, None], float(ridge)
