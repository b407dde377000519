"""A jointfit stage as the last step."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import validate_data

from jointfit.nested.chain import Chain, Step
from jointfit.nested.data import Data
from jointfit.nested.heads.base import Head
from jointfit.nested.heads.stand_in import smooth_stand_in
from jointfit.nested.one_hot import OneHotClassifier, as_stage
from jointfit.nested.settings import Settings
from jointfit.nested.tasks import Objective
from jointfit.rows import Array, Block, Column, Place, Rows, as_float, beside, cast, namespace
from jointfit.stages import Linear
from jointfit.stages.base import Stage, Traits
from jointfit.stages.fit import Context, Fit


class StageHead(Head):
    """The stage is its own guide, if it has a derivative."""

    @classmethod
    def accepts(cls, chain: Chain) -> bool:
        return as_stage(chain.last.estimator) is not None

    @property
    def stage(self) -> Stage:
        return getattr(self.estimator, "stage", self.estimator)._as_last(self.task.width)

    @property
    def traits(self) -> Traits:
        return self.stage._traits

    @property
    def objective(self) -> Objective:
        return self.task.least_squares()

    @property
    def is_cheap(self) -> bool:
        return isinstance(self.estimator, Linear)

    def guide(self, rows: Rows, inputs: Column, context: Context) -> Fit:
        if not self.traits.differentiable:
            return smooth_stand_in(rows, inputs, self.task.goal, context)
        return self.stage._prepare(rows, inputs, self.task.goal, context._replace(is_last=True))

    def count_parameters(self, fitted: Any) -> int:
        return getattr(fitted, "stage_", fitted)._count_parameters()

    def fit(self, data: Data, settings: Settings, near: Any = None) -> Step:
        stage = getattr(near, "stage_", near)
        is_alike = stage is near or stage.n_components_ == len(np.unique(data.y))
        return super().fit(data, settings, stage._model if near is not None and is_alike else None)

    def fit_for_scoring(self, data: Data, settings: Settings, guide: Any = None) -> Step:
        strata = self.task.strata(data.y)
        is_alike = strata is None or len(np.unique(strata)) == self.task.width
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return super().fit(data, settings, guide if is_alike else None)

    def _fit(self, estimator: Any, data: Data, settings: Settings, near: Any) -> Any:
        context = settings.context._replace(is_last=True)
        if data.place is Place.MEMORY:
            data = data.in_memory()
            return estimator._fit(data.X, data.y, data.weight, near, context)
        task, rows, stage = self.task, data.X.retyped(data.X.dtype, data.X.dtype), estimator
        present = np.arange(task.width)
        if isinstance(estimator, OneHotClassifier):
            estimator.classes_, estimator.n_features_in_ = np.unique(data.y), rows.n_features
            stage = estimator.stage_ = clone(estimator.stage)
            present = task.encode(estimator.classes_, None)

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
