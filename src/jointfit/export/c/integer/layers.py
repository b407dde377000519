"""C for each kind of integer layer: one function, which writes the layer's outputs to `out`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jointfit.export.c.data import Data, plus
from jointfit.export.c.integer.expressions import Matrix, block, decoded, entry, loop
from jointfit.integer.functions import EXP_ONE, MOST
from jointfit.integer.layers import (
    CLASS_WEIGHT_BITS,
    MEAN_BITS,
    VALUE_WEIGHT_BITS,
    Difference,
    Product,
    Prototypes,
    Rescale,
)
from jointfit.integer.packing import Packed
from jointfit.integer.trees import AXIS_ZERO, Trees, input_bits


class Site(NamedTuple):
    """Where a layer stands. `name` is that of its function, and begins those of its constants.

    `source` is the type of the array that it reads.
    """

    data: Data
    name: str
    is_first: bool
    source: str = "int32_t"

    def entry(self, stem: str, values: np.ndarray | Packed, at: str) -> str:
        return entry(self.data, f"{self.name}_{stem}", values, at)

    def matrix(self, stem: str, codes: np.ndarray, bits: int) -> Matrix:
        return Matrix(self.data, f"{self.name}_{stem}", codes, bits)

    def input(self, at: str) -> str:
        return f"read(row, {at})" if self.is_first else f"in[{at}]"

    def function(
        self, comment: str, *lines: str, in_place: bool = False, out: str = "int32_t"
    ) -> str:
        source = "jf_reader *read, jf_row *row" if self.is_first else f"const {self.source} *in"
        arguments = f"{self.source} *out" if in_place else f"{source}, {out} *out"
        opening = f"JOINTFIT_CALLED void jf_{self.name}({arguments})"
        return f"/* {comment} */\n{block(opening, *lines)}"


def type_of(layer: Any) -> str:
    """Return that of the array which a layer fills."""
    return "int16_t" if isinstance(layer, Product) and layer.is_narrow else "int32_t"


def _shifted(value: str, bits: Any) -> str:
    return value if str(bits) == "0" else f"({value} >> {bits})"


def _product(layer: Product, site: Site) -> str:
    (n_inputs, width), weights = layer.codes.shape, site.matrix("weights", layer.codes, layer.bits)
    value, is_long = site.input("k"), layer.output_shift is not None
    if (layer.gain != 1).any():
        value = f"jf_times({value}, (uint32_t){site.entry('gains', layer.gain, 'k')})"
    kind, times, sums = (
        ("int64_t", "jf_long_times", "sums") if is_long else ("int32_t", "jf_times", "out")
    )
    if is_long or width == 1:
        start, onward = "", ""
        code = weights.read(f"(at + j * {weights.stride})")
    else:
        start, onward, code = weights.in_turn("at")
    adding, result = f"{sums}[j] += {times}(value, {code});", "out[j] = 2 * out[j] - middle;"
    if layer.is_narrow:
        adding = f"out[j] = (int16_t)(out[j] + {times}(value, {code}));"
        result = (
            "/* The sums may have wrapped around, but this lies within 16 bits. */\n"
            "out[j] = (int16_t)(2 * (int32_t)out[j] - middle);"
        )
    if is_long:
        result = (
            f"const int64_t sum = {_shifted('(2 * sums[j] - middle)', layer.output_shift)};\n"
            f"const int32_t most = {MOST // 2};\n"
            "out[j] = sum < -most ? -most : sum > most ? most : (int32_t)sum;"
        )
    return site.function(
        f"{n_inputs} inputs times weights, into {width} sums. Each is 2 * code - {layer.zero}.",
        f"int64_t sums[{width}];" * is_long,
        f"{kind} middle = 0;",
        f"{weights.position} at = 0;",
        f"jf_clear({kind if is_long else type_of(layer)}, {sums}, {width});",
        loop(
            "k",
            n_inputs,
            f"const int32_t value = {_shifted(value, layer.input_shift)};",
            "if (!value) continue;",
            f"middle += {times}(value, {layer.zero});",
            start,
            loop("j", width, onward, adding),
            also=f"at += {weights.stride * width}",
        ),
        loop("j", width, result),
        out=type_of(layer),
    )


def _rescale(layer: Rescale, site: Site) -> str:
    is_narrow = site.source != "int32_t"
    value = _shifted("(int32_t)" * is_narrow + "out[j]", layer.before)
    if (layer.multiplier != 1).any():
        value = f"jf_times({value}, (uint32_t){site.entry('multipliers', layer.multiplier, 'j')})"
    value = _shifted(value, site.entry("shifts", layer.after, "j"))
    value += f" + {site.entry('biases', layer.bias, 'j')}"
    what, result = "", "value"
    if layer.bounds:
        what = ", through a ReLU" if layer.bounds[0] == 0 else ", and saturated"
        result = "jf_clip(value, {}, {})".format(*layer.bounds)
    elif layer.has_tanh:
        what, result = ", through tanh", "jf_tanh(value)"
    elif layer.has_log:
        what, result = ", as logarithms", "jf_log2(value)"
    result = f"({site.source})" * is_narrow + result
    lines = loop("j", layer.width, f"const int32_t value = {value};", f"out[j] = {result};")
    return site.function(f"The sums in a new unit, with their biases{what}.", lines, in_place=True)


def _difference(layer: Difference, site: Site) -> str:
    return site.function("The log odds of the second class.", "out[0] = in[1] - in[0];")


def _prototypes(layer: Prototypes, site: Site) -> str:
    (count, n_axes), name = layer.codes.shape, site.name
    centres = site.matrix("centres", layer.codes, layer.bits)
    steps = site.data.named(f"{name}_steps", layer.step, "between the levels of each axis")
    centre = _shifted(
        f"jf_times(JOINTFIT_UINT8({steps}[j]), {centres.read('at')})", layer.step_shift
    )
    distance = block(
        f"JOINTFIT_{'INLINE' if layer.shift is None else 'CALLED'} uint32_t jf_{name}_distance("
        f"const {site.source} *in, {centres.position} at, uint32_t bound)",
        "uint32_t sum = 0;",
        "unsigned j = 0;",
        block(
            "do",
            f"sum += jf_square(in[j] - {centre});",
            f"at += {centres.stride};",
        )
        + f" while (sum < bound && ++j < {n_axes});",
        "return sum;",
    )
    comment = (
        "The squared distance to the prototype at a position, or a part of it that reaches `bound`."
    )
    start, onward = f"{centres.position} at = 0;", f"at += {centres.stride * n_axes}"
    nearer = f"const uint32_t distance = jf_{name}_distance(in, at, least);"
    ends = (
        "" if layer.ends is None else f"(unsigned){site.entry('class_ends', layer.ends, 'label')}"
    )
    own = f"for (const unsigned end = {ends}; k < end; k++, {onward})"
    parts = [f"/* {comment} */\n{distance}"]
    if layer.shift is None:
        label = block(
            f"JOINTFIT_CALLED int jf_{name}_label(const {site.source} *in)",
            "uint32_t least = UINT32_MAX;",
            "unsigned best = 0, label = 0;",
            start,
            loop(
                "k", count, nearer, "if (distance < least) least = distance, best = k;", also=onward
            ),
            f"while (best >= {ends}) label++;",
            "return (int)label;",
        )
        each = (
            "uint32_t least = UINT32_MAX;",
            block(own, nearer, "if (distance < least) least = distance;"),
            "out[label] = -(int32_t)least;",
        )
        scores = site.function(
            "Minus the distance to each class's nearest prototype.",
            "unsigned k = 0;",
            start,
            loop("label", layer.width, *each),
        )
        return "\n\n".join(
            [*parts, f"/* The class of the nearest of {count} prototypes. */\n{label}", scores]
        )
    bits = CLASS_WEIGHT_BITS if layer.values is None else VALUE_WEIGHT_BITS
    distance = f"jf_{name}_distance(in, at, least + {(bits + 1) * EXP_ONE << layer.shift}u)"
    weight = f"jf_decay({_shifted(f'({distance} - least)', layer.shift)}, {bits})"
    lines = [
        "uint32_t least = UINT32_MAX;",
        start,
        loop("k", count, nearer, "if (distance < least) least = distance;", also=onward),
        "at = 0;",
    ]
    if layer.values is None:
        each = (
            "uint32_t total = 1;",
            f"{own}\n    total += {weight};",
            "out[label] = jf_log2((int32_t)total);",
        )
        comment = (
            f"The logarithm of each class's weight. Of {count} prototypes, the near weigh most."
        )
        return "\n\n".join(
            [
                *parts,
                site.function(
                    comment, *lines, "unsigned k = 0;", loop("label", layer.width, *each)
                ),
            ]
        )
    values = site.matrix("values", layer.values, layer.value_bits)
    adding = loop(
        "j",
        layer.width,
        f"out[j] += jf_times((int32_t)weight, {values.read('value')});",
        also=f"value += {values.stride}",
    )
    means = site.function(
        f"The mean of {count} prototypes' values, in which the near ones weigh most.",
        "uint32_t total = 0;",
        f"{values.position} value = 0;",
        *lines,
        f"jf_clear(int32_t, out, {layer.width});",
        loop(
            "k",
            count,
            f"const uint32_t weight = {weight};",
            "total += weight;",
            adding,
            also=onward,
        ),
        loop(
            "j",
            layer.width,
            f"uint64_t mean = (uint64_t)(uint32_t)out[j] << {MEAN_BITS};",
            "jf_divide(&mean, total);",
            "out[j] = (int32_t)mean;",
        ),
    )
    return "\n\n".join([*parts, means])


def _axis(layer: Trees, site: Site, read: Callable[[str], str]) -> list[str]:
    """Return the lines that work out the `axis` of a `split`."""
    terms, bits = layer.terms, input_bits(len(layer.axes))  # type: ignore[arg-type]
    size = 1 + (bits > 4)
    member, step = site.matrix("axes", terms, 8 * size).member, size * terms.shape[1]
    code = f"jf_peek(term, 0, {size})"
    at, weight = f"(unsigned){code} & {2**bits - 1}", f"({code} >> {bits})"
    if bits == 8:
        at, weight = "JOINTFIT_UINT8(term[0])", "JOINTFIT_UINT8(term[1])"
    adding = (
        f"const int32_t value = {read(at)};",
        f"axis += jf_signed_times(value, (int32_t){weight} - {AXIS_ZERO});",
    )
    return [
        f"/* A term holds an input ({bits} bits), and then its weight plus {AXIS_ZERO}. */",
        f"const uint8_t *term = {member} + jf_times((int32_t)split, {step}), *end = term + {step};",
        "int32_t axis = 0;",
        block("do", *adding) + f" while ((term += {size}) != end);",
    ]


def _trees(layer: Trees, site: Site) -> str:
    (left, column, threshold), n_trees, width = layer.fields, len(layer.sizes), layer.width
    low = left.bits + column.bits
    records = left.codes | column.codes << left.bits | threshold.codes << low
    splits = site.matrix("splits", records, layer.record_bits)
    read = "in[{}]".format if layer.n_buffered else site.input
    if layer.axes is None:
        lines, value = [], read(f"(unsigned)(record >> {left.bits}) & {2**column.bits - 1}")
        holds = f", its input ({column.bits})"
    else:
        lines, value, holds = _axis(layer, site, read), "axis", ""
    limit = decoded(threshold, f"(int32_t)(record >> {low})")
    walk = block(
        "while (size)",
        *lines,
        f"const {splits.position} at = {splits.start('split')};",
        f"const uint32_t record = {splits.read('at')};",
        f"unsigned left = (unsigned)record & {2**left.bits - 1};",
        f"if ({value} <= {limit}) size = left, split++;",
        "else left++, size -= left, split += left, leaf += left;",
    )
    sizes = site.entry("sizes", layer.sizes, "tree")
    packed, each = layer.leaves, 1 if layer.are_votes else width
    leaves = site.matrix("leaves", packed.codes.reshape(-1, each), layer.leaf_bits)
    adding = [f"{leaves.position} at = {leaves.start('leaf', each)};"]
    if layer.are_votes:
        bits, least = (width - 1).bit_length(), int(layer.values.max(axis=1).min())
        weight = plus(f"(int32_t)(vote >> {bits})", least)
        adding += [
            f"const uint32_t vote = {leaves.read('at')};",
            f"out[vote & {2**bits - 1}] += {weight};",
        ]
    else:
        adding += [
            loop(
                "j",
                width,
                f"out[j] += {decoded(packed, '(int32_t)' + leaves.read('at'))};",
                also=f"at += {leaves.stride}",
            )
        ]
    return site.function(
        f"The sum of {n_trees} tree(s). From bit 0 on, a split holds\n"
        f"   the size of its left subtree ({left.bits} bits){holds} and its "
        f"threshold ({threshold.bits}).\n   That subtree follows it.",
        f"int16_t in[{layer.n_buffered}];" * bool(layer.n_buffered),
        "unsigned root = 0;",
        loop("k", layer.n_buffered, "in[k] = (int16_t)read(row, k);") * bool(layer.n_buffered),
        f"jf_clear(int32_t, out, {width});",
        loop(
            "tree",
            n_trees,
            f"unsigned size = (unsigned){sizes}, split = root, leaf = root + tree;",
            "root += size;",
            walk,
            *adding,
        ),
    )


# By the type of a layer, what its function is called, and what writes it.
WRITERS: dict[type, tuple[str, Callable[[Any, Site], str]]] = {
    Difference: ("odds", _difference),
    Product: ("product", _product),
    Prototypes: ("prototypes", _prototypes),
    Rescale: ("rescale", _rescale),
    Trees: ("trees", _trees),
}
