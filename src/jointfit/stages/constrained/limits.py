"""The set that one array of weights must lie in, and the projection onto it."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from jointfit.graph.quantized import STEPS, Grid
from jointfit.solvers.span import Constraint

# By bits, the outermost level over the weights' root mean square. The first are the best for
# Gaussian weights. With more bits, clipping a heavy tail costs more than coarser steps do.
REACH = {2: 1.5, 3: 2.05, 4: 2.6, 5: 3.3, 6: 4.5, 7: 8.0, 8: 16.0}
# The shares of a course between which inputs are pruned, and from which weights are rounded.
PRUNING, ROUNDING = (0.1, 0.5), 0.3
# Times the square of the share of the course since rounding began, the pull of a level in a step.
DAMPING = 0.1


@dataclass(frozen=True, eq=False)
class Limits:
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

    def constraint(self) -> Constraint:
        """Return the constraint for one course."""
        projector = Projector(self)
        return Constraint(projector.project, projector.begins, projector.confine)

    def project(self, weights: np.ndarray) -> np.ndarray:
        return Projector(self).project(weights)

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
class Projector:
    """Projects one matrix, step after step.

    Straight-through gradients make a weight whose best value lies between two levels flip between
    them to the end. So each is drawn towards its level, ever more, while the rate falls.
    """

    limits: Limits
    steps: np.ndarray | None = None
    latest: np.ndarray | None = None

    @property
    def begins(self) -> float:
        return PRUNING[1] if self.limits.selects else ROUNDING

    def confine(self, weights: np.ndarray, progress: float) -> None:
        if self.latest is not None:
            weights += DAMPING * (progress - self.begins) ** 2 * (self.latest - weights)
        if self.limits.selects:
            self.limits.prune(weights, progress)

    def project(self, weights: np.ndarray) -> np.ndarray:
        """Return the nearest weights that meet the limits, and refit the grid's steps to them."""
        limits = self.limits
        if limits.selects:
            limits.prune(weights := weights.copy(), 1.0)
        if limits.bits is None:
            return weights
        grid, axis = limits.grid, limits.step_axis

        def dot(A: np.ndarray, B: np.ndarray) -> np.ndarray:
            return np.einsum("ij,ij->" + "ji"[axis], A, B)

        if self.steps is None:
            typical = np.sqrt(dot(weights, weights) / np.count_nonzero(weights, axis).clip(1))
            self.steps = REACH[limits.bits] * typical / grid.top
        # Export tells the step from a weight on the outermost level.
        most = abs(weights).max(axis=axis).astype(float) / (grid.top - 0.4)
        steps = np.minimum(self.steps, most)
        if limits.coded_steps and (unit := float(steps.max()) / STEPS.top) > 0:
            steps = unit * np.minimum(np.rint(steps / unit), np.floor(most / unit + 1e-6))
        steps = np.expand_dims(steps, axis).astype(weights.dtype)
        levels = grid.levels(weights, steps)
        fitted = dot(levels, weights) / np.maximum(dot(levels, levels), 1e-30)
        self.steps = np.where(fitted > 0, fitted, np.inf)
        self.latest = levels * steps
        return self.latest
