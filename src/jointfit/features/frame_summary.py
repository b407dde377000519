"""Sequences as a detector reads them: the mean and the peak of a filter bank's outputs.

Without targets nothing says what a filter should pass, so they stay the cosines that they start as.
"""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import validate_data

from jointfit.features.base import Features, FittedFeatures, View
from jointfit.features.signals import SAMPLE_VALUES, Transposed
from jointfit.maps import Composed
from jointfit.maps.pooling import Pooling
from jointfit.maps.windows import Windows
from jointfit.rows import sample_rows
from jointfit.stages.filters import Filters, even_frame, usual_frame
from jointfit.stages.nearest import central_rows
from jointfit.stages.words.shaped import channel_moments
from jointfit.steps import Step, named

# Shorter sequences are read as single columns.
LEAST_SAMPLES = 16
# Ever cheaper banks: the logarithms in a frame, and its length over the usual one.
BANKS = (12, 1), (6, 1), (6, 2), (3, 2), (1, 4), (0, 4), (0, 99)
# Rows share a course, as gestures do, if their mean has this share of their variance over time.
# They are then summarised in so many regions.
ALIGNED, N_REGIONS = 0.1, 4


class FrameSummary(TransformerMixin, BaseEstimator):
    """The mean and then the maximum of each standardised value, over frames of this `shape`.

    Each of the `regions` has its own. They are pooled over windows of two frames, so the means
    leave out the last frame and the maxima the first.
    """

    def __init__(self, shape: tuple[int, ...], regions: int = 1) -> None:
        self.shape = shape
        self.regions = regions

    def fit(self, X: Any, y: Any = None) -> Self:
        X, width = validate_data(self, X, ensure_all_finite="allow-nan"), self.shape[1]
        moments = channel_moments(X, np.ones(len(X)), width)
        windows = Windows(self.shape, (2,), (1,), (self.regions,))
        self._model = Pooling(windows, *moments, Composed(()), 2 * width, "both")
        return self

    def transform(self, X: Any) -> np.ndarray:
        return self._model(validate_data(self, X, reset=False, ensure_all_finite="allow-nan"))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        places = product(range(self.regions), ("mean", "max"), range(self.shape[1]))
        return np.array([f"region{k}_{kind}{at}" for k, kind, at in places], object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def is_sequence(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and max(shape) >= LEAST_SAMPLES


def summary_steps(X: Any, shape: tuple[int, ...]) -> Iterator[list[Step]]:
    """Yield them for ever cheaper banks. Rows that are too short have their channels first."""
    X = check_array(X, ensure_all_finite="allow-nan", input_name="X")
    X, first = X[sample_rows(len(X), SAMPLE_VALUES // X.shape[1] + 200, 0)].astype(float), []
    if shape[0] < LEAST_SAMPLES:
        first, shape = [Transposed(shape).fit(X)], shape[::-1]
        X = first[0].transform(X)
    (n_samples, n_channels), X = shape, X[central_rows(np.where(np.isnan(X), np.nanmean(X), X))]
    regions = N_REGIONS if _are_aligned(X.reshape(len(X), *shape)) else 1
    for n_logs, factor in BANKS:
        frame = min(even_frame(n_samples, factor * usual_frame(n_samples)), n_samples // 2)
        count = max(round(n_logs / n_channels), -(-n_logs // 6))
        sizes: dict[str, Any] = {"shape": shape, "frame": frame, "shared": True}
        filters = Filters(count, **sizes, random_state=0).set_output(transform="default").fit(X)
        summary = FrameSummary(filters._output_shape, min(regions, n_samples // frame - 1))
        summary.set_output(transform="default")
        yield named([*first, filters, summary.fit(filters.transform(X))])


def _are_aligned(X: np.ndarray) -> bool:
    """The mean of n rows has 1 / n of their variance by chance."""
    X = np.nan_to_num(X - np.nanmean(X, axis=1, keepdims=True))
    shares = X.mean(axis=0).var(axis=0) / np.maximum(X.var(axis=1).mean(axis=0), 1e-300)
    return bool(shares.mean() > ALIGNED + 2 / len(X))


class Summaries(Features):
    """What `steps` make of flat rows of this `shape`."""

    column_bytes = 0.0

    def __init__(self, X: Any, shape: tuple[int, ...], steps: list[Step]) -> None:
        self.reader, self.shape = FittedFeatures([], X), shape
        size, chain = SAMPLE_VALUES // prod(shape) + 1, Pipeline(steps)
        parts = [chain.transform(X[at : at + size]) for at in range(0, X.shape[0], size)]
        self._summaries = FittedFeatures(steps, np.vstack(parts))
        self.description = f"X holds sequences of {' x '.join(map(str, shape))}"

    @property
    def columns(self) -> Any:
        return self._summaries.X

    def keep(self, kept: np.ndarray | None, view: View) -> FittedFeatures:
        return self._summaries
