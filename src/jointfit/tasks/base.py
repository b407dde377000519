"""What training asks of a task."""

from abc import ABC, abstractmethod
from math import prod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from jointfit.data import Data
from jointfit.losses import Loss, Squared
from jointfit.rows import Array, Block, Column, Rows, as_float


class Objective(NamedTuple):
    """A loss between a model's `width` scores and the rows' `targets`."""

    loss: Loss
    targets: Column
    width: int


class Task(ABC):
    """The targets of one fit: how blocks hold them, and how predictions of them are judged."""

    classifies: ClassVar[bool] = False
    multilabel: ClassVar[bool] = False
    reconstructs: ClassVar[bool] = False
    detects: ClassVar[bool] = False
    # The mean variance of the surrogate's columns, for tasks where it sets the scale of the loss.
    variance: float
    # What a unit of each column of the surrogate is in the targets' own units.
    scale: Any

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of columns of the surrogate."""

    @abstractmethod
    def encode(self, y: Any, dtype: Any) -> Any:
        """Return the user's targets as blocks hold them."""

    @abstractmethod
    def surrogate_targets(self, block: Block) -> Array:
        """Return the targets in the form that least squares should predict."""

    @abstractmethod
    def objective(self, *, hinge: bool = False) -> Objective:
        """Return the smooth loss that a last step is trained for, or with `hinge` an SVM's."""

    @abstractmethod
    def measure(self, last: Any) -> str:
        """Name the loss that `row_losses` gives."""

    @abstractmethod
    def row_losses(self, last: Any, X: Any, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's loss under the fitted step `last`, and whether it is a mistake."""

    @abstractmethod
    def deviance(self, last: Any, data: Data) -> float:
        """Return minus twice the mean log likelihood of a row, up to a constant."""

    def decoded(self, block: Block) -> Array:
        """Return the surrogate in the targets' own units, in float64."""
        return as_float(self.surrogate_targets(block), np.float64)

    def least_squares(self) -> Objective:
        return Objective(Squared(), self.surrogate_targets, self.width)

    def regression(self) -> Objective:
        """Return what a regressor is trained for as the last step."""
        return self.least_squares() if self.classifies else self.objective()

    def best_constant(self, rows: Rows) -> np.ndarray:
        """Return about the scores that do best under the `objective` if all rows share them."""
        loss, targets, width = self.objective()
        return loss.best_constant(rows.targeted(targets), width)  # type: ignore[attr-defined]

    @property
    def has_log_link(self) -> bool:
        """Whether a model's scores are the logarithms of what it predicts."""
        return False

    def output_units(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the factor and the offset that turn scores into what a fitted model outputs."""
        return np.ones(width := self.objective().width), np.zeros(width)

    def as_numbers(self, y: Any) -> Any:
        """Return the targets for a step that would regress on them, as PLS does."""
        return y

    def bulk(self, losses: np.ndarray) -> float:
        """Return the share of the total loss that is not the outliers', which no fit can lower."""
        return 1.0

    def at_unit_scale(self) -> "Task":
        """Return the same with all targets divided by one number, so that their variance is one."""
        return self

    def stored(self) -> "Task":
        """Return what a fitted model keeps of the task."""
        return self

    def directions(self, mean: np.ndarray) -> tuple[np.ndarray, int]:
        """Return the unit of each column of a surrogate with this mean, and its rank."""
        return np.ones(len(mean)), len(mean)

    def strata(self, y: Any) -> np.ndarray | None:
        """Return each row's class, if it has exactly one."""
        return None

    def required(self, y: Any) -> np.ndarray | None:
        """Return the classes or labels, of which every training sample needs a row."""
        return y if self.classifies else None

    def row_weights(self, y: Any, weight: np.ndarray | None) -> np.ndarray:
        return np.ones(len(y)) if weight is None else weight

    def check_alike(self, y: Any) -> None:
        """Raise unless `y` can be the validation rows' targets."""
        if (width := prod(y.shape[1:])) != self.width:
            raise ValueError(f"y_val has {width} target(s) and y has {self.width}. Match them.")

    def is_same(self, other: "Task") -> bool:
        """Whether a chain that was fitted for `other` can go on with this task."""
        return self.multilabel == other.multilabel and self.width == other.width
