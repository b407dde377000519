"""C for jointfit's own tokeniser. It reads a text once, and sets a bit for each term."""

from importlib.resources import files
from string import Template

from jointfit.export.c.data import pack
from jointfit.export.c.function import ARRAYS, STREAMS, Consumer, Function, Stream, Unit, writes
from jointfit.graph.operations import Node
from jointfit.text import packed
from jointfit.text.alphabet import ACCENT, RANGES, SPACE, SYMBOL
from jointfit.text.trie import Trie

# The frames of the scanner and of what it calls, beside its matches.
SCAN_BYTES = 160


@writes(ARRAYS, "term_flags")
def _term_flags(f: Function, node: Node) -> str:
    trie, text = node["trie"], f.unit.arguments[node.inputs[0]["position"]]
    flags, n_bytes = f.name("flags"), -(-node.width // 8)
    f.line(f"uint8_t {flags}[{n_bytes}] = {{0}};")
    f.line(f"const int32_t {flags}_set = {scanner(f.unit, trie)}({text}, {flags});")
    f.line(f"if ({flags}_set < 0) return -1;")
    f.stack += n_bytes
    f.scratch = max(f.scratch, SCAN_BYTES + 8 * trie.most_matches())
    return flags


@writes(STREAMS, "terms")
def _terms(f: Function, node: Node) -> Stream:
    flags = f.array(node.inputs[0])
    value = f.variable("const float", "value", f"1.0f / sqrtf((float)({flags}_set + !{flags}_set))")

    def run(consume: Consumer) -> None:
        with f.loop(node.width) as at, f.block(f"if ({flags}[{at} >> 3] >> ({at} & 7) & 1)"):
            consume(at, value)

    return run


def scanner(unit: Unit, trie: Trie) -> str:
    """Return the name of the function that flags a text's terms, and write it if it is new."""
    if "kinds" not in unit.helpers:
        unit.helpers["kinds"] = "jf_kind", _kind_function()
    if id(trie) not in unit.helpers:
        name, layouts = f"jf_text{len(unit.helpers)}", packed.layouts(trie.size)
        values: dict[str, object] = {"name": name, "most_matches": trie.most_matches()}
        for table, entries in packed.tables(trie).items():
            length, bits = layouts[table]
            # An empty table is never read, so any other may stand for it.
            values[table] = unit.data.member(pack(entries, bits)) if length else values["codes"]
            values |= {f"{table}_length": length, f"{table}_bits": bits}
        values["index"] = "uint16_t" if len(trie.labels) < 2**15 else "uint32_t"
        code = Template(files(__package__).joinpath("terms.h").read_text())
        unit.helpers[id(trie)] = f"{name}_scan", code.substitute(values, block=packed.BLOCK).strip()
    return unit.helpers[id(trie)][0]


def _kind_function() -> str:
    runs = sorted((*run, kind) for kind in (SPACE, SYMBOL, ACCENT) for run in RANGES[kind])
    names = {SPACE: "jf_kind_space", SYMBOL: "jf_kind_symbol", ACCENT: "jf_kind_accent"}
    lines = [
        "enum { jf_kind_letter, jf_kind_space, jf_kind_symbol, jf_kind_accent };",
        "",
        "/* Spaces end words, each symbol is a word, and an accent joins what is before it. */",
        "static inline int jf_kind(int32_t code) {",
        "    const uint16_t c = (uint16_t)code;",
    ]
    for first, last, kind in runs:
        if first > 0xFFFF:
            is_in = f"code >= {first:#x} && code <= {last:#x}"
            lines.insert(
                5, f"    if (code > 0xffff) return {is_in} ? {names[kind]} : jf_kind_letter;"
            )
            continue
        lines += [f"    if (c < {first:#x}u) return jf_kind_letter;"] * (first > 0)
        lines.append(f"    if (c <= {last:#x}u) return {names[kind]};")
    return "\n".join([*lines, "    return jf_kind_letter;", "}"])
