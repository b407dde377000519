"""Which layers get coordinates, and which W steps take minibatches."""

import numpy as np

from jointfit.nested.chain import Chain
from jointfit.nested.settings import Settings
from jointfit.stages.base import Traits

# With fewer rows, steps on all of them are cheap enough.
LEAST_ROWS_FOR_BATCHES = 1000
MOST_BATCH_ROWS = 500


def place_coordinates(chain: Chain, traits: list[Traits], settings: Settings) -> list[bool]:
    """Say for each layer whether its output gets coordinates. `traits` end with the head's."""
    names = [*(layer.step.name for layer in chain.layers), chain.last.name]
    # A step that chooses its own parameters needs a W step to itself, unless it starts afresh.
    choosers = [
        k
        for k, name in enumerate(names[:-1])
        if name in settings.choosing and not traits[k].annealed
    ]
    needed = {j for k in choosers for j in (k - 1, k)}
    if isinstance(settings.coordinates, str):
        if not settings.is_accelerated:
            return [True] * len(chain.layers)
        return [
            k in needed or not (_is_within_net(traits, k) or _is_within_schedule(traits, k))
            for k in range(len(chain.layers))
        ]
    if unknown := [name for name in settings.coordinates if name not in names[:-1]]:
        raise ValueError(
            f"coordinates names {unknown[0]!r}, which is not a trained step before the last. "
            f"Choose from {names[:-1]}."
        )
    placed = [name in settings.coordinates for name in names[:-1]]
    for k in np.flatnonzero(np.logical_not(placed)):
        if k in needed:
            raise ValueError(
                "A step in param_grid needs coordinates on its input and its output. "
                f"Add {names[k]!r} to coordinates."
            )
        for name, one in zip(names[k : k + 2], traits[k : k + 2], strict=True):
            if not one.chain_rule:
                raise ValueError(
                    f"Step {name!r} cannot be trained by the chain rule, since it has no "
                    f"derivative in its parameters. Add {names[k]!r} to coordinates."
                )
    return placed


def _is_within_net(traits: list[Traits], k: int) -> bool:
    """Whether steps k and k + 1 lie in one run of affine and `Dense` steps that has a `Dense`."""
    return any(one.activation for one in _run_around(traits, k, "joins_nets"))


def _is_within_schedule(traits: list[Traits], k: int) -> bool:
    """Whether they lie in one run of steps with the chain rule, of which one takes Adam steps."""
    return any(one.annealed for one in _run_around(traits, k, "chain_rule"))


def _run_around(traits: list[Traits], k: int, trait: str) -> list[Traits]:
    """Return the consecutive steps that have a trait, if steps k and k + 1 are among them."""
    joins = [getattr(one, trait) for one in traits]
    if not (joins[k] and joins[k + 1]):
        return []
    first = max((j + 1 for j in range(k) if not joins[j]), default=0)
    stop = min((j for j in range(k, len(joins)) if not joins[j]), default=len(joins))
    return traits[first:stop]


def choose_batch_size(n_rows: int, settings: Settings) -> int | None:
    """Return the minibatch of steps that train together by the chain rule."""
    if settings.batch_size is not None:
        return settings.batch_size
    if settings.is_accelerated and n_rows >= LEAST_ROWS_FOR_BATCHES:
        return min(n_rows // 10, MOST_BATCH_ROWS)
    return None
