"""Codes of bits, and the Z steps over them."""

import numpy as np

from jointfit.losses import Loss
from jointfit.maps import Smooth
from jointfit.nested.domains.base import Domain
from jointfit.nested.zsteps import ZStep
from jointfit.rows import Array, cast, to_host
from jointfit.stages.base import Stage

# The longest codes whose step is exact: by branch and bound, and by trying every code.
MOST_BOUNDED = 16
MOST_ENUMERATED = 8
MOST_ROUNDS = 24


class Bits(Domain):
    is_continuous = False

    def z_step(self, step: ZStep, stage: Stage, *, front: bool) -> ZStep:
        most = MOST_BOUNDED if step.quadratic else MOST_ENUMERATED
        text = f"the best of all codes up to {most} bits, and beyond that flips while they gain"
        if (n_bits := stage.n_components) is not None:
            text = "exact, the best of all codes" if n_bits <= most else "flips of single bits"
        return ZStep(nearest_bits if step.quadratic else search_bits, text)


def nearest_bits(
    model: Smooth, loss: Loss, targets: Array, anchor: Array, start: Array, mu: float
) -> Array:
    """The step for an affine model and squared loss, where each row's cost is a quadratic.

    Longer codes flip single bits until none gains, from `start` and from `anchor`.
    """
    from jointfit.nested.zsteps.kernels import cheapest_codes

    near = to_host(anchor).astype(np.float64)
    local = model.linearize(np.zeros_like(near[:1]))
    W = local.jacobian()[0]
    gram = W @ W.T + mu * np.eye(len(W))
    linear = (to_host(targets) - local.output) @ W.T + mu * near
    starts = np.stack([to_host(start), near], axis=1) > 0.5
    lower, exact = np.linalg.cholesky(gram), len(W) <= MOST_BOUNDED
    centres = np.ascontiguousarray(np.linalg.solve(lower, linear.T).T)
    return cast(cheapest_codes(gram, linear, lower, centres, starts.astype(float), exact), anchor)


def search_bits(
    model: Smooth, loss: Loss, targets: Array, anchor: Array, start: Array, mu: float
) -> Array:
    """The step for any smooth model and loss. No row's objective rises."""
    T, near, first = to_host(targets), to_host(anchor), to_host(start)
    codes = [(Z > 0.5).astype(near.dtype) for Z in (first, near)]
    costs = [_costs(loss.values(model(Z), T), Z, near, mu) for Z in codes]
    Z, cost = np.where((costs[0] < costs[1])[:, None], *codes), np.minimum(*costs)
    search = _try_every_code if Z.shape[1] <= MOST_ENUMERATED else _flip_bits
    return cast(search(model, loss, T, near, mu, Z, cost), anchor)


def _costs(losses: np.ndarray, Z: np.ndarray, near: np.ndarray, mu: float) -> np.ndarray:
    return losses + mu / 2 * np.sum((Z - near) ** 2, axis=1)


def _try_every_code(
    model: Smooth,
    loss: Loss,
    T: np.ndarray,
    near: np.ndarray,
    mu: float,
    Z: np.ndarray,
    cost: np.ndarray,
) -> np.ndarray:
    width = Z.shape[1]
    codes = (np.arange(2**width)[:, None] >> np.arange(width) & 1).astype(Z.dtype)
    penalties = mu / 2 * (codes @ (1 - 2 * near).T + np.sum(near**2, axis=1))
    for code, scores, penalty in zip(codes, model(codes), penalties, strict=True):
        # No loss is negative, so most rows are ruled out by the penalty alone.
        which = np.flatnonzero(penalty < cost)
        trial = loss.values(np.tile(scores, (len(which), 1)), T[which]) + penalty[which]
        better = trial < cost[which]
        Z[which[better]], cost[which[better]] = code, trial[better]
    return Z


def _flip_bits(
    model: Smooth,
    loss: Loss,
    T: np.ndarray,
    near: np.ndarray,
    mu: float,
    Z: np.ndarray,
    cost: np.ndarray,
) -> np.ndarray:
    """In each round, each row tries the flip that its slope favours, unless that has failed."""
    which, failed = np.arange(len(Z)), np.zeros(Z.shape, bool)
    for _ in range(MOST_ROUNDS):
        local = model.linearize(Z[which])
        slope = local.pullback(loss.derivatives(local.output, T[which])[0])
        change = (1 - 2 * Z[which]) * (slope + mu * (0.5 - near[which]))
        change[failed[which]] = 0
        hopeful = change.min(axis=1) < 0
        which, bit = which[hopeful], change.argmin(axis=1)[hopeful]
        if not len(which):
            break
        trial = np.where(np.arange(Z.shape[1]) == bit[:, None], 1 - Z[which], Z[which])
        costs = _costs(loss.values(model(trial), T[which]), trial, near[which], mu)
        better = costs < cost[which]
        Z[which[better]], cost[which[better]] = trial[better], costs[better]
        failed[which[better]] = False
        failed[which, bit] = True
    return Z
