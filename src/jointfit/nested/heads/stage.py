"""A jointfit stage as the last step."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import validate_data

from jointfit.data import Data
from jointfit.losses import Loss
from jointfit.losses.regression import RegressionLoss
from jointfit.nested.adapters.one_hot import OneHotClassifier, as_stage
from jointfit.nested.chain import Chain
from jointfit.nested.heads.base import Head
from jointfit.nested.heads.linear import CONVERGED
from jointfit.nested.heads.stand_in import smooth_stand_in
from jointfit.nested.own_losses import own_loss
from jointfit.nested.settings import Settings
from jointfit.rows import (
    Array,
    Block,
    Column,
    Place,
    Rows,
    as_float,
    beside,
    cast,
    namespace,
    targets_of,
)
from jointfit.stages import Linear
from jointfit.stages.base import Stage, Traits
from jointfit.stages.convex import ConvexFit
from jointfit.stages.fit import Context, Fit, NextStep, Reader
from jointfit.stages.working import WorkingFit, working_responses
from jointfit.steps import Step
from jointfit.tasks import LossRegression, Objective


class StageHead(Head):
    """The stage is its own guide, if it has a derivative."""

    @classmethod
    def accepts(cls, chain: Chain) -> bool:
        return as_stage(chain.last.estimator) is not None

    @property
    def stage(self) -> Stage:
        return (as_stage(self.estimator) or self.estimator)._as_last(self.task.width)

    @property
    def traits(self) -> Traits:
        traits = self.stage._traits
        if self.objective.loss.is_quadratic or traits.any_loss:
            return traits
        return traits._replace(chain_rule=False, joins_nets=False)

    @property
    def objective(self) -> Objective:
        return self.task.regression()

    @property
    def is_cheap(self) -> bool:
        return isinstance(self.estimator, Linear)

    def guide(self, rows: Rows, inputs: Column, context: Context) -> Fit:
        if not self.traits.differentiable:
            return self.prepare(smooth_stand_in(rows), rows, inputs, context)
        return self.prepare(self.stage, rows, inputs, context._replace(is_last=True))

    def count_parameters(self, fitted: Any) -> int:
        return getattr(fitted, "stage_", fitted)._count_parameters()

    def fit(self, data: Data, settings: Settings, near: Any = None) -> Step:
        stage = getattr(near, "stage_", near)
        is_alike = stage is near or stage.n_components_ == len(self._present(data))
        return super().fit(data, settings, stage._model if near is not None and is_alike else None)

    def fit_for_scoring(self, data: Data, settings: Settings, guide: Any = None) -> Step:
        is_alike = len(self._present(data)) == self.task.width
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return super().fit(data, settings, guide if is_alike else None)

    def _present(self, data: Data) -> np.ndarray:
        """Return the surrogate's columns that these rows fill: all but those of absent classes."""
        if (strata := self.task.strata(data.y)) is None:
            return np.arange(self.task.width)
        return self.task.encode(np.unique(strata), None)

    def _fit(self, estimator: Any, data: Data, settings: Settings, near: Any) -> Any:
        context = settings.context._replace(is_last=True)
        # A Learner is fitted for its regressor's own loss already.
        if isinstance(self.task, LossRegression) and own_loss(estimator).loss != self.task.own:
            validate_data(estimator, data.X, skip_check_array=True)
            rows, flat = settings.rows(estimator, data), len(data.y.shape) == 1
            return fit_under_loss(estimator, rows, self.task, near, context, flat=flat)
        if data.place is Place.MEMORY:
            data = data.in_memory()
            return estimator._fit(data.X, data.y, data.weight, near, context)
        task, rows, stage = self.task, data.X.retyped(data.X.dtype, data.X.dtype), estimator
        present = self._present(data)
        if isinstance(estimator, OneHotClassifier):
            estimator._multilabel, estimator.n_features_in_ = task.multilabel, rows.n_features
            estimator.classes_ = present if task.multilabel else np.unique(data.y)
            stage = estimator.stage_ = clone(estimator.stage)

        def targets(block: Block) -> Array:
            T = task.decoded(block)
            return namespace(T).take(T, beside(present, T), axis=1)

        def centred(block: Block) -> Array:
            T = targets(block)
            return cast(T - cast(offset, T), block.weight)

        offset = rows.map_sum(lambda block: as_float(block.weight, np.float64) @ targets(block))
        offset *= not self.traits.is_bounded
        validate_data(stage, rows, skip_check_array=True)
        flat = stage is estimator and len(data.y.shape) == 1
        stage._fit_rows(rows, centred, offset, near, context, flat=flat)
        return estimator


def fit_under_loss(
    stage: Stage, rows: Rows, task: LossRegression, near: Any, context: Context, *, flat: bool
) -> Stage:
    """Fit a last stage, whose outputs are in the targets' units or are their logarithms.

    A pilot fit gives working responses, on which the stage then settles its "auto" parameters.
    """
    is_log, context = task.own._log_link, stage._seeded(context)
    unit, offset = (
        (np.ones(task.width), np.log(task.scale)) if is_log else (task.scale, task.offset)
    )
    loss: Loss = RegressionLoss(task.own, task.offset, task.scale / unit)
    rows, direct = rows.retyped(rows.dtype, rows.dtype), stage._as_last(task.width)

    def in_units(column: Column) -> Column:
        return lambda block: cast(column(block), block.weight) * cast(unit, block.weight)

    surrogate, targets = in_units(task.surrogate_targets), in_units(targets_of)
    for _ in range(2):
        fit: Any = direct._under(
            direct._prepare_near(rows, surrogate, near, context), surrogate, loss, task.width
        )
        fit = fit.step(rows, targets)
        surrogate, loss = working_responses(fit, targets), fit.loss
    if isinstance(fit, ConvexFit):
        fit = fit.solve(rows, targets, least_gain=CONVERGED)
    if direct is stage:
        inner = fit.inner if isinstance(fit, WorkingFit) else fit
        stage._adopt(inner.revised(rows, NextStep(Reader.LINEAR)), task.width, offset, flat=flat)
    else:
        stage._fit_rows(rows, surrogate, offset, None, context, flat=flat)
    stage._log_link = is_log
    return stage
