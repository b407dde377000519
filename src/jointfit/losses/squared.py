"""Squared error."""

import numpy as np

from jointfit.losses.base import Curvature, DualLoss, inverse
from jointfit.rows import Array, cast, namespace, total


class Squared(DualLoss):
    """``||y - scores||^2 / 2``, for `y` of the shape of `scores`."""

    rounds_like = 0.0
    has_units = True
    is_quadratic = True

    def values(self, scores: Array, y: Array) -> Array:
        error = scores - cast(y, scores)
        return namespace(scores).vecdot(error, error) / 2

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Curvature]:
        return scores - cast(y, scores), Curvature(namespace(scores).ones_like(scores))

    def residuals(self, scores: Array, y: Array, weight: Array) -> tuple[float, Array]:
        xp = namespace(scores)
        scores -= cast(y, scores)
        squares = total(weight * xp.vecdot(scores, scores))
        scores *= weight[:, None]
        return squares / 2, scores

    def conjugate(self, residual: Array, y: Array, weight: Array) -> float:
        xp = namespace(residual)
        terms = xp.vecdot(residual, cast(y, residual) + residual * inverse(weight) / 2)
        return total(terms)

    def diagonal(self, residual: Array, y: Array, weight: Array, scores: Array = None) -> Array:
        return namespace(residual).ones_like(residual) * weight[:, None]

    def link(self, mean: np.ndarray) -> np.ndarray:
        return mean


class ObservedSquared(Squared):
    """`Squared` over the entries of `y` that are not NaN."""

    is_quadratic = False

    def values(self, scores: Array, y: Array) -> Array:
        return super().values(scores, _filled(cast(y, scores), scores))

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Curvature]:
        return scores - _filled(cast(y, scores), scores), Curvature(_observed(y, scores))

    def residuals(self, scores: Array, y: Array, weight: Array) -> tuple[float, Array]:
        return super().residuals(scores, _filled(cast(y, scores), scores), weight)

    def conjugate(self, residual: Array, y: Array, weight: Array) -> float:
        return super().conjugate(residual, _filled(y, 0.0), weight)

    def diagonal(self, residual: Array, y: Array, weight: Array, scores: Array = None) -> Array:
        return _observed(y, residual) * weight[:, None]

    def target_sums(self, y: Array, weight: Array, outputs: int) -> tuple[Array, Array]:
        totals, _ = super().target_sums(_filled(y, 0.0), weight, outputs)
        return totals, super().target_sums(_observed(y, weight), weight, outputs)[0]


def _filled(y: Array, values: Array) -> Array:
    xp = namespace(y)
    return xp.where(xp.isnan(y), values, y)


def _observed(y: Array, like: Array) -> Array:
    return cast(~namespace(y).isnan(y), like)
