"""Any least-squares W step under another loss, by way of working responses.

A row's working response is its output less the loss's slope there. If the loss's mean curvature is
one, least squares on those is a Newton step in which every row has that curvature. At the optimum
they are targets whose least-squares fit is the optimum itself.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from jointfit.losses import Loss
from jointfit.rows import Array, Block, Column, Rows, as_float
from jointfit.stages.fit import Fit

FIRST_ROUNDS, LATER_ROUNDS = 25, 2
HALVINGS = 4
SETTLED = 1e-5


def working_responses(fit: Fit, targets: Column, length: float = 1.0) -> Column:
    """Return the column of working responses, which go `length` times the Newton step."""

    def responses(block: Block) -> Array:
        outputs = fit.outputs(block)
        return outputs - length * fit.loss.derivatives(outputs, targets(block))[0]

    return responses


def mean_loss(rows: Rows, fit: Fit, targets: Column) -> float:
    def total(block: Block) -> Array:
        values = fit.loss.values(fit.outputs(block), targets(block))
        return as_float(block.weight, np.float64) @ as_float(values, np.float64)

    return float(rows.map_sum(total))


@dataclass(frozen=True, eq=False)
class WorkingFit(Fit):
    """Trains `inner` for `loss`. Its first W step starts from least squares on `surrogate`."""

    inner: Fit
    surrogate: Column
    loss: Loss = Fit.loss

    @property
    def model(self) -> Any:
        return self.inner.model

    def outputs(self, block: Block) -> Array:
        return self.inner.outputs(block)

    def moved(self, rows: Rows) -> Self:
        return replace(self, inner=self.inner.moved(rows))

    def cost(self) -> float:
        return self.inner.cost()

    def step(self, rows: Rows, targets: Column, mu: float = 1.0) -> Self:
        is_first, length = self.model is None, 1.0
        fit = replace(self, inner=self.inner.step(rows, self.surrogate)) if is_first else self
        for _ in range(FIRST_ROUNDS if is_first else LATER_ROUNDS):
            loss = fit.loss.calibrated(rows, fit.outputs, targets) if is_first else fit.loss
            is_calibrated, fit = loss is fit.loss, replace(fit, loss=loss)
            before = mean_loss(rows, fit, targets) + fit.cost()
            for _ in range(HALVINGS):
                responses = working_responses(fit, targets, length)
                trial = replace(fit, inner=fit.inner.step(rows, responses, 1 / length))
                if (gain := before - mean_loss(rows, trial, targets) - trial.cost()) >= 0:
                    fit = trial
                    break
                length /= 2
            if gain < 0 or (is_calibrated and gain <= SETTLED * abs(before)):
                break
        return fit
