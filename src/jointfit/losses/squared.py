"""Squared error."""

from array_api_compat import array_namespace

from jointfit.losses.base import Curvature, Loss
from jointfit.rows import Array


class Squared(Loss):
    """``||y - scores||^2 / 2``, for `y` of the shape of `scores`."""

    def values(self, scores: Array, y: Array) -> Array:
        error = scores - y
        return array_namespace(scores).vecdot(error, error) / 2

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Curvature]:
        return scores - y, Curvature(array_namespace(scores).ones_like(scores))
