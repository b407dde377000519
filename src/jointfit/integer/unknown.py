"""The layers that tell how ordinary a row is, from whatever vector a model's reader gives.

Their scores count `OCTAVE` for a factor of two. A final score is odd, so it is never on the
threshold of zero. Layers that are not `is_whole` serve models in floats, and round nothing.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from jointfit.graph.quantized import Quantized
from jointfit.integer import arrays, functions
from jointfit.integer.cost import WORD, Usage, products
from jointfit.integer.functions import LOG_ONE, MOST
from jointfit.integer.inputs import Reader
from jointfit.integer.packing import Packed, matrix, vector

OCTAVE = 2 * LOG_ONE
# An ordinary row lies about `NORM` from the mean. Each of its entries saturates at `BOUND`.
NORM, BOUND = 2**10, 2**14
# What a sparse entry of one is in integers, as in a `TextReader`.
MASS_ONE = 2**13
# No squared distance is less, so that a row on a prototype has a logarithm.
LEAST = 64
# What an input saturates at before its gain, which has at most so many bits. With a longer shift
# after that, an input could saturate before the row does.
INPUT_BOUND, GAIN_BITS, MOST_AFTER = 2**22, 8, 10
# The sums along the axes fit 32 bits if the inputs, times their weights' levels, are no more.
MOST_LEVELS = 2**15
# The means of pooled units take so many bits. A unit's zero moves them in such steps.
POOLED_MEAN_BITS, ZERO_STEP = 10, 32
# A rounded layer agrees with its floats at this quantile of the scores, which is near a threshold.
MATCHED = 0.05
# A margin has at most so many bits, and its multiplier so many after the point.
MARGIN_BITS = 12
LEAST_CHANCE = 1e-12


class Shape(NamedTuple):
    """The sizes of a `Distance`. With no `mean_bits`, all inputs share one mean."""

    n_axes: int = 0
    axes_bits: int = 4
    count: int = 0  # type: ignore[assignment]
    bits: int = 4
    mean_bits: int = 4
    has_gains: bool = False

    def for_pooled(self) -> Self:
        """Pooled units each have a gain, and means that lie many of their spreads apart."""
        return self._replace(mean_bits=POOLED_MEAN_BITS, has_gains=True) if self.mean_bits else self

    def usage(self, n_inputs: int, vectors: Usage | None = None) -> Usage:
        """`vectors` is that of reading one input's mean and gain, if they are known."""
        if vectors is None:
            vectors = vector(n_inputs, self.mean_bits, 1) + Usage.of("scaled_vector")
            vectors += Usage.of("long_constant")
            vectors += vector(n_inputs, GAIN_BITS, 1) if self.has_gains else Usage()
        n_reads, width = n_inputs * (1 + bool(self.n_axes)), self.n_axes or n_inputs
        usage = (vectors + products(1, GAIN_BITS)).times(n_reads) + products(n_inputs, 16)
        usage += Usage(reads=n_reads) + Usage.of("far_input", "jf_log2", "jf_scale")
        usage += Usage.of(far_input=n_reads, far_log=1)
        if n_terms := n_inputs * self.n_axes:
            weights = matrix(n_terms, self.axes_bits, 2 * n_terms)
            usage += weights + Usage(arrays=WORD * width)
            usage += Usage.of("far_axes", *weights.code, far_axis=width, far_weight=n_terms)
            usage += products(2 * n_terms + 4 * n_inputs, max(self.axes_bits, 4))
        if n_terms := self.count * width:
            buffer = 0 if self.n_axes else -(-width // 2) * WORD
            usage += Usage(width, buffer) + matrix(n_terms, self.bits, n_terms)
            usage += Usage.of("far_centres", far_centre=self.count, far_term=n_terms)
            usage += products(n_terms, self.bits) + products(n_terms, 16)
        return usage.in_function("far_axes" if self.n_axes else "far_centres")


@dataclass(frozen=True, eq=False)
class Distance:
    """`bias` less the logarithm of the squared distance from a row to its reconstruction.

    The row is ``u = ((x >> before) * gain >> after) - mean``. It is reconstructed from the nearest
    of the prototypes ``codes * step << step_shift``, or without any as zero.

    Attributes
    ----------
    axes : ndarray or None
        Codes of `axes_bits`. The weights ``(2 * code - top) * scale / 2**(8 + scale_shift)`` are
        about orthonormal. Prototypes then lie on these axes, on a grid that is centred on zero,
        and what the axes leave of the row adds to the distance.
    n_faults : int
        So many of the last prototypes are of faults. A row that is nearest to one is at `MOST`.
    """

    gain: np.ndarray
    mean: np.ndarray
    codes: np.ndarray
    bits: int
    step: np.ndarray
    step_shift: int = 0
    axes: np.ndarray | None = None
    axes_bits: int = 0
    scale: int = 0
    scale_shift: int = 0
    bias: int = 0
    before: int = 0
    after: int = 0
    is_whole: bool = False
    n_faults: int = 0

    width = 1

    @property
    def shape(self) -> Shape:
        n_axes = 0 if self.axes is None else self.axes.shape[1]
        return Shape(n_axes, self.axes_bits, len(self.codes), self.bits)

    def forward(self, ops: Any, x: Any) -> Any:
        x = self._shifted(ops, x, self.before)
        x = functions.clipped(ops, x, -INPUT_BOUND, INPUT_BOUND) if self.is_whole else x
        x = self._shifted(ops, x * _short(self.gain), self.after) - _short(self.mean)
        x = left = functions.clipped(ops, x, -BOUND, BOUND)
        total: Any = LEAST
        if self.axes is not None:
            x = self._along(ops, x, self.axes)
            left = left - self._along(ops, x, self.axes.T)
        if self.axes is not None or not len(self.codes):
            total = ops.reduce(left * left, "sum") + total
        if len(self.codes):
            zero = (2**self.bits - 1) / 2 * (self.axes is not None)
            steps = self.step[None].astype(np.float32) * 2**self.step_shift
            points = Quantized(self.codes, self.bits, zero, steps)
            is_fault = np.arange(len(self.codes)) >= len(self.codes) - self.n_faults
            nearness = ops.reduce(0 - ops.squared_distances(x, points), "max", 1 * is_fault)
            total = total - (own := ops.take(nearness, [0]))
            if self.n_faults:
                total = total + ops.apply("greater", ops.take(nearness, [1]), own) * MOST
        return self.bias - _octaves(ops, ops.apply("min", total, MOST), self.is_whole)

    def _shifted(self, ops: Any, x: Any, bits: int) -> Any:
        return functions.shifted(ops, x, bits) if self.is_whole else x * 0.5**bits

    def _along(self, ops: Any, x: Any, codes: np.ndarray) -> Any:
        weights = Quantized(codes, self.axes_bits, (2**self.axes_bits - 1) / 2, np.ones(()))
        sums = self._shifted(ops, ops.product(x, weights) * 2, self.scale_shift)
        return functions.clipped(ops, self._shifted(ops, sums * self.scale, 8), -BOUND, BOUND)

    def rounded(self, unit: Any = 1.0) -> Self:
        """Return the layer for whole numbers, each of which stands for so much of an input."""
        gain = self.gain * unit
        exponent = np.frexp(gain.max() * (1 + 2**-GAIN_BITS))[1]
        is_shift = np.isin(gain, (0, 2.0 ** (exponent - 1))).all()
        shift = max((1 if is_shift else GAIN_BITS) - int(exponent), 0)
        after = 0 if is_shift else min(shift, MOST_AFTER)
        gain = np.rint(np.ldexp(gain, shift)).clip(0, 2**GAIN_BITS - 1).astype(np.int64)
        return replace(self, gain=gain, before=shift - after, after=after, is_whole=True)

    def standing_in(self, real: np.ndarray, whole: np.ndarray, unit: np.ndarray) -> Self:
        """Return the `rounded` layer that scores a `whole` sample as this does its floats."""
        zero = np.median(real - unit * whole, axis=0) * self.gain
        mean = self.mean - np.rint(zero / ZERO_STEP).astype(np.int64) * ZERO_STEP
        layer = replace(self.rounded(unit), mean=mean)
        ours, theirs = layer.forward(arrays, whole), self.forward(arrays, real)
        loss = np.quantile(theirs, MATCHED) - np.quantile(ours, MATCHED)
        return replace(layer, bias=self.bias + 2 * round(loss / 2))

    def usage(self, is_first: bool = True) -> Usage:
        vectors = Packed.of(self.gain).usage(1) + Packed.of(self.mean).usage(1)
        usage = self.shape.usage(len(self.mean), vectors)
        return usage + Usage.of(*["far_faults"] * bool(self.n_faults))


@dataclass(frozen=True, eq=False)
class Mass:
    """For sparse rows: how far the logarithm of their summed sizes lies inside a range.

    A text with few known terms falls short of `low`, and a wild number exceeds any `high`.
    """

    low: int
    high: int | None = None
    is_whole: bool = False

    width = 1

    def forward(self, ops: Any, x: Any) -> Any:
        total = ops.reduce(ops.apply("abs", x), "sum") * (1 if self.is_whole else MASS_ONE)
        mass = _octaves(ops, total + LEAST, self.is_whole)
        short = mass - self.low
        return short if self.high is None else ops.apply("min", short, self.high - mass)

    def usage(self, is_first: bool = True) -> Usage:
        usage = Usage.of("mass", "jf_log2", "jf_scale", far_log=1) + products(1, 14)
        return usage.in_function("far_centres")


@dataclass(frozen=True, eq=False)
class Guard:
    """A classifier's score of how well it knows a row, which is positive for those that it does.

    It adds up ``min(nearness, 0)``, twice ``(min(margin, cap) >> shift) * multiplier >>
    MARGIN_BITS``, `bias`, and the predicted class's entry in `offsets`. The margin is the lead of
    the highest score, and without a lead there is no offset.
    """

    nearness: Distance | Mass
    cap: int
    shift: int
    multiplier: int
    offsets: np.ndarray
    bias: int

    def forward(self, ops: Any, x: Any, scores: Any) -> Any:
        """`scores` has a column for each class, or the log odds of the second of two."""
        return self.combined(ops, self.nearness.forward(ops, x), scores)

    def combined(self, ops: Any, near: Any, scores: Any) -> Any:
        margin, is_best = lead(ops, scores)
        offset = ops.product(is_best, 1.0 * self.offsets[:, None]) if self.offsets.any() else 0
        sureness = ops.apply("min", margin, self.cap)
        if self.nearness.is_whole:
            sureness = functions.shifted(ops, sureness, self.shift) * self.multiplier
            sureness = functions.shifted(ops, sureness, MARGIN_BITS) * 2
        else:
            sureness = sureness * (self.multiplier * 0.5 ** (self.shift + MARGIN_BITS - 1))
        return ops.apply("min", near, 0) + sureness + offset + self.bias

    def usage(self, width: int, is_nearest: bool) -> Usage:
        """A model whose label `is_nearest` prototype's has needed no scores so far."""
        usage = guard_usage(self.nearness.usage(), width, Packed.of(self.offsets).usage(1))
        scores = Usage(arrays=WORD * width) + Usage.of("argmax", class_total=width)
        return usage + scores if is_nearest else usage


def guard_usage(nearness: Usage, width: int, offsets: Usage) -> Usage:
    own = Usage(arrays=WORD) + Usage.of("guard", guard=1, guard_class=width) + products(1, 18)
    own += nearness + offsets
    return own._replace(calls=tuple((f"guarded_{frame}", *rest) for frame, *rest in own.calls))


def lead(ops: Any, scores: Any) -> tuple[Any, Any]:
    """Return how far the highest score leads, and a flag for each class that is 1 if it leads."""
    if (scores.shape[1] if isinstance(scores, np.ndarray) else scores.width) == 1:
        sides = ops.concat([0 - scores, scores])
        return ops.apply("abs", scores), ops.apply("max", ops.apply("sign", sides), 0)
    behind = ops.reduce(scores, "max") - scores
    is_top = 1 - ops.apply("sign", behind)
    is_alone = ops.apply("max", 2 - ops.reduce(is_top, "sum"), 0)
    margin = 0 - ops.reduce(0 - behind - is_top * (4 * MOST), "max")
    return margin * is_alone, is_top * is_alone


def logits_of(ops: Any, chances: Any) -> Any:
    """Return the scores that a guard takes from a model in floats."""
    return ops.apply("log", chances + LEAST_CHANCE) * LOG_ONE


def unclipped(reader: Any) -> Any:
    """Return the reader whose inputs do not saturate, since a guard must see how far they go."""
    if not isinstance(reader, Reader):
        return reader
    return replace(reader, low=np.int64(-2 * MOST), high=np.int64(2 * MOST))  # type: ignore[arg-type]


def _octaves(ops: Any, x: Any, is_whole: bool) -> Any:
    return functions.log2(ops, x) * 2 if is_whole else functions.octaves(ops, x) * OCTAVE


def _short(values: np.ndarray) -> Any:
    """A vector whose entries are equal is one number, in floats too."""
    return values if np.ptp(values) else float(values[0])
