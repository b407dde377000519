"""ONNX nodes for categories and text. The tokenizer and the hash are ONNX Runtime's own."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from jointfit.export.onnx.builder import DOUBLE, INT64, ML, Builder, writes
from jointfit.features.hashed_terms import MULTIPLIER, letter_class, term_key
from jointfit.features.tables.categories import appearance, letter_forms
from jointfit.graph.operations import Node, Vocabulary

RUNTIME = "com.microsoft"
PADDING = "#"
SPACE = r"[\t-\r\x1c-\x1f\x85\pZ]"
# RE2's automaton runs out of memory on patterns that are much longer than this.
LONGEST_PATTERN = 3000
# A column whose categories would fill more patterns takes only their exact spellings.
MOST_PATTERNS = 40


@writes("strings")
def _strings(build: Builder, node: Node) -> str:
    strings = build.columns[node["position"]]
    if node["gaps"]:
        is_marker = build.op("Equal", strings, np.array([node["gaps"]], object))
        strings = build.op("Where", build.op("ReduceMax", is_marker, [1]), [""], strings)
    return _respelled(build, strings, node["known"]) if node["known"] else strings


def _respelled(build: Builder, strings: str, known: Sequence[str]) -> str:
    """Spell each string as the only `known` one that looks the same in any letter case, if any.

    Regular expressions find the bits of its number, so that there are few of them.
    """
    folded = {name: appearance(name).casefold() for name in ("", *known)}
    counts = Counter(folded.values())
    names = [name for name in folded if counts[folded[name]] == 1]
    patterns, bits = [*map(_pattern, names)], []
    if sum(map(len, patterns)) > MOST_PATTERNS * LONGEST_PATTERN:
        return strings
    for bit in range(len(names).bit_length()):
        chosen = np.array([one for number, one in enumerate(patterns, 1) if number >> bit & 1])
        parts = np.cumsum([*map(len, chosen)]) // LONGEST_PATTERN
        for part in np.unique(parts):
            pattern = f"(?i){SPACE}*(?:{'|'.join(chosen[parts == part])}){SPACE}*"
            is_set = build.op("RegexFullMatch", strings, pattern=pattern)
            bits.append(build.op("Where", is_set, 2.0**bit, 0.0))
    number = build.cast(build.op("Sum", *bits), INT64)
    found = build.op("Gather", np.array(["", *names], object), number)
    return build.op("Where", build.op("Equal", number, 0), strings, found)


def _pattern(name: str) -> str:
    def letter(forms: tuple[str, ...]) -> str:
        if forms == (" ",):
            return f"{SPACE}+"
        if forms[-1].isascii() and forms[-1].isalnum():
            return forms[-1]
        escaped = ("".join(f"\\x{{{ord(c):x}}}" for c in form) for form in forms)
        return f"(?:{'|'.join(escaped)})"

    return "".join(map(letter, letter_forms(name)))


def has_unknown(build: Builder, columns: Iterable[Node]) -> str:
    """Return whether each row has a string that is no gap and matches no known category."""
    tests = []
    for node in columns:
        known = [*dict.fromkeys(["", *node["known"]])]
        tests.append(build.op("Equal", _numbered(build, node, known), len(known)))
    return build.op("ReduceMax", build.op("Concat", *tests, axis=1), [1], keepdims=0)


def _numbered(build: Builder, strings: str | Node, known: Sequence[str]) -> str:
    """Return each string's place among the `known`; for any other, how many they are."""
    return build.op(
        "LabelEncoder",
        strings,
        domain=ML,
        keys_strings=[*known],
        values_int64s=[*range(len(known))],
        default_int64=len(known),
    )


@writes("lookup")
def _lookup(build: Builder, node: Node) -> str:
    values = build.real([*node["values"].values(), node["default"]])
    return build.op("Gather", values, _numbered(build, node.inputs[0], node["values"]))


