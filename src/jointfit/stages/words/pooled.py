"""The stage that applies another to every window of a sequence or an image, and pools."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import numpy as np

from jointfit.maps.pooling import Pooling
from jointfit.maps.windows import Windows
from jointfit.rows import Column, Rows, features_of
from jointfit.solvers.span import TrainingSchedule
from jointfit.stages.base import Stage
from jointfit.stages.fit import Context
from jointfit.stages.words.pooled_unit import PooledUnit
from jointfit.stages.words.shaped import Shaped, are_counts, channel_moments
from jointfit.stages.words.units import DescendingFit, schedule_for

# The first words come from this many windows, at most.
SAMPLE_WINDOWS, WINDOWS_PER_WORD = 10_000, 100
# The variance of the rows' means, over that within a row: from which it is shrunk, and to what.
MOST_OFFSET, KEPT_OFFSET = 10.0, 0.1
# Those means stay if they explain more than this share of the targets' variance.
MOST_EXPLAINED = 0.05
BATCH_WINDOWS, LEAST_BATCH_ROWS, MOST_BATCH_ROWS = 4096, 16, 96


class Pooled(Shaped):
    """A `Codebook` or a `Dense`, applied to every window of a row and pooled.

    The channels are standardised first. Where each row has offsets of its own that dwarf its
    changes and say nothing of the targets, as gravity may, most of each window's mean is taken out.
    The output has the pooled values of the first region, then those of the next.
    The mean of soft or hard assignments is followed by its square root.

    Parameters
    ----------
    stage : Codebook or Dense
    shape : (frames, channels) or (height, width, channels), default=None
        Of one row. It is needed only if X is flat, in C order, and no `Filters` comes before.
        Frames of NaN at the end of a sequence are padding, as are lines of NaN at the bottom and
        the right of an image.
    window : int or tuple of int, default=3
        Its length along each axis. A row that is shorter is filled up with the channels' means.
    stride : int or tuple of int, default=1
    regions : int or tuple of int, default=1
        Each axis, less its padding, is cut into this many parts, which are pooled apart.
    pooling : {"mean", "max", "both"}, default="mean"
        With "both", the first half of the stage's outputs take their mean, and the rest their
        maximum.

    Attributes
    ----------
    stage_ : Codebook or Dense
        The fitted stage. It reads windows of standardised channels, flat in C order.
    mean_, scale_ : ndarray of shape (channels,)
    n_components_ : int
    n_features_in_ : int
        The number of values in a row.
    """

    def __init__(
        self,
        stage: Any,
        shape: tuple[int, ...] | None = None,
        window: int | tuple[int, ...] = 3,
        *,
        stride: int | tuple[int, ...] = 1,
        regions: int | tuple[int, ...] = 1,
        pooling: str = "mean",
    ) -> None:
        self.stage = stage
        self.shape = shape
        self.window = window
        self.stride = stride
        self.regions = regions
        self.pooling = pooling

    @property
    def _width(self) -> int:
        return int(self.stage._width) * prod(self._windows().regions)

    def _windows(self) -> Windows:
        """Return the geometry, or raise if the parameters do not make one."""
        shape = self._shape
        window, stride, regions = (self._by_axis(name) for name in ("window", "stride", "regions"))
        if any(np.greater(window, shape[:-1])):
            raise ValueError(
                f"window={self.window!r} does not fit in shape={shape}, which ends with the "
                "channels. Use a smaller window, or correct the shape."
            )
        windows = Windows(shape, window, stride, regions)
        if any(np.greater(regions, windows.positions)):
            raise ValueError(
                f"regions={self.regions!r} is more than the {windows.positions} windows that a row "
                "has. Use fewer regions, or a smaller window or stride."
            )
        return windows

    def _by_axis(self, name: str) -> tuple[int, ...]:
        value, n_axes = getattr(self, name), len(self._shape) - 1
        if not (are_counts(value) and np.shape(value) in ((), (n_axes,))):
            raise ValueError(
                f"{name} must be a positive integer, or {n_axes} of them, since "
                f"shape={self._shape} has {n_axes} axis or axes before its channels; got {value!r}."
            )
        return tuple(map(int, np.broadcast_to(value, n_axes)))

    def _check_parameters(self) -> None:
        if isinstance(self.stage, Stage):
            self.stage._check_parameters()
        if not (isinstance(self.stage, Stage) and self.stage._traits.pools):
            raise TypeError(f"Pooled takes a Codebook or a Dense as its stage; got {self.stage!r}.")
        if self.stage._width is None:
            raise ValueError("The stage of Pooled needs a width. Set its n_components.")
        if not (isinstance(self.pooling, str) and self.pooling in ("mean", "max", "both")):
            raise ValueError(f"pooling must be 'mean', 'max' or 'both'; got {self.pooling!r}.")
        self._windows()

    def _seeded(self, context: Context) -> Context:
        return self.stage._seeded(context)

    def _prepare(
        self, rows: Rows, inputs: Column, surrogate: Column, context: Context
    ) -> "PooledFit":
        geometry, width = self._windows(), self.stage._width
        index = self._some(rows, context.seed)
        X, weight = self._flattened(rows.collect(inputs, index)), rows.weights(index)
        count = len(geometry.layout(len(X), geometry.extents(X)).cell)
        is_root = self.pooling == "mean" and self.stage._traits.output in ("shares", "one-hot")
        mean, scale = channel_moments(X, weight, geometry.shape[-1])
        pooling = Pooling(geometry, mean, scale, None, width, "root" if is_root else self.pooling)
        pooling = _levelled(pooling, X, lambda: rows.collect(surrogate, index))
        sample = _sample_windows(pooling, X, weight, count, context.seed)
        within = context._replace(n_pooled=count / len(X))
        inner = self.stage._prepare(sample, features_of, features_of, within)
        size = np.clip(BATCH_WINDOWS // prod(geometry.positions), LEAST_BATCH_ROWS, MOST_BATCH_ROWS)
        schedule = schedule_for(rows.n_rows, int(size))
        return PooledFit(inputs, context, pooling, inner, sample, schedule)

    def _describe(self, fit: "PooledFit") -> None:
        pooling = fit.pooling
        self.stage_ = self.stage._fitted(
            fit.inner, np.empty((0, pooling.windows.width)), pooling.width
        )
        self.mean_, self.scale_ = pooling.mean, pooling.scale

    def _count_parameters(self) -> int:
        return self.stage_._count_parameters()

    def _summary(self) -> str:
        size = " x ".join(map(str, self._model.windows.window))
        return f"{self.stage_._summary()} on windows of {size}"


def _levelled(pooling: Pooling, X: np.ndarray, targets: Callable[[], np.ndarray]) -> Pooling:
    """Shrink the rows' own offsets if they dwarf all else, and say nothing of the targets."""
    Z = (X.reshape(len(X), -1, len(pooling.mean)) - pooling.mean) / pooling.scale
    offsets, within = np.nanmean(Z, axis=1), np.nanvar(Z, axis=1).mean(axis=0)
    between, A = offsets.var(axis=0), np.column_stack([np.ones(len(X)), offsets, offsets**2])
    can_tell = prod(pooling.windows.window) > 1 and len(A) > 4 * A.shape[1]
    if not (can_tell and 0 < MOST_OFFSET * within.sum() < between.sum()):
        return pooling
    T = targets().astype(float)
    left = np.sum((T - A @ np.linalg.lstsq(A, T)[0]) ** 2) / (len(A) - A.shape[1])
    if left < (1 - MOST_EXPLAINED) * T.var(axis=0, ddof=1).sum():
        return pooling
    kept = float(np.sqrt(KEPT_OFFSET * within.sum() / between.sum()))
    spread = np.sqrt(within + kept**2 * between)
    return replace(
        pooling, scale=pooling.scale * np.where(spread > 0, spread, 1), levelling=1 - kept
    )


