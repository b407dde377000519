"""The nested classifier and regressor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from jointfit.nested.adapters.forward import run_pipeline
from jointfit.nested.base import JointModel
from jointfit.nested.chain import Step
from jointfit.nested.data import Data
from jointfit.nested.docstrings import SHARED_ATTRIBUTES, SHARED_PARAMETERS
from jointfit.nested.tasks import Classification, Regression
from jointfit.rows import fetched
from jointfit.stages.base import Stage


def _last_step_has(method: str) -> Any:
    def check(model: "JointClassifier") -> bool:
        if model.__sklearn_is_fitted__():
            return hasattr(model._steps[-1].estimator, method)
        steps = model._given_estimators()
        if steps and isinstance(steps[-1], Stage):
            return method == "decision_function" or steps[-1]._traits.gives_logits
        return not steps or hasattr(steps[-1], method)

    return available_if(check)


class JointClassifier(ClassifierMixin, JointModel):
    __doc__ = f"""A chain of steps that ends in a classifier, trained end to end for its loss.

    Reducers such as `PCA` start from their own fit and are then trained. The joint chain is kept
    only if it clearly beats the sequential fit on validation rows.

    Parameters
    ----------
    {SHARED_PARAMETERS}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    {SHARED_ATTRIBUTES}

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.decomposition import PCA
    >>> from sklearn.svm import SVC
    >>> X, y = load_wine(return_X_y=True)
    >>> JointClassifier([PCA(2), SVC()], random_state=0).fit(X, y).transform(X).shape
    (178, 2)
    """

    def _task(self, data: Data, last: Step) -> Classification:
        return Classification.of(data.y, data.weight, last.estimator)

    @property
    def classes_(self) -> np.ndarray:
        check_is_fitted(self)
        return self._steps[-1].estimator.classes_

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy."""
        predictions, y, sample_weight = map(fetched, (self.predict(X), y, sample_weight))
        return float(accuracy_score(y, predictions, sample_weight=sample_weight))

    @_last_step_has("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the last step's probabilities, in the order of `classes_`."""
        return run_pipeline(self._pipeline(), "predict_proba", X, self.n_jobs)

    @_last_step_has("predict_log_proba")
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithms of the last step's probabilities."""
        return run_pipeline(self._pipeline(), "predict_log_proba", X, self.n_jobs)

    @_last_step_has("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the last step's decision function."""
        return run_pipeline(self._pipeline(), "decision_function", X, self.n_jobs)


@dataclass(eq=False, repr=False, kw_only=True)
class JointRegressor(RegressorMixin, JointModel):
    __doc__ = f"""A chain of steps that ends in a regressor, trained end to end for its loss.

    Reducers such as `PCA` start from their own fit and are then trained. The joint chain is kept
    only if it clearly beats the sequential fit on validation rows.

    Parameters
    ----------
    {SHARED_PARAMETERS}
    scale_targets : bool, default=True
        Each target counts equally in training and validation, whatever its unit. The last step
        is still fitted to `y` as given.

    Attributes
    ----------
    {SHARED_ATTRIBUTES}
    """

    scale_targets: bool = True

    def _task(self, data: Data, last: Step) -> Regression:
        return Regression.of(data.y, data.weight, self.scale_targets, last)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the mean R^2 of the targets."""
        predictions, y, sample_weight = map(fetched, (self.predict(X), y, sample_weight))
        return float(r2_score(y, predictions, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        last = self._given_estimators()[-1:]
        tags.target_tags.multi_output = all(
            hasattr(step, "__sklearn_tags__") and get_tags(step).target_tags.multi_output
            for step in last
        )
        return tags
