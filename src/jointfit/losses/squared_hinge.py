"""Squared hinge loss, one output against the rest."""

from jointfit.losses.base import Curvature, Loss
from jointfit.rows import Array, cast, namespace


class SquaredHinge(Loss):
    """``sum(max(0, 1 - (2 * y - 1) * scores)^2)``, for a 0/1 matrix `y`."""

    def values(self, scores: Array, y: Array) -> Array:
        slack = _slack(scores, y)
        return namespace(scores).vecdot(slack, slack)

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Curvature]:
        slack = _slack(scores, y)
        active = cast(slack > 0, scores)
        return (2 - 4 * cast(y, scores)) * slack, Curvature(2 * active)


def _slack(scores: Array, y: Array) -> Array:
    return namespace(scores).maximum(1 - (2 * cast(y, scores) - 1) * scores, 0.0)
