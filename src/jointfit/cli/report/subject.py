"""What a report is about."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jointfit.cli.scores import Yardstick, confidences, positive_class
from jointfit.cli.targets import WITHOUT_TARGETS, Task
from jointfit.io.table_model import TableModel


@dataclass(frozen=True)
class Subject:
    """A model, and the rows that it is shown on.

    Attributes
    ----------
    inner : estimator
        The model without a table's encoding or a pipeline around it.
    X, y
        As `model` takes them. y is None if the table has no targets.
    """

    model: Any
    inner: Any
    X: Any
    y: Any
    yardstick: Yardstick

    @property
    def task(self) -> Task:
        return self.yardstick.task

    @property
    def is_scored(self) -> bool:
        return self.y is not None and self.task not in WITHOUT_TARGETS

    @property
    def last_step(self) -> Any:
        *_, last = getattr(self.inner, "named_steps_", {"": self.inner}).values()
        return last

    @cached_property
    def encoded(self) -> tuple[Any, Any]:
        """The estimator behind any encoding of a table, and the rows as that takes them."""
        if isinstance(self.model, TableModel):
            return self.model.estimator_, self.model.encode(self.X)
        return self.model, self.X

    @cached_property
    def predicted(self) -> np.ndarray:
        estimator, X = self.encoded
        return np.asarray(estimator.predict(X))

    @cached_property
    def positive(self) -> int | None:
        """Which of two classes is looked for, if the rows have both and the model ranks them."""
        if self.task != "classification" or not self.is_scored or len(self.model.classes_) != 2:
            return None
        at = positive_class(self.model.classes_, self.yardstick.rare)
        has_both = 0 < np.mean(self.y == self.model.classes_[at]) < 1
        return at if has_both and confidences(*self.encoded) is not None else None

    def ranking(self) -> tuple[Any, np.ndarray, np.ndarray]:
        """Return the class that is looked for, which rows have it, and the model's confidence."""
        sureness = confidences(*self.encoded)
        assert self.positive is not None
        assert sureness is not None
        label = self.model.classes_[self.positive]
        return label, self.y == label, sureness[:, self.positive]
