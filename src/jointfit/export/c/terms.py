"""C for jointfit's own tokeniser. It reads a text once, and sets a bit for each term."""

from importlib.resources import files
from string import Template

from jointfit.export.c.data import Data, pack
from jointfit.export.c.function import ARRAYS, STREAMS, Consumer, Function, Stream, writes
from jointfit.graph.operations import Node
from jointfit.text import packed
from jointfit.text.alphabet import ACCENT, RANGES, SPACE, SYMBOL
from jointfit.text.trie import Trie


@writes(ARRAYS, "term_flags")
def _term_flags(f: Function, node: Node) -> str:
    trie, text = node["trie"], f.unit.arguments[node.inputs[0]["position"]]
    flags, n_bytes, helpers = f.name("flags"), -(-node.width // 8), f.unit.helpers
    if id(trie) not in helpers:
        helpers.setdefault("kinds", ("jf_kind", kind_function()))
        name = f"text_{len(helpers)}"
        helpers[id(trie)] = f"jf_{name}_scan", scanner(f.data, name, trie)
    f.line(f"uint8_t {flags}[{n_bytes}] = {{0}};")
    f.line(f"const int32_t {flags}_set = {helpers[id(trie)][0]}({text}, {flags});")
    f.line(f"if ({flags}_set < 0) return -1;")
    return flags


@writes(STREAMS, "terms")
def _terms(f: Function, node: Node) -> Stream:
    flags = f.array(node.inputs[0])
    value = f.variable("const float", "value", f"1.0f / sqrtf((float)({flags}_set + !{flags}_set))")

    def run(consume: Consumer) -> None:
        with f.loop(node.width) as at, f.block(f"if ({flags}[{at} >> 3] >> ({at} & 7) & 1)"):
            consume(at, value)

    return run


def scanner(data: Data, name: str, trie: Trie) -> str:
    """Return the definitions that end with `jf_NAME_scan`. They call the `kind_function`."""
    layouts = packed.layouts(trie.size)
    values = {"name": name, "most_matches": trie.most_matches(), "block": packed.BLOCK}
    for table, entries in packed.tables(trie).items():
        length, bits = layouts[table]
        values |= {f"{table}_length": length, f"{table}_bits": bits, table: "(const uint8_t *)0"}
        if length:
            values[table] = data.named(
                f"{name}_{table}", pack(entries, bits), f"{length} of {bits} bits"
            )
    return Template(files(__package__).joinpath("terms.h").read_text()).substitute(values).strip()


def with_text_routines(runtime: str) -> str:
    return f"{runtime}\n{files(__package__).joinpath('text.h').read_text()}"


def kind_function() -> str:
    runs = sorted((*run, kind) for kind in (SPACE, SYMBOL, ACCENT) for run in RANGES[kind])
    names = {SPACE: "jf_kind_space", SYMBOL: "jf_kind_symbol", ACCENT: "jf_kind_accent"}
    lines = [
        "enum { jf_kind_letter, jf_kind_space, jf_kind_symbol, jf_kind_accent };",
        "",
        "/* Spaces end words, each symbol is a word, and an accent joins what is before it. */",
        "JOINTFIT_CALLED int jf_kind(int32_t code) {",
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
