"""Linear models as the last step."""

from copy import deepcopy
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone, is_regressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.svm import LinearSVC
from sklearn.utils.validation import validate_data

from jointfit.maps import Affine
from jointfit.nested.adapters.summaries import fit_regressor, is_quadratic
from jointfit.nested.chain import Chain, Step
from jointfit.nested.data import Data
from jointfit.nested.failures import naming
from jointfit.nested.heads.base import Head
from jointfit.nested.plan.pacing import AFFINE_PACE
from jointfit.nested.settings import Settings
from jointfit.nested.tasks import Objective
from jointfit.rows import Column, Place, Rows, features_of
from jointfit.stages import Linear
from jointfit.stages.base import Traits
from jointfit.stages.convex import SETTLED, ConvexFit
from jointfit.stages.fit import Context, Fit
from jointfit.stages.foreign import is_linear

# The relative gain at which a final logistic regression by sums has converged.
CONVERGED = 1e-7


class LeastSquaresHead(Head):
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
        return self.task.least_squares()

    @property
    def is_cheap(self) -> bool:
        return isinstance(self.estimator, LinearRegression | Ridge)

    def guide(self, rows: Rows, inputs: Column, context: Context) -> Fit:
        stage = Linear(ridge=0.0 if isinstance(self.estimator, LinearRegression) else "auto")
        if isinstance(self.estimator, Ridge | RidgeClassifier):
            stage = Linear(ridge=float(np.mean(self.estimator.alpha)) / rows.total_weight)
        return stage._prepare(rows, inputs, self.task.goal, context)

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
        return is_linear(chain.last.estimator)

    @property
    def traits(self) -> Traits:
        return super().traits._replace(on_device=type(self.estimator) is LogisticRegression)

    @property
    def objective(self) -> Objective:
        last = self.estimator
        is_pair = self.task.width == 2 and getattr(last, "kernel", None) == "linear"
        is_ovr = isinstance(last, LinearSVC) and last.multi_class == "ovr"
        return self.task.objective(hinge=is_pair or is_ovr)

    @property
    def is_cheap(self) -> bool:
        return isinstance(self.estimator, LogisticRegression)

    def guide(self, rows: Rows, inputs: Column, context: Context) -> ConvexFit:
        stage = Linear(ridge=_strength(self.estimator) / rows.total_weight)
        loss, _, width = self.objective
        return ConvexFit.like(stage._prepare(rows, inputs, self.task.goal, context), loss, width)


class LogisticHead(LinearClassifierHead):
    """Logistic regression with an l2 penalty and a free intercept, which the guide solves."""

    _latest: Affine | None = None

    @classmethod
    def accepts(cls, chain: Chain) -> bool:
        last = chain.last.estimator
        return (
            type(last) is LogisticRegression
            and getattr(last, "penalty", "deprecated") in ("deprecated", "l2")
            and not last.l1_ratio
            and last.fit_intercept
            and last.solver != "liblinear"
        )

    def fit_for_scoring(self, data: Data, settings: Settings, guide: Any = None) -> Step:
        """Minimise the step's own objective from the latest solution, which is much faster."""
        if len(classes := np.unique(data.y)) < self.task.width:
            return super().fit_for_scoring(data, settings)
        twin, checks = clone(self.estimator), Linear()._input_rules()
        with naming(self.step.name):
            X = validate_data(twin, data.X, skip_check_array=isinstance(data.X, Rows), **checks)
            rows = settings.rows(Linear(), replace(data, X=X))
            if settings.single and rows.dtype != np.float32:
                rows = rows.retyped(np.float32, np.float32)
            if self._latest is not None and len(self._latest.weight) != X.shape[1]:
                self._latest = None
            self._latest, twin.classes_ = self._solve(rows, self._latest, SETTLED), classes
        return Step(self.step.name, _with_readout(twin, self._latest, X.dtype))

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


def _with_readout(model: LogisticRegression, readout: Affine, dtype: Any) -> LogisticRegression:
    model.coef_, model.intercept_ = readout.weight.T.astype(dtype), readout.intercept.astype(dtype)
    return model


def _strength(estimator: Any) -> float:
    """Return what multiplies a linear classifier's ``||W||^2 / 2`` beside its summed loss."""
    if isinstance(C := getattr(estimator, "C", None), Real):
        return 1 / float(C)
    # From scikit-learn 1.10 on, logistic regression has `alpha`, and C is a string unless set.
    return float(estimator.alpha) if isinstance(estimator, LogisticRegression) else 1.0
