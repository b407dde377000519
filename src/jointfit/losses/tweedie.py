"""Half the deviances of the Tweedie family, which holds the Poisson and gamma distributions."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from jointfit.losses.elementwise import ElementwiseLoss

# Stands in for a prediction of zero, which a tree of counts can give.
LEAST_MEAN = 1e-30


class Deviance(ElementwiseLoss):
    """For targets whose variance is their mean to the `power`. It has a log link."""

    power: float
    _log_link = True

    def value(self, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        y, mean, p = y_true, np.maximum(y_pred, LEAST_MEAN), self.power
        if p == 1:
            return xlogy(y, y / mean) - y + mean
        if p == 2:
            return np.log(mean / y) + y / mean - 1
        own = np.maximum(y, 0) ** (2 - p) / ((1 - p) * (2 - p))
        return own - y * mean ** (1 - p) / (1 - p) + mean ** (2 - p) / (2 - p)

    def gradient(self, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        return (y_pred - y_true) / y_pred**self.power

    def hessian(self, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        return (1 - self.power + self.power * y_true / y_pred) / y_pred**self.power

    def _check(self, y: np.ndarray) -> None:
        is_outside = y.min() <= 0 if self.power >= 2 else self.power >= 1 and y.min() < 0
        if is_outside or np.any(y.mean(axis=0) <= 0):
            rule = "positive" if self.power >= 2 else "at least zero, and not all zero"
            raise ValueError(
                f"The {self._name} needs targets that are {rule}, but y goes from {y.min():g} to "
                f"{y.max():g}. Correct those rows, or choose another loss."
            )


@dataclass(frozen=True)
class Poisson(Deviance):
    """Half the Poisson deviance, for counts and rates.

    Predictions are the exponential of the last stage's outputs, and so positive.
    """

    power = 1
    _name = "Poisson deviance"


@dataclass(frozen=True)
class Tweedie(Deviance):
    power: float

    @property
    def _name(self) -> str:
        return "gamma deviance" if self.power == 2 else "Tweedie deviance"
