"""The stage of learned filters, which turns samples into frames."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from jointfit.maps.filters import FilterBank, Framing
from jointfit.maps.windows import Windows
from jointfit.rows import Array, Column, Rows
from jointfit.solvers.jitter import Jitter
from jointfit.solvers.layout import FILTERS, KernelLayer
from jointfit.solvers.span import Parameters, TrainingSchedule, Visit
from jointfit.stages.fit import Context
from jointfit.stages.words.shaped import Shaped, ShapedUnit, are_counts, channel_moments
from jointfit.stages.words.units import DescendingFit, schedule_for

N_FILTERS, N_SHARED_FILTERS, MOST_MIXED_CHANNELS = 16, 2, 6
BATCH_ROWS = 32
# The floor under a logarithm, as a share of the filters' typical magnitude.
FLOOR = 0.02
# The length of a step in a filter at a rate of one, relative to its first length.
REACH = 1.0


class Filters(Shaped):
    """A learned filter bank.

    For each `frame` samples, it outputs the logarithm of each filter's mean magnitude, and then
    each channel's mean. The channels are standardised first. A filter is applied less its own mean,
    so an offset such as gravity reaches only those means.

    The filters start as windowed cosines, and inside a joint model they learn from the targets.
    The output has the values of the first frame, then those of the next, as `Pooled` takes them.

    Parameters
    ----------
    n_filters : int or "auto", default="auto"
        With 0, only the means are left.
    shape : (samples, channels), default=None
        Of one row. It is needed only if the rows are flat, in C order. Samples of NaN at the end
        of a row are padding, and so is the output of each frame after the first that has some.
    length : int or "auto", default="auto"
        The samples that a filter reads. It stays within its frame.
    frame : int or "auto", default="auto"
        "auto" grows with the row: 16 of 128 samples, and 128 of 4,096. The frames end with the row,
        so a remainder at its start is not read.
    stride : int or "auto", default="auto"
        The samples from one position of a filter to the next. "auto" gives about six in a frame.
    shared : bool or "auto", default="auto"
        Whether each filter is applied to every channel apart, or reads them all. "auto" shares
        among more than six channels.
    random_state : int, RandomState instance or None, default=None

    Attributes
    ----------
    filters_ : ndarray of shape (n_filters, length, channels)
        The taps. Shared filters have one channel.
    frame_, stride_ : int
    mean_, scale_ : ndarray of shape (channels,)
    n_components_ : int
    n_features_in_ : int
        The number of values in a row.
    """

    _matrices, _reads_columns = ("taps",), False

    def __init__(
        self,
        n_filters: int | str = "auto",
        *,
        shape: tuple[int, int] | None = None,
        length: int | str = "auto",
        frame: int | str = "auto",
        stride: int | str = "auto",
        shared: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_filters = n_filters
        self.shape = shape
        self.length = length
        self.frame = frame
        self.stride = stride
        self.shared = shared
        self.random_state = random_state

    @property
    def _output_shape(self) -> tuple[int, ...]:
        framing = self._framing()
        return framing.n_frames, framing.width

    @property
    def _width(self) -> int:
        return int(np.prod(self._output_shape))

    def _framing(self) -> Framing:
        """Return the geometry, or raise if the parameters do not make one."""
        if len(shape := self._shape) != 2:
            raise ValueError(
                f"Filters reads sequences of (samples, channels), not rows of shape {shape}. For "
                "images, use Pooled."
            )
        given = {name: value for name, value in self.get_params().items() if value != "auto"}
        frame = given.get("frame", max(usual_frame(shape[0]), given.get("length", 0)))
        length = given.get("length", usual_length(frame))
        if not length <= frame <= shape[0]:
            raise ValueError(
                f"Filters needs length <= frame <= the samples in a row, but these are {length}, "
                f"{frame} and {shape[0]}. Shorten them, or check that shape={shape} has the "
                "channels last."
            )
        is_shared = given.get("shared", shape[1] > MOST_MIXED_CHANNELS) and shape[1] > 1
        n_filters = given.get("n_filters", N_SHARED_FILTERS if is_shared else N_FILTERS)
        stride = given.get("stride", usual_stride(frame, length))
        return Framing(shape, int(n_filters), int(frame), int(length), int(stride), bool(is_shared))

    def _check_parameters(self) -> None:
        for name, least in ("n_filters", 0), ("length", 2), ("frame", 2), ("stride", 1):
            value = getattr(self, name)
            if not (np.ndim(value) == 0 and (value == "auto" or are_counts(value, least))):
                raise ValueError(
                    f"{name} of Filters must be 'auto' or an integer of at least {least}; "
                    f"got {value!r}."
                )
        if not (isinstance(self.shared, bool | np.bool_) or self.shared == "auto"):
            raise ValueError(f"shared must be 'auto', True or False; got {self.shared!r}.")
        self._framing()

    def _prepare(
        self, rows: Rows, inputs: Column, surrogate: Column, context: Context
    ) -> "FiltersFit":
        X = rows.collect(inputs, index := self._some(rows, context.seed))
        bank = first_bank(self._framing(), X, rows.weights(index), context.seed)
        return FiltersFit(inputs, context, bank, schedule_for(rows.n_rows, BATCH_ROWS))

    def _describe(self, fit: "FiltersFit") -> None:
        bank, framing = fit.bank, fit.bank.framing
        shape = framing.n_filters, framing.length, framing.n_taps // framing.length
        self.filters_ = bank.taps.T.reshape(shape)
        self.frame_, self.stride_ = framing.frame, framing.stride
        self.mean_, self.scale_ = bank.mean, bank.scale

    def _count_parameters(self) -> int:
        return self.filters_.size

    def _summary(self) -> str:
        framing = self._model.framing
        taps = f" of {framing.length} taps" + ", shared" * framing.is_shared
        return f"({framing.n_filters}{taps * bool(framing.n_filters)}) in frames of {framing.frame}"


def usual_frame(n_samples: int) -> int:
    """Return a length that grows with the row's, and leaves few samples over."""
    target = max(0.87 * n_samples**0.6, min(n_samples / 4, 12), 2)
    return even_frame(n_samples, target)


