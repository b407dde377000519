"""Maps without a derivative: bits, and other libraries' fitted estimators."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jointfit.maps.smooth import Affine
from jointfit.rows import Array, cast, namespace


@dataclass(frozen=True, eq=False)
class Signs:
    """1 where a score is positive, and else 0."""

    scores: Affine

    def __call__(self, X: Array) -> Array:
        return as_bits(self.scores(X))


@dataclass(frozen=True, eq=False)
class Votes:
    """What each of the classifiers predicts, which is 0 or 1."""

    members: tuple[Any, ...]

    def __call__(self, X: Array) -> Array:
        return cast(np.column_stack([member.predict(X) for member in self.members]), X)


def as_bits(scores: Array) -> Array:
    return namespace(scores).astype(scores > 0, scores.dtype)


def predicted_columns(member: Any, X: Array) -> np.ndarray:
    return np.reshape(member.predict(X), (X.shape[0], -1))


@dataclass(frozen=True, eq=False)
class Ensemble:
    """``bias + sum(member.predict(x) @ mix)`` over the members and their mixing matrices."""

    members: tuple[Any, ...]
    mixes: tuple[np.ndarray, ...]
    bias: np.ndarray

    def __call__(self, X: Array) -> Array:
        return cast(self.combine([predicted_columns(member, X) for member in self.members]), X)

    def combine(self, predictions: list[np.ndarray]) -> np.ndarray:
        pairs = zip(predictions, self.mixes, strict=True)
        return sum((prediction @ mix for prediction, mix in pairs), self.bias)
