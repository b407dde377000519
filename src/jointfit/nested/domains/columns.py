"""Copies of inputs, which no W step can move."""

from jointfit.nested.domains.base import Domain
from jointfit.nested.zsteps import ZStep
from jointfit.stages.base import Stage

STAY = ZStep(
    lambda model, loss, targets, anchor, start, mu: anchor,
    "none, since columns cannot move. Each iteration tries other columns instead",
    moves=False,
)


class ChosenColumns(Domain):
    is_self_chosen = True

    def z_step(self, step: ZStep, stage: Stage, *, front: bool) -> ZStep:
        return STAY if front else step
