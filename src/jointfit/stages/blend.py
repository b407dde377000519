"""The mean of fitted chains, as the last step of a chain that jointfit chose."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

from jointfit.losses.links import log_softmax, probabilities
from jointfit.stages.foreign import weight_argument
from jointfit.steps import Step

# No member is surer than this that a class is wrong, as prototypes in integers are not.
LEAST_CHANCE = 1e-6


def mean_logits(chances: list[np.ndarray]) -> np.ndarray:
    return np.mean(np.log(np.array(chances) + LEAST_CHANCE), axis=0)


class Blend(BaseEstimator):
    """Averages the logits or predictions of `members`, each a list of steps.

    A refit changes only the last step of each.

    Attributes
    ----------
    members_ : list of lists of fitted steps
    """

    def __init__(self, members: list[list[Any]], loss: Any = None) -> None:
        self.members = members
        self.loss = loss

    @classmethod
    def of(cls, chains: list[list[Step]], loss: Any = None) -> Self:
        """Return the fitted blend of fitted chains, which minimise `loss`."""
        blend = cls(
            [
                [*(FrozenEstimator(step) for _, step in body), clone(last)]
                for *body, (_, last) in chains
            ],
            loss,
        )
        return blend._holding([[step for _, step in chain] for chain in chains])

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        fitted = []
        for *body, last in self.members:
            Z, last = make_pipeline(*body).transform(X) if body else X, clone(last)
            last.fit(Z, y, **weight_argument(last, sample_weight))
            fitted.append([*(step.estimator for step in body), last])
        return self._holding(fitted)

    def _holding(self, members: list[list[Any]]) -> Self:
        self.members_, self.n_features_in_ = members, members[0][0].n_features_in_
        return self

    def _each(self, method: str, X: Any) -> list[np.ndarray]:
        check_is_fitted(self)
        return [getattr(make_pipeline(*steps), method)(X) for steps in self.members_]


class BlendClassifier(ClassifierMixin, Blend):
    """The mean is of the probabilities of the classes."""

    @property
    def classes_(self) -> np.ndarray:
        return self.members_[0][-1].classes_

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return log_softmax(mean_logits(self._each("predict_proba", X)))

    def predict_proba(self, X: Any) -> np.ndarray:
        return probabilities(self.predict_log_proba(X), False)

    def decision_function(self, X: Any) -> np.ndarray:
        scores = mean_logits(self._each("predict_proba", X))
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]


class BlendRegressor(RegressorMixin, Blend):
    def predict(self, X: Any) -> np.ndarray:
        return np.mean(self._each("predict", X), axis=0)
