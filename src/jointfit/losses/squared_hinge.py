"""Squared hinge loss, one output against the rest."""

from array_api_compat import array_namespace

from jointfit.losses.base import Curvature, Loss
from jointfit.rows import Array


class SquaredHinge(Loss):
    """``sum(max(0, 1 - (2 * y - 1) * scores)^2)``, for a 0/1 matrix `y`."""

    def values(self, scores: Array, y: Array) -> Array:
        slack = _slack(scores, y)
        return array_namespace(scores).vecdot(slack, slack)

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Curvature]:
        slack = _slack(scores, y)
        active = array_namespace(scores).astype(slack > 0, scores.dtype)
        return (2 - 4 * y) * slack, Curvature(2 * active)


def _slack(scores: Array, y: Array) -> Array:
    return array_namespace(scores).maximum(1 - (2 * y - 1) * scores, 0.0)
