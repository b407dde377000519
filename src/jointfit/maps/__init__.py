"""Forward maps: what fitted stages compute, Z steps differentiate and exports lower (internal)."""

from jointfit.maps.activation import Activation
from jointfit.maps.assignment import ClassScores, SoftAssignment
from jointfit.maps.discrete import Ensemble, Signs, Votes
from jointfit.maps.forest import Forest
from jointfit.maps.gaussian import GaussianBasis, GaussianNetwork
from jointfit.maps.smooth import Affine, Columns, Composed, Linearization, Normalize, Smooth

__all__ = [
    "Activation",
    "Affine",
    "ClassScores",
    "Columns",
    "Composed",
    "Ensemble",
    "Forest",
    "GaussianBasis",
    "GaussianNetwork",
    "Linearization",
    "Normalize",
    "Signs",
    "Smooth",
    "SoftAssignment",
    "Votes",
]
