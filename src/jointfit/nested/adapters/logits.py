"""A stage whose outputs are logits, as the last step of a classifier."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_array, check_is_fitted

from jointfit.losses import Softmax
from jointfit.losses.links import probabilities
from jointfit.nested.adapters.one_hot import OneHotClassifier
from jointfit.rows import Column, Rows, check_weights, features_of, targets_of
from jointfit.solvers.descent import Descent
from jointfit.stages.base import Stage
from jointfit.stages.fit import Context
from jointfit.tasks import Classification, Labels, Objective, Task


def logit_objective(task: Task) -> Objective:
    """Return what a stage that gives logits is trained for. It has an output for every class."""
    if task.classifies and not task.multilabel:
        return Objective(Softmax(), targets_of, task.width)
    return task.objective()


def start_last(stage: Stage, task: Task, rows: Rows, inputs: Column, context: Context) -> Any:
    """Return the untrained fit of such a stage, as the last step."""
    loss, targets, width = logit_objective(task)
    context = context._replace(is_last=True)
    fit = stage._under(
        stage._prepare(rows, inputs, task.surrogate_targets, context),
        task.surrogate_targets,
        loss,
        width,
    )
    started: Any = fit.start(rows, width, context)
    return replace(started, loss=loss.calibrated(rows, started.outputs, targets))


class LogitClassifier(OneHotClassifier):
    """Trains `stage` under the log loss. The stage's fitted attributes can be read here too."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        stage, y = clone(self.stage), np.asarray(y)
        stage._check_parameters()
        weight = check_weights(sample_weight, len(y))
        task: Any = Labels(y.shape[1]) if y.ndim == 2 else Classification.of(y, weight, None)
        values = check_array(X, **stage._input_rules())
        rows = Rows(values, task.encode(y, values.dtype), weight)
        context = stage._seeded(Context(classes=True))
        fit = start_last(stage, task, rows, features_of, context)
        descent = Descent([fit.unit()], fit.loss, features_of, seed=context.seed)
        fit = fit.with_unit(descent.run(rows, logit_objective(task).targets)[0])
        return self._holding(stage._fitted(fit, X, task.width), getattr(task, "classes", None))

    def _holding(self, stage: Stage, classes: np.ndarray | None) -> Self:
        """Adopt a fitted stage with an output for each class or, with None, for each label.

        Two classes may have one, their log odds.
        """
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
        check_is_fitted(self)
        scores = self.stage_.predict(X)
        if self._multilabel or scores.shape[1] > 2:
            return scores
        return scores[:, 0] if scores.shape[1] == 1 else scores[:, 1] - scores[:, 0]

    def predict(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        if self._multilabel:
            return (scores > 0).astype(np.int64)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else 1 * (scores > 0)]

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return probabilities(self.stage_.predict(X), self._multilabel)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return np.log(self.predict_proba(X))
