"""What a header says of a model of sequences or images, and of the functions that stream."""

from collections.abc import Callable
from textwrap import wrap
from typing import Any

STREAM_METHODS = "reset", "push", "predict_stream"


def stream_signature(source: Any, method: str) -> str:
    name, is_whole = source.name, "predict_int" in source.methods
    if method == "reset":
        return f"void {name}_reset({name}_stream *s)"
    if method == "push":
        return (
            f"int {name}_push({name}_stream *s, const {'int16_t' if is_whole else 'float'} *sample)"
        )
    output = f", {'int32_t' if is_whole else 'float'} *y" * (
        "*y" in source.signature(source.bound_method)
    )
    return f"int {name}_predict_stream(const {name}_stream *s{output})"


def _model(source: Any) -> Any:
    model = source.program.model
    return getattr(model, "estimator_", model)


def _axes(source: Any) -> dict[str, int]:
    """Return the length of each axis of a row by its name, the slowest first."""
    model = _model(source)
    shape = getattr(getattr(model, "_signals", None), "shape", source.program.row_shape)
    if len(shape) == 3:
        return dict(zip(("LINES", "COLUMNS", "CHANNELS"), shape, strict=True))
    is_transposed = "transposed" in getattr(model, "named_steps_", ())
    return dict(zip(("FRAMES", "CHANNELS")[:: -1 if is_transposed else 1], shape, strict=False))


def _hop(source: Any) -> int:
    return int(source.code.stream.framing.frame)


def signal_sizes(source: Any) -> dict[str, int]:
    sizes = {f"N_{axis}": size for axis, size in _axes(source).items()}
    return sizes | ({"HOP": _hop(source)} if "push" in source.methods else {})


def signal_lines(source: Any, quoted: Callable[[Any], str]) -> list[str]:
    """Return those of the opening comment, or none for other rows."""
    if not (axes := _axes(source)):
        return []
    name, upper = source.name, source.name.upper()
    sizes = " of ".join(f"{size} {axis.lower()}" for axis, size in axes.items())
    index = "".join(f"[{axis.lower()[:-1]}]" for axis in axes)
    text = (
        f"x has {upper}_N_FEATURES values: {sizes}, in the order of x{index}. The channels have "
        "the order and the units of training."
    )
    lines = wrap(text + " Frames of NaN at the end are padding." * (len(axes) == 2), 96)
    names = source.program.channels
    lines += [f"    channel {k}: {quoted(one)}" for k, one in enumerate(names)]
    if "push" not in source.methods:
        return lines
    gap = (
        "" if "predict_int" in source.methods else " One that is not finite starts the window anew."
    )
    notes = {
        "reset": "Empties a stream. Call it first.",
        "push": "Takes the next value of each channel. Returns 1 when a new window is ready: after "
        f"{axes['FRAMES']} samples, and then after every {_hop(source)}.{gap}",
        "predict_stream": f"What {name}_{source.bound_method} gives for the latest whole window, "
        "or -1 before there is one.",
    }
    lines.append("")
    for method, note in notes.items():
        lines += [
            f"{source.signature(method)};",
            *wrap(note, 96, initial_indent="    ", subsequent_indent="    "),
        ]
    return lines + wrap(
        f"An interrupt may call {name}_push while the main loop is in {name}_predict_stream, if "
        f"that ends within {_hop(source)} samples. Otherwise copy the stream with interrupts off, "
        "and predict from the copy. The RAM below counts one stream.",
        96,
    )
