"""A stage whose outputs are logits, as the last step of a classifier."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import clone
from sklearn.utils.validation import check_array, check_is_fitted

from jointfit.losses import Softmax
from jointfit.losses.links import softmax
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
    fit = stage._under(stage._prepare(rows, inputs, task.goal, context), task.goal, loss, width)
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
