"""Losses for `JointRegressor` and `TraceNormRegressor`. Only the names in `__all__` are public."""

from jointfit.losses.base import Curvature as Curvature
from jointfit.losses.base import DualLoss as DualLoss
from jointfit.losses.base import Loss as Loss
from jointfit.losses.elementwise import CustomLoss
from jointfit.losses.huber import Huber
from jointfit.losses.kinked import Quantile
from jointfit.losses.logistic import Logistic as Logistic
from jointfit.losses.softmax import Softmax as Softmax
from jointfit.losses.squared import ObservedSquared as ObservedSquared
from jointfit.losses.squared import Squared as Squared
from jointfit.losses.squared_hinge import SquaredHinge as SquaredHinge
from jointfit.losses.tweedie import Poisson

__all__ = ["CustomLoss", "Huber", "Poisson", "Quantile"]
