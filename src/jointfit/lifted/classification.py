"""Labels in, and predictions out, for the lifted classifiers."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, logit
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, check_scalar, column_or_1d, compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from jointfit.data import check_not_label_lists
from jointfit.lifted.base import EncodedData, LiftedModel
from jointfit.lifted.fitted import X_CHECKS
from jointfit.lifted.selection import Scored
from jointfit.losses import Logistic, Softmax
from jointfit.losses.links import log_sigmoid, log_softmax, sigmoid, softmax
from jointfit.rows import Array, check_weights, fetched, namespace
from jointfit.rows.arrays import look_up
from jointfit.thresholds import DEFAULT_THRESHOLD, best_threshold, check_threshold

# Beyond this, a probability rounds to 1.
MOST_LOG_ODDS = 30.0


class LiftedClassifier(ClassifierMixin, LiftedModel):
    """Softmax regression for a vector of labels; logistic regressions for a 0/1 matrix."""

    _embedding_name = "class_embedding_"

    class_weight: Any
    classes_: np.ndarray
    _multilabel: bool
    threshold: float | str = DEFAULT_THRESHOLD
    threshold_ = DEFAULT_THRESHOLD

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the scores, of shape (n_samples, n_classes); for two classes, the log-odds."""
        check_is_fitted(self)
        is_binary = len(self.classes_) == 2 and not self._multilabel
        return self._map_scores(X, lambda s: s[:, 1] - s[:, 0] if is_binary else s)

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class; for a multi-label model, a 0/1 matrix."""
        check_is_fitted(self)
        classes, cut = self.classes_, float(logit(self.threshold_))
        if self._multilabel:
            return self._map_scores(X, lambda s: _exceeds(s, cut))
        if len(classes) == 2:
            return self._map_scores(X, lambda s: look_up(classes, _exceeds(s[:, 1] - s[:, 0], cut)))
        return self._map_scores(X, lambda s: look_up(classes, namespace(s).argmax(s, axis=1)))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities of the classes or labels, of shape (n_samples, n_classes)."""
        check_is_fitted(self)
        return self._map_scores(X, sigmoid if self._multilabel else softmax)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`."""
        check_is_fitted(self)
        return self._map_scores(X, log_sigmoid if self._multilabel else log_softmax)

    def predict_top_k(self, X: Any, k: int) -> np.ndarray:
        """Return each row's `k` most probable entries of `classes_`, best first.

        The result has shape (n_samples, k). No matrix of all rows by all classes is formed.
        """
        check_is_fitted(self)
        classes = self.classes_
        check_scalar(k, "k", (int, np.integer), min_val=1, max_val=len(classes))
        return self._map_scores(X, lambda scores: look_up(classes, top_columns(scores, int(k))))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy; for a multi-label model, the share of rows that are all right."""
        predictions, y, sample_weight = map(fetched, (self.predict(X), y, sample_weight))
        return float(accuracy_score(y, predictions, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _task(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> EncodedData:
        check_not_label_lists(y)
        X, y = self._validated(X, y, reset, multi_output=True, **X_CHECKS)
        weight = sample_weight = check_weights(sample_weight, X.shape[0])
        multilabel = y.ndim == 2 and y.shape[1] > 1
        if multilabel:
            if self.class_weight is not None:
                raise ValueError("class_weight needs one class for each row. Use sample_weight.")
            classes, y = np.arange(y.shape[1]), _indicators(y)
        else:
            labels = column_or_1d(y, warn=True)
            check_classification_targets(labels)
            classes, y = np.unique(labels, return_inverse=True)
            weight = self._weigh_classes(classes, y, weight)
            present = classes[np.bincount(y, weight) > 0]
            if len(present) < 2:
                raise ValueError(
                    f"Only one class, {present[0]}, has rows with weight. At least two are needed."
                )
        if not (
            reset or (multilabel == self._multilabel and np.array_equal(classes, self.classes_))
        ):
            raise ValueError(
                "The classes in y differ from those of the last fit, so warm_start cannot "
                "continue from it. Set warm_start=False."
            )
        check_threshold(self.threshold, len(classes), multilabel)
        self.classes_, self._multilabel = classes, multilabel
        loss = Logistic() if multilabel else Softmax()
        return EncodedData(X, y, weight, loss, len(classes), sample_weight)

    def _chooses_threshold(self) -> bool:
        return isinstance(self.threshold, str)

    def _set_threshold(self, task: EncodedData, held_out: Scored | None) -> None:
        if held_out is None:
            is_auto = self._chooses_threshold()
            self.threshold_ = DEFAULT_THRESHOLD if is_auto else float(self.threshold)
            return
        index, scores = held_out
        odds = scores if self._multilabel else scores[:, 1] - scores[:, 0]
        weight = None if task.sample_weight is None else task.sample_weight[index]
        cut = best_threshold(odds, task.y[index], weight, default=0.0)
        self.threshold_ = float(expit(np.clip(cut, -MOST_LOG_ODDS, MOST_LOG_ODDS)))

    def _weigh_classes(
        self, classes: np.ndarray, y: np.ndarray, weight: np.ndarray | None
    ) -> np.ndarray | None:
        if self.class_weight is None:
            return weight
        weight = np.ones(len(y)) if weight is None else weight
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            totals = np.bincount(y, weight)
            factors = 1 / np.where(totals > 0, totals, 1)
        else:
            factors = compute_class_weight(self.class_weight, classes=classes, y=classes)
        return check_weights(weight * factors[y], len(y), "class_weight")


def _exceeds(scores: Array, cut: float) -> Array:
    xp = namespace(scores)
    return xp.astype(scores > cut, xp.int64)


def top_columns(scores: Array, k: int) -> Array:
    """Return the columns of each row's `k` largest scores, best first."""
    if not isinstance(scores, np.ndarray):
        return namespace(scores).argsort(-scores, axis=1, stable=True)[:, :k]
    top = np.sort(np.argpartition(scores, -k, axis=1)[:, -k:], axis=1)
    order = np.argsort(-np.take_along_axis(scores, top, axis=1), axis=1, kind="stable")
    return np.take_along_axis(top, order, axis=1)


def _indicators(y: Array) -> Array:
    values = y.data if sparse.issparse(y) else y
    if not ((values == 0) | (values == 1)).all():
        raise ValueError(
            "A y with several columns must be a 0/1 matrix of labels. For several targets with "
            "more classes, fit one classifier to each, as MultiOutputClassifier does."
        )
    if sparse.issparse(y):
        return sparse.csr_array(y, dtype=np.uint8)
    return np.ascontiguousarray(y, dtype=np.uint8)
