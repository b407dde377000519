"""The start of an integer model of sequences or images: samples, frames, and pooled units.

C takes one sample at a time, and keeps only the frames. See `export/c/integer/signals.py`.
"""

from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from jointfit.integer import functions
from jointfit.integer.cost import WORD, Usage, products
from jointfit.integer.functions import MOST
from jointfit.integer.inputs import Origins, ReaderUsage
from jointfit.integer.layers import Layer, Rescale
from jointfit.integer.packing import Packed
from jointfit.maps.filters import Framing
from jointfit.maps.windows import Windows

# A tap is its code less this. A mean is a sum times a reciprocal with so many bits after the point.
TAP_ZERO, RECIPROCAL_BITS = 128, 16
FRAME_BOUNDS = -128, 127


@dataclass(frozen=True, eq=False)
class Samples:
    """``clip(ceil(x * 2**exponent) - offset, -limit - 1, limit)``, or `fill` for NaN."""

    exponent: np.ndarray
    offset: np.ndarray
    fill: np.ndarray
    limit: int

    @property
    def is_plain(self) -> bool:
        """Whether an int16 stays as it is."""
        return not (self.exponent.any() or self.offset.any()) and self.limit == 2**15 - 1

    def forward(self, ops: Any, x: Any) -> Any:
        is_gap = ops.apply("is_nan", x)
        x = ops.apply("to_single", ops.apply("where", is_gap, 0, x))
        x = functions.scaled(ops, x, self.exponent) - self.offset
        x = functions.clipped(ops, x, -self.limit - 1, self.limit)
        return ops.apply("where", is_gap, self.fill, x)


@dataclass(frozen=True, eq=False)
class Frames:
    """For each filter ``fine_log2(floor + sum(abs(output) >> shift))``, then each channel's sum."""

    framing: Framing
    taps: np.ndarray
    """Of shape (taps, filters). Those of one channel add up to zero."""
    shift: int
    floor: np.ndarray

    def forward(self, ops: Any, frame: Any) -> Any:
        def sizes(x: Any) -> Any:
            outputs = ops.apply("abs", ops.product(x, 1.0 * self.taps))
            return functions.shifted(ops, outputs, self.shift)

        def logs(totals: Any) -> Any:
            return functions.fine_log2(ops, totals + self.floor)

        return self.framing.summarised(ops, frame, sizes, logs)


@dataclass(frozen=True, eq=False)
class SignalReader:
    """Its outputs are those of `layers` on the `windows` of the frames, pooled by region.

    Attributes
    ----------
    rescale : Rescale
        Brings a frame's values into a byte each.
    n_means : int
        So many of the layers' outputs take their mean, and the others their maximum.
    fills_gaps : bool
        Whether a row may end in padding.
    is_transposed : bool
        Whether a row has all samples of one channel before those of the next.
    streams : bool
        Whether C has public functions that take one sample at a time.
    """

    samples: Samples
    frames: Frames
    rescale: Rescale
    windows: Windows
    layers: tuple[Layer, ...]
    n_means: int
    fills_gaps: bool
    takes_integers: bool
    is_transposed: bool
    streams: bool

    checks_all = True

    @property
    def n_units(self) -> int:
        return self.layers[-1].width if self.layers else self.windows.width

    @property
    def width(self) -> int:
        return self.n_units * prod(self.windows.regions)

    @property
    def n_cells(self) -> int:
        """About the widest that a row becomes in Python."""
        n_codes = prod(self.windows.positions) * (self.windows.width + self.n_units)
        return 4 * prod(self.frames.framing.shape) + n_codes

    def forward(self, ops: Any, X: Any) -> Any:
        framing = self.frames.framing
        order = transposition(framing.shape)
        X = ops.take(X, order if self.is_transposed else np.arange(len(order)))
        X, count = framing.whole_frames(ops, X, self.fills_gaps)
        frames = framing.by_frame(
            ops,
            X,
            self.samples.forward,
            lambda ops, x: self.rescale.forward(ops, self.frames.forward(ops, x)),
        )
        if self.fills_gaps:  # a short row's one window is filled up with zeros
            frames = frames * ops.apply("greater", count, ops.places(self.windows.shape, 0))
        return self.pooled(ops, ops.sliding(frames, *self.windows.places, self._units(ops)), count)

    def _units(self, ops: Any) -> Any:
        return lambda x: reduce(lambda x, layer: layer.forward(ops, x), self.layers, x)

    def pooled(self, ops: Any, codes: Any, n_frames: Any) -> Any:
        """`codes` has each window's units, and `n_frames` counts those that are no padding."""
        windows, n_units, parts = self.windows, self.n_units, []
        region: Any = n_frames * 0 + 1.0 * windows.layout(1, None).cell
        if self.fills_gaps:
            spare = ops.apply("max", n_frames - windows.window[0], 0)
            count = ops.apply("floor", spare / windows.stride[0]) + 1
            region = ops.apply(
                "floor", ops.places(windows.positions, 0) * windows.regions[0] / count
            )
        unit, place = np.indices((n_units, prod(windows.positions))).reshape(2, -1)
        codes = ops.take(codes, place * n_units + unit)
        for k in range(prod(windows.regions)):
            count = ops.reduce(is_inside := ops.apply("equal", region, k), "sum")
            is_inside = ops.take(is_inside, place)
            reciprocal = ops.apply("floor", 2**RECIPROCAL_BITS / ops.apply("max", count, 1))
            sums = ops.reduce(codes * is_inside, "sum", unit)
            means = functions.shifted(ops, sums * reciprocal, RECIPROCAL_BITS)
            maxima = ops.reduce(ops.apply("where", is_inside, codes, -MOST), "max", unit)
            is_mean = np.arange(n_units) < self.n_means
            parts.append(ops.apply("where", is_mean, means, maxima * ops.apply("min", count, 1)))
        return ops.concat(parts)

    def usage(self, origins: Origins | None = None, as_integers: bool = False) -> ReaderUsage:
        framing, samples = self.frames.framing, self.samples
        n_values, floors = prod(framing.shape), Packed.of(self.frames.floor)
        vectors = [*map(Packed.of, (samples.exponent, samples.offset))] * (not samples.is_plain)
        once = sum(
            (one.usage(n_values) for one in vectors),
            floors.usage(framing.n_frames * framing.n_logs),
        )
        fill = Packed.of(samples.fill).usage(framing.frame * framing.n_channels)
        once += Usage(fill.data) if as_integers else fill
        layers = sum((layer.usage(False) for layer in self.layers), Usage())
        shapes = framing, self.windows, self.n_units, self.n_means
        is_scaled = not samples.is_plain
        own = signal_usage(*shapes, self.rescale.usage(False), layers, as_integers, is_scaled)
        return signal_front(as_integers, once + own)


