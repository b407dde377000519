"""The nested classifier and regressor."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_scalar, get_tags
from sklearn.utils.metaestimators import available_if

from jointfit.data import Data
from jointfit.estimators.base import JointModel
from jointfit.estimators.docstrings import (
    BUDGET_ATTRIBUTES,
    BUDGET_PARAMETER,
    SHARED_ATTRIBUTES,
    SHARED_PARAMETERS,
)
from jointfit.estimators.false_alarms import check_share
from jointfit.estimators.rejecting import GuardedSteps
from jointfit.estimators.rules import tree_rules
from jointfit.integer.budget import Budget
from jointfit.lifted.classification import top_columns
from jointfit.losses.elementwise import check_loss
from jointfit.nested.adapters.decisions import Decisions
from jointfit.nested.targets import regression_task
from jointfit.rows import fetched
from jointfit.search.chains.training import Training
from jointfit.search.run import SearchResult
from jointfit.stages.base import Stage
from jointfit.steps import Step
from jointfit.tasks import Classification, Labels, Regression, Task
from jointfit.thresholds import DEFAULT_THRESHOLD, best_threshold, check_threshold, positive_chances

SCORES = ("predict_proba", "decision_function")


def _last_step_has(*methods: str) -> Any:
    def has(model: "JointClassifier", method: str) -> bool:
        if model.__sklearn_is_fitted__():
            return hasattr(model._steps[-1].estimator, method)
        steps = model._given_estimators()
        if steps and isinstance(steps[-1], Stage):
            return method == "decision_function" or steps[-1]._traits.gives_logits
        return not steps or hasattr(steps[-1], method)

    return available_if(lambda model: any(has(model, method) for method in methods))


def _rejects(model: "JointClassifier") -> bool:
    guard = model._guard if model._integer is None else model._integer.guard
    if (guard if model.__sklearn_is_fitted__() else model.reject) is None:
        raise AttributeError("The classifier was fitted without reject. Set it, as reject=0.02.")
    return True


@dataclass(eq=False, repr=False, kw_only=True)
class JointClassifier(ClassifierMixin, JointModel):
    __doc__ = f"""A chain of steps that ends in a classifier, trained end to end for its loss.

    Reducers such as `PCA` start from their own fit and are then trained. The joint chain is kept
    only if it clearly beats the sequential fit on validation rows.

    Parameters
    ----------
    {SHARED_PARAMETERS}
    threshold : float or "auto", default=0.5
        With two classes or a 0/1 matrix of labels, the probability above which a label is
        predicted. "auto" picks the one with the best F1 on the validation rows. For a last step
        without `predict_proba`, the probability is the sigmoid of its decision function.
    {BUDGET_PARAMETER}
    reject : float, default=None
        The share of new ordinary rows that `is_known` may call unknown, such as 0.02. Held-out rows
        set the threshold. It needs a model that jointfit chooses, and counts against the budget.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    threshold_ : float
    {SHARED_ATTRIBUTES}
    {BUDGET_ATTRIBUTES}

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.decomposition import PCA
    >>> from sklearn.svm import SVC
    >>> X, y = load_wine(return_X_y=True)
    >>> JointClassifier([PCA(2), SVC()], random_state=0).fit(X, y).transform(X).shape
    (178, 2)
    """

    threshold: float | str = DEFAULT_THRESHOLD
    budget: Budget | int | None = None
    reject: float | None = None
    threshold_ = DEFAULT_THRESHOLD  # for older files

    def _task(self, data: Data, last: Step) -> Task:
        task: Task = Labels(data.y.shape[-1])
        if data.y.ndim == 1:
            task = Classification.of(data.y, data.weight, last.estimator)
        check_threshold(self.threshold, task.width, task.multilabel)
        self._check_reject(task, last)
        has_scores = any(hasattr(last.estimator, name) for name in SCORES)
        if self.threshold != DEFAULT_THRESHOLD and last.estimator is not None and not has_scores:
            raise ValueError(
                f"threshold needs scores, but step {last.name!r} has neither predict_proba nor "
                "decision_function. Leave threshold at 0.5, or end the chain with another step."
            )
        return task

    def _check_reject(self, task: Task, last: Step) -> None:
        if self.reject is None:
            return
        check_share("reject", self.reject)
        is_judged = self.validation_fraction is not None or self.cv is not None
        for is_wrong, what in (
            (self.steps is not None, f"your own steps, which end in {last.name!r}"),
            (self.warm_start, "warm_start"),
            (task.multilabel, "a matrix of labels"),
            (not is_judged, "validation_fraction=None, as held-out rows set its threshold"),
        ):
            if is_wrong:
                raise ValueError(
                    f"reject does not go with {what}. Leave out one of them, or fit a "
                    "JointOutlierDetector beside the classifier."
                )

    @property
    def _false_alarms(self) -> float | None:
        return self.reject

    def _calibrate(self, outcome: SearchResult) -> None:
        scores = outcome.winner.scores.values()
        self._choose_threshold(
            lambda: [(one.model.predictor, replace(one.held.rows, X=one.X)) for one in scores]
        )

    @property
    def _holds_out(self) -> bool:
        return super()._holds_out or self.threshold == "auto"

    def _adopt(self, training: Training, X: Any, given: Data) -> None:
        super()._adopt(training, X, given)
        self._choose_threshold(training.held_out)

    def _choose_threshold(self, held_out: Any) -> None:
        """`held_out()` gives pairs of a fitted last step and validation rows as it gets them."""
        if not isinstance(self.threshold, str):
            self.threshold_ = float(self.threshold)
            return
        pairs = held_out()
        chances = np.concatenate([positive_chances(last, held.X) for last, held in pairs])
        truth = np.concatenate([held.y for _, held in pairs])
        weight = np.concatenate(
            [np.ones(len(held)) if held.weight is None else held.weight for _, held in pairs]
        )
        if not self._targets.multilabel:
            chances, truth = chances.reshape(len(chances), -1)[:, -1], truth == self.classes_[1]
        self.threshold_ = best_threshold(chances, truth, weight)

    def _in_floats(self) -> Pipeline:
        *body, (name, last) = super()._in_floats().steps
        n_labels = self._targets.width if self._targets.multilabel else None
        if self.threshold_ != DEFAULT_THRESHOLD or isinstance(last.classes_, list):
            last = Decisions(last, self.threshold_, n_labels)
        return Pipeline([*body, (name, last)])

    @property
    def classes_(self) -> np.ndarray:
        return self._pipeline()[-1].classes_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        last = [step for step in self._given_estimators()[-1:] if isinstance(step, ClassifierMixin)]
        tags.classifier_tags.multi_label = any(
            get_tags(one).classifier_tags.multi_label for one in last
        )
        return tags

    def rules(self) -> str:
        """Return the final decision tree as text, with its axes in the columns and units of X."""
        return tree_rules(self)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy."""
        predictions, y, sample_weight = map(fetched, (self.predict(X), y, sample_weight))
        return float(accuracy_score(y, predictions, sample_weight=sample_weight))

    @available_if(_rejects)
    def score_samples(self, X: Any) -> np.ndarray:
        """With `reject`, return scores that are negative for unknown rows."""
        pipeline = self._pipeline()
        if self._guard is not None:
            pipeline = Pipeline([("guard", GuardedSteps(self._steps, self._guard))])
        return self._run("score_samples", X, pipeline)

    @available_if(_rejects)
    def is_known(self, X: Any) -> np.ndarray:
        """With `reject`, return whether each row is like those of training."""
        return self.score_samples(X) > 0

    @_last_step_has("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the last step's probabilities, in the order of `classes_`."""
        return self._run("predict_proba", X)

    @_last_step_has(*SCORES)
    def predict_top_k(self, X: Any, k: int) -> np.ndarray:
        """Return each row's `k` most probable entries of `classes_`, best first.

        The result has shape (n_samples, k). Without `predict_proba`, the decision function ranks.
        """
        classes, last = self.classes_, self._steps[-1].estimator
        check_scalar(k, "k", (int, np.integer), min_val=1, max_val=len(classes))
        if hasattr(last, "predict_proba"):
            scores = np.asarray(fetched(self.predict_proba(X)))
        elif getattr(last, "decision_function_shape", None) == "ovo" and len(classes) > 2:
            raise ValueError("predict_top_k needs a score for each class. Use 'ovr', not 'ovo'.")
        else:
            scores = np.asarray(fetched(self.decision_function(X)))
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        return classes[top_columns(scores, int(k))]

    @_last_step_has("predict_log_proba")
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithms of the last step's probabilities."""
        return self._run("predict_log_proba", X)

    @_last_step_has("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the last step's decision function."""
        return self._run("decision_function", X)


@dataclass(eq=False, repr=False, kw_only=True)
class JointRegressor(RegressorMixin, JointModel):
    __doc__ = f"""A chain of steps that ends in a regressor, trained end to end for its loss.

    Reducers such as `PCA` start from their own fit and are then trained. The joint chain is kept
    only if it clearly beats the sequential fit on validation rows.

    Parameters
    ----------
    {SHARED_PARAMETERS}
    loss : "auto" or a loss from `jointfit.losses`, default="auto"
        "auto" is the last step's own loss. Another needs a stage as the last step, or a step that
        has the same loss.
    scale_targets : bool, default=True
        Each target counts equally in training and validation, whatever its unit. The last step
        is still fitted to `y` as given.
    {BUDGET_PARAMETER}

    Attributes
    ----------
    {SHARED_ATTRIBUTES}
    {BUDGET_ATTRIBUTES}
    """

    loss: Any = "auto"
    budget: Budget | int | None = None
    scale_targets: bool = True

    def _task(self, data: Data, last: Step) -> Regression:
        check_loss(self.loss)
        return regression_task(self.loss, data, self.scale_targets, last)

    def rules(self) -> str:
        """Return the final decision tree as text, with its axes in the columns and units of X."""
        return tree_rules(self)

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
