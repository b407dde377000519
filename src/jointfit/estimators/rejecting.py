"""The guard that `reject` gives a classifier.

The models of the search's folds score their held-out rows. Those scores set the weights and the
threshold. They carry over to the final model, since margins are in logits, and each model's
distances are relative to those of its own training rows.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from jointfit.data import Data
from jointfit.estimators.false_alarms import fold_models, threshold_of, training_sample
from jointfit.estimators.faults import faulty_windows, with_faults
from jointfit.features.whole_rows import is_trend, watched
from jointfit.integer import arrays
from jointfit.integer.budget import Budget, Cost
from jointfit.integer.cost import Usage
from jointfit.integer.functions import LOG_ONE
from jointfit.integer.model import IntegerNet
from jointfit.integer.packing import vector
from jointfit.integer.unknown import (
    LEAST,
    MARGIN_BITS,
    MASS_ONE,
    OCTAVE,
    Distance,
    Guard,
    Mass,
    Shape,
    guard_usage,
    lead,
    logits_of,
)
from jointfit.search.run import SearchResult
from jointfit.stages import Pooled
from jointfit.stages.nearest import even_slopes, fit_distance, in_blocks, inliers
from jointfit.steps import Step

# The shares that the guard's prototypes get of what a budget has beyond `FREE`. Those of sequences
# tell far more than those of single columns.
SHARES, POOLED_SHARES = Cost(0.06, 0.06, 0.06, 0.18), Cost(0.2, 0.25, 0.2, 0.06)
FREE = Cost(256, 2048, 256, 0)
# About how much deeper its calls go than those of a first layer.
FURTHER_STACK = 48
MOST_PROTOTYPES, PROTOTYPES_PER_CLASS = 64, 3
# Margin and nearness count up to the second quantile, so that neither makes up for the other.
LOW, CAP = 0.05, 0.75
# Beside pooled units the margin counts less, since a net is often sure of a dead sensor.
POOLED_MARGIN = 0.5
# A `Mass`, or a distance with fewer prototypes than classes, tells only of rows in such a tail.
TAIL = 0.02
# A class's offset brings this quantile of its scores to that of all, in so many steps of an octave.
OFFSET_QUANTILE, OFFSET_STEPS, OFFSET_BITS = 0.2, 4, 4
# A class is rare if it has this share of the mean class's rows. Its offset needs some held out.
RARE, LEAST_CLASS_ROWS = 0.5, 3


def reserve(budget: Budget, n_classes: int, has_sequences: bool) -> Cost:
    """Return what a search must leave for the guard. Its instructions grow with the inputs."""
    offsets = vector(n_classes, OFFSET_BITS, 1) + Usage.of("scaled_vector")
    least = guard_usage(Shape(mean_bits=0).usage(1), n_classes, offsets)
    own = least._replace(arrays=FURTHER_STACK, calls=()).on(budget.chip)
    shares = POOLED_SHARES if has_sequences else SHARES
    return Cost(
        *(
            taken + int(share * max(limit - free, 0)) if limit < inf else 0
            for taken, limit, free, share in zip(own, budget.limits, FREE, shares, strict=True)
        )
    )


class GuardedSteps(BaseEstimator):
    """Scores rows for fitted steps in floats."""

    def __init__(self, steps: Sequence[Step], guard: Guard) -> None:
        self.steps = steps
        self.guard = guard

    def fit(self, X: Any, y: Any = None) -> Any:
        raise TypeError("A guard is fitted with its classifier. Fit that again.")

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def score_samples(self, X: Any) -> np.ndarray:
        vectors, nearness = _vectors(self.steps, X), self.guard.nearness
        near = _scores(nearness, vectors)[:, None]
        return self.guard.combined(arrays, near, _logits(self.steps, X))[:, 0] / OCTAVE


def _vectors(steps: Sequence[Step], X: Any) -> Any:
    return Pipeline(front).transform(X) if (front := watched(steps)) else X


def _logits(steps: Sequence[Step], X: Any) -> np.ndarray:
    return logits_of(arrays, np.asarray(Pipeline([*steps]).predict_proba(X), float))


def _scores(nearness: Distance | Mass, vectors: Any) -> np.ndarray:
    if isinstance(nearness, Distance):
        return in_blocks(nearness, vectors)
    return nearness.forward(arrays, vectors)[:, 0]


class Seen(NamedTuple):
    """The training rows of a model, as its guard sees them."""

    vectors: Any
    classes: np.ndarray
    slopes: np.ndarray
    is_whole: bool = False

    def nearness(self, shape: Shape, seed: int) -> Distance | Mass:
        """Return the layer whose score is below zero where it is to count."""
        if sparse.issparse(self.vectors):
            return self._mass()
        by_class = self.classes if shape.count >= len(np.unique(self.classes)) else None
        slopes = even_slopes(self.vectors, seed, self.classes) if shape.has_gains else self.slopes
        layer = fit_distance(self.vectors, shape, seed, slopes, by_class)
        layer = layer.rounded() if self.is_whole else layer
        zero = np.quantile(in_blocks(layer, self.vectors), TAIL if by_class is None else CAP)
        return replace(layer, bias=layer.bias - 2 * round(zero / 2))

    def _mass(self) -> Mass:
        sizes = abs(self.vectors).sum(axis=1) * (1 if self.is_whole else MASS_ONE) + LEAST
        low, high = np.log2(np.quantile(np.asarray(sizes), [TAIL, 1 - TAIL])) * LOG_ONE
        most = None if self.is_whole else 2 * round(high + LOG_ONE)
        return Mass(2 * round(low), most, self.is_whole)


@dataclass
class GuardFit:
    """Gives guards to the winner of a search, whose final `steps` may have an integer `net`."""

    outcome: SearchResult
    steps: Sequence[Step]
    net: IntegerNet | None
    n_integer_steps: int
    share: float
    seed: int

    def __post_init__(self) -> None:
        self.classes = self.steps[-1].estimator.classes_
        self.is_pooled = any(isinstance(step, Pooled) for _, step in self.steps)
        rows = training_sample(self.outcome, self.seed)
        self.final = self._seen(self.steps, rows, None)
        if self.net is not None:
            self.final = self.final._replace(vectors=self._watched(rows.X), is_whole=True)
        faults = faulty_windows(rows.X, self.steps[0].estimator, self.seed)
        self.faults = [*map(self._watched, faults)] if self.is_pooled else []
        self.final_logits, self.folds = _logits(self.steps, rows.X), []
        for steps, train, held in fold_models(self.outcome, self.seed):
            seen = self._seen(steps, train, self.final.vectors)
            self.folds.append((seen, _vectors(steps, held.X), _logits(steps, held.X)))

    def _watched(self, X: Any) -> Any:
        if self.net is None:
            return _vectors(self.steps, X)
        front = self.steps[: -self.n_integer_steps]
        return self.net.watched(Pipeline([*front]).transform(X) if front else X)

    def _seen(self, steps: Sequence[Step], rows: Data, like: Any) -> Seen:
        vectors = _vectors(steps, rows.X)
        if sparse.issparse(vectors) and isinstance(like, np.ndarray):
            vectors = vectors.toarray()
        slopes = 1.0 * ~is_trend(watched(steps), vectors.shape[1])
        return Seen(vectors, np.unique(rows.y, return_inverse=True)[1], slopes)

    def shapes(self) -> Iterator[Shape]:
        """Yield ever smaller ones."""
        if not sparse.issparse(self.final.vectors):
            n_classes = len(self.classes)
            counts = PROTOTYPES_PER_CLASS * n_classes, 2 * n_classes, n_classes, n_classes // 2
            for count in dict.fromkeys(min(count, MOST_PROTOTYPES) for count in counts):
                yield from (Shape(count=count, bits=bits, mean_bits=5) for bits in (4, 3, 2))
            yield Shape()
        yield Shape(mean_bits=0)

    def largest(self, fits: Callable[[Guard], bool]) -> tuple[Guard, str]:
        """Return the first guard that fits, or else the smallest, and an account of it."""
        for shape in self.shapes():
            found = self.guard(shape.for_pooled() if self.is_pooled else shape)
            if fits(found[0]):
                break
        return found

    def guard(self, shape: Shape) -> tuple[Guard, str]:
        near = np.concatenate(
            [_scores(seen.nearness(shape, self.seed), held) for seen, held, _ in self.folds]
        )
        margin, is_best = lead(arrays, np.vstack([logits for *_, logits in self.folds]))
        is_sparse = sparse.issparse(self.final.vectors)
        is_ordinary = inliers(-near / OCTAVE) | is_sparse
        # Each part is weighed by its range among ordinary rows.
        (low, cap), spread = np.quantile(margin, [LOW, CAP]), np.ptp(np.quantile(near, [LOW, CAP]))
        spread = OCTAVE if is_sparse else np.clip(spread, OCTAVE / 8, 2 * OCTAVE)
        slope = spread / max(cap - low, cap / 2, LOG_ONE / 2)
        slope *= POOLED_MARGIN if self.is_pooled else 1

        def added(near: np.ndarray, margin: np.ndarray) -> np.ndarray:
            return (np.minimum(near, 0) + slope * np.minimum(margin[:, 0], cap)) / OCTAVE

        scores = added(near, margin)
        offsets = self._offsets(scores, is_best)
        scores += is_best @ offsets / OCTAVE
        threshold, account = threshold_of(scores, is_ordinary, self.share)
        # New rows fare no better than training rows, however unlike the folds' this model is.
        nearness = self.final.nearness(shape, self.seed)
        margin, is_best = lead(arrays, self.final_logits)
        near = _scores(nearness, self.final.vectors)
        own = added(near, margin) + is_best @ offsets / OCTAVE
        most, _ = threshold_of(own, inliers(-near / OCTAVE) | is_sparse, self.share)
        threshold = min(threshold, most)
        if isinstance(nearness, Distance):
            harmless = threshold - slope * cap - offsets.max() - OCTAVE / 2
            nearness = with_faults(nearness, self.faults, self.final.vectors, harmless)
        unit = 1.0 if self.net is None else self.net.unit[0] * LOG_ONE
        cap = int(np.clip(cap / unit, 1, 2**30))
        shift = max(cap.bit_length() - MARGIN_BITS, 0)
        multiplier = round(slope * unit * 2 ** (shift + MARGIN_BITS - 1))
        return Guard(nearness, cap, shift, multiplier, offsets, -threshold), account

    def _offsets(self, scores: np.ndarray, is_best: np.ndarray) -> np.ndarray:
        """A rare class is never sure or near, so without an offset it would be the one rejected."""
        steps = np.zeros(is_best.shape[1], np.int64)
        usual = np.quantile(scores, OFFSET_QUANTILE)
        for at, own in enumerate(is_best.T > 0):
            if own.sum() >= LEAST_CLASS_ROWS and own.sum() < RARE * len(own) / len(steps):
                short = usual - np.quantile(scores[own], OFFSET_QUANTILE)
                steps[at] = np.clip(round(short * OFFSET_STEPS), 0, 2**OFFSET_BITS - 1)
        return steps * (OCTAVE // OFFSET_STEPS)
