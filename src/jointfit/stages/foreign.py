"""Handling of other libraries' estimators that are fitted many times."""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.linear_model import RANSACRegressor
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.svm import LinearSVC, LinearSVR
from sklearn.tree import BaseDecisionTree
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from jointfit.lifted.base import LiftedModel

# Without metadata routing, these pass their fit's keywords on. Most other wrappers refuse them.
FORWARDING = (
    GridSearchCV,
    RandomizedSearchCV,
    StackingClassifier,
    StackingRegressor,
    TransformedTargetRegressor,
    VotingClassifier,
    VotingRegressor,
)


def quiet_clone(estimator: Any) -> Any:
    """Return an unfitted copy. LightGBM's is silenced: by default it logs every fit."""
    twin = clone(estimator)
    is_lightgbm = type(twin).__module__.startswith("lightgbm")
    if is_lightgbm and not {"verbose", "verbosity"} & twin.get_params().keys():
        twin.set_params(verbose=-1)
    return twin


def takes_weights(estimator: Any) -> bool:
    """Whether `fit` takes ``sample_weight``, by name or to pass on to the estimators it holds."""
    if has_fit_parameter(estimator, "sample_weight"):
        return True
    if get_config()["enable_metadata_routing"]:
        return bool(get_routing_for_object(estimator).consumes("fit", ["sample_weight"]))
    return isinstance(estimator, FORWARDING) and all(map(takes_weights, _members(estimator)))


def declines_weights(estimator: Any) -> bool:
    """Whether, under metadata routing, its user has said that it is to go without weights."""
    if not get_config()["enable_metadata_routing"]:
        return False
    routing = get_routing_for_object(estimator)
    if isinstance(routing, MetadataRequest):
        return routing.fit.requests.get("sample_weight") not in (None, True, "sample_weight")
    takes = routing.consumes("fit", ["sample_weight"])
    return not takes and any(map(declines_weights, _members(estimator)))


def _members(estimator: Any) -> list[Any]:
    direct = (value for key, value in estimator.get_params().items() if "__" not in key)
    return [value for value in direct if hasattr(value, "fit") and hasattr(value, "predict")]


def check_takes_weights(estimator: Any) -> None:
    """Raise if an estimator, or one that jointfit wraps in it, would ignore weights unasked."""
    if type(estimator).__module__.startswith("jointfit."):
        for name in ("stage", "regressor", "classifier"):
            if (inner := getattr(estimator, name, None)) is not None:
                check_takes_weights(inner)
    if not (takes_weights(estimator) or declines_weights(estimator)):
        raise ValueError(
            f"{type(estimator).__name__} takes no sample_weight. Fit without weights, use an "
            "estimator that takes them or, if it wraps one, request them by metadata routing."
        )


def weight_argument(estimator: Any, weight: np.ndarray | None) -> dict[str, np.ndarray]:
    """Return the keyword that hands `weight` to an estimator's fit, if it is to get weights."""
    if weight is None or not takes_weights(estimator) or declines_weights(estimator):
        return {}
    return {"sample_weight": weight}


def is_linear(estimator: Any) -> bool:
    """Whether a predictor's scores are an affine map of its inputs."""
    if isinstance(estimator, RANSACRegressor):
        return estimator.estimator is None or is_linear(estimator.estimator)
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
    if isinstance(fitted, RANSACRegressor):
        return count_parameters(fitted.estimator_)
    if hasattr(fitted, "estimators_"):
        return sum(count_parameters(member) for member in fitted.estimators_)
    if isinstance(fitted, BaseDecisionTree):
        leaves = int(fitted.get_n_leaves())
        return 2 * (leaves - 1) + leaves * fitted.tree_.value[0].size
    return count_weights(fitted)


def count_weights(fitted: Any) -> int:
    return int(np.count_nonzero(fitted.coef_) + np.size(fitted.intercept_))


def nystroem_gamma(step: Any) -> float:
    gamma = (step.kernel_params or {}).get("gamma") if step.gamma is None else step.gamma
    return float(1 / step.n_features_in_ if gamma is None else gamma)
