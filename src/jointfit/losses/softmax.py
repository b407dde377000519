"""Softmax cross-entropy."""

import numpy as np

from jointfit.losses.base import (
    NEVER,
    Curvature,
    DualLoss,
    bernoulli_variance,
    inverse,
    negative_entropy,
)
from jointfit.losses.links import softmax
from jointfit.rows import Array, cast, namespace, to_host


class Softmax(DualLoss):
    """``logsumexp(scores) - scores[y]``, for a vector `y` of class indices."""

    shift_invariant = True

    def values(self, scores: Array, y: Array) -> Array:
        xp = namespace(scores)
        shifted = scores - xp.max(scores, axis=1, keepdims=True)
        own = xp.take_along_axis(shifted, y[:, None], axis=1)[:, 0]
        return xp.log(xp.sum(xp.exp(shifted), axis=1)) - own

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Curvature]:
        probability = softmax(scores)
        return probability - indicators(y, scores.shape[1], scores), Curvature(
            probability, probability
        )

    def residuals(self, scores: Array, y: Array, weight: Array) -> tuple[float, Array]:
        if not isinstance(scores, np.ndarray):
            return super().residuals(scores, y, weight)
        from jointfit.losses.kernels import softmax_residuals

        return softmax_residuals(scores, y, weight), scores

    def conjugate(self, residual: Array, y: Array, weight: Array) -> float:
        probability = residual * inverse(weight)
        if isinstance(probability, np.ndarray):
            probability[np.arange(len(y)), y] += 1
        else:
            probability += indicators(y, residual.shape[1], residual)
        return negative_entropy(probability, weight)

    def diagonal(self, residual: Array, y: Array, weight: Array, scores: Array = None) -> Array:
        return bernoulli_variance(residual, weight)

    def along(
        self, V: Array, mass: Array, totals: Array, pulled: Array, y: Array, weight: Array
    ) -> Array:
        # The covariance of V's rows under the predicted probabilities, taken about the own class.
        cross = pulled.T @ (pulled * inverse(weight) / 2 + namespace(V).take(V, y, axis=0))
        return (V.T * totals) @ V - cross - cross.T

    def link(self, mean: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(mean / mean.max(), NEVER))

    def target_sums(self, y: Array, weight: Array, outputs: int) -> tuple[Array, Array]:
        shares = np.bincount(to_host(y), to_host(weight), outputs)
        return shares, shares.sum()


def indicators(y: Array, classes: int, like: Array) -> Array:
    """Return a 0/1 column for each class, in the dtype of `like`."""
    return cast(y[:, None] == namespace(y).arange(classes, device=y.device), like)