def transposition(shape: tuple[int, ...]) -> np.ndarray:
    """Return where a flat row of (channels, samples) has each value of one of this shape."""
    return np.arange(prod(shape)).reshape(shape[::-1]).T.ravel()


def signal_front(as_integers: bool, own: Usage) -> ReaderUsage:
    each = Usage.of(pooled_input=1)
    return ReaderUsage(Usage.of("entry", entry=1), each, own, True, as_integers)


def stream_bytes(framing: Framing) -> int:
    """Return the size of C's state: the sums, the history, one frame to spare, and counters."""
    history = 2 * framing.length * framing.n_channels * bool(framing.n_filters)
    size = WORD * framing.width + history + (framing.n_frames + 1) * framing.width + 9
    return -(-size // WORD) * WORD


def signal_usage(
    framing: Framing,
    windows: Windows,
    n_units: int,
    n_means: int,
    rescale: Usage,
    layers: Usage,
    as_integers: bool,
    is_scaled: bool,
) -> Usage:
    """Return that of a whole window. `rescale` is for one frame, and `layers` for one window."""
    n_windows, n_regions = prod(windows.positions), prod(windows.regions)
    n_values = prod(framing.shape)
    kind = "float_value" if not as_integers else "scaled_value" if is_scaled else "plain_value"
    arrays = stream_bytes(framing) + 2 * n_units * n_regions + WORD * (n_means + 2)
    usage = Usage(framing.n_taps * framing.n_filters, -(-arrays // WORD) * WORD)
    usage += Usage.of("signal", kind, signal=1, sample=framing.shape[0], **{kind: n_values})
    usage += Usage.of(
        *["jf_scale"] * (kind != "plain_value"), frame_value=framing.n_frames * framing.width
    )
    usage += rescale.times(framing.n_frames) + layers.times(n_windows)
    if framing.n_filters:
        n_outputs = framing.n_frames * framing.n_positions
        work = {
            "tap": framing.work,
            "filter_output": n_outputs * framing.n_logs,
            "history": n_outputs * framing.length * framing.n_channels,
            "logarithm": framing.n_frames * framing.n_logs,
        }
        usage += Usage.of(
            "filters", *["shared_filters"] * framing.is_shared, "jf_log2", "jf_scale", **work
        )
        usage += products(framing.work, 8)
    if len(windows.window) > 1:
        usage += Usage.of("image") + Packed.of(windows.places[1]).usage(n_windows * windows.width)
    parts = ["pooled_means"] * bool(n_means) + ["pooled_maxima"] * (n_means < n_units)
    return usage + Usage.of(
        *parts,
        *["regions"] * (n_regions > 1),
        window_input=n_windows * windows.width,
        pooled_code=n_windows * n_units,
        region=n_regions,
        region_code=n_regions * n_units,
    )
