"""Which layers get coordinates, and which W steps take minibatches."""

from typing import Any, NamedTuple

import numpy as np

from jointfit.nested.chain import Chain
from jointfit.stages import Dense, Linear
from jointfit.stages.base import Stage

# With fewer rows, steps on all of them are cheap enough.
LEAST_ROWS_FOR_BATCHES = 1000
MOST_BATCH_ROWS = 500


class Wishes(NamedTuple):
    """The estimator's parameters that the planner heeds. `automatic` is ``mu="auto"``.

    The `choosing` steps select their own parameters, for which each needs a W step to itself.
    """

    automatic: bool = True
    coordinates: Any = "auto"
    lagrangian: bool = False
    batch_size: int | None = None
    choosing: tuple[str, ...] = ()


def place_coordinates(chain: Chain, head: Stage | None, wishes: Wishes) -> list[bool]:
    """Say for each layer whether its output gets coordinates.

    `head` is the stage that the last step amounts to, or None if it has no derivative.
    """
    names = [*(layer.step.name for layer in chain.layers), chain.last.name]
    stages = [*(layer.stage for layer in chain.layers), head]
    choosers = [k for k, name in enumerate(names[:-1]) if name in wishes.choosing]
    needed = {j for k in choosers for j in (k - 1, k)}
    if isinstance(wishes.coordinates, str):
        if not wishes.automatic or wishes.lagrangian:
            return [True] * len(chain.layers)
        return [k in needed or not _is_within_net(stages, k) for k in range(len(chain.layers))]
    if unknown := [name for name in wishes.coordinates if name not in names[:-1]]:
        raise ValueError(
            f"coordinates names {unknown[0]!r}, which is not a trained step before the last. "
            f"Choose from {names[:-1]}."
        )
    placed = [name in wishes.coordinates for name in names[:-1]]
    for k in np.flatnonzero(np.logical_not(placed)):
        if k in needed:
            raise ValueError(
                "A step in param_grid needs coordinates on its input and its output. "
                f"Add {names[k]!r} to coordinates."
            )
        for name, stage in zip(names[k : k + 2], stages[k : k + 2], strict=True):
            if stage is None or not stage._chain_rule:
                raise ValueError(
                    f"Step {name!r} cannot be trained by the chain rule, since it has no "
                    f"derivative in its parameters. Add {names[k]!r} to coordinates."
                )
    return placed


def _is_within_net(stages: list[Stage | None], k: int) -> bool:
    """Whether steps k and k + 1 lie in one run of affine and `Dense` steps that has a `Dense`."""
    joins = [isinstance(stage, Dense | Linear) and stage._chain_rule for stage in stages]
    if not (joins[k] and joins[k + 1]):
        return False
    first = max((j + 1 for j in range(k) if not joins[j]), default=0)
    stop = min((j for j in range(k, len(joins)) if not joins[j]), default=len(joins))
    return any(isinstance(stage, Dense) for stage in stages[first:stop])


def choose_batch_size(n_rows: int, wishes: Wishes) -> int | None:
    """Return the minibatch of steps that train together by the chain rule."""
    if wishes.batch_size is not None:
        return wishes.batch_size
    if wishes.automatic and not wishes.lagrangian and n_rows >= LEAST_ROWS_FOR_BATCHES:
        return min(n_rows // 10, MOST_BATCH_ROWS)
    return None
