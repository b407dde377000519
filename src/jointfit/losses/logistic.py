"""Logistic loss, summed over outputs."""

import numpy as np
from array_api_compat import array_namespace

from jointfit.losses.base import (
    NEVER,
    Curvature,
    DualLoss,
    bernoulli_variance,
    inverse,
    negative_entropy,
)
from jointfit.rows import Array


class Logistic(DualLoss):
    """``sum(log(1 + exp(scores)) - y * scores)``, for a 0/1 matrix `y`."""

    def values(self, scores: Array, y: Array) -> Array:
        xp = array_namespace(scores)
        softplus = xp.maximum(scores, 0.0) + xp.log1p(xp.exp(-xp.abs(scores)))
        return xp.sum(softplus - y * scores, axis=1)

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Curvature]:
        probability = (1 + array_namespace(scores).tanh(scores / 2)) / 2
        return probability - y, Curvature(probability * (1 - probability))

    def residuals(self, scores: Array, y: Array, weight: Array) -> tuple[float, Array]:
        from jointfit.losses.kernels import logistic_residuals

        return logistic_residuals(scores, y, weight), scores

    def conjugate(self, residual: Array, y: Array, weight: Array) -> float:
        # The probability of the wrong label, which has the entropy of either.
        wrong = abs(residual) * inverse(weight)
        return negative_entropy(wrong, weight) + negative_entropy(1 - wrong, weight)

    def diagonal(self, residual: Array, y: Array, weight: Array) -> Array:
        return bernoulli_variance(residual, weight)

    def link(self, mean: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(mean, NEVER) / np.maximum(1 - mean, NEVER))
