"""From a fitted classifier's probabilities to its decisions, for two classes or for labels."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.metaestimators import available_if

from jointfit.stages.foreign import weight_argument
from jointfit.thresholds import DEFAULT_THRESHOLD, positive_chances


class Decisions(ClassifierMixin, BaseEstimator):
    """A fitted classifier that predicts where the probability exceeds `threshold`.

    With `n_labels` it is multi-label, and its probabilities are one matrix whatever its own are.
    """

    def __init__(self, estimator: Any, threshold: float, n_labels: int | None) -> None:
        self.estimator = estimator
        self.threshold = threshold
        self.n_labels = n_labels

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.estimator = clone(self.estimator)
        self.estimator.fit(X, y, **weight_argument(self.estimator, sample_weight))
        return self

    @property
    def n_features_in_(self) -> int:
        return int(self.estimator.n_features_in_)

    @property
    def classes_(self) -> np.ndarray:
        return np.arange(self.n_labels) if self.n_labels else self.estimator.classes_

    def predict(self, X: Any) -> np.ndarray:
        if self.threshold == DEFAULT_THRESHOLD:
            return self.estimator.predict(X)
        chances = positive_chances(self.estimator, X)
        if self.n_labels:
            return (chances > self.threshold).astype(np.int64)
        return self.classes_[1 * (chances.reshape(len(chances), -1)[:, -1] > self.threshold)]

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        return positive_chances(self.estimator, X)

    @available_if(lambda self: hasattr(self.estimator, "predict_log_proba"))
    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        return self.estimator.decision_function(X)

    @available_if(lambda self: hasattr(self.estimator, "transform"))
    def transform(self, X: Any) -> Any:
        return self.estimator.transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return self.estimator.get_feature_names_out(input_features)
