"""The task that a regressor's targets, its `loss` and its last step amount to."""

from dataclasses import replace
from typing import Any

import numpy as np

from jointfit.data import Data
from jointfit.losses import Quantile
from jointfit.losses.kinked import EpsilonInsensitive
from jointfit.maps.activation import RANGES
from jointfit.nested.adapters.one_hot import as_stage
from jointfit.nested.own_losses import OwnLoss, own_loss
from jointfit.rows import Rows
from jointfit.rows.summaries import extremes
from jointfit.steps import Step
from jointfit.tasks import LossRegression, Regression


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
    plain = squared_task(Regression, data, scale_targets, last)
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


def squared_task(kind: type[Regression], data: Data, scale_targets: bool, last: Step) -> Regression:
    """Return a task of this kind under the squared error, or raise if `last` cannot reach y."""
    y, stage = data.y, as_stage(last.estimator)
    if stage is None or (activation := stage._traits.activation) is None:
        return kind.of(y, data.weight, scale_targets)
    rows = y if isinstance(y, Rows) else Rows(y.reshape(len(y), -1))
    _check_range(extremes(rows), activation.name, last.name)
    # An activation gives the targets as they are, or not at all.
    task = kind.of(y, data.weight, False)
    return replace(task, offset=0 * task.offset)


def _check_range(y: np.ndarray, activation: str, name: str) -> None:
    low, high = RANGES[activation]
    if y.min() < low - 1e-6 or y.max() > high + 1e-6:
        raise ValueError(
            f"Step {name!r} ends in a {activation}, which gives values from {low:g} to {high:g}, "
            f"but the targets go from {y.min():g} to {y.max():g}. Rescale them, or end the chain "
            "with Linear()."
        )
