"""A tree or boosted trees as the last step of a chain that jointfit chose."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from jointfit.losses import Squared
from jointfit.losses.links import probabilities
from jointfit.maps import Forest
from jointfit.rows import Rows, check_weights
from jointfit.solvers.trees.boosting import TreeSettings, boost
from jointfit.tasks import Classification, Labels, LossRegression, Regression, Task

# A single tree's logits lie within this much of zero.
LOGIT_REACH = 8.0


class Trees(BaseEstimator):
    """The sum of trees that `settings` describes, held in jointfit's own arrays.

    Attributes
    ----------
    forest_ : Forest
        Its outputs are logits, the targets, or under a log link their logarithms.
    leaf_rows_ : ndarray or None
        For a single tree, the number of training rows in each leaf.
    """

    forest_: Forest

    def __init__(self, settings: TreeSettings, loss: Any = None, random_state: Any = None) -> None:
        self.settings = settings
        self.loss = loss
        self.random_state = random_state

    def _task(self, y: np.ndarray, weight: np.ndarray | None) -> Task:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, y, multi_output=True)
        task = self._task(y, weight := check_weights(sample_weight, len(y)))
        weight = task.row_weights(y, weight)
        X, y, weight = (part[weight > 0] for part in (X, y, weight))
        return self._grow(X, task.encode(y, np.float32), weight, task, flat=y.ndim == 1)

    def _grow(
        self, X: np.ndarray, y: np.ndarray, weight: np.ndarray, task: Task, *, flat: bool
    ) -> Self:
        """Fit to targets that the task has encoded."""
        self.n_features_in_, self._flat = X.shape[1], flat
        self.leaf_rows_: np.ndarray | None = None
        settings, seed = self.settings, check_random_state(self.random_state).randint(2**31 - 1)
        loss, column, width = task.objective()
        rows = Rows(X, y, weight)
        if settings.n_rounds == 1 and task.classifies:
            # One Newton step would not reach the leaves' shares, so those are fitted instead.
            loss, column, settings = (
                Squared(),
                task.surrogate_targets,
                settings._replace(leaf_bits=None),
            )
        targets = rows.collect(column)
        bias = task.best_constant(rows) if not loss.is_quadratic else np.average(targets, 0, weight)
        forest, _ = boost(X, targets, weight, loss, bias, settings, seed)
        if settings.n_rounds == 1:
            numbers = np.arange(len(forest.values))[:, None]
            leaves = replace(forest, values=numbers, unit=np.ones(1), bias=np.zeros(1))(X)
            self.leaf_rows_ = np.bincount(leaves[:, 0].astype(int), minlength=len(numbers))
        self._hold(forest, task, width)
        return self

    def _hold(self, forest: Forest, task: Any, width: int) -> None:
        raise NotImplementedError

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.forest_(validate_data(self, X, reset=False, dtype=[np.float64, np.float32]))

    def _summary(self) -> str:
        sizes, axes = self.forest_.sizes, self.forest_.axes
        text = f"{len(sizes)} tree{'s' * (len(sizes) > 1)} of {sizes.max() + 1} leaves"
        if axes is None:
            return text
        return f"{text} on axes of {np.count_nonzero(axes, axis=0).max()} columns"


class TreesClassifier(ClassifierMixin, Trees):
    """For classes or a 0/1 matrix of labels."""

    def _task(self, y: np.ndarray, weight: np.ndarray | None) -> Task:
        return Labels(y.shape[1]) if y.ndim == 2 else Classification.of(y, weight, None)

    def _hold(self, forest: Forest, task: Any, width: int) -> None:
        self.classes_ = np.arange(width) if task.multilabel else task.classes
        if self.leaf_rows_ is not None:
            # Each leaf has one more row, which is of every class by its share of all rows.
            count = self.leaf_rows_[:, None]
            shares = (forest.bias + forest.values * count / (count + 1)).clip(1e-6, 1 - 1e-6)
            if task.multilabel or width == 1:
                logits = np.log(shares / (1 - shares))[:, -width:]
            else:
                logits = np.log(shares / shares.max(axis=1, keepdims=True))
            unit = np.ones(width)
            if bits := self.settings.leaf_bits:
                unit *= LOGIT_REACH / 2 ** (bits - 1)
                logits = np.rint(logits / unit).clip(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
            forest = replace(forest, values=logits, unit=unit, bias=np.zeros(width))
        self.forest_ = forest

    def decision_function(self, X: Any) -> np.ndarray:
        scores = self._scores(X)
        return scores[:, 0] if self._flat and scores.shape[1] == 1 else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        return probabilities(self._scores(X), not self._flat)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        if not self._flat:
            return (scores > 0).astype(np.int64)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else 1 * (scores > 0)]


class TreesRegressor(RegressorMixin, Trees):
    """For numbers, under `loss` or else the squared error."""

    def _task(self, y: np.ndarray, weight: np.ndarray | None) -> Task:
        if self.loss is None:
            return Regression.of(y, weight, True)
        return LossRegression.under(self.loss, y, weight, True)

    @property
    def _log_link(self) -> bool:
        return self.loss is not None and self.loss._log_link

    def _hold(self, forest: Forest, task: Any, width: int) -> None:
        factor, offset = task.output_units()
        self.forest_ = replace(
            forest, unit=forest.unit * factor, bias=forest.bias * factor + offset
        )

    def predict(self, X: Any) -> np.ndarray:
        scores = np.exp(self._scores(X)) if self._log_link else self._scores(X)
        return scores[:, 0] if self._flat else scores
