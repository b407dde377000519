"""Z steps. For each row, each minimises ``loss(model(z), target) + mu / 2 * ||z - anchor||^2``."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jointfit.losses import Loss
from jointfit.nested.zsteps.leaves import project_on_leaves
from jointfit.nested.zsteps.smooth import closed_form, newton
from jointfit.rows import Array


class ZStep(NamedTuple):
    """A solver, with what `explain` says of it and what the planner may assume."""

    solve: Callable[[Any, Loss, Array, Array, Array, float], Array]
    """(model, loss, targets, anchor, start, mu) -> coordinates"""
    description: str
    smooth: bool = False
    """It goes by the model's derivative."""
    quadratic: bool = False
    """It needs an affine model and squared loss."""
    moves: bool = True


CLOSED_FORM = ZStep(
    closed_form, "exact, in closed form, for an affine map under squared loss", True, True
)
NEWTON = ZStep(newton, "Gauss-Newton steps", smooth=True)
LEAVES = ZStep(
    project_on_leaves, "exact, by moving each row into the leaf where loss plus distance is least"
)
