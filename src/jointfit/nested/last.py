"""Fitting the user's own last step: once for good, or again and again for scoring."""

import warnings
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data

from jointfit.nested.chain import Step
from jointfit.nested.data import Data
from jointfit.nested.failures import naming
from jointfit.nested.one_hot import OneHotClassifier, as_stage
from jointfit.nested.plan import Plan
from jointfit.nested.sequence import Setting
from jointfit.stages import Linear
from jointfit.stages.base import features_of
from jointfit.stages.foreign import quiet_clone, weight_argument
from jointfit.stages.maps import Affine


def fit_last(step: Step, data: Data) -> Step:
    """Fit a copy of the last step."""
    return _fit(step.name, clone(step.estimator), data)


def refit_last(step: Step, near: Step, data: Data) -> Step:
    """The same, given a fit to nearly the same rows, from which an iterative fit goes on."""
    if as_stage(step.estimator) is not None:
        stage = getattr(near.estimator, "stage_", near.estimator)
        is_alike = stage is near.estimator or stage.n_components_ == _n_classes(data)
        return _fit(step.name, clone(step.estimator), data, stage._model if is_alike else None)
    if not _is_plain_logistic(step.estimator) or len(near.estimator.classes_) != _n_classes(data):
        return fit_last(step, data)
    last = _fit(step.name, deepcopy(near.estimator).set_params(warm_start=True), data)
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
            return _fit(name, quiet_clone(estimator), data, near)

    def _solve_logistic(self, data: Data) -> LogisticRegression:
        """Minimise the step's own objective from the latest solution, which is much faster."""
        twin = clone(self.step.estimator)
        X = validate_data(twin, data.X, accept_sparse="csr", dtype=[np.float64, np.float32])
        narrow = X.astype(np.float32, copy=False) if self.setting.single else X
        rows = self.setting.rows(Linear(), replace(data, X=narrow))
        if self.latest is not None and len(self.latest.weight) != X.shape[1]:
            self.latest = None
        guide: Any = self.plan.links[-1].guide
        fit = replace(guide(rows, features_of, self.setting.task.goal, 0), readout=self.latest)
        self.latest = readout = fit.solve(rows, self.plan.targets).readout
        twin.classes_ = np.unique(data.y)
        twin.coef_ = readout.weight.T.astype(X.dtype)
        twin.intercept_ = readout.intercept.astype(X.dtype)
        return twin


def _fit(name: str, estimator: Any, data: Data, near: Any = None) -> Step:
    doing = "failed"
    if data.y[:1].size > 1 and not get_tags(estimator).target_tags.multi_output:
        doing = "failed on several targets, for which MultiOutputRegressor can wrap it"
    with naming(name, doing):
        if near is not None and as_stage(estimator) is not None:
            estimator._fit(data.X, data.y, data.weight, near)
        else:
            estimator.fit(data.X, data.y, **weight_argument(estimator, data.weight))
    return Step(name, estimator)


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
