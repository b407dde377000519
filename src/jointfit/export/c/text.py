"""C that counts a vocabulary's terms in UTF-8 text. It stores their hashes, not their letters."""

import re
import sys
from collections.abc import Iterable
from functools import cache

import numpy as np

from jointfit.export.c.data import Data, pack
from jointfit.export.c.function import STREAMS, Consumer, Function, Stream, Unit, writes
from jointfit.features.terms import MULTIPLIER, capitals, term_key
from jointfit.graph.operations import Node, Vocabulary

# The stack of a pass over a text: a tally, and the frames that fill it.
SCAN_BYTES = 448
DOTTED_I, SIGMA, SMALL_SIGMA, FINAL_SIGMA = 0x130, 0x3A3, 0x3C3, 0x3C2


@writes(STREAMS, "counts")
def _counts(f: Function, node: Node) -> Stream:
    """Each pass over the text counts the next few terms, so any text takes the same stack."""
    vocabulary, text = node["vocabulary"], f.unit.arguments[node.inputs[0]["position"]]
    if id(vocabulary) not in f.unit.helpers:
        name = f"jf_scan{len(f.unit.helpers)}"
        f.unit.helpers[id(vocabulary)] = name, _scanner(f.unit, name, vocabulary)
    scan, _ = f.unit.helpers[id(vocabulary)]
    column = f.data.indices(_keys(vocabulary.terms, vocabulary.key_bits)[0])
    f.scratch = SCAN_BYTES + 8 * vocabulary.ngram_range[1]

    def run(consume: Consumer) -> None:
        with f.block():
            tally = f.variable("jf_tally", "tally", "{-1, 0, {0}, {0}}")
            with f.block("do", f"while (jf_turn_page(&{tally}));"):
                f.line(f"if ({scan}({text}, &{tally})) return -1;")
                with f.loop(f"{tally}.size") as at:
                    consume(column.read(f"{tally}.term[{at}]"), f"(float){tally}.count[{at}]")

    return run


