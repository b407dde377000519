"""An elementwise loss as the solvers see it: smooth, in scaled units, with unit mean curvature."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from jointfit.losses.base import Curvature, Loss
from jointfit.losses.elementwise import KINK_WIDTH, ElementwiseLoss, median_size
from jointfit.rows import Array, Column, Rows, cast, to_host, total

CALIBRATION_ROWS = 4000
# A calibration is kept until its scales are this factor off.
SLACK = 1.15
# No predicted mean is further than this power of e from the targets' own.
MOST_EXPONENT = 30.0


@dataclass(frozen=True, eq=False)
class RegressionLoss(Loss):
    """`own`, summed over the outputs, for the targets ``offset + scale * y``.

    Predictions are ``offset + scale * scores`` or, under a log link, ``scale * exp(scores)``.
    The work is done on the host, in float64, where a user's own loss expects it.

    Attributes
    ----------
    spread : ndarray of shape (outputs,)
        The median absolute residual, which sets how far kinks are rounded off.
    factor : ndarray of shape (outputs,)
        Makes the mean curvature one, as that of the squared error is. So mu, the ridges and the
        preconditioners need not know which loss they serve.
    """

    own: ElementwiseLoss
    offset: np.ndarray
    scale: np.ndarray
    spread: Any = None
    factor: Any = 1.0

    @property
    def name(self) -> str:
        return self.own._name

    @cached_property
    def _smooth(self) -> Any:
        return self.own._smoothed(self.spread)

    def _decoded(self, scores: Array, y: Array) -> tuple[np.ndarray, np.ndarray]:
        scores, y = (to_host(part).astype(np.float64) for part in (scores, y))
        if self.own._log_link:
            scores = np.exp(np.clip(scores, -MOST_EXPONENT, MOST_EXPONENT))
        return self.offset + self.scale * y, self.offset + self.scale * scores

    def values(self, scores: Array, y: Array) -> Array:
        values = self.factor * self._smooth.value(*self._decoded(scores, y))
        return cast(values.sum(axis=1), scores)

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Curvature]:
        slope, bend = self._derivatives(*self._decoded(scores, y))
        return cast(self.factor * slope, scores), Curvature(cast(self.factor * bend, scores))

    def residuals(self, scores: Array, y: Array, weight: Array) -> tuple[float, Array]:
        """The curvature would cost as much again, so it is left out."""
        y, predicted = self._decoded(scores, y)
        values = self.factor * self._smooth.value(y, predicted)
        unit = predicted if self.own._log_link else self.scale
        gradient = cast(self.factor * (self._smooth.gradient(y, predicted) * unit), scores)
        return total(weight * cast(values.sum(axis=1), scores)), weight[:, None] * gradient

    def _derivatives(self, y: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slope = self._smooth.gradient(y, predicted)
        if hasattr(self._smooth, "hessian"):
            bend = self._smooth.hessian(y, predicted)
        else:
            step = 2 * KINK_WIDTH * self.spread
            above, below = (self._smooth.gradient(y, predicted + side) for side in (step, -step))
            bend = (above - below) / (2 * step)
        if self.own._log_link:
            return slope * predicted, np.maximum((bend * predicted + slope) * predicted, 0)
        return slope * self.scale, np.maximum(bend, 0) * self.scale**2

    def calibrated(self, rows: Rows, scores: Column, targets: Column) -> Self:
        index = rows.sample(CALIBRATION_ROWS, 0)
        weight = rows.weights(index)
        y, predicted = self._decoded(rows.collect(scores, index), rows.collect(targets, index))
        size = np.average(abs(y - self.offset), axis=0, weights=weight)
        spread = np.maximum(median_size(predicted - y, weight), 1e-6 * np.where(size > 0, size, 1))
        twin = replace(self, spread=spread)
        slope, bend = twin._derivatives(y, predicted)
        slope, bend = (np.average(part, axis=0, weights=weight) for part in (abs(slope), bend))
        # With no row near a kink, the slope over the way to it tells the curvature.
        reach = 1.0 if self.own._log_link else spread / self.scale
        factor = 1 / np.maximum(np.maximum(bend, KINK_WIDTH * slope / reach), 1e-100)
        if self.spread is not None:
            changes = np.log([spread / self.spread, factor / self.factor])
            if np.all(abs(changes) < np.log(SLACK)):
                return self
        return replace(twin, factor=factor)
