"""A stage that trains by a course of Adam steps, such as `Prototypes`, as the last step."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import validate_data

from jointfit.losses import Softmax
from jointfit.nested.chain import Chain, Step
from jointfit.nested.data import Data
from jointfit.nested.heads.base import Head
from jointfit.nested.heads.stage import StageHead
from jointfit.nested.one_hot import as_stage
from jointfit.nested.plan.pacing import AFFINE_PACE
from jointfit.nested.settings import Settings
from jointfit.nested.tasks import Objective
from jointfit.rows import Column, Rows, features_of, targets_of
from jointfit.solvers.descent import Descent
from jointfit.stages.fit import Context, Fit


class CourseHead(StageHead):
    """The guide is the step itself, trained for the task's own loss, so it is never refitted."""

    pace = AFFINE_PACE

    @classmethod
    def accepts(cls, chain: Chain) -> bool:
        stage = as_stage(chain.last.estimator)
        return stage is not None and stage._traits.gives_logits

    @property
    def objective(self) -> Objective:
        if self.task.classifies and not getattr(self.task, "multilabel", False):
            return Objective(Softmax(), targets_of, self.task.width)
        return self.task.objective()

    @property
    def is_cheap(self) -> bool:
        return True

    def guide(self, rows: Rows, inputs: Column, context: Context) -> Fit:
        stage, goal, (loss, _, width) = self.stage, self.task.goal, self.objective
        context = stage._seeded(context._replace(is_last=True))
        fit: Any = stage._under(stage._prepare(rows, inputs, goal, context), goal, loss, width)
        return fit.start(rows, width, context)

    def near(self, guide: Fit) -> Fit:
        return guide

    def fit(self, data: Data, settings: Settings, near: Any = None) -> Step:
        return Head.fit(self, data, settings) if near is None else Step(self.step.name, near)

    def fit_for_scoring(self, data: Data, settings: Settings, guide: Any = None) -> Step:
        return Head.fit(self, data, settings, guide)

    def _fit(self, estimator: Any, data: Data, settings: Settings, near: Any) -> Any:
        """Make `estimator` hold the guide `near`, or else one that is trained on these rows."""
        task, fit = self.task, near
        if fit is None:
            rows = settings.rows(self.stage, data)
            fit = self.guide(rows, features_of, settings.context)
            descent = Descent(
                [fit.unit()], fit.loss, features_of, settings.batch_size, settings.seed
            )
            fit = fit.with_unit(descent.run(rows, self.objective.targets, settings.is_late)[0])
        if task.classifies:
            classes = task.classes if len(data.y.shape) == 1 else None  # type: ignore[attr-defined]
            return estimator._holding(clone(self.stage)._fitted(fit, data.X, task.width), classes)
        validate_data(estimator, data.X, skip_check_array=True)
        offset = np.asarray(task.offset)  # type: ignore[attr-defined]
        estimator._adopt(fit.rescaled(task.scale), task.width, offset, flat=len(data.y.shape) == 1)
        return estimator
