"""Multi-label classification: any number of labels for each row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jointfit.data import Data
from jointfit.losses import Logistic, SquaredHinge
from jointfit.rows import Array, Block, cast
from jointfit.tasks.base import Objective, Task
from jointfit.thresholds import positive_chances


@dataclass(frozen=True, eq=False)
class Labels(Task):
    """Blocks hold the 0/1 matrix."""

    n_labels: int
    classifies = multilabel = True
    variance = scale = 1.0

    @property
    def width(self) -> int:
        return self.n_labels

    def encode(self, y: np.ndarray, dtype: Any) -> np.ndarray:
        return y.astype(dtype)

    def surrogate_targets(self, block: Block) -> Array:
        return cast(block.y, block.weight)

    def objective(self, *, hinge: bool = False) -> Objective:
        return Objective(
            SquaredHinge() if hinge else Logistic(), self.surrogate_targets, self.width
        )

    def measure(self, last: Any) -> str:
        return "Brier score" if hasattr(last, "predict_proba") else "margin loss"

    def row_losses(self, last: Any, X: Any, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chances = positive_chances(last, X)
        return np.sum((chances - y) ** 2, axis=1), np.mean((chances > 0.5) != y, axis=1)

    def deviance(self, last: Any, data: Data) -> float:
        chances = abs(1 - data.y.astype(float) - positive_chances(last, data.X))
        logs = np.log(np.maximum(chances, 1e-15)).sum(axis=1)
        return -2 * float(np.average(logs, weights=data.weight))
