"""The layers of an integer model, but for `trees`. Each maps a vector of int32 to another.

A layer has its arithmetic in `forward`, and its C in `export/c/integer/layers.py`. Its `usage`
follows from its shape, so that a search can size a model before it is trained.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from jointfit.integer import functions
from jointfit.integer.cost import WORD, Usage, products
from jointfit.integer.functions import MOST
from jointfit.integer.packing import Packed, is_far, matrix, padded_bytes, vector

# The largest weight of a prototype is 2 to these powers, for classes and for values.
CLASS_WEIGHT_BITS, VALUE_WEIGHT_BITS = 20, 12
# A mean of values has this many bits after the point.
MEAN_BITS = 8
# The significant bits of multipliers and of biases. Where the next layer sets the unit, multipliers
# are not exact in 8. Numbers that are predicted need more still.
COARSE, INEXACT, FINE = (8, 14), (10, 13), (12, 24)


class Layer(Protocol):
    @property
    def width(self) -> int: ...

    def forward(self, ops: Any, x: Any) -> Any:
        """`ops` is `integer.arrays` or `graph.operations`."""

    def usage(self, is_first: bool) -> Usage:
        """The first layer calls the reader for its inputs. The others are given an array."""


@dataclass(frozen=True, eq=False)
class Product:
    """``(x * gain >> input_shift) @ (2 * codes - zero)``.

    With an `output_shift`, the sums have 64 bits, and are then shifted and saturated. If it
    `is_narrow`, they have 16, and so have the coordinates that `Prototypes` reads in their place.
    """

    codes: np.ndarray
    bits: int
    zero: int
    gain: np.ndarray
    input_shift: int = 0
    output_shift: int | None = None
    is_narrow: bool = False

    @property
    def width(self) -> int:
        return int(self.codes.shape[1])

    def forward(self, ops: Any, x: Any) -> Any:
        x = functions.shifted(ops, x * self.gain, self.input_shift)
        sums = ops.product(x, 2.0 * self.codes - self.zero)
        if self.output_shift is None:
            return sums
        return functions.clipped(
            ops, functions.shifted(ops, sums, self.output_shift), -MOST // 2, MOST // 2
        )

    def usage(self, is_first: bool) -> Usage:
        gain = Packed.of(self.gain).usage(len(self.gain)) if (self.gain != 1).any() else None
        return product_usage(len(self.codes), self.width, self.bits, is_first, gain, self.is_narrow)


def may_be_narrow(n_inputs: int, width: int, bits: int) -> bool:
    """Whether sums of 16 bits leave clipped, standardised inputs about four bits or more.

    Outputs beyond three quarters of the inputs, which this would make room for, only cost time.
    """
    return 4 * width <= 3 * n_inputs and n_inputs << bits <= 2**11


def product_usage(
    n_inputs: int,
    width: int,
    bits: int,
    is_first: bool,
    gain: Usage | None = None,
    is_narrow: bool = False,
) -> Usage:
    kind = ("long_" if bits > 8 else "") + ("product" if width > 1 else "dot")
    n_terms = n_inputs * width
    work = {f"{kind}_output": width, f"{kind}_input": n_inputs, f"{kind}_term": n_terms, "layer": 1}
    usage = Usage(arrays=WORD * width * (3 if bits > 8 else 1), reads=n_inputs * is_first)
    if is_narrow:
        usage = usage._replace(arrays=-(-width // 2) * WORD) + Usage.of("narrow")
    usage += Usage.of(kind, *["first_product"] * is_first, **work)
    if kind == "product" and bits < 8:
        parts = "unpacking", *["far"] * is_far(n_terms, bits)
        usage += Usage(padded_bytes(n_terms, bits))
        usage += Usage.of(
            *parts,
            unpacking=n_inputs,
            unpacked_code=n_terms,
            unpacked_bit=n_terms * bits,
            far=n_inputs * ("far" in parts),
        )
    else:
        usage += matrix(n_terms, bits, n_terms)
    if gain is not None:
        usage += gain + Usage.of("gain", gain=n_inputs) + products(n_inputs, 8)
    frame = "first_product" if is_first else "product"
    if bits > 8:
        usage += Usage.of("jf_long_times", long_multiplier_bit=(n_terms + n_inputs) * bits)
        return usage.in_function("long_product")
    usage += products(n_terms + n_inputs, bits)
    return usage.in_function(frame if gain is None else "gained_product")


@dataclass(frozen=True, eq=False)
class Rescale:
    """``((x >> before) * multiplier >> after) + bias``, then `bounds`, `tanh` or `log2`."""

    before: int
    multiplier: np.ndarray
    after: np.ndarray
    bias: np.ndarray
    bounds: tuple[int, int] | None = None
    has_tanh: bool = False
    has_log: bool = False

    @property
    def width(self) -> int:
        return len(self.bias)

    def forward(self, ops: Any, x: Any) -> Any:
        x = functions.shifted(ops, x, self.before) * self.multiplier
        x = functions.shifted(ops, x, self.after) + self.bias
        x = x if self.bounds is None else functions.clipped(ops, x, *self.bounds)
        x = functions.log2(ops, x) if self.has_log else x
        return functions.tanh(ops, x) if self.has_tanh else x

    def usage(self, is_first: bool) -> Usage:
        vectors = [
            Packed.of(one).usage(self.width) for one in (self.multiplier, self.after, self.bias)
        ]
        bits = int(self.multiplier.max()).bit_length()
        usage = sum(vectors, _rescale(self.width, bits, self.bounds is not None, self.has_tanh))
        if self.has_log:
            usage += Usage.of("logarithm", "jf_log2", "jf_scale", logarithm=self.width)
        return usage.in_function("rescale")


def _rescale(width: int, bits: int, is_bounded: bool, has_tanh: bool) -> Usage:
    parts = [
        "rescale" if width > 1 else "rescale_one",
        *["bounds"] * is_bounded,
        *["tanh", "jf_tanh"] * has_tanh,
    ]
    usage = Usage.of(*parts, layer=1, **dict.fromkeys(parts, width)) + products(width, bits)
    return usage + products(width, 9) if has_tanh else usage


def rescale_usage(width: int, then: str | None, to_numbers: bool = False) -> Usage:
    """Return the most that a `Rescale` takes before an activation, "prototypes" or "scores"."""
    has_tanh = then in ("tanh", "sigmoid")
    multiplier, bias = (
        FINE if to_numbers else INEXACT if has_tanh or then == "prototypes" else COARSE
    )
    usage = _rescale(
        width, 30 if to_numbers else multiplier, not (then == "scores" or has_tanh), has_tanh
    )
    if width == 1:
        return (usage + Usage.of("long_constant", "long_constant")).in_function("rescale")
    usage += Usage.of("scaled_vector", "long_constant", "long_constant")
    # A bias has a sign. Numbers have a shift each, or else longer multipliers.
    for bits in (multiplier, bias + 1, 5)[: 2 + to_numbers]:
        usage += vector(width, bits, width)
    return usage.in_function("rescale")


@dataclass(frozen=True, eq=False)
class Difference:
    """The second of two classes' scores less the first."""

    width = 1

    def forward(self, ops: Any, x: Any) -> Any:
        return ops.take(x, [1]) - ops.take(x, [0])

    def usage(self, is_first: bool) -> Usage:
        return Usage(arrays=WORD) + Usage.of("difference", layer=1).in_function("difference")


