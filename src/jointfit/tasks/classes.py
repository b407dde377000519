"""Classification: one class for each row."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import entr, expit
from sklearn.utils import compute_class_weight

from jointfit.data import Data
from jointfit.losses import Logistic, Softmax, SquaredHinge
from jointfit.losses.softmax import indicators
from jointfit.rows import Array, Block, targets_of
from jointfit.tasks.base import Objective, Task


@dataclass(frozen=True, eq=False)
class Classification(Task):
    """Blocks hold class indices. `emphasis` is the last step's weight for each class."""

    classes: np.ndarray
    emphasis: np.ndarray
    classifies = True
    variance = scale = 1.0

    @classmethod
    def of(cls, y: np.ndarray, weight: np.ndarray | None, last: Any) -> Self:
        classes = np.unique(y)
        if len(classes) < 2:
            raise ValueError(
                f"y has only one class, {classes[0]}, among the rows that have weight. "
                "A classifier needs rows from at least two classes."
            )
        rule = getattr(last, "class_weight", None)
        rule = "balanced" if rule == "balanced_subsample" else rule
        return cls(classes, compute_class_weight(rule, classes=classes, y=y, sample_weight=weight))

    @property
    def width(self) -> int:
        return len(self.classes)

    def check_alike(self, y: np.ndarray) -> None:
        if not set(y.tolist()) & set(self.classes.tolist()):
            raise ValueError("y_val has none of the classes in y. Label both in the same way.")

    def is_same(self, other: Any) -> bool:
        return super().is_same(other) and np.array_equal(self.classes, other.classes)

    def encode(self, y: np.ndarray, dtype: Any) -> np.ndarray:
        return np.searchsorted(self.classes, y)

    def surrogate_targets(self, block: Block) -> Array:
        """One indicator column for each class."""
        return indicators(block.y, self.width, block.weight)

    def objective(self, *, hinge: bool = False) -> Objective:
        if self.width == 2:
            loss = SquaredHinge() if hinge else Logistic()
            return Objective(loss, lambda block: self.surrogate_targets(block)[:, 1:], 1)
        if hinge:
            return Objective(SquaredHinge(), self.surrogate_targets, self.width)
        return Objective(Softmax(), targets_of, self.width)

    def directions(self, mean: np.ndarray) -> tuple[np.ndarray, int]:
        return 1 / np.sqrt(np.where(mean > 0, mean, np.inf)), int(np.count_nonzero(mean)) - 1

    def as_numbers(self, y: np.ndarray) -> np.ndarray:
        return (y[:, None] == np.unique(y)).astype(float)

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y

    def row_weights(self, y: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
        emphasis = self.emphasis[np.minimum(self.encode(y, None), self.width - 1)]
        return emphasis if weight is None else emphasis * weight

    def measure(self, last: Any) -> str:
        if hasattr(last, "predict_proba"):
            return "Brier score"
        by_pairs = getattr(last, "decision_function_shape", None) == "ovo" and self.width > 2
        return (
            "margin loss" if hasattr(last, "decision_function") and not by_pairs else "error rate"
        )

    def row_losses(self, last: Any, X: Any, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's smooth loss under the fitted step `last`, and whether it is wrong."""
        measure = self.measure(last)
        if measure == "error rate":
            wrong = last.predict(X) != y
            return wrong.astype(float), wrong
        own = y[:, None] == last.classes_
        if measure == "Brier score":
            scores = last.predict_proba(X)
            losses = np.sum((scores - own) ** 2, axis=1) + ~own.any(axis=1)
        else:
            scores = last.decision_function(X)
            if scores.ndim == 1:
                scores = np.column_stack([-scores, scores]) / 2
            rival = np.where(own, -np.inf, scores).max(axis=1)
            losses = expit(2 * (rival - np.where(own, scores, -np.inf).max(axis=1))) ** 2
        return losses, ~own[np.arange(len(y)), scores.argmax(axis=1)]

    def deviance(self, last: Any, data: Data) -> float:
        weight = self.row_weights(data.y, data.weight)
        if hasattr(last, "predict_proba"):
            chance = np.sum(last.predict_proba(data.X) * (data.y[:, None] == last.classes_), axis=1)
            return -2 * float(np.average(np.log(np.maximum(chance, 1e-15)), weights=weight))
        # Without probabilities, a label is the prediction, or else any other class.
        rate = np.average(last.predict(data.X) != data.y, weights=weight)
        return 2 * float(entr(rate) + entr(1 - rate) + rate * np.log(self.width - 1))