def _sample_windows(
    pooling: Pooling, X: np.ndarray, weight: np.ndarray, total: int, seed: int
) -> Rows:
    """Draw some of the `total` windows of the rows X, each with its row's weight."""
    random, geometry = np.random.default_rng(seed), pooling.windows
    share = max(SAMPLE_WINDOWS, WINDOWS_PER_WORD * pooling.width) / total
    drawn, weights = [], []
    for rows in pooling.pieces(len(X)):
        layout, windows = pooling.cut(X[rows])
        chosen = random.random(len(windows)) < share
        drawn.append(windows[chosen])
        weights.append(weight[rows][layout.cell[chosen] // prod(geometry.regions)])
    return Rows(np.concatenate(drawn), None, np.concatenate(weights))


@dataclass(frozen=True, eq=False)
class PooledFit(DescendingFit):
    """`inner` is the fit of the stage inside, which starts from the windows in `sample`."""

    pooling: Pooling
    inner: Any
    sample: Rows
    schedule: TrainingSchedule

    @property
    def model(self) -> Pooling | None:
        return None if self.inner.model is None else replace(self.pooling, inner=self.inner.model)

    def start(self, rows: Rows, width: int, context: Context) -> Self:
        if self.inner.model is not None:
            return self
        return replace(self, inner=self.inner.start(self.sample, self.pooling.width, context))

    def resumed(self, model: Any) -> Self:
        return replace(self, pooling=model, inner=self.inner.resumed(model.inner))

    def cost(self) -> float:
        return self.inner.cost()

    def with_curvature(self, curvature: float) -> Self:
        return replace(self, inner=self.inner.with_curvature(curvature))

    def unit(self, *, fixed_inputs: bool = False) -> PooledUnit:
        inner = self.inner.unit()
        return PooledUnit(
            self.pooling, inner, constraints=inner.constraints, schedule=self.schedule
        )

    def with_unit(self, unit: Any) -> Self:
        return replace(self, inner=self.inner.with_unit(replace(unit.inner, codes=unit.codes)))
