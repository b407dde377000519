"""The stage that applies another to every window of a sequence or an image, and pools."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import numpy as np
from array_api_compat import is_dask_array
from scipy import sparse
from sklearn.utils import Tags

from jointfit.maps.pooling import Pooling
from jointfit.maps.windows import Windows
from jointfit.rows import Column, Place, Rows, features_of, namespace, place_of
from jointfit.solvers.span import TrainingSchedule
from jointfit.stages.base import Stage, Traits
from jointfit.stages.fit import Context
from jointfit.stages.words.coder import CODES, Coder
from jointfit.stages.words.pooled_unit import PooledUnit
from jointfit.stages.words.units import DescendingFit, schedule_for

# The channels' units and the first words come from this many rows and windows, at most.
SAMPLE_ROWS, SAMPLE_VALUES = 2000, 2**22
SAMPLE_WINDOWS, WINDOWS_PER_WORD = 10_000, 100
BATCH_WINDOWS, LEAST_BATCH_ROWS, MOST_BATCH_ROWS = 4096, 16, 96


class Pooled(Coder):
    """A `Codebook` or a `Dense`, applied to every window of a row and pooled.

    The channels are standardised first. The output has the pooled values of the first region,
    then those of the next. The mean of soft or hard assignments is followed by its square root.

    Parameters
    ----------
    stage : Codebook or Dense
    shape : (frames, channels) or (height, width, channels)
        Of one row. X has this shape for each row, or is flat in C order. Frames of NaN at the end
        of a sequence are padding, as are lines of NaN at the bottom and the right of an image.
    window : int or tuple of int
        Its length along each axis. A row that is shorter is filled up with the channels' means.
    stride : int or tuple of int, default=1
    regions : int or tuple of int, default=1
        Each axis, less its padding, is cut into this many parts, which are pooled apart.
    pooling : {"mean", "max"}, default="mean"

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
        shape: tuple[int, ...],
        window: int | tuple[int, ...],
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

    @property
    def _traits(self) -> Traits:
        return CODES

    def _windows(self) -> Windows:
        """Return the geometry, or raise if the parameters do not make one."""
        if not (_are_counts(self.shape) and np.shape(self.shape) in ((2,), (3,))):
            raise ValueError(
                "shape must be (frames, channels) or (height, width, channels), with 1 for a "
                f"single channel; got {self.shape!r}."
            )
        shape = tuple(map(int, self.shape))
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
        value, n_axes = getattr(self, name), len(self.shape) - 1
        if not (_are_counts(value) and np.shape(value) in ((), (n_axes,))):
            raise ValueError(
                f"{name} must be a positive integer, or {n_axes} of them, since shape={self.shape} "
                f"has {n_axes} axis or axes before its channels; got {value!r}."
            )
        return tuple(map(int, np.broadcast_to(value, n_axes)))

    def _check_parameters(self) -> None:
        if isinstance(self.stage, Stage):
            self.stage._check_parameters()
        if not (isinstance(self.stage, Stage) and self.stage._traits.pools):
            raise TypeError(f"Pooled takes a Codebook or a Dense as its stage; got {self.stage!r}.")
        if self.stage._width is None:
            raise ValueError("The stage of Pooled needs a width. Set its n_components.")
        if not (isinstance(self.pooling, str) and self.pooling in ("mean", "max")):
            raise ValueError(f"pooling must be 'mean' or 'max'; got {self.pooling!r}.")
        self._windows()

    def _seeded(self, context: Context) -> Context:
        return self.stage._seeded(context)

    def _input_rules(self) -> dict[str, Any]:
        return super()._input_rules() | {"accept_sparse": False}

    def _flattened(self, X: Any) -> Any:
        shape = self._windows().shape
        if sparse.issparse(X):
            raise TypeError("Pooled takes no sparse rows. Pass dense ones, as by X.toarray().")
        if not hasattr(X, "shape"):
            X = _as_array(X)
        # An image's single channel may go without an axis.
        accepted = shape, (prod(shape),), shape[:-1] if shape[-1] == 1 else shape
        if tuple(X.shape[1:]) not in accepted:
            raise ValueError(
                f"The rows of X have shape {tuple(X.shape[1:])}, but Pooled has shape={shape}. "
                f"Pass rows of that shape, or of {prod(shape)} columns, or correct shape. It ends "
                "with the channels, and shorter rows are padded with NaN."
            )
        if len(X.shape) == 2:
            return X
        if is_dask_array(X):
            return X.rechunk(dict.fromkeys(range(1, X.ndim), -1)).reshape(X.shape[0], prod(shape))
        xp = namespace(X) if place_of(X) is Place.DEVICE else np
        return xp.reshape(X, (X.shape[0], prod(shape)))

    def _prepare(
        self, rows: Rows, inputs: Column, surrogate: Column, context: Context
    ) -> "PooledFit":
        geometry, width = self._windows(), self.stage._width
        index = rows.sample(
            min(SAMPLE_ROWS, SAMPLE_VALUES // prod(geometry.shape) + 1), context.seed
        )
        X, weight = self._flattened(rows.collect(inputs, index)), rows.weights(index)
        count = len(geometry.layout(len(X), geometry.extents(X)).cell)
        is_root = self.pooling == "mean" and self.stage._traits.output in ("shares", "one-hot")
        mean, scale = _channel_moments(X, weight, geometry.shape[-1])
        pooling = Pooling(geometry, mean, scale, None, width, "root" if is_root else self.pooling)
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags


def _are_counts(value: Any) -> bool:
    values = value if isinstance(value, tuple | list | np.ndarray) else [value]
    return all(
        isinstance(one, int | np.integer) and not isinstance(one, bool) and one > 0
        for one in values
    )


def _as_array(rows: Any) -> np.ndarray:
    if len({np.shape(row) for row in rows}) > 1:
        raise ValueError("The rows of X differ in shape. Pad the shorter ones with NaN at the end.")
    return np.asarray(rows)


def _channel_moments(
    X: np.ndarray, weight: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each channel's mean and standard deviation, or 1 for that of a constant channel."""
    frames = X.reshape(-1, count).astype(np.float64)
    present = ~np.isnan(frames[:, 0])
    frames, weight = frames[present], np.repeat(weight, X.shape[1] // count)[present]
    mean = np.average(frames, 0, weight)
    spread = np.sqrt(np.average((frames - mean) ** 2, 0, weight))
    return mean, np.where(np.ptp(frames, axis=0) > 0, spread, 1.0)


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
