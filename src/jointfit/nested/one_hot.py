"""A stage as the last step of a classifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from jointfit.stages.base import Stage
from jointfit.stages.fit import Context


class OneHotClassifier(ClassifierMixin, BaseEstimator):
    """Fits `stage` to one indicator column for each class, and predicts the largest output."""

    def __init__(self, stage: Any) -> None:
        self.stage = stage

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._fit(X, y, sample_weight, None, Context(classes=True))

    def _fit(self, X: Any, y: Any, sample_weight: Any, near: Any, context: Context) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        indicators = codes[:, None] == np.arange(len(self.classes_))
        self.stage_ = clone(self.stage)._fit(X, indicators, sample_weight, near, context)
        self.n_features_in_ = self.stage_.n_features_in_
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        scores = self.stage_.predict(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.classes_[self.stage_.predict(X).argmax(axis=1)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.stage).input_tags
        return tags


def as_stage(last: Any) -> Stage | None:
    """Return the stage that a last step is or wraps, if any."""
    stage = last.stage if isinstance(last, OneHotClassifier) else last
    return stage if isinstance(stage, Stage) else None
