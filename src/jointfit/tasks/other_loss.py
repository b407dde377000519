"""Regression for another loss than the squared error."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from jointfit.data import Data
from jointfit.losses import Quantile
from jointfit.losses.elementwise import ElementwiseLoss
from jointfit.losses.regression import RegressionLoss
from jointfit.rows import Array, Block, Rows, cast, namespace, targets_of
from jointfit.tasks.base import Objective
from jointfit.tasks.numbers import Regression

# The first surrogate is the targets with this share clipped at each end.
CLIPPED = 0.1
# Under a log link, it is the logarithm of the targets moved this far towards their mean.
SHRUNK = 0.1


@dataclass(frozen=True, eq=False)
class LossRegression(Regression):
    """Least squares serves the starts and automatic choices, on a surrogate that follows the loss.

    That surrogate is the working responses of a pilot fit, once a chain has stored them in the
    blocks. Until then it is the targets, tamed.

    Attributes
    ----------
    bounds : ndarray of shape (2, targets)
        The range of the first surrogate.
    emphasis : ndarray of shape (targets,)
        Each target's weight in the score.
    """

    own: Any = None
    bounds: Any = None
    emphasis: Any = 1.0

    @classmethod
    def under(
        cls, own: ElementwiseLoss, y: np.ndarray, weight: np.ndarray | None, scale_targets: bool
    ) -> Self:
        y = y.reshape(len(y), -1).astype(np.float64)
        own._check(y)
        mean = partial(np.average, axis=0, weights=weight)
        if own._log_link:
            offset, scale = np.zeros(y.shape[1]), mean(y)
            bounds, surrogate = None, _logarithm(y / scale)
        else:
            ends = np.quantile(y, [CLIPPED, 1 - CLIPPED], 0, weights=weight, method="inverted_cdf")
            ends = np.where(ends[0] < ends[1], ends, [y.min(axis=0), y.max(axis=0)])
            offset = mean(y.clip(*ends))
            spread = np.sqrt(mean((y.clip(*ends) - offset) ** 2))
            scale = np.where(scale_targets & (spread > 0), spread, 1.0)
            bounds = (ends - offset) / scale
            surrogate = (y.clip(*ends) - offset) / scale
        variance = float(np.mean(mean((surrogate - mean(surrogate)) ** 2))) or 1.0
        # What a constant loses tells each target's unit of loss.
        null = mean(own.value(y, np.broadcast_to(scale if own._log_link else offset, y.shape)))
        is_scaled = scale_targets and np.all(null > 0)
        return cls(offset, scale, variance, own, bounds, null.mean() / null if is_scaled else 1.0)

    def surrogate_targets(self, block: Block) -> Array:
        if "surrogate" in block.state:
            return block.state["surrogate"]
        y = cast(block.y, block.weight)
        if self.own._log_link:
            return _logarithm(y)
        return namespace(y).clip(y, *(cast(bound, y) for bound in self.bounds))

    def objective(self, *, hinge: bool = False) -> Objective:
        return Objective(RegressionLoss(self.own, self.offset, self.scale), targets_of, self.width)

    def best_constant(self, rows: Rows) -> np.ndarray:
        if not isinstance(self.own, Quantile):
            return np.zeros(self.width)
        y, weight = rows.collect(targets_of), rows.weights()
        return np.quantile(y, self.own.quantile, 0, weights=weight, method="inverted_cdf")

    def at_unit_scale(self) -> Self:
        if self.own._log_link:
            return self
        return replace(super().at_unit_scale(), bounds=self.bounds / self.variance**0.5)

    @property
    def has_log_link(self) -> bool:
        return bool(self.own._log_link)

    def output_units(self) -> tuple[np.ndarray, np.ndarray]:
        if self.own._log_link:
            return np.ones(self.width), np.log(self.scale)
        return super().output_units()

    def measure(self, last: Any) -> str:
        return str(self.own._name)

    def row_losses(self, last: Any, X: Any, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pair = (np.asarray(part, float).reshape(len(y), -1) for part in (y, last.predict(X)))
        return np.mean(self.emphasis * self.own.value(*pair), axis=1), np.zeros(len(y), bool)

    def deviance(self, last: Any, data: Data) -> float:
        return 2 / self.own._degree * super().deviance(last, data)

    def bulk(self, losses: np.ndarray) -> float:
        capped = np.minimum(losses, np.quantile(losses, 1 - CLIPPED))
        return float(abs(capped.sum() / losses.sum())) if losses.sum() else 1.0

    def check_alike(self, y: Any) -> None:
        super().check_alike(y)
        if self.own._log_link:
            self.own._check(np.vstack([y.reshape(len(y), -1), self.scale]))

    def stored(self) -> Regression:
        return Regression(self.offset, self.scale, self.variance)


def _logarithm(ratio: Array) -> Array:
    xp = namespace(ratio)
    return xp.log((1 - SHRUNK) * xp.maximum(ratio, 0.0) + SHRUNK)
