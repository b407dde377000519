"""The preconditioner of the chain rule.

For each unit, the Gauss-Newton matrix is taken as ``C (x) H``: the covariance of its features,
times the loss's mean curvature in its outputs. A step is then a damped least-squares fit, as a W
step is, to targets that a Z step would give if it were linearised at the forward pass.
"""

from dataclasses import dataclass, field

import numpy as np

from jointfit.rows import Array, to_host
from jointfit.solvers.design import Design, Factored
from jointfit.solvers.span import Span

# Each factor is damped by this share of its mean eigenvalue.
DAMPING = 0.1
# One unit alone has no other to upset with a long step.
LONE_DAMPING = 1e-3


def _inverse(matrix: np.ndarray, damping: float) -> np.ndarray:
    """Return the damped inverse of a matrix, or of a diagonal that is given as a vector."""
    if matrix.ndim == 1:
        return 1 / (matrix + (damping * matrix.mean() or 1.0))
    shift = damping * matrix.diagonal().mean() or 1.0
    return np.linalg.inv(matrix + float(shift) * np.eye(len(matrix), dtype=matrix.dtype))


@dataclass
class Kronecker:
    """`design` describes the first unit's features, if they never change."""

    span: Span
    design: Design | None
    factors: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = field(default_factory=list)

    def refresh(
        self,
        theta: np.ndarray,
        sample: tuple[Array, Array, np.ndarray],
        random: np.random.Generator,
    ) -> None:
        """Estimate the factors at `theta` from a sample's features, targets and weights."""
        features, targets, weight = map(to_host, sample)
        visits = self.span.forward(theta, features)
        scores = visits[-1].after.output
        share = (weight / weight.sum()).astype(scores.dtype)
        root = np.sqrt(share)[:, None]
        # Noise whose covariance is each row's Hessian, carried back, has the covariance H.
        diagonal, coupling = self.span.loss.derivatives(scores, targets)[1]
        noise = np.sqrt(diagonal) * random.choice(np.array([-1, 1], scores.dtype), scores.shape)
        if coupling is not None:
            noise -= coupling * noise.sum(axis=1, keepdims=True)
        pulls = [*self.span.backward(theta, visits, root * noise)][::-1]
        damping = DAMPING if len(visits) > 1 else LONE_DAMPING
        kept, self.factors = self.factors, []
        for unit, visit, pull in zip(self.span.units, visits, pulls, strict=True):
            H = pull.T @ pull
            if visit is visits[0] and self.design is not None:
                mean, spread = self.design.mean, self.design.variance
                C = self.design.covariance if isinstance(self.design, Factored) else spread
            else:
                mean = share @ visit.features
                centred = root * (visit.features - mean)
                C = centred.T @ centred
                spread = C.diagonal()
            # The ridge adds to the product of the factors, so each takes its square root.
            ridge = np.sqrt(unit.ridge.mean() / (spread.mean() * H.diagonal().mean() + 1e-30))
            fixed = kept and visit is visits[0] and self.design is not None
            left = kept[0][1] if fixed else _inverse(C, damping + ridge).astype(theta.dtype)
            self.factors.append((mean.astype(theta.dtype), left, _inverse(H, damping + ridge)))

    def __call__(self, gradient: np.ndarray) -> np.ndarray:
        step = np.empty_like(gradient)
        parts = self.span.units, self.span.split(gradient), self.span.split(step), self.factors
        for unit, G, S, (mean, left, right) in zip(*parts, strict=True):
            # Weights move at a fixed mean output, which uncouples them from the bias.
            slope = G[:-1] - np.outer(mean, G[-1])
            if unit.mask is not None:
                slope *= unit.mask
            np.matmul(left @ slope if left.ndim == 2 else left[:, None] * slope, right, out=S[:-1])
            if unit.mask is not None:
                S[:-1] *= unit.mask
            S[-1] = G[-1] @ right - mean @ S[:-1]
        return step
