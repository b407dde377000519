"""Softmax cross-entropy."""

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


class Softmax(DualLoss):
    """``logsumexp(scores) - scores[y]``, for a vector `y` of class indices."""

    shift_invariant = True

    def values(self, scores: Array, y: Array) -> Array:
        xp = array_namespace(scores)
        shifted = scores - xp.max(scores, axis=1, keepdims=True)
        own = xp.take_along_axis(shifted, y[:, None], axis=1)[:, 0]
        return xp.log(xp.sum(xp.exp(shifted), axis=1)) - own

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Curvature]:
        xp = array_namespace(scores)
        probability = xp.exp(scores - xp.max(scores, axis=1, keepdims=True))
        probability /= xp.sum(probability, axis=1, keepdims=True)
        indicator = xp.astype(y[:, None] == xp.arange(scores.shape[1]), scores.dtype)
        return probability - indicator, Curvature(probability, probability)

    def residuals(self, scores: Array, y: Array, weight: Array) -> tuple[float, Array]:
        from jointfit.losses.kernels import softmax_residuals

        return softmax_residuals(scores, y, weight), scores

    def conjugate(self, residual: Array, y: Array, weight: Array) -> float:
        probability = residual * inverse(weight)
        probability[array_namespace(y).arange(y.shape[0]), y] += 1
        return negative_entropy(probability, weight)

    def diagonal(self, residual: Array, y: Array, weight: Array) -> Array:
        return bernoulli_variance(residual, weight)

    def along(
        self, V: Array, mass: Array, totals: Array, pulled: Array, y: Array, weight: Array
    ) -> Array:
        # The covariance of V's rows under the predicted probabilities, taken about the own class.
        cross = pulled.T @ (pulled * inverse(weight) / 2 + V[y])
        return (V.T * totals) @ V - cross - cross.T

    def link(self, mean: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(mean / mean.max(), NEVER))

    def target_sums(self, y: Array, weight: Array, outputs: int) -> tuple[Array, Array]:
        shares = np.bincount(y, weight, outputs)
        return shares, shares.sum()
