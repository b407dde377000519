"""The converter of word counts and TF-IDF. Its tokenizer is an operator of ONNX Runtime."""

from typing import Any

import numpy as np

from jointfit.io.onnx.graph import DOUBLE, Converter, Data, Graph, NoConverterError, Outputs

PLAIN = {
    "input": "content",
    "analyzer": "word",
    "preprocessor": None,
    "tokenizer": None,
    "strip_accents": None,
}
# The shortest word of each known token_pattern. RE2's own \w knows only ASCII.
SHORTEST_WORDS = {r"\b\w\w+\b": 2, r"\w\w+": 2, r"\b\w+\b": 1, r"\w+": 1}


def _vectorizer(graph: Graph, model: Any, data: Data) -> Outputs:
    shortest, longest = model.ngram_range
    for name, value in (PLAIN | ({"stop_words": None} if longest > 1 else {})).items():
        if getattr(model, name) != value:
            raise NoConverterError(f"its {name} is not {value!r}")
    if not (letters := SHORTEST_WORDS.get(model.token_pattern.removeprefix("(?u)"))):
        raise NoConverterError("its token_pattern is not one of plain words")
    if isinstance(data, str):
        raise NoConverterError("it is not given strings")
    texts = graph.vector(next(iter(data.values())).tensor)
    if model.lowercase:
        # The default locale, en_US, is absent from most containers.
        texts = graph.op("StringNormalizer", texts, case_change_action="LOWER", locale="C.UTF-8")
    words = graph.op(
        "Tokenizer",
        texts,
        domain="com.microsoft",
        tokenexp=rf"[\pL\pN_]{{{letters},}}",
        mark=0,
        mincharnum=1,
        pad_value="#",
    )
    terms = sorted((term.split(" ") for term in model.vocabulary_), key=len)
    sizes = np.array([len(term) for term in terms])
    counts = graph.op(
        "TfIdfVectorizer",
        words,
        mode="TF",
        min_gram_length=shortest,
        max_gram_length=longest,
        max_skip_count=0,
        pool_strings=[word for term in terms for word in term],
        ngram_counts=[int(sizes[sizes < size].sum()) for size in range(1, longest + 1)],
        ngram_indexes=[int(model.vocabulary_[" ".join(term)]) for term in terms],
    )
    X = graph.op("Cast", counts, to=DOUBLE)
    present = graph.op("Min", X, 1.0)
    X = present if model.binary else X
    if getattr(model, "sublinear_tf", False):
        X = graph.op("Add", graph.op("Log", graph.op("Max", X, 1.0)), present)
    if getattr(model, "use_idf", False):
        X = graph.op("Mul", X, model.idf_)
    return {"transform": graph.normalized(X, getattr(model, "norm", None))}


CONVERTERS: dict[str, Converter] = {"CountVectorizer TfidfVectorizer": _vectorizer}
