"""C that counts a vocabulary's terms in UTF-8 text. It stores their hashes, not their letters."""

import re
import sys
from functools import cache

import numpy as np

from jointfit.export.c.data import Data, pack
from jointfit.export.c.estimate import TEXT_BYTES
from jointfit.export.c.function import STREAMS, Consumer, Function, Stream, Unit, writes
from jointfit.features.hashed_terms import MULTIPLIER, capitals, term_key
from jointfit.graph.operations import Node, Vocabulary
from jointfit.text.alphabet import DOT_ABOVE

PAGE_TERMS = 32  # of a jf_tally
# The stack of a pass over a text: a tally, and the frames that fill it.
SCAN_BYTES = 448
DOTTED_I, SIGMA, SMALL_SIGMA, FINAL_SIGMA = 0x130, 0x3A3, 0x3C3, 0x3C2


@writes(STREAMS, "counts")
def _counts(f: Function, node: Node) -> Stream:
    """Each pass over the text counts the next few terms, so any text takes the same stack."""
    vocabulary, text = node["vocabulary"], f.unit.arguments[node.inputs[0]["position"]]
    if id(vocabulary) not in f.unit.helpers:
        name = f"jf_scan{len(f.unit.helpers)}"
        scanner = _word_scanner if vocabulary.analyzer == "word" else _character_scanner
        f.unit.helpers[id(vocabulary)] = name, scanner(f.unit, name, vocabulary)
    scan, _ = f.unit.helpers[id(vocabulary)]
    column = f.data.called("term_columns").indices(_keys(vocabulary)[0])
    least, most = vocabulary.ngram_range
    f.scratch = SCAN_BYTES + 8 * most
    n_starts = TEXT_BYTES // 2 if vocabulary.analyzer == "word" else TEXT_BYTES
    n_pages = min(node.width, n_starts * (most - least + 1)) // PAGE_TERMS + 1

    def run(consume: Consumer) -> None:
        with f.block():
            tally = f.variable("jf_tally", "tally", "{-1, 0, {0}, {0}}")
            with f.block(
                f"do /* at most {n_pages} turns on {TEXT_BYTES} bytes */",
                f"while (jf_turn_page(&{tally}));",
            ):
                f.line(f"if ({scan}({text}, &{tally})) return -1;")
                with f.loop(f"{tally}.size", min(node.width, PAGE_TERMS)) as at:
                    consume(column.read(f"{tally}.term[{at}]"), f"(float){tally}.count[{at}]")

    return run


def _keys(vocabulary: Vocabulary) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the order of the terms by key, the sorted keys, and a second hash of each term."""
    keys, checks = (
        np.array([term_key(term, seed, vocabulary.analyzer) for term in vocabulary.terms])
        for seed in (0, 1)
    )
    order = np.argsort(keys := keys % 2 ** (vocabulary.key_bits or 32), kind="stable")
    return order, keys[order], checks[order]


def _finder(data: Data, vocabulary: Vocabulary, hashes: str) -> str:
    """Return the expression of a term's place among the keys, which is -1 for any other.

    Without `key_bits`, all 64 bits count: one unknown term in 10**14 passes for one of 100,000.
    """
    (_, keys, checks), bits = _keys(vocabulary), vocabulary.key_bits
    second = "NULL" if bits else data.called("term_checks").member(pack(checks, 32))
    first = data.called("term_keys").member(pack(keys, bits or 32))
    return f"jf_find({first}, {second}, {len(keys)}, {bits or 32}, {hashes})"


def _is_among(data: Data, codes: np.ndarray) -> str:
    """Return the test of whether the code point `c` is one of the sorted `codes`."""
    if not len(codes):
        return "0"
    ends = np.setxor1d(codes, codes + 1)  # where each run starts, and where it has ended
    bits = int(ends[-1]).bit_length()
    runs = data.called("character_runs").member(pack(ends, bits))
    return f"(jf_rank({runs}, {len(ends)}, {bits}, (uint32_t)c) & 1)"


@cache
def _word_letters() -> np.ndarray:
    everything = "".join(map(chr, range(128, sys.maxunicode + 1)))
    return np.array([*map(ord, re.findall(r"\w", everything))])


@cache
def _spaces() -> np.ndarray:
    return np.flatnonzero([chr(code).isspace() for code in range(0x3001)])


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
        large, small = (
            f.data.called(stem).member(pack(codes, bits))
            for stem, codes in zip(("capitals", "small_letters"), np.array(pairs).T, strict=True)
        )
        f.line(f"else if (c > 127) c = jf_replace(c, {large}, {small}, {len(pairs)}, {bits});")


def _word_scanner(unit: Unit, name: str, vocabulary: Vocabulary) -> str:
    """Return a function that adds a text's terms to a tally, and is non-zero for bad UTF-8."""
    f = _scanning(unit, vocabulary)
    given = np.array(sorted(ord(c) for c in vocabulary.letters or () if not c.isascii()), int)
    is_letter = _is_among(f.data, given if vocabulary.letters else _word_letters())
    is_kept = f"word.letters >= {vocabulary.shortest_word}"
    if vocabulary.stop_words:
        stops = Vocabulary([*vocabulary.stop_words], (1, 1))
        is_kept += f" && {_finder(f.data, stops, 'last')} < 0"
    with f.block("for (;;)"):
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
            _count_ngrams(f, vocabulary)
        f.line("if (c == 0) return 0;")
        f.line("word = jf_new_word();")
    return _definition(f, name)


