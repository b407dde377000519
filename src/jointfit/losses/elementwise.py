"""Regression losses as users state them: of one prediction, in the target's own units."""

from abc import ABC, abstractmethod
from copy import deepcopy
from typing import Any, ClassVar, Self

import numpy as np

# Training rounds a kink off over this share of the median absolute residual.
KINK_WIDTH = 0.1
# A gradient is checked by differences over this share of the residuals' size.
STEP = 1e-5
# This share of the checked points may lie on a kink.
KINKS = 0.05


class ElementwiseLoss(ABC):
    """A loss for each entry of `y_true` and `y_pred`, arrays of one shape."""

    # Whether a model's scores are the logarithms of its predictions.
    _log_link: ClassVar[bool] = False
    # The power of the residuals' size with which the loss grows.
    _degree: ClassVar[int] = 2

    @abstractmethod
    def value(self, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        """Return the loss of each prediction."""

    @abstractmethod
    def gradient(self, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        """Return the derivative of each loss in its prediction."""

    @property
    def _name(self) -> str:
        return f"{type(self).__name__} loss"

    def _smoothed(self, spread: np.ndarray) -> "ElementwiseLoss":
        """Return the loss to train for, when each target's median absolute residual is `spread`."""
        return self

    def _check(self, y: np.ndarray) -> None:
        """Raise unless the loss can be trained for these targets, of shape (rows, targets)."""
        return

    def __sklearn_clone__(self) -> Self:
        return deepcopy(self)


class CustomLoss(ElementwiseLoss):
    """Subclass this to write a regression loss: `value` and `gradient` make it trainable.

    Both work entry by entry, on NumPy arrays of shape (n_samples, n_targets) in the targets' own
    units. The loss should be convex in the prediction. Two more methods are optional:

    - ``hessian(y_true, y_pred)`` returns the second derivatives. Without it, differences of the
      gradient serve, which also suits a loss with a kink.
    - ``conjugate(y_true, dual)`` returns the largest ``dual * y_pred - value(y_true, y_pred)``.
      `TraceNormRegressor` needs it for its certificate.

    Examples
    --------
    >>> import numpy as np
    >>> class LogCosh(CustomLoss):
    ...     def value(self, y_true, y_pred):
    ...         return np.logaddexp(y_pred - y_true, y_true - y_pred) - np.log(2)
    ...
    ...     def gradient(self, y_true, y_pred):
    ...         return np.tanh(y_pred - y_true)
    """

    def __repr__(self) -> str:
        attributes = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({attributes})"

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self) or vars(other).keys() != vars(self).keys():
            return False
        return all(np.array_equal(value, vars(other)[name]) for name, value in vars(self).items())

    def __hash__(self) -> int:
        return hash(type(self))

    def _check(self, y: np.ndarray) -> None:
        """Compare the derivatives with central differences, at predictions among the targets."""
        random = np.random.default_rng(0)
        y_true, *others = (y[random.integers(len(y), size=200)].astype(float) for _ in range(3))
        y_pred = others[0] + random.random(y_true.shape) * (others[1] - others[0])
        step = STEP * (median_size(y_pred - y_true) + STEP * abs(y_true).mean(axis=0) + 1e-300)
        pairs = [("value", "gradient"), *[("gradient", "hessian")] * hasattr(self, "hessian")]
        for function, derivative in pairs:
            rise = self._result(function, y_true, y_pred + step)
            expected = (rise - self._result(function, y_true, y_pred - step)) / (2 * step)
            found = self._result(derivative, y_true, y_pred)
            wrong = abs(found - expected) > 1e-3 * (abs(expected) + abs(expected).mean(axis=0))
            # Tied targets would put many points on a kink at zero.
            wrong &= abs(y_pred - y_true) > step
            if wrong.mean() > KINKS:
                at = tuple(np.argwhere(wrong)[0])
                raise ValueError(
                    f"{type(self).__name__}.{derivative} does not match its {function}: at y_true="
                    f"{y_true[at]:.6g} and y_pred={y_pred[at]:.6g} it gives {found[at]:.6g}, but "
                    f"the slope of {function} is {expected[at]:.6g}. It must be the derivative in "
                    "y_pred; check its sign and its factors."
                )

    def _result(self, method: str, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        result = np.asarray(getattr(self, method)(y_true, y_pred), float)
        if result.shape != y_true.shape or not np.isfinite(result).all():
            raise ValueError(
                f"{type(self).__name__}.{method} must return a finite number for each prediction, "
                f"of shape {y_true.shape}, and neither a sum nor a mean; got shape {result.shape}."
            )
        return result


def median_size(residuals: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    """Return each column's median absolute value, or the mean if most values are zero."""
    sizes = abs(residuals)
    median = np.quantile(sizes, 0.5, axis=0, weights=weight, method="inverted_cdf")
    return np.where(median > 0, median, np.average(sizes, axis=0, weights=weight))


def check_loss(loss: Any) -> None:
    """Raise unless a `loss` parameter is "auto" or one of `jointfit.losses`."""
    if not (isinstance(loss, ElementwiseLoss) or (isinstance(loss, str) and loss == "auto")):
        raise ValueError(
            "loss must be 'auto' or an instance from jointfit.losses, such as Huber(1.0), "
            f"Quantile(0.9), Poisson() or your own CustomLoss; got {loss!r}."
        )
