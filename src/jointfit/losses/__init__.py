"""Convex losses of a row's scores (internal)."""

from jointfit.losses.base import Curvature, Loss
from jointfit.losses.logistic import Logistic
from jointfit.losses.softmax import Softmax
from jointfit.losses.squared import Squared
from jointfit.losses.squared_hinge import SquaredHinge

__all__ = ["Curvature", "Logistic", "Loss", "Softmax", "Squared", "SquaredHinge"]
