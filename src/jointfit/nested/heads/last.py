"""Fitting the user's own last step: once for good, or again and again for scoring."""

import warnings
from copy import deepcopy
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data

from jointfit.maps import Affine
from jointfit.nested.adapters.summaries import fit_regressor
from jointfit.nested.chain import Step
from jointfit.nested.data import Data
from jointfit.nested.failures import naming
from jointfit.nested.heads.links import last_link
from jointfit.nested.heads.one_hot import OneHotClassifier, as_stage
from jointfit.nested.plan.records import Plan
from jointfit.nested.sequence import Setting
from jointfit.nested.tasks.base import Classification, Regression
from jointfit.rows import Array, Block, Place, Rows, as_float, beside, cast, namespace
from jointfit.stages import Linear
from jointfit.stages.base import features_of
from jointfit.stages.foreign import quiet_clone, weight_argument

# The relative gain at which a final logistic regression by sums has converged.
CONVERGED = 1e-7


def fit_last(step: Step, data: Data, setting: Setting) -> Step:
    """Fit a copy of the last step."""
    return _fit(step.name, clone(step.estimator), data, setting)


def refit_last(step: Step, near: Step, data: Data, setting: Setting) -> Step:
    """The same, given a fit to nearly the same rows, from which an iterative fit goes on."""
    if as_stage(step.estimator) is not None:
        stage = getattr(near.estimator, "stage_", near.estimator)
        is_alike = stage is near.estimator or stage.n_components_ == _n_classes(data)
        model = stage._model if is_alike else None
        return _fit(step.name, clone(step.estimator), data, setting, model)
    if not _is_plain_logistic(step.estimator) or len(near.estimator.classes_) != _n_classes(data):
        return fit_last(step, data, setting)
    last = _fit(step.name, deepcopy(near.estimator).set_params(warm_start=True), data, setting)
    last.estimator.set_params(warm_start=step.estimator.warm_start)
    return last


@dataclass
class Trials:
    """Fits the last step to one forward pass after another, quietly."""

    step: Step
    plan: Plan
    setting: Setting
    latest: Affine | None = None

    def fit(self, data: Data, near: Any = None) -> Step:
        """`near` is the run's model of the last step, from which a stage may go on."""
        name, estimator = self.step
        if isinstance(estimator, OneHotClassifier) and _n_classes(data) < self.setting.task.width:
            near = None
        if _is_plain_logistic(estimator) and _n_classes(data) == self.setting.task.width:
            with naming(name):
                return Step(name, self._solve_logistic(data))
        # The final fit is the one to warn.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return _fit(name, quiet_clone(estimator), data, self.setting, near)

    def _solve_logistic(self, data: Data) -> LogisticRegression:
        """Minimise the step's own objective from the latest solution, which is much faster."""
        twin, task = clone(self.step.estimator), self.setting.task
        assert isinstance(task, Classification)
        checks = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
        X = validate_data(twin, data.X, skip_check_array=isinstance(data.X, Rows), **checks)
        rows = self.setting.rows(Linear(), replace(data, X=X))
        if self.setting.single and rows.dtype != np.float32:
            rows = rows.retyped(np.float32, np.float32)
        if self.latest is not None and len(self.latest.weight) != X.shape[1]:
            self.latest = None
        guide: Any = self.plan.links[-1].guide
        fit = replace(guide(rows, features_of, task.goal, 0), readout=self.latest)
        self.latest = readout = fit.solve(rows, self.plan.targets).readout
        twin.classes_ = task.classes
        return _set_readout(twin, readout, X.dtype)


def _fit(name: str, estimator: Any, data: Data, setting: Setting, near: Any = None) -> Step:
    doing = "failed"
    if prod(data.y.shape[1:]) > 1 and not get_tags(estimator).target_tags.multi_output:
        doing = "failed on several targets, for which MultiOutputRegressor can wrap it"
    with naming(name, doing):
        if data.place is not Place.MEMORY and _fit_by_sums(estimator, data, setting, near):
            return Step(name, estimator)
        sample = setting.sample(name, data)
        if near is not None and as_stage(estimator) is not None:
            estimator._fit(sample.X, sample.y, sample.weight, near)
        else:
            estimator.fit(sample.X, sample.y, **weight_argument(estimator, sample.weight))
        if _is_plain_logistic(estimator) and _n_classes(sample) == setting.task.width:
            setting.sampled.pop(name, None)
            if len(sample) < len(data):
                _finish_logistic(Step(name, estimator), data.X.widened(), setting)
    return Step(name, estimator)


def _fit_by_sums(estimator: Any, data: Data, setting: Setting, near: Any) -> bool:
    """Fit a stage or least squares where the rows are. Return whether the step is such a one."""
    task, stage, flat = setting.task, as_stage(estimator), len(data.y.shape) == 1
    rows = data.X.retyped(data.X.dtype, data.X.dtype)
    if stage is None:
        return isinstance(task, Regression) and fit_regressor(
            estimator, rows, task.decoded, flat=flat
        )
    if isinstance(task, Classification):
        estimator.classes_, estimator.n_features_in_ = np.unique(data.y), rows.n_features
        stage = estimator.stage_ = clone(stage)
        present, flat = task.encode(estimator.classes_, None), False

    def targets(block: Block) -> Array:
        if isinstance(task, Regression):
            return task.decoded(block)
        goal = as_float(task.goal(block), np.float64)
        return namespace(goal).take(goal, beside(present, goal), axis=1)

    def centred(block: Block) -> Array:
        T = targets(block)
        return cast(T - cast(offset, T), block.weight)

    offset = rows.map_sum(lambda block: as_float(block.weight, np.float64) @ targets(block))
    offset *= stage._activation() is None
    validate_data(stage, rows, skip_check_array=True)
    stage._fit_rows(rows, centred, offset, near, flat=flat)
    return True


def _finish_logistic(step: Step, rows: Rows, setting: Setting) -> None:
    """Go on from a sample's logistic regression to that of all rows."""
    model = step.estimator
    link, targets, _ = last_link(step, (), setting.task, rows.total_weight)
    guide: Any = link.guide
    start = Affine(model.coef_.T, model.intercept_, np.zeros(rows.n_features))
    fit = replace(guide(rows, features_of, setting.task.goal, 0), readout=start)
    _set_readout(model, fit.solve(rows, targets, least_gain=CONVERGED).readout, model.coef_.dtype)


def _set_readout(model: LogisticRegression, readout: Affine, dtype: Any) -> LogisticRegression:
    model.coef_, model.intercept_ = readout.weight.T.astype(dtype), readout.intercept.astype(dtype)
    return model


def _n_classes(data: Data) -> int:
    return len(np.unique(data.y))


def _is_plain_logistic(estimator: Any) -> bool:
    """Whether a step is logistic regression with an l2 penalty and a free intercept."""
    return (
        type(estimator) is LogisticRegression
        and getattr(estimator, "penalty", "deprecated") in ("deprecated", "l2")
        and not estimator.l1_ratio
        and estimator.fit_intercept
        and estimator.solver != "liblinear"
    )
