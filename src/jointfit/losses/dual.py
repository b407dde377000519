"""A regression loss that has a conjugate, as a certified linear fit sees it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jointfit.losses.base import Curvature, DualLoss, inverse
from jointfit.losses.elementwise import STEP, median_size
from jointfit.rows import Array, Block, Rows, cast, namespace, to_host, total

# Where the loss is flat, its curvature counts as this share of the secant's to the target.
LEAST_BEND = 0.1
CHECKED_ROWS = 200
MOST_STEPS = 100


class ElementwiseDual(DualLoss):
    """The sum of an `ElementwiseLoss` over the targets that are not NaN, less its least value.

    The loss is checked on the targets `y`. It is evaluated on the host, in float64.
    """

    rounds_like = 0.0
    has_units = True

    def __init__(self, loss: Any, y: np.ndarray) -> None:
        if not hasattr(loss, "conjugate"):
            raise ValueError(
                f"loss={loss!r} has no conjugate, which the duality gap needs. Use Huber or a "
                "smooth CustomLoss with a conjugate method, or fit a JointRegressor."
            )
        self.loss, self.typical = loss, np.nanmedian(y, axis=0).astype(float)
        y = np.where(np.isnan(y), self.typical, y)
        self.spread = median_size(y - self.typical) + STEP * abs(self.typical) + 1e-150
        loss._check(y)
        self._check_conjugate(y)
        self.has_floor = bool(np.any(loss.conjugate(y, np.zeros_like(y))))

    def values(self, scores: Array, y: Array) -> Array:
        return namespace(scores).sum(self._entries(self._value, y, scores), axis=1)

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Curvature]:
        gradient = self._entries(self.loss.gradient, y, scores)
        return gradient, Curvature(self._entries(self._bend, y, scores))

    def residuals(self, scores: Array, y: Array, weight: Array) -> tuple[float, Array]:
        gradient = self._entries(self.loss.gradient, y, scores)
        return total(weight * self.values(scores, y)), weight[:, None] * gradient

    def conjugate(self, residual: Array, y: Array, weight: Array) -> float:
        xp = namespace(residual)
        # Rounding must not take a gradient over the edge of the conjugate's domain.
        dual = residual * inverse(weight) * (1 - 4 * float(xp.finfo(residual.dtype).eps))
        return total(weight * xp.sum(self._entries(self._conjugate, y, dual), axis=1))

    def diagonal(self, residual: Array, y: Array, weight: Array, scores: Array = None) -> Array:
        return weight[:, None] * self._entries(self._bend, y, scores)

    def errors(self, residual: Array, y: Array, weight: Array, scores: Array) -> Array:
        return weight @ self._entries(self._value, y, scores)

    def link(self, mean: np.ndarray) -> np.ndarray:
        return self.typical

    def best_constant(self, rows: Rows, outputs: int) -> np.ndarray:
        """Take Newton steps, and bisect when one would leave the bracket around the root."""
        best, low, high = self.typical, np.full(outputs, -np.inf), np.full(outputs, np.inf)
        rows = rows.widened()
        for _ in range(MOST_STEPS):
            slope, size, bend = rows.map_sum(self._constant_sums, best)
            newton = best - slope / np.maximum(bend, 1e-300)
            is_open = (abs(slope) > 1e-15 * size) & (newton != best)
            if not is_open.any():
                break
            low, high = np.where(slope < 0, best, low), np.where(slope > 0, best, high)
            middle = (np.where(is_open, low, best) + np.where(is_open, high, best)) / 2
            moved = np.where(is_open & (low < newton) & (newton < high), newton, middle)
            if np.array_equal(moved, best):
                break
            best = moved
        return best

    def _constant_sums(self, block: Block, constant: np.ndarray) -> tuple[Array, ...]:
        weight = block.weight
        scores = namespace(weight).ones_like(weight)[:, None] * cast(constant, weight)
        gradient, curvature = self.derivatives(scores, block.y)
        return weight @ gradient, weight @ abs(gradient), weight @ curvature.diagonal

    def _entries(self, function: Callable[..., Any], y: Array, values: Array) -> Array:
        """Return ``function(y, values)`` beside `values`, with zeros where y is NaN."""
        y = to_host(y).astype(float, copy=False)
        gaps = np.isnan(y)
        # A trial step may overflow. The search then sees an infinite loss, and steps back.
        with np.errstate(all="ignore"):
            entries = function(np.where(gaps, self.typical, y), to_host(values).astype(float))
            return cast(np.where(gaps, 0.0, entries), values)

    def _value(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return self.loss.value(y, scores) - self._floor(y)

    def _conjugate(self, y: np.ndarray, dual: np.ndarray) -> np.ndarray:
        values = self.loss.conjugate(y, dual) + self._floor(y)
        return np.where(np.isnan(values), np.inf, values)

    def _floor(self, y: np.ndarray) -> np.ndarray | float:
        return -self.loss.conjugate(y, np.zeros_like(y)) if self.has_floor else 0.0

    def _bend(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        gradient, step = self.loss.gradient(y, scores), STEP * self.spread
        if hasattr(self.loss, "hessian"):
            bend = self.loss.hessian(y, scores)
        else:
            bend = (self.loss.gradient(y, scores + step) - gradient) / step
        return np.maximum(bend, LEAST_BEND * abs(gradient) / (abs(scores - y) + 0.01 * self.spread))

    def _check_conjugate(self, y: np.ndarray) -> None:
        """Raise unless Fenchel's equality holds, without which the gap would be no bound."""
        random, loss = np.random.default_rng(0), self.loss
        y = y[random.integers(len(y), size=CHECKED_ROWS)]
        scores = y + 0.3 * self.spread * random.normal(size=y.shape)
        dual, value = loss.gradient(y, scores), loss.value(y, scores)
        with np.errstate(all="ignore"):
            found = np.broadcast_to(loss.conjugate(y, dual * (1 - 1e-12)), y.shape)
        expected, size = dual * scores - value, abs(dual * scores) + abs(value)
        if (wrong := ~(abs(found - expected) <= 1e-6 * (size + size.mean(axis=0)))).any():
            at = tuple(np.argwhere(wrong)[0])
            raise ValueError(
                f"{type(loss).__name__}.conjugate does not match its value: at y_true={y[at]:.6g} "
                f"and dual={dual[at]:.6g} it gives {found[at]:.6g}, but the largest dual * y_pred "
                f"- value(y_true, y_pred) is {expected[at]:.6g}."
            )
