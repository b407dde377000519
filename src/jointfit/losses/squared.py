"""Squared error."""

from typing import Any

import numpy as np
from array_api_compat import array_namespace

from jointfit.losses.base import Curvature, DualLoss, inverse
from jointfit.rows import Array


class Squared(DualLoss):
    """``||y - scores||^2 / 2``, for `y` of the shape of `scores`."""

    rounds_like = 0.0

    def values(self, scores: Array, y: Array) -> Array:
        error = scores - y
        return array_namespace(scores).vecdot(error, error) / 2

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Curvature]:
        return scores - y, Curvature(array_namespace(scores).ones_like(scores))

    def residuals(self, scores: Array, y: Array, weight: Array) -> tuple[float, Array]:
        xp = array_namespace(scores)
        scores -= y
        total = xp.sum(weight * xp.vecdot(scores, scores), dtype=xp.float64)
        scores *= weight[:, None]
        return float(total) / 2, scores

    def conjugate(self, residual: Array, y: Array, weight: Array) -> float:
        xp = array_namespace(residual)
        terms = xp.vecdot(residual, y + residual * inverse(weight) / 2)
        return float(xp.sum(terms, dtype=xp.float64))

    def diagonal(self, residual: Array, y: Array, weight: Array) -> Array:
        return array_namespace(residual).ones_like(residual) * weight[:, None]

    def link(self, mean: np.ndarray) -> np.ndarray:
        return mean


class ObservedSquared(Squared):
    """`Squared` over the entries of `y` that are not NaN."""

    def values(self, scores: Array, y: Array) -> Array:
        return super().values(scores, _filled(y, scores))

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Curvature]:
        return scores - _filled(y, scores), Curvature(_observed(y, scores.dtype))

    def residuals(self, scores: Array, y: Array, weight: Array) -> tuple[float, Array]:
        return super().residuals(scores, _filled(y, scores), weight)

    def conjugate(self, residual: Array, y: Array, weight: Array) -> float:
        return super().conjugate(residual, _filled(y, 0.0), weight)

    def diagonal(self, residual: Array, y: Array, weight: Array) -> Array:
        return _observed(y, residual.dtype) * weight[:, None]

    def target_sums(self, y: Array, weight: Array, outputs: int) -> tuple[Array, Array]:
        totals, _ = super().target_sums(_filled(y, 0.0), weight, outputs)
        return totals, super().target_sums(_observed(y, weight.dtype), weight, outputs)[0]


def _filled(y: Array, values: Array) -> Array:
    xp = array_namespace(y)
    return xp.where(xp.isnan(y), values, y)


def _observed(y: Array, dtype: Any) -> Array:
    xp = array_namespace(y)
    return xp.astype(~xp.isnan(y), dtype)
