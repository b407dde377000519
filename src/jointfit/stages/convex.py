"""The W step of a last step with a smooth convex loss, from sums over row blocks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg, optimize

from jointfit.losses import Loss
from jointfit.maps import Affine
from jointfit.rows import Array, Block, Column, Rows, cast, namespace, slice_rows
from jointfit.stages.fit import Fit
from jointfit.stages.ridge import RidgeFit

# Up to this many parameters the preconditioner is the Hessian itself.
MOST_EXACT = 300
STEPS_EXACT = 2
STEPS = 4
MOST_ROUNDS = 6
SETTLED = 2e-2
DAMPING = 1e-6
STRIDE = 5


@dataclass(frozen=True, eq=False)
class ConvexFit(RidgeFit):
    """Minimises ``mean(loss(readout(features), targets)) + ridge / 2 * ||W||^2``.

    A round is a few L-BFGS steps, preconditioned by the curvature where it starts. The first W
    step takes rounds until they gain little. Later ones take one, since their inputs barely move.
    """

    loss: Loss = Fit.loss
    width: int = 0

    @classmethod
    def like(cls, fit: RidgeFit, loss: Loss, width: int) -> Self:
        return cls(fit.design, fit.ridge, False, fit.basis, loss=loss, width=width)

    def step(self, rows: Rows, targets: Column, mu: float = 1.0) -> Self:
        return self.solve(rows, targets, settle=self.readout is None)

    def solve(
        self, rows: Rows, targets: Column, *, settle: bool = True, least_gain: float = SETTLED
    ) -> Self:
        origin = self.design.shifted.origin
        theta = np.zeros((len(origin) + 1, self.width))  # W, with the bias as its last row
        if self.readout is not None:
            theta = np.vstack([self.readout.weight, self.design.adopted(self.readout).bias])
        for _ in range(MOST_ROUNDS if settle else 1):
            theta, gain = self._round(rows, targets, theta, 3 if settle else 1)
            if gain < least_gain:
                break
        return replace(self, readout=Affine(theta[:-1], theta[-1], origin))

    def _objective(self, rows: Rows, targets: Column, theta: np.ndarray) -> tuple[float, Array]:
        def sums(block: Block) -> tuple[float, Array, Array]:
            A = self.design.shifted.read(block)
            scores = A @ cast(theta[:-1], A)
            scores += cast(theta[-1], A)
            weight = cast(block.weight, A)
            value, residual = self.loss.residuals(scores, targets(block), weight)
            return value, A.T @ residual, namespace(A).ones_like(weight) @ residual

        value, slope, bias_slope = rows.map_sum(sums)
        shrink = self.ridge[:, None] * theta[:-1]
        return value + np.sum(shrink * theta[:-1]) / 2, np.vstack([slope + shrink, bias_slope])

    def _round(
        self, rows: Rows, targets: Column, theta: np.ndarray, effort: int
    ) -> tuple[np.ndarray, float]:
        """Return better parameters, and the fraction of the objective that they gain."""
        exact = theta.size <= MOST_EXACT
        spread, gather = (self._hessian_root if exact else self._kronecker_root)(
            rows, targets, theta
        )
        before, slope = self._objective(rows, targets, theta)
        first = gather(slope)
        # SciPy's first trial step has length one, which this unit makes the Newton step.
        unit = float(np.linalg.norm(first))
        if unit**2 <= 1e-12 * before:
            return theta, 0.0

        def scaled(x: np.ndarray) -> tuple[float, np.ndarray]:
            if not x.any():
                return before, unit * first
            value, slope = self._objective(rows, targets, theta + spread(unit * x))
            return value, unit * gather(slope)

        options = {"maxiter": effort * (STEPS_EXACT if exact else STEPS), "gtol": 0, "maxls": 10}
        found = optimize.minimize(
            scaled, np.zeros(theta.size), jac=True, method="L-BFGS-B", options=options
        )
        return theta + spread(unit * found.x), 1 - found.fun / before

    def _curvature(
        self, block: Block, targets: Column, theta: np.ndarray, stride: int = 1
    ) -> tuple[Array, ...]:
        chosen = block.every(stride)
        A = slice_rows(self.design.shifted.read(block), chosen)
        scores = A @ cast(theta[:-1], A) + cast(theta[-1], A)
        return A, *self.loss.derivatives(scores, slice_rows(targets(block), chosen))[1]

    def _hessian_root(
        self, rows: Rows, targets: Column, theta: np.ndarray
    ) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
        """Return R and R' as functions, where ``R R'`` is the inverse Hessian."""
        n_features, width = theta.shape

        def sums(block: Block) -> tuple[Array, Array]:
            A, diagonal, coupling = self._curvature(block, targets, theta)
            xp = namespace(A)
            root = cast(block.weight, A)[None, :] ** 0.5
            # With the rows along the last axis, these products run over long stretches of memory.
            A = xp.concat([_by_columns(A) * root, root])
            pairs = xp.reshape(A[:, None, :] * A[None, :, :], (-1, len(block)))
            if coupling is None:
                return pairs @ diagonal, np.zeros((theta.size, theta.size))
            coupled = A[:, None, :] * _by_columns(coupling)[None, :, :]
            coupled = xp.reshape(coupled, (-1, len(block)))
            return pairs @ diagonal, coupled @ coupled.T

        within, between = rows.map_sum(sums)
        within = within.reshape(n_features, n_features, width)
        hessian = np.einsum("ijk,kl->ikjl", within, np.eye(width)).reshape(between.shape) - between
        hessian += np.diag(np.repeat([*self.ridge, 0], width))
        values, axes = linalg.eigh(hessian)
        root = axes / np.sqrt(abs(values) + DAMPING * values.max() + 1e-12)
        return lambda x: (root @ x).reshape(theta.shape), lambda slope: slope.ravel() @ root

    def _kronecker_root(
        self, rows: Rows, targets: Column, theta: np.ndarray
    ) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
        """The same for the Hessian that results if every row has the mean curvature."""

        def sums(block: Block) -> tuple[Array, Array]:
            # A mean needs few rows.
            _, diagonal, coupling = self._curvature(block, targets, theta, STRIDE)
            coupling = 0 * diagonal if coupling is None else coupling
            weight = STRIDE * cast(block.weight[block.every(STRIDE)], diagonal)
            return weight @ diagonal, (weight[:, None] * coupling).T @ coupling

        diagonal, between = rows.map_sum(sums)
        bends, right = linalg.eigh(np.diag(diagonal) - between)
        bends = abs(bends) + 1e-2 * abs(bends).mean() + 1e-12
        variances, axes = linalg.eigh(self.design.times(rows, np.eye(len(theta) - 1)))
        left = linalg.block_diag(axes, 1.0)
        left[-1, :-1] = -self.design.mean @ axes  # these columns move W at a fixed mean score
        curvature = np.outer([*abs(variances), 1], bends) + self.ridge.mean()
        root = 1 / np.sqrt(curvature + DAMPING * curvature.max())
        return (
            lambda x: left @ (root * x.reshape(theta.shape)) @ right.T,
            lambda slope: (root * (left.T @ slope @ right)).ravel(),
        )


def _by_columns(A: Array) -> Array:
    """Return ``A.T``, laid out row after row."""
    xp = namespace(A)
    return xp.reshape(xp.reshape(A.T, (-1,)), A.shape[::-1])
