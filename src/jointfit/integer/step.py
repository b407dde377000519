"""An integer net with the methods of the steps that it stands in for."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from jointfit.integer import arrays
from jointfit.integer.model import IntegerNet
from jointfit.integer.unknown import OCTAVE
from jointfit.losses.links import log_sigmoid, log_softmax, probabilities
from jointfit.rows import working_dtype
from jointfit.thresholds import DEFAULT_THRESHOLD


class IntegerStep(BaseEstimator):
    """Stands in for fitted `steps` in floats, which `net` was rounded from.

    The first of them knows the columns, and the last the classes.
    """

    def __init__(
        self, net: IntegerNet, steps: list[Any], threshold: float = DEFAULT_THRESHOLD
    ) -> None:
        self.net = net
        self.steps = steps
        self.threshold = threshold

    def fit(self, X: Any, y: Any = None) -> Self:
        raise TypeError("An integer model is rounded from its steps. Fit the chain again.")

    def __sklearn_is_fitted__(self) -> bool:
        return True

    @property
    def classes_(self) -> np.ndarray:
        return np.arange(self.net.width) if self.net.kind == "labels" else self.steps[-1].classes_

    def _checked(self, X: Any) -> Any:
        first = self.steps[0]
        for one in (first, getattr(first, "stage_", first)):
            if hasattr(one, "_checked"):
                return one._checked(X)
        return validate_data(first, X, reset=False, accept_sparse="csr", dtype=[float, np.float32])

    def _scores(self, X: Any) -> np.ndarray:
        return self.net.run(self.net.scores, self._checked(X))

    def transform(self, X: Any) -> np.ndarray:
        return self.net.run(self.net.transformed, X := self._checked(X)).astype(working_dtype(X))

    def predict(self, X: Any) -> np.ndarray:
        net, scores = self.net, self._scores(X)
        if net.kind == "labels":
            return (scores > net.cut(self.threshold)).astype(np.int64)
        if net.kind == "classes":
            best = (
                scores.argmax(axis=1) if net.width > 1 else scores[:, 0] > net.cut(self.threshold)
            )
            return self.classes_[best.astype(int)]
        values = np.exp(scores * net.unit) if net.kind == "logarithms" else scores * net.unit
        last = (
            self.steps[-1].members_[0][-1]
            if hasattr(self.steps[-1], "members_")
            else self.steps[-1]
        )
        return values[:, 0] if _is_flat(last) else values

    def decision_function(self, X: Any) -> np.ndarray:
        logits = self._scores(X) * self.net.unit
        return logits[:, 0] if self.net.kind == "classes" and self.net.width == 1 else logits

    def score_samples(self, X: Any) -> np.ndarray:
        return self.net.run(self.net.known, self._checked(X))[:, 0] / OCTAVE

    def predict_proba(self, X: Any) -> np.ndarray:
        return probabilities(self._scores(X) * self.net.unit, self.net.kind == "labels")

    def predict_log_proba(self, X: Any) -> np.ndarray:
        logits = self._scores(X) * self.net.unit
        if self.net.kind == "labels":
            return log_sigmoid(logits)
        return log_softmax(logits) if self.net.width > 1 else log_sigmoid(logits * [-1, 1])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.net.reader.fills_gaps
        return tags


class IntegerTransformer(IntegerStep):
    """The same for steps that others follow in floats. `transform` gives their input."""

    def transform(self, X: Any) -> np.ndarray:
        scores = self.net.run(self.net.scores, X := self._checked(X))
        return np.asarray(self.net.as_inputs(arrays, scores), working_dtype(X))


class Run(NamedTuple):
    """The steps of a chain from `start` to `stop`, and the net that computes in their place."""

    start: int
    stop: int
    net: IntegerNet

    def step(self, steps: Sequence[Any], threshold: float) -> tuple[str, IntegerStep]:
        """Return it as an entry of a pipeline, under the name of the last of its named `steps`."""
        kind = IntegerStep if self.stop == len(steps) else IntegerTransformer
        own = steps[self.start : self.stop]
        return own[-1][0], kind(self.net, [step for _, step in own], threshold)


def _is_flat(step: Any) -> bool:
    """Whether a fitted regressor predicts a vector: one of jointfit's, a linear model or trees."""
    if hasattr(step, "_flat"):
        return bool(step._flat)
    return np.ndim(step.coef_) == 1 if hasattr(step, "coef_") else step.n_outputs_ == 1
