"""A stage whose outputs are logits, as the last step of a classifier."""

from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from jointfit.losses.links import softmax
from jointfit.nested.adapters.one_hot import OneHotClassifier
from jointfit.stages.base import Stage


class LogitClassifier(OneHotClassifier):
    """Trains `stage` under the log loss. The stage's fitted attributes can be read here too."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        from jointfit.nested.estimators import JointClassifier

        chain = JointClassifier([("stage", self.stage)]).fit(X, y, sample_weight=sample_weight)
        self.__dict__.update(vars(chain.named_steps_["stage"]), stage=self.stage)
        return self

    def _holding(self, stage: Stage, classes: np.ndarray | None) -> Self:
        """Adopt a fitted stage with an output for each class or, with None, for each label."""
        self.stage_, self.n_features_in_ = stage, stage.n_features_in_
        self._multilabel = classes is None
        self.classes_ = np.arange(stage.n_components_) if classes is None else classes
        stage._name_classes(self.classes_)
        return self

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_") and "stage_" in vars(self):
            return getattr(self.stage_, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def decision_function(self, X: Any) -> np.ndarray:
        return self.stage_.predict(X) if self._multilabel else super().decision_function(X)

    def predict(self, X: Any) -> np.ndarray:
        if self._multilabel:
            return (self.stage_.predict(X) > 0).astype(np.int64)
        return super().predict(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return (expit if self._multilabel else softmax)(self.stage_.predict(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return np.log(self.predict_proba(X))
