"""Scores to probabilities, on any device. SciPy's forms take NumPy arrays only."""

import numpy as np
from scipy.special import expit

from jointfit.rows import Array, namespace


def softmax(scores: Array) -> Array:
    xp = namespace(scores)
    probability = xp.exp(scores - xp.max(scores, axis=1, keepdims=True))
    probability /= xp.sum(probability, axis=1, keepdims=True)
    return probability


def log_softmax(scores: Array) -> Array:
    xp = namespace(scores)
    shifted = scores - xp.max(scores, axis=1, keepdims=True)
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis=1, keepdims=True))


def sigmoid(scores: Array) -> Array:
    xp = namespace(scores)
    small = xp.exp(-xp.abs(scores))
    return xp.where(scores > 0, 1.0, small) / (1 + small)


def log_sigmoid(scores: Array) -> Array:
    xp = namespace(scores)
    return xp.minimum(scores, 0.0) - xp.log1p(xp.exp(-xp.abs(scores)))


def probabilities(logits: np.ndarray, multilabel: bool) -> np.ndarray:
    """Return a column for each label or class. One logit stands for the second of two classes."""
    if multilabel:
        return expit(logits)
    return softmax(logits) if logits.shape[1] > 1 else expit(np.hstack([-logits, logits]))
