"""Z steps through a differentiable model."""

import numpy as np
from array_api_compat import array_namespace

from jointfit.losses import Curvature, Loss
from jointfit.rows import Array
from jointfit.stages.conjugate import conjugate_gradients
from jointfit.stages.maps import Linearization, Smooth, cast

NEWTON_STEPS = 1
HALVINGS = 6
# Wider coordinates take conjugate gradients, which form no matrix for each row.
MOST_DENSE = 10
CG_STEPS = 4
CG_TOLERANCE = 1e-2


def closed_form(
    model: Smooth, loss: Loss, targets: Array, anchor: Array, start: Array, mu: float
) -> Array:
    """The exact step for an affine model and squared loss: one solve serves all rows."""
    local = model.linearize(anchor)
    W = local.jacobian()[0].astype(np.float64)
    gain = np.linalg.solve(W @ W.T + mu * np.eye(len(W)), W).T
    return anchor + (targets - local.output) @ cast(gain, anchor)


def newton(
    model: Smooth, loss: Loss, targets: Array, anchor: Array, start: Array, mu: float
) -> Array:
    """Damped Newton steps from `start` (Gauss-Newton if the model is not affine).

    Each row has its own step size, and no row's objective rises.
    """
    xp = array_namespace(start)

    def objective(Z: Array, scores: Array, which: Array | slice) -> Array:
        gap = Z - anchor[which]
        return loss.values(scores, targets[which]) + mu / 2 * xp.sum(gap * gap, axis=1)

    Z = xp.asarray(start, copy=True)
    for _ in range(NEWTON_STEPS):
        local = model.linearize(Z)
        slope, curvature = loss.derivatives(local.output, targets)
        steps = _directions(local, slope, mu * (Z - anchor), curvature, mu)
        before = objective(Z, local.output, slice(None))
        # Rows with next to nothing to gain would only fail the test below by rounding.
        which = xp.nonzero(mu * xp.sum(steps * steps, axis=1) > 8 * xp.finfo(Z.dtype).eps * before)[
            0
        ]
        for _ in range(HALVINGS):
            if which.shape[0] == 0:
                break
            trial = Z[which] + steps[which]
            better = objective(trial, model(trial), which) <= before[which]
            Z[which[better]] = trial[better]
            which, steps = which[~better], steps / 3
    return Z


def _directions(
    local: Linearization, slope: Array, pull_back: Array, curvature: Curvature, mu: float
) -> Array:
    """Solve ``(J' H J + mu I) step = -(J' slope + pull_back)`` for each row."""
    xp = array_namespace(slope)
    diagonal, coupling = curvature
    gradient = local.pull(slope) + pull_back
    if gradient.shape[1] <= MOST_DENSE:
        from jointfit.nested.zsteps.kernels import newton_directions

        coupling = diagonal[:, :0] if coupling is None else coupling
        arrays = map(np.ascontiguousarray, (local.jacobian(), gradient, diagonal, coupling))
        return newton_directions(*arrays, float(mu))

    def times(V: Array) -> Array:
        change = local.push(V)
        bent = diagonal * change
        if coupling is not None:
            bent -= coupling * xp.vecdot(coupling, change)[:, None]
        return local.pull(bent) + mu * V

    return conjugate_gradients(times, -gradient, steps=CG_STEPS, tolerance=CG_TOLERANCE)
