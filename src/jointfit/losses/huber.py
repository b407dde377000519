"""Huber's loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jointfit.losses.elementwise import KINK_WIDTH, ElementwiseLoss, median_size


@dataclass(frozen=True)
class Huber(ElementwiseLoss):
    """Half the squared error up to `delta`, and linear beyond, so that outliers pull little.

    Parameters
    ----------
    delta : float, default=1.0
        In the target's units.
    """

    delta: Any = 1.0

    def __post_init__(self) -> None:
        delta = np.asarray(self.delta)
        if not (delta.dtype.kind in "iuf" and np.all(np.isfinite(delta) & (delta > 0))):
            raise ValueError(f"delta of Huber must be a positive number; got {self.delta!r}.")

    def value(self, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        slope = self.gradient(y_true, y_pred)
        return slope * (y_pred - y_true - slope / 2)

    def gradient(self, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        return np.clip(y_pred - y_true, -self.delta, self.delta)

    def hessian(self, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        return (abs(y_pred - y_true) <= self.delta).astype(float)

    def conjugate(self, y_true: np.ndarray, dual: np.ndarray) -> np.ndarray:
        return np.where(abs(dual) <= self.delta, dual * (y_true + dual / 2), np.inf)

    def _smoothed(self, spread: np.ndarray) -> "Huber":
        # A delta far below the residuals is as sharp as a kink.
        return Huber(np.maximum(self.delta, KINK_WIDTH * spread))


@dataclass(frozen=True)
class ScaledHuber(ElementwiseLoss):
    """Huber's loss at `epsilon` times the median absolute residual, as `HuberRegressor` has it.

    The value includes that scale, so that it compares fits whose scales differ.
    """

    epsilon: float = 1.35
    _degree = 1
    _name = "Huber loss"

    def value(self, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        scale = median_size(y_pred - y_true) + 1e-150
        return scale / 2 + self._smoothed(scale).value(y_true, y_pred) / scale

    def gradient(self, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        scale = median_size(y_pred - y_true) + 1e-150
        return self._smoothed(scale).gradient(y_true, y_pred) / scale

    def _smoothed(self, spread: np.ndarray) -> Huber:
        return Huber(self.epsilon * spread)
