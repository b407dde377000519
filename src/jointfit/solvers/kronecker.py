"""The preconditioner of the chain rule, for spans of affine units.

For each unit, the Gauss-Newton matrix is taken as ``C (x) H``: the covariance of its features,
times the loss's mean curvature in its outputs. A step is then a damped least-squares fit, as a W
step is, to targets that a Z step would give if it were linearised at the forward pass.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jointfit.rows import Array, to_host
from jointfit.solvers.design import Factored
from jointfit.solvers.span import Span

# Each factor is damped by this share of its mean eigenvalue.
DAMPING = 0.1
# One unit alone has no other to upset with a long step.
LONE_DAMPING = 1e-3
RATE = 0.1
MOMENTUM = 0.9
# The share of the loss that the quadratic model may be trusted with in one minibatch step.
TRUST = 1e-3


def _inverse(matrix: np.ndarray, damping: float) -> np.ndarray:
    """Return the damped inverse of a matrix, or of a diagonal that is given as a vector."""
    if matrix.ndim == 1:
        return 1 / (matrix + (damping * matrix.mean() or 1.0))
    shift = damping * matrix.diagonal().mean() or 1.0
    return np.linalg.inv(matrix + float(shift) * np.eye(len(matrix), dtype=matrix.dtype))


@dataclass
class Kronecker:
    """Each unit of `span` is a `Readout`. Minibatch steps have momentum."""

    span: Span
    factors: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = field(default_factory=list)
    velocity: Any = 0.0

    def refresh(
        self,
        theta: np.ndarray,
        sample: tuple[Array, Array, np.ndarray],
        random: np.random.Generator,
    ) -> None:
        """Estimate the factors at `theta` from a sample's features, targets and weights."""
        features, targets, weight = map(to_host, sample)
        passes = self.span.forward(theta, features)
        scores = passes[-1][1].output
        share = (weight / weight.sum()).astype(scores.dtype)
        root = np.sqrt(share)[:, None]
        # Noise whose covariance is each row's Hessian, carried back, has the covariance H.
        diagonal, coupling = self.span.loss.derivatives(scores, targets)[1]
        noise = np.sqrt(diagonal) * random.choice(np.array([-1, 1], scores.dtype), scores.shape)
        if coupling is not None:
            noise -= coupling * noise.sum(axis=1, keepdims=True)
        grad_outputs = [grad_output for grad_output, _ in self.span.backward(passes, root * noise)][
            ::-1
        ]
        damping = DAMPING if len(passes) > 1 else LONE_DAMPING
        kept, self.factors = self.factors, []
        units: Any = self.span.units
        for unit, (visit, _), grad_output in zip(units, passes, grad_outputs, strict=True):
            H = grad_output.T @ grad_output
            if unit.shifted:
                mean, spread = unit.design.mean, unit.design.variance
                C = unit.design.covariance if isinstance(unit.design, Factored) else spread
            else:
                mean = share @ visit.features
                centred = root * (visit.features - mean)
                C = centred.T @ centred
                spread = C.diagonal()
            # The ridge adds to the product of the factors, so each takes its square root.
            ridge = np.sqrt(unit.ridge.mean() / (spread.mean() * H.diagonal().mean() + 1e-30))
            fixed = kept and unit.shifted
            left = kept[0][1] if fixed else _inverse(C, damping + ridge).astype(theta.dtype)
            self.factors.append((mean.astype(theta.dtype), left, _inverse(H, damping + ridge)))

    def precondition(self, gradient: np.ndarray) -> np.ndarray:
        step = np.empty_like(gradient)
        units: Any = self.span.units
        parts = units, self.span.split(gradient), self.span.split(step), self.factors
        for unit, G, S, (mean, left, right) in zip(*parts, strict=True):
            # Weights move at a fixed mean output, which uncouples them from the bias.
            slope, W = G["weights"] - np.outer(mean, G["bias"]), S["weights"]
            if unit.mask is not None:
                slope *= unit.mask
            np.matmul(left @ slope if left.ndim == 2 else left[:, None] * slope, right, out=W)
            if unit.mask is not None:
                W *= unit.mask
            S["bias"][:] = G["bias"] @ right - mean @ W
        return step

    def move(self, theta: np.ndarray, value: float, gradient: np.ndarray, rate: float) -> None:
        """Take one minibatch step, in place."""
        direction = self.precondition(gradient)
        predicted = abs(float(direction @ gradient)) + 1e-30
        self.velocity *= MOMENTUM
        self.velocity -= rate * min(RATE, (TRUST * abs(value) / predicted) ** 0.5) * direction
        theta += self.velocity
