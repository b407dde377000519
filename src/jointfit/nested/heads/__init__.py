"""Heads: the kinds of last step. Each says how the Z step sees it, and how it is fitted."""

from jointfit.nested.chain import Chain
from jointfit.nested.heads.base import Head
from jointfit.nested.heads.linear import (
    LinearClassifierHead,
    LinearRegressorHead,
    LogisticHead,
    OneVsRestHead,
)
from jointfit.nested.heads.scheduled import ScheduledHead
from jointfit.nested.heads.sparse_axes import SparseAxesHead
from jointfit.nested.heads.stage import StageHead
from jointfit.nested.heads.stand_in import StandInHead
from jointfit.nested.heads.trace_norm import TraceNormHead
from jointfit.nested.heads.tree import TreeHead
from jointfit.tasks import Task

# The first that accepts a chain's last step is its head.
HEADS: tuple[type[Head], ...] = (
    ScheduledHead,
    TraceNormHead,
    StageHead,
    LinearRegressorHead,
    LogisticHead,
    OneVsRestHead,
    LinearClassifierHead,
    SparseAxesHead,
    TreeHead,
    StandInHead,
)


def head_for(chain: Chain, task: Task) -> Head:
    return next(kind for kind in HEADS if kind.accepts(chain))(chain.last, task)


__all__ = ["Head", "head_for"]
