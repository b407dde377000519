"""Word counts and TF-IDF."""

from typing import Any

from jointfit.export.lowering import formulas
from jointfit.export.lowering.registry import Data, Outputs, UnsupportedError, checked, lowers
from jointfit.graph import operations as graph
from jointfit.graph.operations import Node, Vocabulary

PLAIN = {
    "input": "content",
    "preprocessor": None,
    "tokenizer": None,
    "strip_accents": None,
}
# The shortest word of each known token_pattern.
SHORTEST_WORDS = {r"\b\w\w+\b": 2, r"\w\w+": 2, r"\b\w+\b": 1, r"\w+": 1}


def _text(data: Data) -> Node:
    column = data if isinstance(data, Node) else next(iter(data.values()))
    if column.op != "strings":
        raise UnsupportedError("it is not given strings")
    if any(old != new for old, new in column["renamed"].items()):
        raise UnsupportedError("its texts are imputed")
    return column


@lowers("sklearn", "CountVectorizer TfidfVectorizer")
def _vectorizer(model: Any, data: Data) -> Outputs:
    for name, value in PLAIN.items():
        if getattr(model, name) != value:
            raise UnsupportedError(f"its {name} is not {value!r}")
    x = graph.counts(_text(data), _vocabulary(model))
    return {"transform": _weighted(model, graph.apply("sign", x) if model.binary else x)}


def _vocabulary(model: Any) -> Vocabulary:
    terms = sorted(model.vocabulary_, key=model.vocabulary_.get)
    if model.analyzer in ("char", "char_wb"):
        return Vocabulary(terms, model.ngram_range, model.lowercase, analyzer=model.analyzer)
    if model.analyzer != "word":
        raise UnsupportedError("its analyzer is not 'word', 'char' or 'char_wb'")
    if not (shortest := SHORTEST_WORDS.get(model.token_pattern.removeprefix("(?u)"))):
        raise UnsupportedError("its token_pattern is not one of plain words")
    stop_words = frozenset(model.get_stop_words() or ())
    if model.ngram_range[1] == 1 and stop_words.isdisjoint(terms):
        stop_words = frozenset()  # they are unknown words like any other
    return Vocabulary(terms, model.ngram_range, model.lowercase, shortest, stop_words)


@lowers("sklearn", "TfidfTransformer")
def _tfidf(model: Any, data: Data) -> Outputs:
    return {"transform": _weighted(model, checked(model, data))}


def _weighted(model: Any, x: Node) -> Node:
    if getattr(model, "sublinear_tf", False):
        x = graph.apply("log_count", x)
    if getattr(model, "use_idf", False):
        x *= model.idf_
    return formulas.normalized(x, getattr(model, "norm", None))


@lowers("jointfit", "Terms")
def _terms(model: Any, data: Data) -> Outputs:
    return {"transform": graph.terms(_text(data), model.trie_)}


@lowers("jointfit", "HashedTerms")
def _hashed_terms(model: Any, data: Data) -> Outputs:
    lengths = 1, model.most_words
    vocabulary = Vocabulary(model.terms_, lengths, letters=model.letters, key_bits=model.bits)
    return {"transform": graph.counts(_text(data), vocabulary)}
