"""C for a `Reader`: one function for a row of floats, and one for a row of int16."""

from jointfit.export.c.data import Data, plus
from jointfit.export.c.integer.expressions import block, entry, loop
from jointfit.integer.inputs import DATE_PARTS, GAP_CODE, TREND_BITS, Origins, Reader

INFINITY = "0x7F800000"


class Inputs:
    def __init__(
        self, reader: Reader, origins: Origins, data: Data, reads_all: bool, unclips: bool = False
    ) -> None:
        """If it `unclips`, each read leaves in the row what its input was before it saturated."""
        self.kept = "row->unclipped = " * unclips
        self.reader, self.origins, self.data = reader, origins, data
        self.scans = reader.scans(origins, reads_all)
        vectors = reader.vectors(origins).items()
        self.entries = {name: entry(data, f"input_{name}", one, "k") for name, one in vectors}

    def definitions(self, takes_integers: bool) -> list[str]:
        n_parts = len(DATE_PARTS) * len(self.origins.dates)
        members = "const void *x;", "int is_refused;", f"int32_t dates[{n_parts}];" * bool(n_parts)
        kept = "int32_t unclipped;" * bool(self.kept)
        types = (
            f"/* The caller's row. */\n{block('typedef struct', *members, kept)} jf_row;\n\n"
            "/* Gives input k of the first layer, which so needs no array of them. */\n"
            "typedef int32_t jf_reader(jf_row *row, unsigned k);"
        )
        return [
            types,
            self._begin(),
            self._of_plain_floats() if self.reader.is_plain(self.origins) else self._of_floats(),
            *([self._of_integers()] if takes_integers else []),
        ]

    def _begin(self) -> str:
        origins, lines = self.origins, ["row->x = x;", "row->is_refused = 0;"]
        for k in range(len(origins.dates)):
            lines.append(f"jf_calendar(dates[{k}], row->dates + {len(DATE_PARTS) * k});")
        if self.scans:
            relation = "==" if self.reader.fills_gaps else ">="
            test = f"(jf_pattern(x[j]) & 0x7FFFFFFF) {relation} {INFINITY}"
            if not origins.is_number.all():
                test = f"{entry(self.data, 'is_number', origins.is_number, 'j')} && {test}"
            lines.append(loop("j", origins.n_columns, f"if ({test}) row->is_refused = 1;"))
        dates = ", const int64_t *dates" * bool(origins.dates)
        return block(f"JOINTFIT_INLINE void jf_begin(jf_row *row, const float *x{dates})", *lines)

    def _of_plain_floats(self) -> str:
        """The same as `_of_floats`, in half the instructions."""
        most, start = int(self.reader.high[0]), 158 - int(self.reader.exponent[0])
        return block(
            "/* A float is its mantissa, with its leading 1, shifted right and rounded up. */\n"
            "JOINTFIT_CALLED int32_t jf_read(jf_row *row, unsigned k)",
            f"const uint32_t bits = jf_pattern(((const float *)row->x)[{self.entries['column']}]);",
            f"const int shift = {start} - (int)((unsigned)(bits >> 16) >> 7 & 255);",
            "const uint32_t mantissa = bits << 8 | 0x80000000;",
            block(
                f"if (shift < {33 - most.bit_length()})",
                f"if (shift == {start - 255}) row->is_refused = 1;",
                f"return bits >> 31 ? -{most} : {most};",
            ),
            "if (shift > 31) return (int32_t)bits > 0;",
            "if (bits >> 31) return -(int32_t)(mantissa >> shift);",
            "return (int32_t)((mantissa - 1) >> shift) + 1;",
        )

    def _of_floats(self) -> str:
        reader, n_columns, n_values = self.reader, self.origins.n_columns, self.reader.ends[2]
        has_gaps = reader.fills_gaps or "first_code" in self.entries
        test = "exponent == 105 && value == 0x800000" if reader.fills_gaps else "exponent == 105"
        unpacking = [
            "const uint32_t bits = jf_pattern(((const float *)row->x)[column]);",
            "exponent = (int)(bits >> 23 & 255) - 150;",
            "value = (int32_t)(bits & 0x7FFFFF);",
            "if (exponent > -150) value |= 0x800000;",
            "else exponent++;",
            f"if ({test}) row->is_refused = 1;",
            "is_gap = exponent == 105;" * has_gaps,
            "if (bits >> 31) value = -value;",
        ]
        if self.origins.dates:
            unpacking = [
                block(f"if (column < {n_columns})", *unpacking),
                block(
                    "else",
                    f"value = row->dates[column - {n_columns}];",
                    f"exponent = (column - {n_columns}) % {len(DATE_PARTS)} ? 0 : -{TREND_BITS};",
                    "is_gap = value == INT32_MIN;" * has_gaps,
                ),
            ]
        lines = [
            f"const unsigned column = (unsigned){self.entries['column']};",
            "int32_t value;",
            f"int exponent{', is_gap' * has_gaps};",
            *unpacking,
        ]
        if first := self.entries.get("first_code"):
            further = self.entries["further_codes"]
            lines += [
                f"const int32_t first = {first};",
                block(
                    "if (first)",
                    f"value = value < 0 ? 0 : {GAP_CODE + 1} + jf_scale(value, exponent);",
                    f"if (is_gap) value = {GAP_CODE};",
                    f"value = (uint32_t)(value - first) <= (uint32_t){further};",
                    "exponent = is_gap = 0;",
                ),
            ]
        if reader.width > n_values:
            lines.append(
                f"if ({f'k >= {n_values}' if n_values else 1}) return is_gap ? {reader.one} : 0;"
            )
        lines += [
            "if (is_gap) return 0;" * has_gaps,
            *self._scaled("jf_scale(value, exponent + (int){})"),
        ]
        comment = (
            "/* A float is value * 2^exponent. It is scaled by shifts, centred and clipped. */"
        )
        return block(f"{comment}\nJOINTFIT_CALLED int32_t jf_read(jf_row *row, unsigned k)", *lines)

    def _of_integers(self) -> str:
        scale = "jf_scale(value, (int){})"
        if self.reader.has_short_exponents:
            scale = "-(value * -16384 >> (14 - {}))"
            if self.entries.get("exponent", "0").isdigit():
                scale = "value * ((int32_t)1 << {})"
        lines = (
            f"int32_t value = ((const int16_t *)row->x)[{self.entries['column']}];",
            *self._scaled(scale),
        )
        return block("JOINTFIT_CALLED int32_t jf_read_int(jf_row *row, unsigned k)", *lines)

    def _scaled(self, scale: str) -> list[str]:
        """Return the lines that finish `value`. `scale` multiplies it by 2 to the power `{}`."""
        reader, entries, (n_logged, n_scaled, n_values) = (
            self.reader,
            self.entries,
            self.reader.ends,
        )
        lines = ["(void)k;"] * (reader.width == 1)
        if n_values > n_scaled:
            bounds = f"{reader.low[n_scaled]}, {reader.high[n_scaled]}"
            flag = (
                f"return jf_clip({self.kept}{scale.format(reader.exponent[n_scaled])}, {bounds});"
            )
            lines.append(f"if (k >= {n_scaled}) {flag}" if n_scaled else flag)
        if not n_scaled:
            return lines if n_values else [*lines, "return value;"]
        lines.append(f"value = {scale.format(entries['exponent'])};")
        if n_logged:
            logarithm = "jf_log2((value > 0 ? value : 0) + 1024) - 10240"
            exponent = entries["log_exponent"]
            lines.append(f"if (k < {n_logged}) value = jf_scale({logarithm}, (int){exponent});")
        offset = entries["offset"]
        centred = (
            plus("value", -int(offset)) if offset.lstrip("-").isdigit() else f"value - {offset}"
        )
        return [
            *lines,
            f"return jf_clip({self.kept}{centred}, {entries['low']}, {entries['high']});",
        ]
