"""Z steps. For each row, each minimises ``loss(model(z), target) + mu / 2 * ||z - anchor||^2``."""

from collections.abc import Callable
from typing import Any, TypeAlias

from jointfit.losses import Loss
from jointfit.nested.zsteps.bits import nearest_bits, search_bits
from jointfit.nested.zsteps.leaves import project_on_leaves
from jointfit.nested.zsteps.smooth import closed_form, newton
from jointfit.rows import Array

# (model, loss, targets, anchor, start, mu) -> coordinates
ZSolver: TypeAlias = Callable[[Any, Loss, Array, Array, Array, float], Array]


def stay(model: Any, loss: Loss, targets: Array, anchor: Array, start: Array, mu: float) -> Array:
    """The step for coordinates that their stage could not follow."""
    return anchor


__all__ = [
    "ZSolver",
    "closed_form",
    "nearest_bits",
    "newton",
    "project_on_leaves",
    "search_bits",
    "stay",
]
