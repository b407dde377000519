"""C for a `SignalReader`. A whole row goes through the same stream as single samples do."""

from math import prod

import numpy as np

from jointfit.export.c.data import Data, plus
from jointfit.export.c.integer.expressions import block, entry, loop
from jointfit.export.c.integer.inputs import INFINITY
from jointfit.export.c.integer.layers import WRITERS, Site
from jointfit.integer.signals import RECIPROCAL_BITS, TAP_ZERO, SignalReader


class WindowSite(Site):
    """That of a layer that reads a window where it lies among the frames."""

    def input(self, at: str) -> str:
        return f"jf_in_window(frames, first, size, {at})"

    def function(
        self, comment: str, *lines: str, in_place: bool = False, out: str = "int32_t"
    ) -> str:
        source = "const int8_t *frames, unsigned first, unsigned size"
        opening = f"JOINTFIT_CALLED void jf_{self.name}({source}, {out} *out)"
        return f"/* {comment} */\n{block(opening, *lines)}"


class Signals:
    """The state's `type`, and the `definitions` that `Inputs` has for a row of numbers."""

    def __init__(self, reader: SignalReader, data: Data) -> None:
        self.reader, self.data, self.framing = reader, data, reader.frames.framing
        self.ring = (self.framing.n_frames + 1) * self.framing.width

    @property
    def type(self) -> str:
        framing = self.framing
        history = (
            f"int16_t history[{framing.length * framing.n_channels}]; /* what a filter reads */"
        )
        members = (
            f"int32_t sums[{framing.width}]; /* of the frame that is under way */",
            history * bool(framing.n_filters),
            "int16_t n_taken, n_held; /* its samples so far, and those in the history */",
            "uint16_t n_frames;",
            "volatile uint16_t next; /* where the next frame goes */",
            "volatile uint8_t is_full;",
            f"int8_t frames[{self.ring}]; /* a ring of {framing.n_frames}, and one to spare */",
        )
        return f"{block('typedef struct', *members)} jf_stream;"

    def definitions(self) -> list[str]:
        reader = self.reader
        row = block("typedef struct", f"int16_t pooled[{reader.width}];", "int is_refused;")
        parts = [
            "" if reader.streams else self.type,
            f"{row} jf_row;\n\n/* Gives input k of the first layer. */\n"
            "typedef int32_t jf_reader(jf_row *row, unsigned k);",
            "JOINTFIT_CALLED int32_t jf_read(jf_row *row, unsigned k) { return row->pooled[k]; }",
            self._restart(),
            self._filter() if self.framing.n_filters else "",
            WRITERS[type(reader.rescale)][1](reader.rescale, Site(self.data, "frame", False)),
            self._advance(),
            self._take_floats(),
            *self._units(),
            self._pool(),
            self._begin(),
        ]
        if reader.takes_integers:
            alias = "JOINTFIT_CALLED int32_t jf_read_int(jf_row *row, unsigned k) {"
            parts += [
                f"{alias} return row->pooled[k]; }}",
                self._take_integers(),
                self._begin_int(),
            ]
        return [part for part in parts if part]

    def stream_bodies(self, answer: list[str]) -> dict[str, list[str]]:
        """`answer` is the body of the function that a budget binds."""
        latest = "\n".join(self.latest())
        return {
            "reset": self.reset(),
            "push": self.push(),
            "predict_stream": [latest if line.startswith("jf_begin") else line for line in answer],
        }

    def reset(self) -> list[str]:
        return ["s->next = 0;", "jf_restart(s);"]

    def push(self) -> list[str]:
        if self.reader.takes_integers:
            return ["return jf_take_int(s, sample, 1);"]
        is_gap = f"(jf_pattern(sample[c]) & 0x7FFFFFFF) >= {INFINITY}"
        return [
            loop("c", self.framing.n_channels, f"if ({is_gap}) return jf_restart(s), 0;"),
            "return jf_take(s, sample, 1);",
        ]

    def latest(self) -> list[str]:
        """Return the lines that fill a `row` from the latest window of a stream `s`."""
        pool = f"jf_pool(s, {self.framing.n_frames}, &row);"
        return ["if (!s->is_full) return -1;", "row.is_refused = 0;", pool]

    def _restart(self) -> str:
        return block(
            "JOINTFIT_CALLED void jf_restart(jf_stream *s)",
            "s->is_full = 0;",
            f"s->n_taken = {-self.framing.skipped};",
            "s->n_held = 0;",
            "s->n_frames = 0;",
            f"jf_clear(int32_t, s->sums, {self.framing.width});",
        )

    def _filter(self) -> str:
        framing, frames = self.framing, self.reader.frames
        shape = f"{framing.n_filters} x {framing.n_taps}, each plus {TAP_ZERO}"
        taps = self.data.named("taps", (frames.taps.T.ravel() + TAP_ZERO).astype(np.uint8), shape)
        size, moved = (count * framing.n_channels for count in (framing.length, framing.stride))

        step = framing.n_copies
        product = block(
            "/* In a function of its own, this loop keeps all that it needs in registers. */\n"
            "JOINTFIT_CALLED int32_t jf_taps(const uint8_t *tap, const int16_t *x, int32_t sum)",
            f"const uint8_t *const last = tap + {framing.n_taps - 1};",
            block(
                f"for (;; tap++, x += {step})",
                "sum += jf_times(*x, JOINTFIT_UINT8(*tap));",
                "if (tap == last) return sum;",
            ),
        )
        each_filter = loop(
            "k",
            framing.n_filters,
            "const int32_t output = jf_taps(tap, s->history + c, -middle);",
            f"*sum++ += (output < 0 ? -output : output) >> {frames.shift};",
            also=f"tap += {framing.n_taps}",
        )
        each_copy = loop(
            "c",
            framing.n_copies,
            f"const uint8_t *tap = {taps};",
            "int32_t middle = 0;",
            f"for (unsigned j = c; j < {size}; j += {step}) middle += s->history[j];",
            f"middle *= {TAP_ZERO};",
            each_filter,
        )
        shifting = f"((volatile int16_t *)s->history)[j] = s->history[j + {moved}];"
        return block(
            f"{product}\n\n"
            "/* Adds the size of each filter's output to its sum, and moves the history on. */\n"
            "JOINTFIT_CALLED void jf_filter(jf_stream *s)",
            "int32_t *sum = s->sums;",
            each_copy,
            loop("j", size - moved, shifting) * (size > moved),
            f"s->n_held = {framing.length - framing.stride};",
        )

    def _advance(self) -> str:
        framing = self.framing
        floor = entry(self.data, "floors", self.reader.frames.floor, "j") if framing.n_logs else ""
        return block(
            "/* Counts a sample. If it ends a frame, that joins the ring. */\n"
            "JOINTFIT_CALLED int jf_advance(jf_stream *s)",
            "unsigned at;",
            "if (s->n_taken++ < 0) return 0;" if framing.skipped else "s->n_taken++;",
            f"if (++s->n_held == {framing.length}) jf_filter(s);" * bool(floor),
            f"if (s->n_taken < {framing.frame}) return 0;",
            "s->n_taken = s->n_held = 0;",
            loop("j", framing.n_logs, f"s->sums[j] = jf_fine_log2(s->sums[j] + {floor});")
            * bool(floor),
            "jf_frame(s->sums);",
            "at = s->next;",
            loop("j", framing.width, "s->frames[at++] = (int8_t)s->sums[j];", "s->sums[j] = 0;"),
            "s->next = (uint16_t)(at < sizeof s->frames ? at : 0);",
            f"if (!s->is_full) s->is_full = ++s->n_frames == {framing.n_frames};",
            "return s->is_full;",
        )

    def _taking(self, name: str, kind: str, *lines: str) -> str:
        """Return the function that takes a sample, each `value` of which the lines work out."""
        framing = self.framing
        held = f"s->history[s->n_held * {framing.n_channels} + (int)c] = (int16_t)value;"
        held = f"if (s->n_held >= 0) {held}" if framing.stride > framing.length else held
        each = (
            *lines,
            f"s->sums[{plus('c', framing.n_logs)}] += value;",
            held * bool(framing.n_filters),
        )
        taking = loop("c", framing.n_channels, *each)
        return block(
            f"JOINTFIT_CALLED int jf_{name}(jf_stream *s, const {kind} *x, unsigned step)",
            block("if (s->n_taken >= 0)", taking) if framing.skipped else taking,
            "return jf_advance(s);",
        )

    def _scaled(self, exponent: str = "") -> str:
        samples = self.reader.samples
        own, offset = (
            entry(self.data, f"sample_{name}s", getattr(samples, name), "c")
            for name in ("exponent", "offset")
        )
        value = f"jf_scale(value, {exponent}(int){own})" + f" - {offset}" * (offset != "0")
        return f"jf_clip({value}, {-samples.limit - 1}, {samples.limit})"

    def _take_integers(self) -> str:
        scaling = "" if self.reader.samples.is_plain else f"value = {self._scaled()};"
        return self._taking("take_int", "int16_t", "int32_t value = x[c * step];", scaling)

    def _take_floats(self) -> str:
        fill = entry(self.data, "sample_means", self.reader.samples.fill, "c")
        return (
            "/* A float is value * 2^exponent. NaN stands for its channel's mean. */\n"
            + self._taking(
                "take",
                "float",
                "const uint32_t bits = jf_pattern(x[c * step]);",
                "int exponent = (int)(bits >> 23 & 255) - 150;",
                "int32_t value = (int32_t)(bits & 0x7FFFFF);",
                "if (exponent > -150) value |= 0x800000;",
                "else exponent++;",
                "if (bits >> 31) value = -value;",
                f"value = exponent == 105 ? {fill} : {self._scaled('exponent + ')};",
            )
        )

    def _units(self) -> list[str]:
        offset = entry(self.data, "window_offsets", self.reader.windows.places[1], "k")
        parts = [
            block(
                "/* Value k of the window that begins at `first` in the ring, and has `size`. */\n"
                "JOINTFIT_INLINE int32_t jf_in_window(const int8_t *frames, unsigned first, "
                "unsigned size, unsigned k)",
                f"unsigned at = first + (unsigned){offset};",
                f"if (at >= {self.ring}) at -= {self.ring};",
                "return k < size ? frames[at] : 0;",
            )
        ]
        for k, layer in enumerate(self.reader.layers):
            site = (Site if k else WindowSite)(self.data, f"units_{k + 1}", False)
            parts.append(WRITERS[type(layer)][1](layer, site))
        return parts

    def _window(self) -> list[str]:
        """Return the lines that add the window at p and q to its region."""
        reader, windows, ring = self.reader, self.reader.windows, self.ring
        n_units, n_means = reader.n_units, reader.n_means
        steps = (prod(windows.shape[k + 1 :]) * step for k, step in enumerate(windows.stride))
        moves = "".join(f" + {at} * {step}" for at, step in zip("pq", steps, strict=False))
        units = ["jf_units_1(s->frames, first, size, units);", "jf_units_2(units);"]
        if not reader.layers:
            units = [loop("j", n_units, "units[j] = jf_in_window(s->frames, first, size, j);")]
        higher = "if (!count || units[j] > out[j]) out[j] = (int16_t)units[j];"
        maxima = block(f"for (unsigned j = {n_means}; j < {n_units}; j++)", higher)
        return [
            f"unsigned first = oldest{moves};",
            f"if (first >= {ring}) first -= {ring};",
            *units,
            loop("j", n_means, "sums[j] += units[j];") * bool(n_means),
            maxima * (n_means < n_units),
            "count++;",
        ]

    def _pool(self) -> str:
        """Window p of n along an axis is in region ``p * regions // n``."""
        reader, windows, body = self.reader, self.reader.windows, self._window()
        n_units, n_means = reader.n_units, reader.n_means
        counts = ("n_windows",) if reader.fills_gaps else windows.positions
        axes = [*zip("pq", windows.regions, counts, strict=False)][::-1]
        for at, *_ in axes:
            body = [block(f"for (unsigned {at} = {at}_start; {at} < {at}_end; {at}++)", *body)]
        mean = f"out[j] = (int16_t)(jf_times(sums[j], reciprocal) >> {RECIPROCAL_BITS});"
        body = [
            "unsigned count = 0;",
            f"jf_clear(int32_t, sums, {n_means});" * bool(n_means),
            f"jf_clear(int16_t, out, {n_units});",
            *body,
            "const uint32_t reciprocal = jf_reciprocal(count);" * bool(n_means),
            loop("j", n_means, mean) * bool(n_means),
            f"out += {n_units};",
        ]
        for at, n_regions, count in axes:
            region, end = f"{at}_region", f"{at}_end"
            is_short = f"(uint32_t){end} * {n_regions} < (uint32_t){region} * {count}"
            opening = f"for (unsigned {region} = 1, {end} = 0; {region} <= {n_regions}; {region}++)"
            bounds = f"const unsigned {at}_start = {end};", f"while ({is_short}) {end}++;"
            body = [block(opening, *bounds, *body)]
        fits = f"n_windows * {windows.stride[0]} + {windows.window[0]} <= n_frames"
        return block(
            "/* The units on each window of the latest frames, pooled in each region. */\n"
            "JOINTFIT_CALLED void jf_pool(const jf_stream *s, unsigned n_frames, jf_row *row)",
            f"const unsigned size = n_frames * {self.framing.width};",
            f"int32_t units[{n_units}]{f', sums[{n_means}]' * bool(n_means)};",
            "int16_t *out = row->pooled;",
            f"unsigned oldest{', n_windows = 1' * reader.fills_gaps};",
            "do oldest = s->next; /* an interrupt may come between its two bytes */",
            "while (oldest != s->next);",
            f"oldest = oldest < size ? oldest + {self.ring} - size : oldest - size;",
            f"while ({fits}) n_windows++;" * reader.fills_gaps,
            *body,
        )

    def _pushing(self, take: str, count: int | str) -> list[str]:
        n_samples, n_channels = self.framing.shape
        row = f"x + t, {n_samples}" if self.reader.is_transposed else f"x + t * {n_channels}, 1"
        return [
            "s.next = 0;",
            "jf_restart(&s);",
            loop("t", count, f"jf_{take}(&s, {row});"),
            "jf_pool(&s, s.n_frames, row);",
        ]

    def _begin_int(self) -> str:
        opening = "JOINTFIT_INLINE void jf_begin_int(jf_row *row, const int16_t *x)"
        return block(opening, "jf_stream s;", *self._pushing("take_int", self.framing.shape[0]))

    def _begin(self) -> str:
        framing, (n_samples, n_channels) = self.framing, self.framing.shape
        least, read = (
            (1, framing.skipped + framing.frame) if self.reader.fills_gaps else [n_samples] * 2
        )
        at = f"t + c * {n_samples}" if self.reader.is_transposed else f"t * {n_channels} + c"
        scan = loop(
            "c",
            n_channels,
            f"const uint32_t bits = jf_pattern(x[{at}]) & 0x7FFFFFFF;",
            f"const int is_gap = bits > {INFINITY};",
            "if (!c && length == t && !is_gap) length++;",
            f"if (bits == {INFINITY} || is_gap != (t >= length)) row->is_refused = 1;",
        )
        return block(
            "/* NaN must be whole samples at the end. The first frame is always read. */\n"
            "JOINTFIT_CALLED void jf_begin(jf_row *row, const float *x)",
            "jf_stream s;",
            "unsigned length = 0;",
            "row->is_refused = 0;",
            loop("t", n_samples, scan),
            f"if (length < {least}) row->is_refused = 1;",
            f"if (length < {read}) length = {read};",
            *self._pushing("take", "length"),
        )
