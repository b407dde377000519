"""Linear models as the last step."""

from copy import copy, deepcopy
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone, is_regressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.preprocessing import LabelBinarizer
from sklearn.svm import LinearSVC
from sklearn.utils.validation import validate_data

from jointfit.data import Data
from jointfit.maps import Affine
from jointfit.nested.adapters.summaries import fit_regressor, is_quadratic
from jointfit.nested.chain import Chain
from jointfit.nested.failures import naming
from jointfit.nested.heads.base import Head
from jointfit.nested.plan.pacing import AFFINE_PACE
from jointfit.nested.settings import Settings
from jointfit.rows import Column, Place, Rows, features_of
from jointfit.stages import Linear
from jointfit.stages.base import Traits
from jointfit.stages.convex import SETTLED
from jointfit.stages.fit import Context, Fit
from jointfit.stages.foreign import declines_weights, is_linear
from jointfit.steps import Step
from jointfit.tasks import Objective

# The relative gain at which a final convex fit has converged.
CONVERGED = 1e-7


class LinearRegressorHead(Head):
    """Linear regressors, and the ridge classifier."""

    @classmethod
    def accepts(cls, chain: Chain) -> bool:
        last = chain.last.estimator
        return isinstance(last, RidgeClassifier) or (is_regressor(last) and is_linear(last))

    @property
    def traits(self) -> Traits:
        return super().traits._replace(on_device=type(self.estimator) in (LinearRegression, Ridge))

    @property
    def objective(self) -> Objective:
        return self.task.regression()

    @property
    def is_cheap(self) -> bool:
        return isinstance(self.estimator, LinearRegression | Ridge)

    def guide(self, rows: Rows, inputs: Column, context: Context) -> Fit:
        stage = Linear(ridge=0.0 if isinstance(self.estimator, LinearRegression) else "auto")
        if isinstance(self.estimator, Ridge | RidgeClassifier):
            stage = Linear(ridge=float(np.mean(self.estimator.alpha)) / rows.total_weight)
        return self.prepare(stage, rows, inputs, context)

    def _fit(self, estimator: Any, data: Data, settings: Settings, near: Any) -> Any:
        if data.place is not Place.MEMORY and is_quadratic(estimator, data.X.n_features):
            rows = data.X.retyped(data.X.dtype, data.X.dtype)
            return fit_regressor(estimator, rows, self.task.decoded, flat=len(data.y.shape) == 1)
        return super()._fit(estimator, data, settings, near)


class LinearClassifierHead(Head):
    """Linear SVMs steer by the squared hinge, and other linear classifiers by the log loss."""

    pace = AFFINE_PACE

    @classmethod
    def accepts(cls, chain: Chain) -> bool:
        return is_linear(_member(chain.last.estimator))

    @property
    def traits(self) -> Traits:
        return super().traits._replace(on_device=type(self.estimator) is LogisticRegression)

    @property
    def objective(self) -> Objective:
        last, task = _member(self.estimator), self.task
        is_pair = (task.width == 2 or task.multilabel) and getattr(last, "kernel", None) == "linear"
        is_ovr = isinstance(last, LinearSVC) and last.multi_class == "ovr"
        return self.task.objective(hinge=is_pair or is_ovr)

    @property
    def is_cheap(self) -> bool:
        return isinstance(self.estimator, LogisticRegression)

    def guide(self, rows: Rows, inputs: Column, context: Context) -> Any:
        stage = Linear(ridge=_strength(_member(self.estimator)) / rows.total_weight)
        return self.prepare(stage, rows, inputs, context)