@writes("counts")
def _counts(build: Builder, node: Node) -> str:
    vocabulary: Vocabulary = node["vocabulary"]
    if vocabulary.analyzer != "word":
        raise ValueError(
            f"A CountVectorizer or TfidfVectorizer with analyzer={vocabulary.analyzer!r} cannot be "
            "exported to ONNX. Export it to C, or pass the texts with no steps."
        )
    texts = build.op("Reshape", *node.inputs, [-1])
    if vocabulary.lowercase:
        # The default locale, en_US, is absent from most containers.
        texts = build.op("StringNormalizer", texts, case_change_action="LOWER", locale="C.UTF-8")
    # RE2's own \w knows only ASCII.
    letter = letter_class(vocabulary.letters) if vocabulary.letters else r"[\pL\pN_]"
    pattern = f"{letter}{{{vocabulary.shortest_word},}}"
    words = build.op(
        "Tokenizer",
        texts,
        domain=RUNTIME,
        tokenexp=pattern,
        mark=0,
        mincharnum=1,
        pad_value=PADDING,
    )
    # One more column of padding, since some operators fail on a batch with no word at all.
    words = build.op("Concat", words, build.repeated([PADDING], texts), axis=1)
    count = _count_keys if vocabulary.key_bits else _count_terms
    return build.cast(count(build, words, vocabulary), DOUBLE)


def _count_terms(build: Builder, words: str, vocabulary: Vocabulary) -> str:
    shortest, longest = vocabulary.ngram_range
    stops = sorted(vocabulary.stop_words)
    terms = [term.split(" ") for term in vocabulary.terms]
    known = [*dict.fromkeys([*stops, *(word for term in terms for word in term)])]
    numbers, places = _numbered(build, words, known), {word: at for at, word in enumerate(known)}
    if stops:
        # Stop words move to the end, as unknown words, and the others close up.
        is_stop = build.op("Less", numbers, len(stops))
        order = build.smallest(build.cast(is_stop, INT64), build.op("Shape", words, start=1))
        numbers = build.op("Where", is_stop, len(known), numbers)
        numbers = build.op("GatherElements", numbers, order, axis=1)
    sizes = np.array([len(term) for term in terms])
    columns = np.argsort(sizes, kind="stable").tolist()
    return build.op(
        "TfIdfVectorizer",
        numbers,
        mode="TF",
        min_gram_length=shortest,
        max_gram_length=longest,
        max_skip_count=0,
        pool_int64s=[places[word] for at in columns for word in terms[at]],
        ngram_counts=[
            int(sizes[sizes < size].sum()) for size in range(1, max(longest, *sizes) + 1)
        ],
        ngram_indexes=columns,
    )


def _count_keys(build: Builder, words: str, vocabulary: Vocabulary) -> str:
    modulus = 2 ** (vocabulary.key_bits or 32)
    hashes = build.cast(build.op("MurmurHash3", words, domain=RUNTIME, positive=1, seed=0), INT64)
    is_padding = build.op("Equal", words, [PADDING])
    keys, grams = build.op("Mod", hashes, modulus), []
    for length in range(1, vocabulary.ngram_range[1] + 1):
        if length > 1:  # each key takes in the next word, and the last n-gram drops out
            hashes, is_padding = (
                build.op("Slice", t, [1], [2**31], [1]) for t in (hashes, is_padding)
            )
            longer = build.op("Mul", build.op("Slice", keys, [0], [-1], [1]), MULTIPLIER)
            keys = build.op("Mod", build.op("Add", longer, hashes), modulus)
        grams.append(build.op("Where", is_padding, -1, keys))
    return build.op(
        "TfIdfVectorizer",
        build.op("Concat", *grams, axis=1),
        mode="TF",
        min_gram_length=1,
        max_gram_length=1,
        max_skip_count=0,
        pool_int64s=[term_key(term) % modulus for term in vocabulary.terms],
        ngram_counts=[0],
        ngram_indexes=[*range(len(vocabulary.terms))],
    )
