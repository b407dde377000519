"""Regression for another loss than the squared error."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from jointfit.losses import Quantile
from jointfit.losses.elementwise import ElementwiseLoss
from jointfit.losses.kinked import EpsilonInsensitive
from jointfit.losses.regression import RegressionLoss
from jointfit.nested.adapters.one_hot import as_stage
from jointfit.nested.chain import Step
from jointfit.nested.data import Data
from jointfit.nested.tasks.base import Objective
from jointfit.nested.tasks.numbers import Regression
from jointfit.nested.tasks.own_losses import OwnLoss, own_loss
from jointfit.rows import Array, Block, Rows, cast, namespace, targets_of
from jointfit.solvers.design import Design
from jointfit.stages.convex import ConvexFit
from jointfit.stages.working import working_responses

# The first goal is the targets with this share clipped at each end.
CLIPPED = 0.1
# Under a log link, it is the logarithm of the targets moved this far towards their mean.
SHRUNK = 0.1


@dataclass(frozen=True, eq=False)
class LossRegression(Regression):
    """Least squares serves the starts and the automatic choices, on a goal that follows the loss.

    That goal is the working responses of a pilot fit, once `refine_goal` has stored them in the
    blocks. Until then it is the targets, tamed.

    Attributes
    ----------
    bounds : ndarray of shape (2, targets)
        The range of the first goal.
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
            bounds, goal = None, _logarithm(y / scale)
        else:
            ends = np.quantile(y, [CLIPPED, 1 - CLIPPED], 0, weights=weight, method="inverted_cdf")
            ends = np.where(ends[0] < ends[1], ends, [y.min(axis=0), y.max(axis=0)])
            offset = mean(y.clip(*ends))
            spread = np.sqrt(mean((y.clip(*ends) - offset) ** 2))
            scale = np.where(scale_targets & (spread > 0), spread, 1.0)
            bounds = (ends - offset) / scale
            goal = (y.clip(*ends) - offset) / scale
        variance = float(np.mean(mean((goal - mean(goal)) ** 2))) or 1.0
        # What a constant loses tells each target's unit of loss.
        null = mean(own.value(y, np.broadcast_to(scale if own._log_link else offset, y.shape)))
        is_scaled = scale_targets and np.all(null > 0)
        return cls(offset, scale, variance, own, bounds, null.mean() / null if is_scaled else 1.0)

    def goal(self, block: Block) -> Array:
        if "goal" in block.state:
            return block.state["goal"]
        y = cast(block.y, block.weight)
        if self.own._log_link:
            return _logarithm(y)
        return namespace(y).clip(y, *(cast(bound, y) for bound in self.bounds))

    def refine_goal(self, rows: Rows, features: Callable[[], tuple[Design, np.ndarray]]) -> bool:
        loss, targets, width = self.objective()
        pilot = ConvexFit(*features(), False, loss=loss, width=width).step(rows, targets)
        rows.store("goal", working_responses(pilot, targets))
        return True

    def objective(self, *, hinge: bool = False) -> Objective:
        return Objective(RegressionLoss(self.own, self.offset, self.scale), targets_of, self.width)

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


def regression_task(loss: Any, data: Data, scale_targets: bool, last: Step) -> Regression:
    """Return the task for a `loss` parameter, or raise if the last step is fitted for another."""
    own = OwnLoss(None) if last.estimator is None else own_loss(last.estimator)
    if not isinstance(loss, str):
        is_stage = last.estimator is None or as_stage(last.estimator) is not None
        is_median = loss == Quantile(0.5) and own.loss == EpsilonInsensitive()
        if not (is_stage or (own.recognised and own.loss == loss) or is_median):
            has = "squared error" if own.loss is None else repr(own.loss)
            raise ValueError(
                f"loss={loss!r} is not what the last step {last.name!r} is fitted for"
                f"{f', which is {has}' if own.recognised else ''}. End the chain with a stage such "
                "as Linear(), give that step the same loss, or leave loss='auto'."
            )
        own = OwnLoss(loss)
    plain = Regression.of(data.y, data.weight, scale_targets, last)
    if own.loss is None:
        return plain
    task = LossRegression.under(own.loss, data.y, data.weight, scale_targets)
    if (stage := as_stage(last.estimator)) is None or stage._traits.activation is None:
        return task
    if own.loss._log_link:
        raise ValueError(
            f"Step {last.name!r} ends in an activation, which cannot give the logarithms that "
            f"{loss!r} needs. End the chain with Linear()."
        )
    bounds = task.bounds * task.scale + task.offset
    return replace(task, **vars(plain), bounds=bounds)