def _character_scanner(unit: Unit, name: str, vocabulary: Vocabulary) -> str:
    """The same for n-grams of characters. Each is hashed as a word of one letter would be."""
    f, pads_words = _scanning(unit, vocabulary), vocabulary.analyzer == "char_wb"
    is_space = _is_among(f.data, _spaces())
    f.line("int in_word = 0;")
    f.line("(void)in_word;")
    with f.block("for (;;)"):
        f.line("int32_t c = jf_decode(&next), characters[3];")
        f.line("int count = 0;")
        f.line("if (c < 0) return -1;")
        f.line(f"const int is_gap = c == 0 || {is_space};")
        f.line(f"const int has_dot = {f'c == {DOTTED_I}' if vocabulary.lowercase else 0};")
        if vocabulary.lowercase:
            _lower(f, vocabulary)
        if pads_words:
            f.line("if (!in_word) n_parts = 0;")
            f.line("if (in_word == is_gap) characters[count++] = 32;")
            f.line("if (!is_gap) characters[count++] = c;")
            f.line("in_word = !is_gap;")
        else:
            f.line("if (c == 0) return 0;")
            f.line("characters[count++] = c;")
            # Two or more spaces of any kind are one plain space.
            with f.block("for (const uint8_t *after = next; is_gap; next = after)"):
                f.line("c = jf_decode(&after);")
                f.line(f"if (c <= 0 || !{is_space}) break;")
                f.line("characters[0] = 32;")
        f.line(f"if (has_dot) characters[count++] = {ord(DOT_ABOVE)};")
        with f.loop("count", 3) as at:
            f.line("word = jf_new_word();")
            f.line(f"jf_add_letter(&word, characters[{at}]);")
            f.line("jf_hash(&word, last);")
            # A word that is shorter than the shortest n-gram counts as it is.
            _count_ngrams(f, vocabulary, " || (is_gap && n == n_parts - 1)" * pads_words)
        if pads_words:
            f.line("if (c == 0) return 0;")
    return _definition(f, name)


def _scanning(unit: Unit, vocabulary: Vocabulary) -> Function:
    """Begin a scanner."""
    f, longest = Function(unit, []), vocabulary.ngram_range[1]
    f.line('const uint8_t *next = (const uint8_t *)(text ? text : "");')
    f.line(f"uint32_t last[2], grams[{longest}][2] = {{{{0}}}}; /* of the n-grams that end here */")
    f.line("int n_parts = 0, was_cased = 0;")
    f.line("jf_word word = jf_new_word();")
    f.line("(void)was_cased;")
    return f


def _count_ngrams(f: Function, vocabulary: Vocabulary, or_else: str = "") -> None:
    """Add the word or character whose hashes are `last`, and count the terms that end with it."""
    shortest, longest = vocabulary.ngram_range
    f.line(f"if (n_parts < {longest}) n_parts++;")
    with f.block(f"for (int n = n_parts - 1; n >= 0; n--) /* at most {longest} turns */"):
        with f.block("for (int k = 0; k < 2; k++)"):
            before = f"(n > 0 ? grams[n - 1][k] * {MULTIPLIER}u : 0u) + " if longest > 1 else ""
            f.line(f"grams[n][k] = {before}last[k];")
        place = _finder(f.data, vocabulary, "grams[n]")
        f.line(f"if (n >= {shortest - 1}{or_else}) jf_count(tally, {place});")


def _definition(f: Function, name: str) -> str:
    head = f"static inline int {name}(const char *text, jf_tally *tally) {{"
    return "\n".join([head, *f.lines, "}"])