def _keys(terms: Iterable[str], bits: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the order of the terms by key, the sorted keys, and a second hash of each term."""
    keys, checks = (np.array([term_key(term, seed) for term in terms]) for seed in (0, 1))
    order = np.argsort(keys := keys % 2 ** (bits or 32), kind="stable")
    return order, keys[order], checks[order]


def _finder(data: Data, terms: Iterable[str], bits: int | None, hashes: str) -> str:
    """Return the expression of a term's place among the keys, which is -1 for any other.

    Without `bits`, all 64 bits count: one unknown term in 10**14 passes for one of 100,000.
    """
    _, keys, checks = _keys(terms, bits)
    second = "NULL" if bits else data.member(pack(checks, 32))
    first = data.member(pack(keys, bits or 32))
    return f"jf_find({first}, {second}, {len(keys)}, {bits or 32}, {hashes})"


def _is_among(data: Data, codes: np.ndarray) -> str:
    """Return the test of whether the code point `c` is one of the sorted `codes`."""
    if not len(codes):
        return "0"
    ends = np.setxor1d(codes, codes + 1)  # where each run starts, and where it has ended
    bits = int(ends[-1]).bit_length()
    return f"(jf_rank({data.member(pack(ends, bits))}, {len(ends)}, {bits}, (uint32_t)c) & 1)"


@cache
def _word_letters() -> np.ndarray:
    everything = "".join(map(chr, range(128, sys.maxunicode + 1)))
    return np.array([*map(ord, re.findall(r"\w", everything))])


@cache
def _cased_and_ignorable() -> tuple[np.ndarray, np.ndarray]:
    """Return the two classes by which `str.lower` finds a final sigma, from what it does."""

    def before_final_sigma(start: str) -> np.ndarray:
        words = (f"{start}{chr(code)}{chr(SIGMA)}" for code in range(sys.maxunicode + 1))
        return np.flatnonzero([ord(word.lower()[-1]) == FINAL_SIGMA for word in words])

    cased = before_final_sigma("")
    return cased, np.setdiff1d(before_final_sigma("A"), cased)


def _lower(f: Function, vocabulary: Vocabulary) -> None:
    """Lower `c`, as far as that can decide whether a word is known."""
    alphabet = set(map(ord, "".join([*vocabulary.terms, *vocabulary.stop_words])))
    alphabet |= set(map(ord, vocabulary.letters or ()))
    if not vocabulary.letters and alphabet & {SMALL_SIGMA, FINAL_SIGMA}:
        is_cased, is_ignorable = (_is_among(f.data, codes) for codes in _cased_and_ignorable())
        f.line("const int follows_cased = was_cased;")
        f.line(f"if (!{is_ignorable}) was_cased = {is_cased};")
        with f.block(f"if (c == {SIGMA} && follows_cased)"):
            f.line("const uint8_t *ahead = next;")
            f.line(f"do c = jf_decode(&ahead); while (c > 0 && {is_ignorable});")
            f.line(f"c = c > 0 && {is_cased} ? {SMALL_SIGMA} : {FINAL_SIGMA};")
    pairs = [pair for pair in capitals().items() if pair[0] > 127 and alphabet.intersection(pair)]
    f.line("if (c >= 65 && c <= 90) c += 32;")
    if pairs:
        bits = int(np.max(pairs)).bit_length()
        large, small = (f.data.member(pack(codes, bits)) for codes in np.array(pairs).T)
        f.line(f"else if (c > 127) c = jf_replace(c, {large}, {small}, {len(pairs)}, {bits});")


def _scanner(unit: Unit, name: str, vocabulary: Vocabulary) -> str:
    """Return a function that adds a text's terms to a tally, and is non-zero for bad UTF-8."""
    f, (shortest, longest) = Function(unit, []), vocabulary.ngram_range
    given = np.array(sorted(ord(c) for c in vocabulary.letters or () if not c.isascii()), int)
    is_letter = _is_among(f.data, given if vocabulary.letters else _word_letters())
    is_kept = f"word.letters >= {vocabulary.shortest_word}"
    if vocabulary.stop_words:
        is_kept += f" && {_finder(f.data, vocabulary.stop_words, None, 'last')} < 0"
    f.line('const uint8_t *next = (const uint8_t *)(text ? text : "");')
    f.line(f"uint32_t grams[{longest}][2] = {{{{0}}}}; /* of the n-grams that end here */")
    f.line("int n_words = 0, was_cased = 0;")
    f.line("jf_word word = jf_new_word();")
    f.line("(void)was_cased;")
    with f.block("for (;;)"):
        f.line("uint32_t last[2];")
        f.line("int32_t c = jf_decode(&next);")
        f.line("if (c < 0) return -1;")
        # Python lowers a dotted capital I to an i and a combining dot, which is no letter.
        splits = vocabulary.lowercase and not vocabulary.letters
        f.line(f"const int ends_word = {f'c == {DOTTED_I}' if splits else 0};")
        if vocabulary.lowercase:
            _lower(f, vocabulary)
        with f.block(f"if (c < 128 ? jf_is_ascii_letter(c) : {is_letter})"):
            f.line("jf_add_letter(&word, c);")
            f.line("if (!ends_word) continue;")
        f.line("jf_hash(&word, last);")
        with f.block(f"if ({is_kept})"):
            f.line(f"if (n_words < {longest}) n_words++;")
            with f.block("for (int n = n_words - 1; n >= 0; n--)"):
                with f.block("for (int k = 0; k < 2; k++)"):
                    before = (
                        f"(n > 0 ? grams[n - 1][k] * {MULTIPLIER}u : 0u) + " if longest > 1 else ""
                    )
                    f.line(f"grams[n][k] = {before}last[k];")
                place = _finder(f.data, vocabulary.terms, vocabulary.key_bits, "grams[n]")
                f.line(f"if (n >= {shortest - 1}) jf_count(tally, {place});")
        f.line("if (c == 0) return 0;")
        f.line("word = jf_new_word();")
    return "\n".join(
        [f"static inline int {name}(const char *text, jf_tally *tally) {{", *f.lines, "}"]
    )
