"""The W step of an affine readout under any smooth convex loss, from sums over row blocks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np

from jointfit.losses import Loss
from jointfit.maps import Affine
from jointfit.rows import Array, Block, Column, Rows, cast, namespace, slice_rows
from jointfit.solvers.lbfgs import Sample, lbfgs
from jointfit.stages.fit import Fit
from jointfit.stages.ridge import RidgeFit

# Up to this many parameters the preconditioner is the Hessian itself.
MOST_EXACT = 300
STEPS_EXACT, STEPS = 2, 4
MOST_ROUNDS = 10
SETTLED = 2e-2
DAMPING = 1e-6
STRIDE = 5


@dataclass(frozen=True, eq=False)
class ConvexFit(RidgeFit):
    """Minimises ``mean(loss(readout(features), targets)) + ridge / 2 * ||W||^2``.

    A round is a few L-BFGS steps, preconditioned by the curvature where it starts. The first W
    step takes rounds until they gain little. Later ones take one, since their inputs barely move.
    The parameters `theta` are W, with the bias as its last row.
    """

    loss: Loss = Fit.loss
    width: int = 0

    @classmethod
    def like(cls, fit: Any, loss: Loss, width: int) -> Self:
        return cls(fit.design, fit.ridge, False, fit.basis, loss=loss, width=width)

    def step(self, rows: Rows, targets: Column, mu: float = 1.0) -> Self:
        if self.readout is None:
            return self.solve(rows, targets)
        return self._round(rows, targets, 1)[0]

    def solve(self, rows: Rows, targets: Column, *, least_gain: float = SETTLED) -> Self:
        """Take rounds until one gains less than this share and leaves the loss as it is."""
        zeros = np.zeros((len(self.ridge) + 1, self.width))
        fit, gain = self._at(zeros) if self.readout is None else self._at(self._theta), 1.0
        for _ in range(MOST_ROUNDS):
            loss = fit.loss.calibrated(rows, fit.outputs, targets)
            if gain < least_gain and loss is fit.loss:
                break
            fit, gain = replace(fit, loss=loss)._round(rows, targets, 3)
        return fit

    @property
    def _theta(self) -> np.ndarray:
        return np.vstack([self.readout.weight, self.design.adopted(self.readout).bias])

    def _at(self, theta: np.ndarray) -> Self:
        theta = theta.reshape(-1, self.width)
        return replace(self, readout=Affine(theta[:-1], theta[-1], self.design.shifted.origin))

    def _round(self, rows: Rows, targets: Column, effort: int) -> tuple[Self, float]:
        """Return a better fit, and the share of the objective that it gains."""

        def sums(block: Block, theta: np.ndarray) -> tuple[float, Array, Array]:
            A = self.design.shifted.read(block)
            scores = A @ cast(theta[:-1], A)
            scores += cast(theta[-1], A)
            weight = cast(block.weight, A)
            value, residual = self.loss.residuals(scores, targets(block), weight)
            return value, A.T @ residual, namespace(A).ones_like(weight) @ residual

        def objective(x: np.ndarray) -> Sample:
            theta = x.reshape(-1, self.width)
            value, slope, bias_slope = rows.map_sum(sums, theta)
            shrink = self.ridge[:, None] * theta[:-1]
            gradient = np.vstack([slope + shrink, bias_slope]).ravel()
            return Sample(x, value + np.sum(shrink * theta[:-1]) / 2, gradient)

        start = here = objective(self._theta.ravel())
        exact = start.x.size <= MOST_EXACT and not self.design.shifted.is_sparse
        precondition = (self._inverse_hessian if exact else self._mean_inverse)(rows, targets)
        path = lbfgs(objective, start, precondition, 0.0)
        for there in islice(path, effort * (STEPS_EXACT if exact else STEPS)):
            here, gain = there, here.value - there.value
            if gain <= np.finfo(rows.state_dtype).eps * abs(here.value):
                break
        return self._at(here.x), (start.value - here.value) / (abs(start.value) or 1.0)

    def _curvature(self, block: Block, targets: Column, stride: int = 1) -> tuple[Array, ...]:
        chosen, theta = block.every(stride), self._theta
        A = slice_rows(self.design.shifted.read(block), chosen)
        scores = A @ cast(theta[:-1], A) + cast(theta[-1], A)
        return A, *self.loss.derivatives(scores, slice_rows(targets(block), chosen))[1]

    def _inverse_hessian(self, rows: Rows, targets: Column) -> Callable[[Array], Array]:
        n_features, width = len(self.ridge) + 1, self.width

        def sums(block: Block) -> tuple[Array, Array]:
            A, diagonal, coupling = self._curvature(block, targets)
            xp = namespace(A)
            root = cast(block.weight, A)[None, :] ** 0.5
            # With the rows along the last axis, these products run over long stretches of memory.
            A = xp.concat([_by_columns(A) * root, root])
            pairs = xp.reshape(A[:, None, :] * A[None, :, :], (-1, len(block)))
            if coupling is None:
                return pairs @ diagonal, np.zeros((n_features * width,) * 2)
            coupled = A[:, None, :] * _by_columns(coupling)[None, :, :]
            coupled = xp.reshape(coupled, (-1, len(block)))
            return pairs @ diagonal, coupled @ coupled.T

        within, between = rows.map_sum(sums)
        within = within.reshape(n_features, n_features, width)
        hessian = np.einsum("ijk,kl->ikjl", within, np.eye(width)).reshape(between.shape) - between
        hessian += np.diag(np.repeat([*self.ridge, 0], width))
        # Scaling to a unit diagonal keeps the damping from swamping features in small units.
        unit = 1 / np.sqrt(hessian.diagonal().clip(0) + 1e-12 * (hessian.max() or 1.0))
        damped = hessian * np.outer(unit, unit) + DAMPING * len(unit) * np.eye(len(unit))
        return (np.linalg.inv(damped) * np.outer(unit, unit)).__matmul__

    def _mean_inverse(self, rows: Rows, targets: Column) -> Callable[[Array], Array]:
        """The same if all rows had the mean curvature: least squares, by the design's own means."""

        def sums(block: Block) -> tuple[Array, Array]:
            # A mean needs few rows.
            _, diagonal, coupling = self._curvature(block, targets, STRIDE)
            weight = STRIDE * cast(block.weight[block.every(STRIDE)], diagonal)
            between = 0.0 if coupling is None else (weight[:, None] * coupling).T @ coupling
            return weight @ diagonal, between

        (bends, between), design = rows.map_sum(sums), self.design
        # In powers of four, the design's factorisation serves many rounds.
        typical = 4.0 ** np.round(np.log(bends.mean() + 1e-12) / np.log(4))
        bends = bends + 1e-2 * typical
        right = np.linalg.inv(np.diag(bends) - between) if np.ndim(between) else 1 / bends
        penalty = self.ridge / typical + DAMPING * design.variance.sum()

        def precondition(gradient: np.ndarray) -> np.ndarray:
            G = gradient.reshape(-1, self.width)
            G = G @ right if right.ndim == 2 else G * right
            # Weights move at a fixed mean score, which uncouples them from the bias.
            W = design.precondition(rows, G[:-1] - np.outer(design.mean, G[-1]), penalty)
            return np.vstack([W, G[-1] - design.mean @ W]).ravel()

        return precondition


def _by_columns(A: Array) -> Array:
    """Return ``A.T``, laid out row after row."""
    xp = namespace(A)
    return xp.reshape(xp.reshape(A.T, (-1,)), A.shape[::-1])
