"""Convex losses of a row's scores (internal)."""

from jointfit.losses.base import Curvature, DualLoss, Loss
from jointfit.losses.logistic import Logistic
from jointfit.losses.softmax import Softmax
from jointfit.losses.squared import ObservedSquared, Squared
from jointfit.losses.squared_hinge import SquaredHinge

__all__ = [
    "Curvature",
    "DualLoss",
    "Logistic",
    "Loss",
    "ObservedSquared",
    "Softmax",
    "Squared",
    "SquaredHinge",
]
