"""The classifiers' `threshold`: a label is predicted where its probability exceeds it."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

DEFAULT_THRESHOLD = 0.5


def check_threshold(threshold: Any, n_classes: int, multilabel: bool) -> None:
    """Raise unless `threshold` is "auto" or a probability, and suits the target."""
    is_number = isinstance(threshold, Real) and not isinstance(threshold, bool)
    if not (0 < threshold < 1 if is_number else isinstance(threshold, str) and threshold == "auto"):
        raise ValueError(
            f'threshold is {threshold!r}. It must be "auto" or a number strictly between 0 and 1.'
        )
    if n_classes > 2 and not multilabel and threshold != DEFAULT_THRESHOLD:
        raise ValueError(
            f"threshold={threshold!r} needs two classes or a 0/1 matrix of labels, but y has "
            f"{n_classes} classes. Leave threshold at {DEFAULT_THRESHOLD}."
        )


def best_threshold(
    scores: np.ndarray,
    truth: Any,
    weight: np.ndarray | None = None,
    default: float = DEFAULT_THRESHOLD,
) -> float:
    """Return the t at which ``scores > t`` has the best F1, micro-averaged over the labels.

    Parameters
    ----------
    scores : array of shape (rows,) or (rows, labels)
        Held-out probabilities, or scores on any other rising scale. t is on the same scale.
    truth : 0/1 array or sparse matrix of the same shape
    weight : array of shape (rows,), optional
    default : float
        Returned if no label is true, or if no threshold has a better F1 than this one.
    """
    truth = truth.toarray() if sparse.issparse(truth) else truth
    scores = np.reshape(scores, (len(scores), -1))
    truth = np.reshape(truth, scores.shape).astype(bool)
    weight = np.ones(len(scores)) if weight is None else np.asarray(weight, float)
    weight = np.broadcast_to(weight[:, None], scores.shape)
    counted = weight > 0
    scores, truth, weight = scores[counted], truth[counted], weight[counted]
    if not truth.any():
        return default
    order = np.argsort(scores)[::-1]
    scores, weight = scores[order].astype(float), weight[order]
    hits = np.cumsum(weight * truth[order])
    f1 = 2 * hits / (np.cumsum(weight) + hits[-1])
    # Equal scores fall on one side together.
    cuts = np.flatnonzero(np.append(scores[:-1] > scores[1:], True))
    best = cuts[np.argmax(f1[cuts])]
    passing = np.count_nonzero(scores > default)
    if passing and f1[passing - 1] >= f1[best]:
        return default
    if best + 1 == len(scores):  # Every label is predicted. A probability stays positive.
        return float(scores[best] - (abs(scores[best]) / 2 or np.finfo(float).tiny))
    return float((scores[best] + scores[best + 1]) / 2)


def positive_chances(last: Any, X: Any) -> Any:
    """Return a column of probabilities for each class or label, or those of the second class.

    Without `predict_proba` they are the sigmoid of the decision function, so 0.5 is the step's own
    boundary.
    """
    if not hasattr(last, "predict_proba"):
        has_scores = hasattr(last, "decision_function")
        return expit(last.decision_function(X)) if has_scores else 1.0 * last.predict(X)
    chances = last.predict_proba(X)
    if isinstance(chances, list):  # trees and neighbours give a matrix for each label
        pairs = zip(chances, last.classes_, strict=True)
        return np.column_stack([part @ (classes == 1) for part, classes in pairs])
    return chances
