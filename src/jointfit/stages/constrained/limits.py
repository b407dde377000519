"""The set that one array of weights must lie in, and the projection onto it."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from jointfit.quantized import STEPS, Grid
from jointfit.solvers.span import Constraint

# By bits, the outermost level over the weights' root mean square. The first are the best for
# Gaussian weights. With more bits, clipping a heavy tail costs more than coarser steps do.
REACH = {2: 1.5, 3: 2.05, 4: 2.6, 5: 3.3, 6: 4.5, 7: 8.0, 8: 16.0}
# The shares of a course between which inputs are pruned, and from which weights are rounded.
PRUNING, ROUNDING = (0.1, 0.5), 0.3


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

    def constraint(self) -> Constraint:
        begins = PRUNING[1] if self.selects else ROUNDING
        return Constraint(self.project, begins, self.confine if self.selects else None)

    def project(self, weights: np.ndarray) -> np.ndarray:
        if self.selects:
            self.confine(weights := weights.copy(), 1.0)
        return weights if self.bits is None else self._rounded(weights, self.bits)

    def confine(self, weights: np.ndarray, progress: float) -> None:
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

    def _rounded(self, weights: np.ndarray, bits: int) -> np.ndarray:
        """Round to a grid with a weight on its outermost level, which tells export its step."""
        axis, has_zeros = self.step_axis, self.selects or not weights.all()
        kind = Grid.with_zero if self.max_inputs else Grid.symmetric
        grid = (Grid.nonnegative if self.nonnegative else kind)(bits)
        count = np.count_nonzero(weights, axis).clip(1) if has_zeros else weights.shape[axis]
        typical = np.sqrt(np.einsum("ij,ij->" + "ji"[axis], weights, weights) / count)
        steps = np.minimum(REACH[bits] * typical, abs(weights).max(axis=axis)) / grid.top
        if self.coded_steps and (unit := steps.max() / STEPS.top) > 0:
            steps = unit * np.floor(steps / unit + 1e-3)
        steps = np.expand_dims(steps, axis)
        levels = grid.levels(weights, steps)
        levels *= steps
        return levels
