"""Softmax cross-entropy."""

from array_api_compat import array_namespace

from jointfit.losses.base import Curvature, Loss
from jointfit.rows import Array


class Softmax(Loss):
    """``logsumexp(scores) - scores[y]``, for a vector `y` of class indices."""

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
