"""Information criteria: the fit to the training rows, and a price for each parameter."""

from typing import Any

import numpy as np
from scipy.special import entr
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import LinearSVC, LinearSVR
from sklearn.tree import BaseDecisionTree

from jointfit.nested.data import Data
from jointfit.nested.tasks.base import Classification, Task
from jointfit.stages import RBF, CustomStage, Dense, Learner, Linear

CRITERIA = ("cv", "aic", "bic", "mdl")
COUNTED = (
    Linear | RBF | Dense | BaseDecisionTree | LinearSVC | LinearSVR | LinearDiscriminantAnalysis
)


def is_countable(estimator: Any) -> bool:
    if isinstance(estimator, CustomStage):
        return hasattr(estimator, "count_parameters")
    if isinstance(estimator, Learner):
        return is_countable(estimator.regressor)
    is_linear = type(estimator).__module__.startswith("sklearn.linear_model")
    return is_linear or isinstance(estimator, COUNTED)


def count_parameters(fitted: Any) -> int:
    """Count a fitted step's nonzero weights and its centres, or its splits and leaf values."""
    fitted = getattr(fitted, "stage_", fitted)
    if isinstance(fitted, CustomStage):
        return int(fitted.count_parameters(fitted.parameters_))
    if hasattr(fitted, "estimators_"):
        return sum(count_parameters(member) for member in fitted.estimators_)
    if isinstance(fitted, BaseDecisionTree):
        leaves = int(fitted.get_n_leaves())
        return 2 * (leaves - 1) + leaves * fitted.tree_.value[0].size
    weights = np.count_nonzero(fitted.coef_) + np.size(fitted.intercept_)
    return int(weights + (fitted.centers_.size if isinstance(fitted, RBF) else 0))


def price(criterion: str, n_rows: float) -> float:
    """Return what one parameter adds to the deviance. A two-part code's length gives BIC's."""
    return 2.0 if criterion == "aic" else float(np.log(max(n_rows, 3.0)))


def deviance(task: Task, last: Any, data: Data) -> float:
    """Return minus twice the mean log likelihood of a row, up to a constant."""
    weight = task.row_weights(data.y, data.weight)
    if not isinstance(task, Classification):
        error = np.average(task.row_losses(last, data.X, data.y)[0], weights=weight)
        return task.width * float(np.log(max(error, 1e-300)))
    if hasattr(last, "predict_proba"):
        chance = np.sum(last.predict_proba(data.X) * (data.y[:, None] == last.classes_), axis=1)
        return -2 * float(np.average(np.log(np.maximum(chance, 1e-15)), weights=weight))
    # Without probabilities, a label is the prediction, or else any other class.
    rate = np.average(last.predict(data.X) != data.y, weights=weight)
    return 2 * float(entr(rate) + entr(1 - rate) + rate * np.log(task.width - 1))
