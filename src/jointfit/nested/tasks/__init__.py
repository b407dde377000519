"""Tasks: the kinds of target, as training sees them."""

from jointfit.nested.tasks.base import Objective, Task
from jointfit.nested.tasks.classes import Classification
from jointfit.nested.tasks.labels import Labels
from jointfit.nested.tasks.numbers import Reconstruction, Regression
from jointfit.nested.tasks.other_loss import LossRegression, regression_task

__all__ = [
    "Classification",
    "Labels",
    "LossRegression",
    "Objective",
    "Reconstruction",
    "Regression",
    "Task",
    "regression_task",
]
