"""ONNX nodes for jointfit's own tokeniser. Letters become numbers, and terms n-grams of those."""

from functools import partial

import numpy as np

from jointfit.export.onnx.builder import BOOL, DOUBLE, INT64, ML, Builder, writes
from jointfit.export.onnx.strings import RUNTIME
from jointfit.graph.operations import Node
from jointfit.text import alphabet
from jointfit.text.alphabet import ACCENT, BOUNDARY, SPACE, SYMBOL, UNKNOWN, Alphabet
from jointfit.text.trie import Trie

class_of = partial(alphabet.class_of, escape=r"\x{{{:x}}}")


@writes("terms")
def _terms(build: Builder, node: Node) -> str:
    count = build.op("Max", build.op("ReduceSum", *node.inputs, [1]), 1.0)
    return build.op("Div", *node.inputs, build.op("Sqrt", count))


@writes("term_flags")
def _term_flags(build: Builder, node: Node) -> str:
    trie: Trie = node["trie"]
    paths: list[tuple[int, ...]] = [()]
    for parent, label in zip(trie.parents[1:], trie.labels[1:].tolist(), strict=True):
        paths.append((*paths[parent], label))
    terms = [path for path, column in zip(paths, trie.columns, strict=True) if column >= 0]
    sizes = np.array([*map(len, terms)])
    counts = build.op(
        "TfIdfVectorizer",
        _letters(build, build.op("Reshape", *node.inputs, [-1]), trie.alphabet),
        mode="TF",
        min_gram_length=1,
        max_gram_length=int(sizes.max()),
        max_skip_count=0,
        pool_int64s=[letter for term in terms for letter in term],
        ngram_counts=[int(sizes[sizes <= size].sum()) for size in range(sizes.max())],
        ngram_indexes=[*range(len(terms))],
    )
    return build.cast(build.op("Sign", counts), DOUBLE)


def _letters(build: Builder, texts: str, known: Alphabet) -> str:
    """Return a row for each text, with what `trie.read` gives and then unknown letters."""
    spaces, spellings = class_of(SPACE), known.all_spellings()
    # A space more at each end spares the operators a batch without a token.
    texts = build.op("StringConcat", build.op("StringConcat", [" "], texts), [" "])
    pattern = f"[^{spaces}][{class_of(ACCENT)}]*|[{spaces}]"
    tokens = build.op(
        "Tokenizer", texts, domain=RUNTIME, tokenexp=pattern, mark=0, mincharnum=1, pad_value=" "
    )
    letters = build.op(
        "LabelEncoder",
        tokens,
        domain=ML,
        keys_strings=[*spellings],
        values_int64s=[*spellings.values()],
        default_int64=UNKNOWN,
    )
    is_token, is_letter = (
        build.cast(build.op("RegexFullMatch", tokens, pattern=f"(?s)[^{others}].*"), INT64)
        for others in (spaces, spaces + class_of(SYMBOL))
    )
    # One space comes first, and one follows each token that is not a letter before a letter.
    before_letter = build.op("Pad", build.op("Slice", is_letter, [1], [2**31], [1]), [0, 0, 0, 1])
    sizes = build.op("Sub", build.op("Mul", is_token, 2), build.op("Mul", is_letter, before_letter))
    ends = build.op("Add", build.op("CumSum", sizes, 1), 1)
    length = build.op("ReduceMax", ends, [1])
    every = build.op("Range", 0, build.op("Add", build.op("ReduceMax", length, keepdims=0), 1), 1)
    blank = build.op("Where", build.op("Less", every, length), BOUNDARY, UNKNOWN)
    # The text's own spaces go to the unknown letter after its end.
    is_token = build.cast(is_token, BOOL)
    places = build.op("Where", is_token, build.op("Sub", ends, sizes), length)
    return build.op("ScatterElements", blank, places, letters, axis=1)
