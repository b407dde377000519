"""The estimator that ``--steps`` and ``--estimator`` ask for."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GroupKFold, TimeSeriesSplit
from sklearn.utils.validation import has_fit_parameter

from jointfit.cli import literals
from jointfit.cli.holdout import FEWEST_ROWS
from jointfit.cli.targets import Task
from jointfit.estimators import JointClassifier, JointOutlierDetector, JointRegressor
from jointfit.estimators.base import JointModel
from jointfit.lifted import TraceNormClassifier
from jointfit.lifted.base import LiftedModel
from jointfit.stages.base import Stage
from jointfit.steps import named


@dataclass(frozen=True)
class Recipe:
    """What the user has named. Whatever is None follows from the table."""

    estimator: Any
    steps: list[Any] | None
    vectorizer: Any

    @classmethod
    def parse(cls, steps_text: str | None, estimator_text: str | None) -> Self:
        steps = None if steps_text is None else literals.parse(steps_text, "--steps")
        estimator = vectorizer = None
        if steps and isinstance(steps[0], CountVectorizer):  # TfidfVectorizer is one too
            vectorizer, steps = steps[0], steps[1:] or None
        if estimator_text is not None:
            estimator, *others = literals.parse(estimator_text, "--estimator")
            if others or not isinstance(estimator, JointModel | LiftedModel):
                raise ValueError(
                    f"--estimator: {estimator_text!r} is not one estimator of jointfit, such as "
                    "TraceNormClassifier(). Give a chain as --steps."
                )
            if steps and getattr(estimator, "steps", ...) is not None:
                raise ValueError(f"--steps: {estimator_text} takes no steps from it. Leave it out.")
        elif steps and len(steps) == 1 and isinstance(steps[0], JointModel | LiftedModel):
            estimator, steps = steps[0], None
        return cls(estimator, steps, vectorizer)

    @property
    def is_autoencoder(self) -> bool:
        return self.estimator is not None and self.task is None

    @property
    def task(self) -> str | None:
        """The task that the estimator or the last step settles. A stage can serve either."""
        last = self.estimator
        if last is None and self.steps:
            last = named(self.steps)[-1].estimator
        if last is None or isinstance(last, Stage):
            return None
        if isinstance(last, JointOutlierDetector):
            return "outliers"
        return (
            "classification"
            if is_classifier(last)
            else "regression"
            if is_regressor(last)
            else None
        )

    def complete(
        self, task: Task, seed: int, budget: Any = None, reject: float | None = None
    ) -> Any:
        """Return the estimator, with the defaults for a task."""
        if self.task and self.task != task.replace("multi-label", "classification"):
            raise ValueError(f"--task: the estimator or last step is for {self.task}. Change one.")
        estimator = self._default(task, budget) if self.estimator is None else self.estimator
        if reject is not None:
            name = "contamination" if task == "outliers" else "reject"
            if not hasattr(estimator, name):
                raise ValueError(f"--reject: {type(estimator).__name__} has none. Leave it out.")
            estimator.set_params(**{name: reject})
        if self.steps:
            if task == "outliers":
                raise ValueError("--steps: a detector chooses its own. Leave them out.")
            estimator.set_params(steps=self.steps)
        if budget is not None:
            if not hasattr(estimator, "budget"):
                raise ValueError(
                    f"--budget: {type(estimator).__name__} has none. Leave out --estimator."
                )
            estimator.set_params(budget=budget)
        if self.vectorizer and getattr(estimator, "budget", None) and estimator.steps is None:
            raise ValueError("--budget chooses the terms. Leave out the vectorizer, or add steps.")
        if estimator.random_state is None:
            estimator.set_params(random_state=seed)
        return estimator

    def _default(self, task: Task, budget: Any) -> Any:
        if task == "multi-label" and not self.steps and budget is None:
            return TraceNormClassifier(early_stopping=True, sparse_alpha="auto")
        if task == "outliers":
            return JointOutlierDetector()
        return JointRegressor() if task == "regression" else JointClassifier()


def validate_like_the_holdout(
    estimator: Any, rows: np.ndarray, is_ordered: bool, groups: np.ndarray | None
) -> dict[str, Any]:
    """Have an estimator choose its own validation rows by group or by order, where it can.

    A splitter that the user gave it stays. Return the further arguments of its `fit` to `rows`.
    """
    cv = getattr(estimator, "cv", ...)
    if groups is not None and has_fit_parameter(estimator, "groups"):
        if isinstance(cv, int):
            estimator.set_params(cv=GroupKFold(cv))
        return {"groups": groups[rows]}
    if is_ordered and len(rows) >= FEWEST_ROWS:
        fraction = getattr(estimator, "validation_fraction", None)
        if isinstance(cv, int):
            estimator.set_params(cv=TimeSeriesSplit(cv))
        elif cv is None and fraction is not None:
            share = 0.1 if isinstance(fraction, str) else fraction
            estimator.set_params(cv=TimeSeriesSplit(max(round(1 / share) - 1, 2)))
    return {}