def even_frame(n_samples: int, target: float) -> int:
    lengths = np.arange(2, max(min(n_samples, int(2 * target)), 2) + 1)
    return int(
        lengths[np.argmin(abs(np.log(lengths / target)) + 8 * (n_samples % lengths) / n_samples)]
    )


def usual_length(frame: int) -> int:
    return min(max(round(min(frame / 2, 3 * frame**0.5)), 2), frame)


def usual_stride(frame: int, length: int) -> int:
    """A filter's outputs that overlap by more than half add little to their mean magnitude."""
    return max(min(-(-(frame - length) // 6), length // 2), 1)


def first_bank(framing: Framing, X: np.ndarray, weight: np.ndarray, seed: int) -> FilterBank:
    """Return cosines under a Hann window, each along its own direction among the channels."""
    random, length, count = np.random.default_rng(seed), framing.length, framing.n_filters
    n_channels = framing.n_taps // length
    # As on the mel scale, no two lie closer than their length can tell apart.
    knee, middles = 4 / length, (np.arange(count) + 0.5) / max(count, 1)
    rates = knee * np.expm1(middles * np.log1p(0.5 / knee))
    times = np.arange(length)[:, None] - (length - 1) / 2
    phases = 2 * np.pi * rates * times + random.uniform(np.pi / 8, 3 * np.pi / 8, count)
    waves = np.hanning(length + 2)[1:-1, None] * np.cos(phases)
    directions = np.eye(n_channels)[:, np.arange(count) % n_channels]
    directions += 0.2 * random.standard_normal(directions.shape)
    taps = framing.centred((waves[:, None, :] * directions).reshape(framing.n_taps, count))
    taps /= np.linalg.norm(taps, axis=0)
    bank = FilterBank(framing, *channel_moments(X, weight, framing.n_channels), taps, 1e-12)
    if not count:
        return replace(bank, floor=1.0)
    logs = bank(X[: max(2**16 // X.shape[1], 32)]).reshape(-1, framing.width)[:, : framing.n_logs]
    sizes = np.exp(logs[logs > np.log(1e-6)])
    return replace(bank, floor=FLOOR * float(np.median(sizes)) if len(sizes) else 1.0)


@dataclass(frozen=True, eq=False)
class FiltersUnit(ShapedUnit):
    """Its "taps" train."""

    bank: FilterBank

    def parameters(self) -> Parameters:
        return {"taps": self.bank.taps}

    def with_parameters(self, parameters: Parameters) -> Self:
        return replace(self, bank=replace(self.bank, taps=parameters["taps"]))

    def projected(self, parameters: Parameters) -> Self:
        if not self.constraints:
            parameters = {"taps": self.bank.framing.centred(parameters["taps"])}
        return super().projected(parameters)

    @property
    def work(self) -> int:
        return self.bank.framing.work

    def scales(self, visit: Visit, weight: np.ndarray) -> Parameters:
        return {"taps": REACH / np.sqrt(self.bank.framing.n_taps)}

    def layers(self, *, is_sparse: bool) -> list[KernelLayer]:
        return [KernelLayer(FILTERS, "taps", function=self.bank)]

    def _pieces(self, n_rows: int) -> Iterator[slice]:
        return self.bank.pieces(n_rows)

    def _visit(self, parameters: Parameters, X: Array, random: Any) -> Visit:
        bank = self.with_parameters(parameters).bank
        if random is not None and self.jitter:
            X = self.jitter(X, Windows.of(bank.shape), (bank.mean, bank.scale), random)
        output, _, pullback, slope = bank.filter(X)
        return Visit(output, lambda R: ({"taps": slope(R)}, lambda: pullback(R)), X)


@dataclass(frozen=True, eq=False)
class FiltersFit(DescendingFit):
    bank: FilterBank
    schedule: TrainingSchedule

    @property
    def model(self) -> FilterBank:
        return self.bank

    def start(self, rows: Rows, width: int, context: Context) -> Self:
        return self

    def resumed(self, model: Any) -> Self:
        return replace(self, bank=model)

    def unit(self, *, fixed_inputs: bool = False) -> FiltersUnit:
        # A class stays the same when its row is shifted a little, where a number may not.
        shift = self.bank.framing.frame / 2 * (fixed_inputs and self.context.classes)
        return FiltersUnit(self.bank, schedule=self.schedule, jitter=Jitter(shift))

    def with_unit(self, unit: Any) -> Self:
        return replace(self, bank=unit.bank)
