"""What the planner, the loop and the judge ask of a last step."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import prod
from typing import Any

from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags

from jointfit.data import Data
from jointfit.nested.chain import Chain
from jointfit.nested.failures import naming
from jointfit.nested.plan.links import Link, link_to
from jointfit.nested.plan.pacing import SQUARED_PACE
from jointfit.nested.settings import Settings
from jointfit.rows import Column, Rows
from jointfit.stages.base import Stage, Traits
from jointfit.stages.fit import Context, Fit
from jointfit.stages.foreign import count_parameters, is_countable, quiet_clone, weight_argument
from jointfit.stages.linear import AFFINE
from jointfit.steps import Step
from jointfit.tasks import Objective, Task


@dataclass
class Head(ABC):
    """The user's unfitted last step, with what jointfit knows of its kind."""

    step: Step
    task: Task

    pace = SQUARED_PACE

    @classmethod
    @abstractmethod
    def accepts(cls, chain: Chain) -> bool:
        """Whether the chain's last step is of this kind."""

    @abstractmethod
    def guide(self, rows: Rows, inputs: Column, context: Context) -> Fit:
        """Prepare the model of the step that the Z step steers by."""

    @property
    def estimator(self) -> Any:
        return self.step.estimator

    @property
    def traits(self) -> Traits:
        """By default, those of a linear model."""
        return AFFINE._replace(on_device=False, countable=is_countable(self.estimator))

    @property
    def objective(self) -> Objective:
        """What the guide is fitted for."""
        return self.task.objective()

    @property
    def is_cheap(self) -> bool:
        """Whether every scoring can afford to fit the step to all rows."""
        return False

    def prepare(self, stage: Stage, rows: Rows, inputs: Column, context: Context) -> Fit:
        """Prepare `stage` to be the guide, under the loss of the `objective`."""
        loss, _, width = self.objective
        fit = stage._prepare(rows, inputs, self.task.surrogate_targets, stage._seeded(context))
        return (
            fit
            if loss.is_quadratic
            else stage._under(fit, self.task.surrogate_targets, loss, width)
        )

    def suited(self, chain: Chain, settings: Settings, n_rows: int) -> "Head":
        """Return the head that serves best for these layers and this many training rows."""
        return self

    def link(self, passes: tuple[Step, ...]) -> Link:
        """Return how the step pulls on the coordinates that reach it through `passes`."""
        return link_to(self.step.name, self.traits, passes, self.objective.loss)

    def revised(self, fit: Fit, rows: Rows, seed: int) -> Fit:
        """After an iteration, return a fit of the last layer that suits the step better, or it."""
        return fit

    def count_parameters(self, fitted: Any) -> int:
        return count_parameters(fitted)

    def near(self, guide: Fit) -> Any:
        """Return what `fit_for_scoring` is told of the guide."""
        return guide.model

    def fit(self, data: Data, settings: Settings, near: Any = None) -> Step:
        """Fit a copy of the step. `near` is a copy that was fitted to nearly the same rows."""
        return self._named_fit(clone(self.estimator), data, settings, near)

    def fit_for_scoring(self, data: Data, settings: Settings, guide: Any = None) -> Step:
        """The same, quickly and quietly. `guide` is the map that the Z step now steers by."""
        # The final fit is the one to warn.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return self._named_fit(quiet_clone(self.estimator), data, settings, None)

    def _named_fit(self, estimator: Any, data: Data, settings: Settings, near: Any) -> Step:
        doing = "failed"
        if prod(data.y.shape[1:]) > 1 and not _takes_matrix(estimator):
            wrapper = "OneVsRestClassifier" if self.task.classifies else "MultiOutputRegressor"
            doing = f"failed on several targets, for which {wrapper} can wrap it"
        with naming(self.step.name, doing):
            return Step(self.step.name, self._fit(estimator, data, settings, near))

    def _fit(self, estimator: Any, data: Data, settings: Settings, near: Any) -> Any:
        """Return the fitted `estimator`. Rows that are not in memory are sampled."""
        sample = settings.sample(self.step.name, data)
        estimator.fit(sample.X, sample.y, **weight_argument(estimator, sample.weight))
        return estimator


def _takes_matrix(estimator: Any) -> bool:
    tags = get_tags(estimator)
    return bool(
        tags.target_tags.multi_output or getattr(tags.classifier_tags, "multi_label", False)
    )
