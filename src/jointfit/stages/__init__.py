"""Trainable steps of a chain. Each is also a scikit-learn regressor and transformer."""

from jointfit.stages.binary import Binary
from jointfit.stages.custom import CustomStage
from jointfit.stages.dense import Dense
from jointfit.stages.learner import Learner
from jointfit.stages.linear import Linear
from jointfit.stages.low_rank import LowRank
from jointfit.stages.rbf import RBF
from jointfit.stages.select import Select

__all__ = ["RBF", "Binary", "CustomStage", "Dense", "Learner", "Linear", "LowRank", "Select"]
