"""The set that one array of weights must lie in, and the projection onto it."""

from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np

from jointfit.graph.quantized import Grid, Quantized
from jointfit.solvers.span import Constraint

# By bits, the outermost level over the weights' root mean square. The first are the best for
# Gaussian weights. With more bits, clipping a heavy tail costs more than coarser steps do.
REACH = {2: 1.5, 3: 2.05, 4: 2.6, 5: 3.3, 6: 4.5, 7: 8.0, 8: 16.0}
# The shares of a schedule between which inputs are pruned, and from which weights are rounded.
PRUNING, ROUNDING = (0.1, 0.5), 0.15
# Times the square of the share of the schedule since rounding began, the pull of a level in a step.
DAMPING = 0.1
REFIT_STEPS = 16
# The largest weight on a grid lies at most this many steps inside its outermost level.
LEAST_REACH = 0.4
TINY = 1e-30


@dataclass(frozen=True, eq=False)
class WeightLimits:
    """What a matrix must satisfy, whose `axis` runs over the inputs of one output.

    Attributes
    ----------
    spread : ndarray or float
        The standard deviation of each input, which broadcasts against the matrix.
    step_axis : int
        The weights along this axis share the step of their grid.
    coded_steps : bool
        Whether the steps take 8 bits each, which suits outputs of like size.
    """

    bits: int | None = None
    max_inputs: int | None = None
    nonnegative: bool = False
    axis: int = 0
    spread: np.ndarray | float = 1.0
    step_axis: int = 0
    coded_steps: bool = True

    @property
    def selects(self) -> bool:
        """Whether some weights may have to be zero."""
        return self.nonnegative or self.max_inputs is not None

    def signs(self, weights: np.ndarray) -> np.ndarray:
        """Return -1 for each output that would lose less if it were negated, and else 1."""
        sizes = weights * self.spread
        return np.where(self.nonnegative & (np.sum(sizes * abs(sizes), self.axis) < 0), -1.0, 1.0)

    @property
    def grid(self) -> Grid:
        kind = Grid.with_zero if self.max_inputs else Grid.symmetric
        return (Grid.nonnegative if self.nonnegative else kind)(self.bits or 0)

    def project(self, weights: np.ndarray) -> np.ndarray:
        return np.asarray(Projector(self).final(weights))

    def prune(self, weights: np.ndarray, progress: float) -> None:
        """Shrink the negative weights and the number of inputs, more as time goes on."""
        n_inputs, (first, last) = weights.shape[self.axis], PRUNING
        if (over := min((progress - first) / (last - first), 1.0)) <= 0:
            return
        if self.nonnegative:
            np.multiply(weights, 1 - over**4, out=weights, where=weights < 0)
        kept = ceil(n_inputs * ((self.max_inputs or n_inputs) / n_inputs) ** over - 1e-9)
        if kept < n_inputs:
            order = np.argpartition(abs(weights) * self.spread, -kept, self.axis)
            np.put_along_axis(weights, order.take(range(n_inputs - kept), self.axis), 0, self.axis)


@dataclass
class Projector(Constraint):
    """Projects one matrix, step after step.

    Straight-through gradients make a weight whose best value lies between two levels flip between
    them to the end. So each is drawn towards its level, ever more, while the rate falls.
    """

    limits: WeightLimits
    steps: np.ndarray | None = None
    latest: np.ndarray | None = None

    @property
    def begins(self) -> float:
        return PRUNING[1] if self.limits.selects else ROUNDING

    def confine(self, weights: np.ndarray, progress: float, taken: int) -> None:
        if self.latest is not None:
            weights += damping(progress, self.begins) * (self.latest - weights)
            if taken % REFIT_STEPS == 0:
                self.refit(self._pruned(weights))
        if self.limits.selects:
            self.limits.prune(weights, progress)

    def project(self, weights: np.ndarray) -> np.ndarray:
        weights = self._pruned(weights)
        if self.limits.bits is None:
            return weights
        steps = self.steps_for(weights).astype(weights.dtype)
        self.latest = self.limits.grid.levels(weights, steps) * steps
        return self.latest

    def final(self, weights: np.ndarray) -> "np.ndarray | Quantized":
        """Return the nearest weights that meet the limits, as codes if they take few bits."""
        weights = self._pruned(weights)
        if self.limits.bits is None:
            return weights
        return self.limits.grid.coded(weights, self.steps_for(weights), self.limits.coded_steps)

    def steps_for(self, weights: np.ndarray) -> np.ndarray:
        """Return the grid's steps, which begin from the spread of these weights."""
        if self.steps is None:
            limits, axis = self.limits, self.limits.step_axis
            count = np.count_nonzero(weights, axis, keepdims=True).clip(1)
            typical = np.sqrt(np.sum(weights**2, axis, keepdims=True) / count)
            self._bound(REACH[limits.grid.bits] * typical / limits.grid.top, weights)
        assert self.steps is not None
        return self.steps

    def refit(self, weights: np.ndarray) -> None:
        """Fit each step by least squares, with every weight on its present level."""
        levels = self.limits.grid.levels(weights, self.steps_for(weights))
        sums = (
            np.sum(levels * one, self.limits.step_axis, keepdims=True) for one in (weights, levels)
        )
        self._bound(next(sums) / np.maximum(next(sums), TINY), weights)

    def _bound(self, steps: np.ndarray, weights: np.ndarray) -> None:
        """Shorten the steps of grids whose outer levels would be idle."""
        peaks = abs(weights).max(self.limits.step_axis, keepdims=True)
        most = peaks / (self.limits.grid.top - LEAST_REACH)
        self.steps = np.maximum(np.minimum(np.where(steps > 0, steps, most), most), TINY)

    def _pruned(self, weights: np.ndarray) -> np.ndarray:
        if self.limits.selects:
            self.limits.prune(weights := weights.copy(), 1.0)
        return weights


def damping(progress: Any, begins: float) -> Any:
    """Return the share of its way to its level that a weight goes in one step."""
    return DAMPING * np.maximum(progress - begins, 0) ** 2
