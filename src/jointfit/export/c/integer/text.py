"""C for a `TextReader`, and for the `TermSums` after it."""

from collections.abc import Callable
from typing import Any

from jointfit.export.c.data import Data
from jointfit.export.c.integer.expressions import block, loop
from jointfit.export.c.integer.layers import Site
from jointfit.export.c.terms import kind_function, scanner
from jointfit.integer.text import GAIN_BITS, TermSums, TextReader

READER = """/* A bit for each term, how many are set, and 2^{bits} over the root of that. */
typedef struct {{ uint8_t flags[{n_flags}]; int32_t found, gain; int is_refused; }} jf_row;

/* Gives input k of the first layer. */
typedef int32_t jf_reader(jf_row *row, unsigned k);

JOINTFIT_CALLED int32_t jf_read(jf_row *row, unsigned k) {{
    return row->flags[k >> 3] >> (k & 7) & 1 ? row->gain : 0;
}}

JOINTFIT_CALLED void jf_begin(jf_row *row, const char *text) {{
    jf_clear(uint8_t, row->flags, {n_flags});
    row->found = jf_text_scan(text, row->flags);
    row->is_refused = row->found < 0;
    row->gain = row->found > 0 ? jf_inverse_root((uint32_t)row->found, {bits}) : 0;
}}"""


def text_inputs(reader: TextReader, data: Data) -> list[str]:
    """Return what `Inputs.definitions` does for a row of numbers."""
    own = READER.format(bits=GAIN_BITS, n_flags=-(-reader.width // 8))
    return [kind_function(), scanner(data, "text", reader.trie), own]


def _term_sums(layer: TermSums, site: Site) -> str:
    (n_terms, width), weights = layer.codes.shape, site.matrix("weights", layer.codes, layer.bits)
    (start, onward, code), stride = weights.in_turn("at"), weights.stride * width
    return site.function(
        f"The summed weights of a text's terms, times its gain. Each is 2 * code - {layer.zero}.",
        f"const int32_t middle = jf_times(row->found, {layer.zero});",
        f"{weights.position} first = 0;",
        "(void)read;",
        f"jf_clear(int32_t, out, {width});",
        loop(
            "k",
            -(-n_terms // 8),
            f"{weights.position} at = first;",
            block(
                f"for (unsigned flags = row->flags[k]; flags; flags >>= 1, at += {stride})",
                "if (!(flags & 1)) continue;",
                start,
                loop("j", width, onward, f"out[j] += (int32_t){code};"),
            ),
            also=f"first += {8 * stride}",
        ),
        loop("j", width, "out[j] = jf_times(2 * out[j] - middle, (uint32_t)row->gain);"),
    )


TEXT_WRITERS: dict[type, tuple[str, Callable[[Any, Site], str]]] = {TermSums: ("terms", _term_sums)}
