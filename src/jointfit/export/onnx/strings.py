"""ONNX nodes for categories and text. The tokenizer and the hash are ONNX Runtime's own."""

from collections.abc import Sequence

import numpy as np

from jointfit.export.onnx.builder import DOUBLE, INT64, ML, Builder, writes
from jointfit.features.terms import MULTIPLIER, letter_class, term_key
from jointfit.graph.operations import Node, Vocabulary

RUNTIME = "com.microsoft"
PADDING = "#"


@writes("strings")
def _strings(build: Builder, node: Node) -> str:
    strings = build.columns[node["position"]]
    if not node["gaps"]:
        return strings
    is_gap = build.op(
        "ReduceMax", build.op("Equal", strings, np.array([node["gaps"]], object)), [1]
    )
    return build.op("Where", is_gap, [""], strings)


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
