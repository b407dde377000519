"""Tasks: the kinds of target, as training sees them."""

from jointfit.nested.tasks.base import Objective, Task
from jointfit.nested.tasks.classes import Classification
from jointfit.nested.tasks.numbers import Reconstruction, Regression

__all__ = ["Classification", "Objective", "Reconstruction", "Regression", "Task"]
