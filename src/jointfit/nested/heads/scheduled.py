"""A stage that trains by a schedule of Adam steps, such as `Prototypes`, as the last step."""

from typing import Any

from sklearn.utils.validation import validate_data

from jointfit.data import Data
from jointfit.nested.adapters.logits import logit_objective, start_last
from jointfit.nested.adapters.one_hot import as_stage
from jointfit.nested.chain import Chain
from jointfit.nested.heads.base import Head
from jointfit.nested.heads.stage import StageHead
from jointfit.nested.plan.pacing import AFFINE_PACE, SCHEDULE_ITERATIONS
from jointfit.nested.settings import Settings
from jointfit.rows import Column, Rows, features_of
from jointfit.solvers.descent import Descent, rounds_for
from jointfit.stages.base import Traits
from jointfit.stages.fit import Context, Fit
from jointfit.steps import Step
from jointfit.tasks import LossRegression, Objective


class ScheduledHead(StageHead):
    """The guide is the step itself, trained for the task's own loss, so it is never refitted."""

    pace = AFFINE_PACE

    @classmethod
    def accepts(cls, chain: Chain) -> bool:
        stage = as_stage(chain.last.estimator)
        return stage is not None and stage._traits.gives_logits

    @property
    def traits(self) -> Traits:
        return self.stage._traits

    @property
    def objective(self) -> Objective:
        return logit_objective(self.task)

    @property
    def is_cheap(self) -> bool:
        return True

    def guide(self, rows: Rows, inputs: Column, context: Context) -> Fit:
        return start_last(self.stage, self.task, rows, inputs, self.stage._seeded(context))

    def near(self, guide: Fit) -> Fit:
        return guide

    def fit(self, data: Data, settings: Settings, near: Any = None) -> Step:
        return Head.fit(self, data, settings) if near is None else Step(self.step.name, near)

    def fit_for_scoring(self, data: Data, settings: Settings, guide: Any = None) -> Step:
        return Head.fit(self, data, settings, guide)

    def _fit(self, estimator: Any, data: Data, settings: Settings, near: Any) -> Any:
        """Make `estimator` hold the guide `near`, or else one that is trained on these rows."""
        task: Any = self.task
        fit = near or self._trained(settings.rows(self.stage, data), settings)
        if task.classifies:
            stage = self.stage._fitted(fit, data.X, task.width)
            return estimator._holding(stage, None if task.multilabel else task.classes)
        validate_data(estimator, data.X, skip_check_array=True)
        factor, offset = task.output_units()
        estimator._adopt(fit.rescaled(factor), task.width, offset, flat=len(data.y.shape) == 1)
        if isinstance(task, LossRegression) and task.own._log_link:
            estimator._log_link = True
        return estimator

    def _trained(self, rows: Rows, settings: Settings) -> Any:
        fit, targets = self.guide(rows, features_of, settings.context), self.objective.targets
        rounds = max(rounds_for(rows.n_rows), SCHEDULE_ITERATIONS)
        size, seed = settings.batch_size, self.stage._seeded(settings.context).seed
        descent = Descent([fit.unit()], fit.loss, features_of, size, seed, rounds)
        for _ in range(rounds):
            fit = fit.with_unit(descent.step(rows, targets)[0])
            if settings.is_late():
                break
            descent.use_loss(descent.span.loss.calibrated(rows, fit.outputs, targets))
        return fit
