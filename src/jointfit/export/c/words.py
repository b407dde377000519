"""C for pooled windows and sparse codes."""

from contextlib import ExitStack
from functools import partial, reduce
from math import prod

import numpy as np

from jointfit.export.c.data import flat
from jointfit.export.c.function import ARRAYS, ELEMENTS, Element, Function, writes
from jointfit.export.c.rewrites import for_c
from jointfit.graph import operations as graph
from jointfit.graph.operations import Node

MOST_SWEEPS = 10_000
# Coordinate descent ends when no code moves by more than this share of the largest.
LEAST_MOVE = "3e-7f"


def _index(places: list[str], sizes: tuple[int, ...]) -> str:
    """Return the position in C order of the entry at `places`."""
    pairs = zip(places, sizes, strict=True)
    return reduce(lambda at, pair: flat(at, *pair), pairs, "0")


@writes(ELEMENTS, "places")
def _places(f: Function, node: Node) -> Element:
    shape, axis = node["shape"], node["axis"]
    return lambda at: f"(float)({at} / {prod(shape[axis + 1 :])} % {shape[axis]})"


@writes(ARRAYS, "sliding")
def _sliding(f: Function, node: Node) -> str:
    """Both the starts and the offsets are evenly spaced."""
    (codes,), starts, offsets = (
        graph.rewritten([node["codes"]], for_c),
        node["starts"],
        node["offsets"],
    )
    x, out = f.array(node.inputs[0]), f.zeros(node.width)
    step, spacing = (int(np.diff(one)[0]) if len(one) > 1 else 1 for one in (starts, offsets))
    with f.loop(len(starts)) as at:
        window = f.variable("const float *const", "v", f"{x} + {starts[0]} + {at} * {step}")
        if spacing > 1:
            source, window = window, f.zeros(len(offsets))
            with f.loop(len(offsets)) as j:
                f.line(f"{window}[{j}] = {source}[{j} * {spacing}];")
        first = "0" if node["adds"] else at
        with f.within(codes, "window", window):
            f.stream(codes)(
                lambda j, value: f.line(f"{out}[{flat(first, j, codes.width)}] += {value};")
            )
    return out


@writes(ARRAYS, "pooled")
def _pooled(f: Function, node: Node) -> str:
    """One window is on the stack at a time."""
    windows, how, n_means = node["windows"], node["how"], node["n_means"]
    (codes,), (x, mean, scale, *extents) = graph.rewritten([node["codes"]], for_c), node.inputs
    read, read_mean, read_scale = f.element(x), f.element(mean), f.element(scale)
    counts = []
    for extent, size, stride in zip(extents, windows.window, windows.stride, strict=True):
        spare = f.variable("const int32_t", "spare", f"(int32_t){f.element(extent)('0')} - {size}")
        counts.append(
            f.variable("const int32_t", "count", f"{spare} > 0 ? {spare} / {stride} + 1 : 1")
        )
    out, seen = f.zeros(node.width), f.zeros(prod(windows.regions))
    with ExitStack() as loops:
        places = [*map(loops.enter_context, map(f.loop, counts, windows.positions))]
        parts = zip(places, windows.regions, counts, strict=True)
        regions = [f"({at} * {size} / {count})" if size > 1 else "0" for at, size, count in parts]
        region = _index(regions, windows.regions)
        window, sizes = f.zeros(windows.width), (*windows.window, windows.shape[-1])
        with ExitStack() as inner:
            *offsets, channel = (inner.enter_context(f.loop(size)) for size in sizes)
            steps = zip(places, windows.stride, offsets, strict=True)
            frame = [f"({at} * {stride} + {offset})" for at, stride, offset in steps]
            value = f.variable(
                "const float", "value", read(_index([*frame, channel], windows.shape))
            )
            f.line(
                f"if (!jf_is_nan({value})) {window}[{_index([*offsets, channel], sizes)}] = "
                f"({value} - {read_mean(channel)}) / {read_scale(channel)};"
            )

        def add(at: str, value: str) -> None:
            total = f"{out}[{flat(region, at, codes.width)}]"
            if n_means < codes.width:
                value = f.variable("const float", "code", value)
                f.line(f"if ({at} < {n_means}) {total} += {value}; else" * bool(n_means))
                f.line(f"if ({seen}[{region}] == 0.0f || {value} > {total}) {total} = {value};")
            else:
                f.line(f"{total} += {value};")

        with f.within(codes, "window", window):
            f.stream(codes, dense=n_means < codes.width)(add)
        f.line(f"{seen}[{region}] += 1.0f;")
    if n_means:
        with f.loop(node.width) as at:
            average = f"{out}[{at}] / jf_max({seen}[{at} / {codes.width}], 1.0f)"
            f.line(f"if ({at} % {codes.width} < {n_means})" * (n_means < codes.width))
            f.line(f"{out}[{at}] = {f'sqrtf({average})' if how == 'root' else average};")
    return out


@writes(ARRAYS, "lasso")
def _lasso(f: Function, node: Node) -> str:
    """Coordinate descent on the residual, which needs no Gram matrix in flash or on the stack."""
    (x, alpha), words = node.inputs, partial(f.data.called("words").entry, node["words"])
    penalty, stream = f.element(alpha)("0"), f.stream(x)
    residual, codes = f.zeros(x.width), f.zeros(node.width)
    stream(lambda at, value: f.line(f"{residual}[{at}] = {value};"))
    with f.loop(MOST_SWEEPS):
        moved, largest = f.variable("float", "moved", "0.0f"), f.variable("float", "top", "0.0f")
        with f.loop(node.width) as word:
            pull, norm = f.variable("float", "pull", "0.0f"), f.variable("float", "norm", "1e-30f")
            with f.loop(x.width) as at:
                entry = f.variable("const float", "entry", words(word, at))
                f.line(f"{pull} += {entry} * {residual}[{at}]; {norm} += {entry} * {entry};")
            code = f"{codes}[{word}]"
            step = f.variable(
                "const float", "step", f"jf_max(({pull} - {penalty}) / {norm}, -{code})"
            )
            with f.block(f"if ({step} != 0.0f)"):
                with f.loop(x.width) as at:
                    f.line(f"{residual}[{at}] -= {step} * {words(word, at)};")
                f.line(f"{code} += {step}; {moved} = jf_max({moved}, fabsf({step}));")
            f.line(f"{largest} = jf_max({largest}, {code});")
        f.line(f"if ({moved} <= {LEAST_MOVE} * {largest}) break;")
    return codes
