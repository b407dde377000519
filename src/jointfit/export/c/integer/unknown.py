"""C for a `Distance`, a `Mass`, and the `Guard` that `reject` makes of either."""

from collections.abc import Callable
from typing import Any

from jointfit.export.c.data import plus
from jointfit.export.c.integer.expressions import block, loop
from jointfit.export.c.integer.layers import Site, _shifted
from jointfit.integer.functions import MOST
from jointfit.integer.unknown import (
    BOUND,
    INPUT_BOUND,
    LEAST,
    MARGIN_BITS,
    Distance,
    Guard,
    Mass,
)

CLIP = f"jf_clip({{}}, -{BOUND}, {BOUND})"


def _input(layer: Distance, site: Site, unclips: bool) -> str:
    value = f"jf_clip({_shifted('value', layer.before)}, -{INPUT_BOUND}, {INPUT_BOUND})"
    if (layer.gain != 1).any():
        value = f"jf_times({value}, (uint32_t){site.entry('gains', layer.gain, 'k')})"
    value = f"{_shifted(value, layer.after)} - ({site.entry('means', layer.mean, 'k')})"
    return block(
        "/* Input k, scaled and centred. */\n"
        f"JOINTFIT_CALLED int32_t jf_{site.name}_input(jf_reader *read, jf_row *row, unsigned k)",
        "int32_t value;",
        "row->unclipped = 0;" * unclips,
        "value = read(row, k);",
        "if (row->unclipped) value = row->unclipped;" * unclips,
        f"return {CLIP.format(value)};",
    )


def _along_axes(layer: Any, site: Site, read: str) -> list[str]:
    """Return the lines that leave a row's coordinates in `z`, and add its residual to `total`."""
    (n_inputs, n_axes), top = layer.axes.shape, 2**layer.axes_bits - 1
    axes = site.matrix("axes", layer.axes, layer.axes_bits)
    onward, code = f"at += {axes.stride}", axes.read("at")

    def scaled(sums: str) -> str:
        value = f"jf_times({_shifted(f'(2 * {sums} - middle)', layer.scale_shift)}, {layer.scale})"
        return CLIP.format(f"{value} >> 8")

    return [
        f"int32_t z[{n_axes}], middle = 0, all = 0;",
        f"{axes.position} at = 0;",
        f"jf_clear(int32_t, z, {n_axes});",
        loop(
            "k",
            n_inputs,
            f"const int32_t value = {read};",
            f"middle += jf_times(value, {top});",
            loop("j", n_axes, f"z[j] += jf_times(value, {code});", also=onward),
        ),
        loop("j", n_axes, f"all += z[j] = {scaled('z[j]')};"),
        f"middle = jf_times(all, {top}), at = 0;",
        loop(
            "k",
            n_inputs,
            "int32_t sum = 0;",
            loop("j", n_axes, f"sum += jf_times(z[j], {code});", also=onward),
            f"sum = {scaled('sum')};",
            f"sum -= {read};",
            "if (total < least) total += jf_square(sum);",
        ),
    ]


def _to_prototypes(layer: Distance, site: Site) -> list[str]:
    (count, width), centres = layer.codes.shape, site.matrix("centres", layer.codes, layer.bits)
    steps = site.data.named(f"{site.name}_steps", layer.step, "between the levels of each axis")

    def times_step(code: Any, shift: int) -> str:
        value = f"jf_times(JOINTFIT_UINT8({steps}[j]), {code})"
        return f"({value} << {shift})" if shift else value

    nearest, ordinary = "sum", (count - layer.n_faults) * width * centres.stride
    if layer.n_faults:
        nearest = f"first < {ordinary}u ? sum : {MOST} /* a sensor's fault */"
    half = times_step(2**layer.bits - 1, layer.step_shift - 1)
    return [
        "" if layer.axes is None else loop("j", width, f"z[j] += {half};"),
        block(
            f"for ({centres.position} first = 0; first < {count * width * centres.stride}u; "
            f"first += {width * centres.stride})",
            "uint32_t sum = total;",
            f"{centres.position} place = first;",
            block(
                f"for (unsigned j = 0; sum < least && j < {width}; j++, place += {centres.stride})",
                f"sum += jf_square(z[j] - {times_step(centres.read('place'), layer.step_shift)});",
            ),
            f"if (sum < least) least = {nearest};",
        ),
    ]


def _distance(layer: Distance, site: Site, unclips: bool = False) -> str:
    n_inputs, read = len(layer.mean), f"jf_{site.name}_input(read, row, k)"
    helper = _input(layer, site, unclips)
    if layer.axes is not None:
        lines = _along_axes(layer, site, read)
    elif len(layer.codes):
        lines = [f"int16_t z[{n_inputs}];", loop("k", n_inputs, f"z[k] = (int16_t){read};")]
    else:
        adding = f"const int32_t value = {read};", "if (total < least) total += jf_square(value);"
        lines = [loop("k", n_inputs, *adding), "if (total < least) least = total;"]
    function = site.function(
        "Minus the logarithm of the squared distance to the "
        + (f"nearest of {len(layer.codes)} prototypes." if len(layer.codes) else "mean."),
        f"uint32_t total = {LEAST}, least = {MOST};",
        *lines,
        *(_to_prototypes(layer, site) if len(layer.codes) else ()),
        f"out[0] = {layer.bias} - 2 * jf_log2((int32_t)least);",
    )
    return f"{helper}\n\n{function}"


def _mass(layer: Mass, site: Site) -> str:
    return site.function(
        "Below zero for a text with few known terms.",
        f"const int32_t mass = 2 * jf_log2(jf_times(row->found, (uint32_t)row->gain) + {LEAST});",
        "(void)read;",
        f"out[0] = mass - {layer.low};",
    )


def guard_functions(guard: Guard, site: Site, width: int, unclips: bool) -> list[str]:
    """Return those that end in `jf_known`. The reader `unclips` if it keeps what it saturates."""
    layer = guard.nearness
    nearness = _mass(layer, site) if isinstance(layer, Mass) else _distance(layer, site, unclips)
    if width == 1:
        lines = [
            "const unsigned best = scores[0] > 0;",
            "uint32_t margin = best ? (uint32_t)scores[0] : 0 - (uint32_t)scores[0];",
        ]
    else:
        lines = [
            "int32_t top = scores[0], second = INT32_MIN;",
            "unsigned best = 0;",
            block(
                f"for (unsigned j = 1; j < {width}; j++)",
                "if (scores[j] > top) second = top, top = scores[best = j];",
                "else if (scores[j] > second) second = scores[j];",
            ),
            "uint32_t margin = (uint32_t)top - (uint32_t)second;",
        ]
    sureness = f"jf_times((int32_t){_shifted('margin', guard.shift)}, {guard.multiplier})"
    offset = site.entry("offsets", guard.offsets, "best")
    known = block(
        "/* Positive if the row is near those of training, and its class has a clear lead. */\n"
        "JOINTFIT_INLINE int32_t jf_known(jf_reader *read, jf_row *row, const int32_t *scores, "
        "int *label)",
        "int32_t known;",
        f"jf_{site.name}(read, row, &known);",
        "if (known > 0) known = 0;",
        *lines,
        f"if (margin) known += {offset};" * bool(guard.offsets.any()),
        f"if (margin > {guard.cap}) margin = {guard.cap};",
        "*label = (int)best;",
        f"return {plus('known', guard.bias)} + 2 * ({sureness} >> {MARGIN_BITS});",
    )
    return [nearness, known]


UNKNOWN_WRITERS: dict[type, tuple[str, Callable[[Any, Site], str]]] = {
    Distance: ("distance", _distance)
}
