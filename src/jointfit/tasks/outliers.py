"""Outlier detection: all rows are taken for ordinary ones."""

from typing import Any

import numpy as np

from jointfit.tasks.numbers import Regression


class Outliers(Regression):
    """The targets are zeros. A score is minus the binary logarithm of a squared distance."""

    detects = True

    def measure(self, last: Any) -> str:
        return "log distance"

    def row_losses(self, last: Any, X: Any, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The logarithm keeps a few outliers among the rows from choosing the model."""
        return np.logaddexp2(0, -last.decision_function(X)), np.zeros(len(y), bool)
