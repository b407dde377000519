"""A list of texts. Its columns are words, pairs of words, and parts of words."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jointfit.features.base import Features, FittedFeatures, View
from jointfit.features.tables.readers import Strings
from jointfit.features.terms import Terms, checked_texts, unit_rows, vocabulary_of
from jointfit.integer.inputs import ReaderUsage
from jointfit.integer.text import reader_usage
from jointfit.steps import Step
from jointfit.text.trie import Trie

# About what a term takes in a trie, and what none takes less than.
TERM_BYTES, LEAST_TERM_BYTES = 2.5, 0.5
# The name by which users' programs look the step up.
TERMS_STEP = "hashedterms"


class Text(Features):
    description = "X is text, which is read as its words, their pairs and their parts"
    column_bytes, least_column_bytes = TERM_BYTES, LEAST_TERM_BYTES
    text_share = 1.0

    def __init__(self, X: Any) -> None:
        self.reader, self._strings = FittedFeatures([], X), Strings().fit(X)
        texts = checked_texts(self._strings.transform(X))
        self.trie = vocabulary_of(texts)
        self._columns = unit_rows(self.trie.find(texts))

    @property
    def columns(self) -> Any:
        return self._columns

    def offers(self, view: View) -> bool:
        return not view.dense

    def running_usage(self, ranking: np.ndarray) -> Callable[[int], ReaderUsage]:
        size = self.trie.sizes(ranking)
        return lambda count: reader_usage(size(count))

    def keep(self, kept: np.ndarray | None, view: View) -> FittedFeatures:
        trie, X = self.trie, self._columns
        if kept is not None:
            trie, X = trie.keeping(kept), unit_rows(X[:, kept])
        steps = [Step("strings", self._strings), Step(TERMS_STEP, Terms.holding(trie))]
        return FittedFeatures(steps, X)


def sole_text(steps: Sequence[Any]) -> tuple[Trie, int] | None:
    """If a chain reads one text and nothing else, return its trie and the steps that this takes."""
    if hasattr(encoder := steps[0], "transformers_"):
        widths = {name: at.stop - at.start for name, at in encoder.output_indices_.items()}
        parts = [one for name, one, _ in encoder.transformers_ if widths[name]]
        own = [step for _, step in getattr(parts[0], "steps", ())] if len(parts) == 1 else []
        return (found[0], 1) if len(own) == 2 and (found := sole_text(own)) else None
    is_text = [*map(type, steps[:2])] == [Strings, Terms]
    return (steps[1].trie_, 2) if is_text else None
