"""Trainable steps of a chain. Each is also a scikit-learn regressor and transformer."""

from jointfit.stages.binary.stage import Binary
from jointfit.stages.constrained.stage import Constrained
from jointfit.stages.custom import CustomStage
from jointfit.stages.dense import Dense
from jointfit.stages.filters import Filters
from jointfit.stages.learner import Learner
from jointfit.stages.linear import Linear
from jointfit.stages.low_rank.stage import LowRank
from jointfit.stages.prototypes.stage import Prototypes
from jointfit.stages.rbf import RBF
from jointfit.stages.select.stage import Select
from jointfit.stages.words.codebook import Codebook
from jointfit.stages.words.pooled import Pooled

__all__ = [
    "RBF",
    "Binary",
    "Codebook",
    "Constrained",
    "CustomStage",
    "Dense",
    "Filters",
    "Learner",
    "Linear",
    "LowRank",
    "Pooled",
    "Prototypes",
    "Select",
]