@dataclass(frozen=True, eq=False)
class Prototypes:
    """Scores from the squared distances to the points ``codes * step >> step_shift``.

    Attributes
    ----------
    shift : int or None
        A prototype weighs ``decay((distance - least distance) >> shift)``. None: a class's score
        is minus the distance of its nearest prototype.
    ends : ndarray or None
        Where each class's prototypes end. Its score is the logarithm of their weight.
    values : ndarray or None
        Without classes, codes of `value_bits`. The outputs are their weighted means.
    """

    codes: np.ndarray
    bits: int
    step: np.ndarray
    step_shift: int
    shift: int | None
    ends: np.ndarray | None = None
    values: np.ndarray | None = None
    value_bits: int = 0

    @property
    def width(self) -> int:
        if self.ends is None:
            return int(np.shape(self.values)[1])  # type: ignore[arg-type]
        return len(self.ends)

    def forward(self, ops: Any, x: Any) -> Any:
        nearness = 0 - ops.squared_distances(
            x, 1.0 * (self.codes * self.step.astype(int) >> self.step_shift)
        )
        classes = (
            None
            if self.ends is None
            else np.searchsorted(self.ends, np.arange(len(self.codes)), "right")
        )
        if self.shift is None:
            return ops.reduce(nearness, "max", classes)
        further = functions.shifted(ops, ops.reduce(nearness, "max") - nearness, self.shift)
        if self.values is not None:
            weights = functions.decay(ops, further, VALUE_WEIGHT_BITS)
            sums = ops.product(weights, 2.0**MEAN_BITS * self.values)
            return ops.apply("floor", sums / ops.reduce(weights, "sum"))
        weights = functions.decay(ops, further, CLASS_WEIGHT_BITS)
        return functions.log2(ops, ops.reduce(weights, "sum", classes) + 1)

    def usage(self, is_first: bool) -> Usage:
        ends = None if self.ends is None else Packed.of(self.ends).usage(len(self.ends))
        return prototypes_usage(
            len(self.codes),
            len(self.step),
            self.bits,
            self.width,
            self.value_bits,
            self.shift is None,
            ends,
        )


def prototypes_usage(
    count: int,
    n_axes: int,
    bits: int,
    width: int,
    value_bits: int,
    is_nearest: bool,
    ends: Usage | None = None,
) -> Usage:
    """With `is_nearest`, it is that of the label alone, which needs no scores."""
    n_distances = count * (1 if is_nearest else 2)
    n_terms = n_distances * n_axes
    usage = Usage(n_axes) + matrix(count * n_axes, bits, n_terms)
    kind = "nearest" if is_nearest else "distance"
    usage += Usage.of(kind, layer=1, **{kind: n_distances, f"{kind}_term": n_terms})
    usage += products(n_terms, bits) + products(n_terms, 16)
    if not value_bits:
        usage += (
            vector(width, count.bit_length(), width) + Usage.of("scaled_vector")
            if ends is None
            else ends
        )
    if is_nearest:
        return (usage + Usage.of(nearest_class=width)).in_function("nearest")
    usage += Usage(arrays=WORD * width) + Usage.of("jf_distance", decay=count) + products(count, 8)
    if not value_bits:
        usage += Usage.of("class_totals", "jf_log2", "jf_scale", class_total=width)
        return usage.in_function("class_totals")
    usage += Usage.of("means", "jf_divide", mean=width, mean_term=count * width)
    usage += matrix(count * width, value_bits, count * width) + products(count * width, value_bits)
    return usage.in_function("means")