class LogisticHead(LinearClassifierHead):
    """Logistic regression with an l2 penalty and a free intercept, which the guide solves."""

    _latest: Affine | None = None

    @classmethod
    def accepts(cls, chain: Chain) -> bool:
        return _is_plain_logistic(chain.last.estimator)

    def fit_for_scoring(self, data: Data, settings: Settings, guide: Any = None) -> Step:
        """Minimise the step's own objective from the latest solution, which is much faster."""
        if not self._has_shortcut(data):
            return super().fit_for_scoring(data, settings)
        twin, checks = clone(self.estimator), Linear()._input_rules()
        with naming(self.step.name):
            X = validate_data(twin, data.X, skip_check_array=isinstance(data.X, Rows), **checks)
            rows = settings.rows(Linear(), replace(data, X=X))
            if settings.single and rows.dtype != np.float32:
                rows = rows.retyped(np.float32, np.float32)
            if self._latest is not None and len(self._latest.weight) != X.shape[1]:
                self._latest = None
            self._latest = self._solve(rows, self._latest, SETTLED)
        return Step(self.step.name, self._holding(twin, self._latest, data.y, X.dtype))

    def _has_shortcut(self, data: Data) -> bool:
        return not self.task.multilabel and len(np.unique(data.y)) == self.task.width

    def _holding(self, model: Any, readout: Affine, y: np.ndarray, dtype: Any) -> Any:
        """Return the unfitted `model`, made to be the fitted one that has these weights."""
        model.classes_ = np.unique(y)
        return _with_readout(model, readout, dtype)

    def _fit(self, estimator: Any, data: Data, settings: Settings, near: Any) -> Any:
        if near is not None and len(near.classes_) == len(np.unique(data.y)):
            estimator = deepcopy(near).set_params(warm_start=True)
        model = super()._fit(estimator, data, settings, None)
        model.set_params(warm_start=self.estimator.warm_start)
        is_whole = len(model.classes_) == self.task.width
        if is_whole and settings.sampled.pop(self.step.name, len(data)) < len(data):
            # Go on from the sample's solution to that of all rows.
            start = Affine(model.coef_.T, model.intercept_, np.zeros(data.X.n_features))
            _with_readout(model, self._solve(data.X.widened(), start, CONVERGED), model.coef_.dtype)
        return model

    def _solve(self, rows: Rows, start: Affine | None, least_gain: float) -> Affine:
        fit = replace(self.guide(rows, features_of, Context()), readout=start)
        return fit.solve(rows, self.objective.targets, least_gain=least_gain).readout


class OneVsRestHead(LogisticHead):
    """One such regression for each label. Scoring solves them all together."""

    _fit = Head._fit

    @classmethod
    def accepts(cls, chain: Chain) -> bool:
        last = chain.last.estimator
        is_wrapped = type(last) is OneVsRestClassifier and _is_plain_logistic(last.estimator)
        return is_wrapped and last.estimator.class_weight is None

    @property
    def is_cheap(self) -> bool:
        return self.task.multilabel

    def _has_shortcut(self, data: Data) -> bool:
        return self.task.multilabel

    def _holding(self, model: Any, readout: Affine, y: np.ndarray, dtype: Any) -> Any:
        model.label_binarizer_ = LabelBinarizer(sparse_output=True).fit(y[:2])
        model.classes_, model.estimators_ = np.arange(y.shape[1]), []
        for weight, bias in zip(readout.weight.T, readout.intercept, strict=True):
            member = copy(model.estimator)
            member.classes_, member.coef_, member.intercept_ = (
                np.arange(2),
                weight[None],
                bias[None],
            )
            if hasattr(model, "feature_names_in_"):
                member.feature_names_in_ = model.feature_names_in_
            model.estimators_.append(member)
        return model


def _member(estimator: Any) -> Any:
    """Return the classifier that a step fits for each class or label, or else the step."""
    is_wrapper = isinstance(estimator, OneVsRestClassifier | MultiOutputClassifier)
    return estimator.estimator if is_wrapper else estimator


def _is_plain_logistic(estimator: Any) -> bool:
    return (
        type(estimator) is LogisticRegression
        and getattr(estimator, "penalty", "deprecated") in ("deprecated", "l2")
        and not estimator.l1_ratio
        and estimator.fit_intercept
        and estimator.solver != "liblinear"
        and not declines_weights(estimator)
    )


def _with_readout(model: LogisticRegression, readout: Affine, dtype: Any) -> LogisticRegression:
    model.coef_, model.intercept_ = readout.weight.T.astype(dtype), readout.intercept.astype(dtype)
    return model


def _strength(estimator: Any) -> float:
    """Return what multiplies a linear classifier's ``||W||^2 / 2`` beside its summed loss."""
    if isinstance(C := getattr(estimator, "C", None), Real):
        return 1 / float(C)
    # From scikit-learn 1.10 on, logistic regression has `alpha`, and C is a string unless set.
    return float(estimator.alpha) if type(estimator) is LogisticRegression else 1.0
