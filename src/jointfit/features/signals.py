"""Rows that are sequences or images."""

import warnings
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import validate_data

from jointfit.features.base import Features, FittedFeatures, View
from jointfit.features.numbers import NumericFeatures
from jointfit.maps.windows import Windows
from jointfit.rows import Rows, sample_rows, settled
from jointfit.rows.shapes import flat_rows
from jointfit.stages.filters import usual_frame
from jointfit.stages.glitches import fenced
from jointfit.steps import Step

# Models of single columns need all rows as floats. They race on at most so many values.
MOST_FLAT_VALUES = 2**21
# Sizes are measured on this many values, and rows are in other units beyond this factor.
SAMPLE_VALUES, OTHER_UNITS = 2**20, 4.0


class Transposed(TransformerMixin, BaseEstimator):
    """Turns rows of this `shape`, (channels, samples), into flat rows of (samples, channels)."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape

    def fit(self, X: Any, y: Any = None) -> Self:
        self.n_features_in_ = prod(self.shape)
        return self

    def _checked(self, X: Any) -> np.ndarray:
        X = flat_rows(X, self.shape, "the model")
        return validate_data(self, X, reset=False, ensure_all_finite="allow-nan")

    def transform(self, X: Any) -> np.ndarray:
        X = self._checked(X)
        return X.reshape(-1, *self.shape).transpose(0, 2, 1).reshape(X.shape)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags


class Signals(Features):
    """X is flat, and its rows have this `shape`. Integer samples stay integers."""

    column_bytes = 0.0

    def __init__(self, X: Any, shape: tuple[int, ...], has_gaps: bool = False) -> None:
        if len(shape) > 3:
            raise ValueError(
                f"X has {len(shape) + 1} dimensions. Pass sequences of (rows, frames, channels), "
                "images of (rows, height, width, channels), or flat rows."
            )
        X = check_array(X, ensure_all_finite="allow-nan", input_name="X")
        if X.dtype.kind in "iu" and X.min() >= -(2**15) and X.max() < 2**15:
            X = X.astype(np.int16, copy=False)
        X = X if X.dtype == np.int16 else fenced(X)
        self.reader, self._samples, faults = FittedFeatures([], X), {}, []
        for is_transposed in (False, True)[: 1 + (len(shape) == 2 and shape[1] > shape[0])]:
            steps = [Step("transposed", Transposed(shape).fit(X))] * is_transposed
            own = steps[0].estimator.transform(X) if steps else X
            try:
                if X.dtype.kind == "f":
                    Windows.of(shape[::-1] if is_transposed else shape).extents(own)
                self._samples[is_transposed] = FittedFeatures(steps, own)
            except ValueError as error:
                faults.append(error)
        if not self._samples:
            raise faults[0]
        self.shape, self._flat = shape, None
        if X.size <= MOST_FLAT_VALUES:
            self._flat = NumericFeatures(self.reader, has_gaps)
            self.scalings, self.column_bytes = self._flat.scalings, self._flat.column_bytes
        if len(shape) == 2:
            self.roughness = max(
                _roughness(one.X, shape[:: -1 if swaps else 1])
                for swaps, one in self._samples.items()
            )
        kind = "sequences" if len(shape) == 2 else "images"
        self.description = f"X holds {kind} of {' x '.join(map(str, shape))}"

    @property
    def columns(self) -> Any:
        return self.reader.X if self._flat is None else self._flat.columns

    @property
    def view(self) -> View:
        if self._flat is None:
            return View(samples=True, is_transposed=min(self._samples))
        return self._flat.view

    def offers(self, view: View) -> bool:
        return view.is_transposed in self._samples if view.samples else self._flat is not None

    def keep(self, kept: np.ndarray | None, view: View) -> FittedFeatures:
        if view.samples or self._flat is None:
            return self._samples[view.is_transposed]
        return self._flat.keep(kept, view)


def _roughness(X: np.ndarray, shape: tuple[int, ...]) -> float:
    """Return the share of a channel's variance in a row that frames' means miss, at its largest."""
    X = X[sample_rows(len(X), SAMPLE_VALUES // 4 // X.shape[1] + 32, 0)].astype(float)
    frame = min(usual_frame(shape[0]), shape[0])
    frames = X.reshape(len(X), *shape)[:, shape[0] % frame :].reshape(len(X), -1, frame, shape[1])
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # frames of padding
        within = np.nanmean(frames.var(axis=2), axis=(0, 1))
        shares = within / np.nanmean(np.nanvar(frames, axis=(1, 2)), axis=0)
    return float(np.nanmax(shares)) if np.isfinite(shares).any() else 1.0


class TrainingSignals(NamedTuple):
    """The shape of the rows that a model was fitted to, and the range of their largest values."""

    shape: tuple[int, ...]
    least: float
    most: float

    @classmethod
    def of(cls, X: Any, shape: tuple[int, ...]) -> Self:
        peaks = _peaks(X, SAMPLE_VALUES)
        return cls(shape, float(peaks.min(initial=np.inf)), float(peaks.max(initial=0)))

    def checked(self, X: Any) -> Any:
        """Return X flat. Warn if most rows are far smaller or larger than any in training."""
        X = flat_rows(X, self.shape, "the model")
        if len(peaks := _peaks(X, SAMPLE_VALUES // 16)) and self.most:
            peak = np.median(peaks)
            if not self.least / OTHER_UNITS < peak < self.most * OTHER_UNITS:
                warnings.warn(
                    f"The samples seem to be in other units than in training: a row's largest is "
                    f"typically {peak:.3g} in size, where it was {self.least:.3g} to "
                    f"{self.most:.3g}. Convert them to the units of training.",
                    stacklevel=4,
                )
        return X


def _peaks(X: Any, n_values: int) -> np.ndarray:
    """Return the largest size in some rows. A dead or railed sensor says nothing of its units."""
    if not X.shape[0] or getattr(getattr(X, "dtype", None), "kind", "f") not in "biuf":
        return np.zeros(0)
    rows = X if isinstance(X, Rows) else Rows(settled(X) if hasattr(X, "dtype") else np.asarray(X))
    X = rows.collect(lambda block: block.raw, rows.sample(n_values // X.shape[1] + 8, 0))
    low, high = np.fmin.reduce(X, axis=1), np.fmax.reduce(X, axis=1)
    peaks = np.maximum(-1.0 * low, high)
    return peaks[(low < high) & np.isfinite(peaks)]
