"""The output of steps that the user gave."""

from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler

from jointfit.features.base import Features, FittedFeatures, View
from jointfit.features.tables.columns import as_table
from jointfit.steps import Step

# In standard deviations, a change that does no harm.
SLIGHT = 0.05


class GivenFeatures(Features):
    """No column is picked. With `shortens`, a `StandardScaler` is rounded to float16."""

    description = "The columns are left in their own units"
    column_bytes = 0.0

    def __init__(self, X: Any, steps: list[Step], shortens: bool = False) -> None:
        for _, step in steps:
            output = step.fit_transform(X)
            X = step.transform(X) if shortens and _shorten(step) else output
        self.reader = FittedFeatures(steps, X if hasattr(X, "shape") else as_table(X))

    @property
    def columns(self) -> Any:
        return self.reader.X

    def keep(self, kept: np.ndarray | None, view: View) -> FittedFeatures:
        return FittedFeatures([], self.reader.X)


def _shorten(step: Any) -> bool:
    """Return whether a step is a `StandardScaler`, and round it where that changes little."""
    if type(step) is not StandardScaler or step.scale_ is None:
        return False
    for name in ("mean_", "scale_"):
        with np.errstate(over="ignore"):
            short = getattr(step, name).astype(np.float16).astype(float)
        if (abs(short - getattr(step, name)) < SLIGHT * step.scale_).all():
            setattr(step, name, short)
    return True
