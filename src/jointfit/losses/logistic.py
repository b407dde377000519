"""Logistic loss, summed over outputs."""

import numpy as np

from jointfit.losses.base import (
    NEVER,
    Curvature,
    DualLoss,
    bernoulli_variance,
    inverse,
    negative_entropy,
)
from jointfit.rows import Array, cast, namespace


class Logistic(DualLoss):
    """``sum(log(1 + exp(scores)) - y * scores)``, for a 0/1 matrix `y`."""

    def values(self, scores: Array, y: Array) -> Array:
        xp = namespace(scores)
        softplus = xp.maximum(scores, 0.0) + xp.log1p(xp.exp(-xp.abs(scores)))
        return xp.sum(softplus - cast(y, scores) * scores, axis=1)

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Curvature]:
        probability = (1 + namespace(scores).tanh(scores / 2)) / 2
        return probability - cast(y, scores), Curvature(probability * (1 - probability))

    def residuals(self, scores: Array, y: Array, weight: Array) -> tuple[float, Array]:
        if not isinstance(scores, np.ndarray):
            return super().residuals(scores, y, weight)
        from jointfit.losses.kernels import logistic_residuals

        return logistic_residuals(scores, y, weight), scores

    def conjugate(self, residual: Array, y: Array, weight: Array) -> float:
        # The probability of the wrong label, which has the entropy of either.
        wrong = abs(residual) * inverse(weight)
        return negative_entropy(wrong, weight) + negative_entropy(1 - wrong, weight)

    def diagonal(self, residual: Array, y: Array, weight: Array, scores: Array = None) -> Array:
        return bernoulli_variance(residual, weight)

    def link(self, mean: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(mean, NEVER) / np.maximum(1 - mean, NEVER))
