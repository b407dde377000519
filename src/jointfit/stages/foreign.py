"""Handling of other libraries' estimators that are fitted many times."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import LinearSVC, LinearSVR
from sklearn.tree import BaseDecisionTree
from sklearn.utils.validation import has_fit_parameter

from jointfit.lifted.base import LiftedModel


def quiet_clone(estimator: Any) -> Any:
    """Return an unfitted copy. LightGBM's is silenced: by default it logs every fit."""
    twin = clone(estimator)
    is_lightgbm = type(twin).__module__.startswith("lightgbm")
    if is_lightgbm and not {"verbose", "verbosity"} & twin.get_params().keys():
        twin.set_params(verbose=-1)
    return twin


def check_takes_weights(estimator: Any) -> None:
    """Raise if an estimator, or one that jointfit wraps in it, would ignore weights."""
    if type(estimator).__module__.startswith("jointfit."):
        for name in ("stage", "regressor", "classifier"):
            if (inner := getattr(estimator, name, None)) is not None:
                check_takes_weights(inner)
    if not has_fit_parameter(estimator, "sample_weight"):
        raise ValueError(
            f"{type(estimator).__name__} takes no sample_weight. Fit without weights, or use an "
            "estimator that takes them."
        )


def weight_argument(estimator: Any, weight: np.ndarray | None) -> dict[str, np.ndarray]:
    """Return the keyword that hands `weight` to an estimator's fit, if it takes weights."""
    if weight is None or not has_fit_parameter(estimator, "sample_weight"):
        return {}
    return {"sample_weight": weight}


def is_linear(estimator: Any) -> bool:
    """Whether a predictor's scores are an affine map of its inputs."""
    return (
        type(estimator).__module__.startswith("sklearn.linear_model")
        or isinstance(estimator, LinearSVC | LinearSVR | LinearDiscriminantAnalysis | LiftedModel)
        or getattr(estimator, "kernel", None) == "linear"
    )


def is_countable(estimator: Any) -> bool:
    """Whether `count_parameters` will work once the estimator is fitted."""
    is_penalised = isinstance(estimator, LiftedModel) or hasattr(estimator, "kernel")
    return isinstance(estimator, BaseDecisionTree) or (is_linear(estimator) and not is_penalised)


def count_parameters(fitted: Any) -> int:
    """Count the nonzero weights, or the splits and leaf values, of a model or of its members."""
    if hasattr(fitted, "estimators_"):
        return sum(count_parameters(member) for member in fitted.estimators_)
    if isinstance(fitted, BaseDecisionTree):
        leaves = int(fitted.get_n_leaves())
        return 2 * (leaves - 1) + leaves * fitted.tree_.value[0].size
    return count_weights(fitted)


def count_weights(fitted: Any) -> int:
    return int(np.count_nonzero(fitted.coef_) + np.size(fitted.intercept_))
