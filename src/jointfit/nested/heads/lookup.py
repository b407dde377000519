"""A last step with no derivative that reads one hard word for each row."""

from dataclasses import dataclass
from typing import Any

from jointfit.nested.heads.base import Head
from jointfit.nested.plan.pacing import AFFINE_PACE, SQUARED_PACE, Pace
from jointfit.rows import Column, Rows
from jointfit.stages import Linear
from jointfit.stages.fit import Context, Fit


@dataclass
class LookupHead(Head):
    """Whatever the step is, it can only look the word up. So a linear model stands in for it."""

    real: Head

    @classmethod
    def accepts(cls, chain: Any) -> bool:
        return False  # `Head.suited` puts it in another's place

    @property
    def pace(self) -> Pace:  # type: ignore[override]
        return AFFINE_PACE if self.task.classifies else SQUARED_PACE

    @property
    def is_cheap(self) -> bool:
        return self.real.is_cheap

    def guide(self, rows: Rows, inputs: Column, context: Context) -> Fit:
        return self.prepare(Linear(ridge=1 / rows.total_weight), rows, inputs, context)
