"""A stage as the last step of a classifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from jointfit.stages.base import Stage
from jointfit.stages.fit import Context


class OneHotClassifier(ClassifierMixin, BaseEstimator):
    """Fits `stage` to one indicator column for each class, and predicts the largest output.

    Given a matrix of labels, it predicts those whose output exceeds one half.
    """

    _multilabel = False

    def __init__(self, stage: Any) -> None:
        self.stage = stage

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._fit(X, y, sample_weight, None, Context(classes=True))

    def _fit(self, X: Any, y: Any, sample_weight: Any, near: Any, context: Context) -> Self:
        self._multilabel = np.ndim(y) == 2
        self.classes_ = np.arange(y.shape[1]) if self._multilabel else np.unique(y)
        indicators = y if self._multilabel else np.asarray(y)[:, None] == self.classes_
        self.stage_ = clone(self.stage)._fit(X, indicators, sample_weight, near, context)
        self.n_features_in_ = self.stage_.n_features_in_
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        scores = self.stage_.predict(X)
        if self._multilabel:
            return 2 * scores - 1
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if self._multilabel:
            return (self.stage_.predict(X) > 0.5).astype(np.int64)
        return self.classes_[self.stage_.predict(X).argmax(axis=1)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.stage).input_tags
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = True
        return tags


def as_stage(last: Any) -> Stage | None:
    """Return the stage that a last step is or wraps, if any."""
    stage = last.stage if isinstance(last, OneHotClassifier) else last
    return stage if isinstance(stage, Stage) else None
