"""Tasks: the kinds of target, as training sees them."""

from jointfit.tasks.base import Objective, Task
from jointfit.tasks.classes import Classification
from jointfit.tasks.labels import Labels
from jointfit.tasks.numbers import Reconstruction, Regression
from jointfit.tasks.other_loss import LossRegression
from jointfit.tasks.outliers import Outliers

__all__ = [
    "Classification",
    "Labels",
    "LossRegression",
    "Objective",
    "Outliers",
    "Reconstruction",
    "Regression",
    "Task",
]
