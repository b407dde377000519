"""Losses that are piecewise linear in the residual: quantile, absolute and epsilon-insensitive."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.special import expit

from jointfit.losses.elementwise import KINK_WIDTH, ElementwiseLoss


@dataclass(frozen=True)
class Quantile(ElementwiseLoss):
    """The pinball loss, whose best prediction is a quantile of the target.

    Parameters
    ----------
    quantile : float, default=0.5
        Strictly between 0 and 1.
    """

    quantile: float = 0.5
    _degree = 1

    def __post_init__(self) -> None:
        if not (isinstance(self.quantile, Real) and 0 < self.quantile < 1):
            raise ValueError(
                f"quantile of Quantile must be strictly between 0 and 1; got {self.quantile!r}."
            )

    def value(self, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        return (y_pred - y_true) * self.gradient(y_true, y_pred)

    def gradient(self, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        return (y_pred > y_true) - np.float64(self.quantile)

    def _smoothed(self, spread: np.ndarray) -> "SoftHinges":
        return SoftHinges(1 - self.quantile, self.quantile, 0.0, KINK_WIDTH * spread)


@dataclass(frozen=True)
class EpsilonInsensitive(ElementwiseLoss):
    """``max(abs(residual) - epsilon, 0)``, which for zero is the absolute error."""

    epsilon: float = 0.0
    _degree = 1

    @property
    def _name(self) -> str:
        return "epsilon-insensitive loss" if self.epsilon else "absolute error"

    def value(self, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        return np.maximum(abs(y_pred - y_true) - self.epsilon, 0)

    def gradient(self, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        return np.sign(y_pred - y_true) * (abs(y_pred - y_true) > self.epsilon)

    def _smoothed(self, spread: np.ndarray) -> "SoftHinges":
        # Once most rows are inside the tube, few lie near its edges, so those are rounded more.
        width = KINK_WIDTH * np.maximum(spread, 2 * self.epsilon)
        return SoftHinges(1.0, 1.0, self.epsilon, width)


@dataclass(frozen=True, eq=False)
class SoftHinges(ElementwiseLoss):
    """Slopes `over` and `under` on the two sides of a tube, convolved with a logistic kernel.

    The kernel is symmetric, so the bias is of second order in its `width`.
    """

    over: float
    under: float
    epsilon: float
    width: np.ndarray

    def _excess(self, y_true: np.ndarray, y_pred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        residual = y_pred - y_true
        return (residual - self.epsilon) / self.width, (-residual - self.epsilon) / self.width

    def value(self, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        above, below = (np.logaddexp(0, side) for side in self._excess(y_true, y_pred))
        return self.width * (self.over * above + self.under * below)

    def gradient(self, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        above, below = map(expit, self._excess(y_true, y_pred))
        return self.over * above - self.under * below

    def hessian(self, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        above, below = map(expit, self._excess(y_true, y_pred))
        return (self.over * above * (1 - above) + self.under * below * (1 - below)) / self.width
