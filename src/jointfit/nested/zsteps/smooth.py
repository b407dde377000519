"""Z steps through a differentiable model."""

import numpy as np

from jointfit.losses import Curvature, Loss
from jointfit.maps import Linearization, Smooth
from jointfit.rows import Array, as_float, cast, namespace, to_host
from jointfit.solvers.conjugate import conjugate_gradients

HALVINGS = 6
# Wider coordinates take conjugate gradients, which form no matrix for each row.
MOST_DENSE = 10
CG_STEPS = 4


def closed_form(
    model: Smooth, loss: Loss, targets: Array, anchor: Array, start: Array, mu: float
) -> Array:
    """The exact step for an affine model and squared loss: one solve serves all rows."""
    local = model.linearize(anchor)
    W = to_host(local.jacobian())[0].astype(np.float64)
    gain = np.linalg.solve(W @ W.T + mu * np.eye(len(W)), W).T
    return anchor + (targets - local.output) @ cast(gain, anchor)


def newton(
    model: Smooth, loss: Loss, targets: Array, anchor: Array, start: Array, mu: float
) -> Array:
    """A damped Newton step from `start` (Gauss-Newton if the model is not affine).

    Each row has its own step size, and no row's objective rises.
    """
    xp, mu = namespace(start), float(mu)

    def objective(Z: Array, scores: Array, targets: Array, anchor: Array) -> Array:
        gap = Z - anchor
        return loss.values(scores, targets) + mu / 2 * xp.vecdot(gap, gap)

    local = model.linearize(start)
    slope, curvature = loss.derivatives(local.output, targets)
    steps = _directions(local, slope, mu * (start - anchor), curvature, mu)
    before = objective(start, local.output, targets, anchor)
    # Rows with next to nothing to gain would only fail the test below by rounding.
    pending = mu * xp.vecdot(steps, steps) > 8 * float(xp.finfo(start.dtype).eps) * before
    lengths = xp.zeros_like(start[:, 0])
    for length in (3.0**-count for count in range(HALVINGS)):
        which = xp.nonzero(pending)[0]
        if which.shape[0] == 0:
            break
        Z, step, ceiling, *rest = (
            xp.take(part, which, axis=0) for part in (start, steps, before, targets, anchor)
        )
        trial = Z + length * step
        lengths[pending] = length * cast(objective(trial, model(trial), *rest) <= ceiling, start)
        pending = pending & (lengths == 0)
    return xp.where(lengths[:, None] > 0, start + lengths[:, None] * steps, start)


def _directions(
    local: Linearization, slope: Array, pull_back: Array, curvature: Curvature, mu: float
) -> Array:
    """Solve ``(J' H J + mu I) step = -(J' slope + pull_back)`` for each row."""
    xp = namespace(slope)
    diagonal, coupling = curvature
    gradient = local.pullback(slope) + pull_back
    if gradient.shape[1] <= MOST_DENSE and not isinstance(gradient, np.ndarray):
        return array_directions(local.jacobian(), gradient, curvature, mu)
    if gradient.shape[1] <= MOST_DENSE:
        from jointfit.nested.zsteps.kernels import newton_directions

        coupling = diagonal[:, :0] if coupling is None else coupling
        arrays = map(np.ascontiguousarray, (local.jacobian(), gradient, diagonal, coupling))
        return newton_directions(*arrays, float(mu))

    def times(V: Array) -> Array:
        change = local.pushforward(V)
        bent = diagonal * change
        if coupling is not None:
            bent -= coupling * xp.vecdot(coupling, change)[:, None]
        return local.pullback(bent) + mu * V

    # A tolerance on a block's residuals would make a row's step depend on the cuts.
    return conjugate_gradients(times, -gradient, steps=CG_STEPS, tolerance=0.0)


def array_directions(jacobian: Array, gradient: Array, curvature: Curvature, mu: float) -> Array:
    """The array form of `kernels.newton_directions`."""
    xp, J = namespace(gradient), as_float(jacobian, np.float64)
    matrix = (J * cast(curvature.diagonal, J)[:, None, :]) @ xp.matrix_transpose(J)
    if curvature.coupling is not None:
        coupled = J @ cast(curvature.coupling, J)[:, :, None]
        matrix -= coupled * xp.matrix_transpose(coupled)
    matrix += cast(mu * np.eye(gradient.shape[1]), J)
    return cast(xp.linalg.solve(matrix, -cast(gradient, J)[:, :, None])[:, :, 0], gradient)
