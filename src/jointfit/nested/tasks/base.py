"""The targets, as training sees them, and the default measure of a prediction's quality."""

from dataclasses import dataclass
from math import prod
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.utils.class_weight import compute_class_weight

from jointfit.losses.softmax import indicators
from jointfit.maps.activation import RANGES
from jointfit.nested.adapters.summaries import column_moments, extremes
from jointfit.nested.chain import Step
from jointfit.nested.heads.one_hot import as_stage
from jointfit.rows import Array, Block, Rows, as_float, cast, working_dtype


@dataclass(frozen=True, eq=False)
class Classification:
    """Blocks hold class indices. `emphasis` is the last step's weight for each class."""

    classes: np.ndarray
    emphasis: np.ndarray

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
        return np.array_equal(self.classes, other.classes)

    def encode(self, y: np.ndarray, dtype: Any) -> np.ndarray:
        return np.searchsorted(self.classes, y)

    def goal(self, block: Block) -> Array:
        """One indicator column for each class."""
        return indicators(block.y, self.width, block.weight)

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


@dataclass(frozen=True, eq=False)
class Regression:
    """Blocks hold ``(y - offset) / scale``, whose mean variance is `variance`."""

    offset: np.ndarray
    scale: np.ndarray
    variance: float

    @classmethod
    def of(cls, y: Any, weight: np.ndarray | None, scale_targets: bool, last: Step) -> Self:
        rows = y if isinstance(y, Rows) else Rows(y.reshape(len(y), -1))
        _, offset, variance = column_moments(rows.labelled(None, weight))
        if (stage := as_stage(last.estimator)) and (activation := stage._activation()):
            _check_range(extremes(rows), activation.name, last.name)
            # An activation gives the targets as they are, or not at all.
            offset, scale_targets = 0 * offset, False
        scale = (
            np.sqrt(np.where(variance > 0, variance, 1)) if scale_targets else np.ones(len(offset))
        )
        return cls(offset, scale, float(np.mean(variance / scale**2)) or 1.0)

    @property
    def width(self) -> int:
        return len(self.offset)

    def check_alike(self, y: Any) -> None:
        if (width := prod(y.shape[1:])) != self.width:
            raise ValueError(f"y_val has {width} target(s) and y has {self.width}. Match them.")

    def is_same(self, other: Any) -> bool:
        return bool(self.width == other.width)

    def encode(self, y: Any, dtype: Any) -> Any:
        if isinstance(y, Rows):
            return y.transformed(self._encoded)
        return ((y.reshape(len(y), -1) - self.offset) / self.scale).astype(dtype)

    def _encoded(self, y: Array) -> Array:
        y = as_float(y.toarray() if sparse.issparse(y) else y, working_dtype(y))
        return (y - cast(self.offset, y)) / cast(self.scale, y)

    def goal(self, block: Block) -> Array:
        return cast(block.y, block.weight)

    def decoded(self, block: Block) -> Array:
        """The targets in their own units, in float64."""
        y = as_float(block.y, np.float64)
        return y * cast(self.scale, y) + cast(self.offset, y)

    def row_weights(self, y: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
        return np.ones(len(y)) if weight is None else weight

    def measure(self, last: Any) -> str:
        return "squared error"

    def row_losses(self, last: Any, X: Any, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        error = self.encode(np.asarray(last.predict(X)), float) - self.encode(y, float)
        return np.mean(error**2, axis=1), np.zeros(len(y), bool)


class Reconstruction(Regression):
    """An autoencoder's targets, which are its inputs."""


def _check_range(y: np.ndarray, activation: str, name: str) -> None:
    low, high = RANGES[activation]
    if y.min() < low - 1e-6 or y.max() > high + 1e-6:
        raise ValueError(
            f"Step {name!r} ends in a {activation}, which gives values from {low:g} to {high:g}, "
            f"but the targets go from {y.min():g} to {y.max():g}. Rescale them, or end the chain "
            "with Linear()."
        )


Task: TypeAlias = Classification | Regression
