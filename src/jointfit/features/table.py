"""A table of numbers, dates, categories and text."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils import _safe_indexing

from jointfit.features.base import Features, FittedFeatures, View
from jointfit.features.numbers import NumericFeatures, densified
from jointfit.features.scaler import CoarseScaler
from jointfit.features.tables.encoder import Feature, table_encoder
from jointfit.features.tables.readers import Strings
from jointfit.features.terms import Terms
from jointfit.features.text import LEAST_TERM_BYTES, TERM_BYTES, Text
from jointfit.integer.inputs import ReaderUsage
from jointfit.steps import Step

ENCODER = "encoder"


class TableColumns(NamedTuple):
    """The columns of a table that are of use. `is_read` is as in `table_encoder`."""

    columns: Sequence[Feature]
    description: str
    is_read: bool = False

    def features(self, X: Any, clips: bool = True) -> Features:
        """Unless it `clips`, the encoder lets a guard see how far a number lies."""
        encoder = table_encoder(X, self.columns, is_read=self.is_read, scaling=[])
        if encoder.sparse_threshold:
            # Beside sparse columns, numbers can be centred only before they join them.
            scaler = CoarseScaler(scaling="log", clip=True, gaps="fill")
            encoder = table_encoder(X, self.columns, is_read=self.is_read, scaling=[scaler])
            numbers = encoder.transformers[0][1]
            (numbers if self.is_read else numbers[-1]).set_params(clip=clips)
        if any(name.startswith("text") for name, *_ in encoder.transformers):
            return TableWithText(X, encoder, self.description)
        reader = FittedFeatures([Step(ENCODER, encoder)], encoder.fit_transform(X))
        return NumericFeatures(reader, True, self.description)


class TableWithText(Features):
    """Only terms are picked. The other columns are few, and always stay."""

    column_bytes = TERM_BYTES

    def __init__(self, X: Any, encoder: Any, description: str) -> None:
        self.reader, self.description = FittedFeatures([], X), description
        self._texts: dict[str, Text] = {}
        parts = []
        for name, part, at in encoder.transformers:
            if name.startswith("text"):
                self._texts[name] = Text(_safe_indexing(X, at, axis=1))
                # One term holds the place of those that will be picked.
                part = Terms.holding(self._texts[name].trie.keeping(np.zeros(1, int)))
                part = make_pipeline(Strings(), part)
            parts.append((name, part, at))
        self._encoder = clone(encoder).set_params(transformers=parts)
        others = sparse.csr_array(self._encoder.fit_transform(X), dtype=np.float32)
        self._blocks = {
            name: self._texts[name].columns if name in self._texts else others[:, at]
            for name, at in self._encoder.output_indices_.items()
        }
        self._places = _places(self._blocks)
        self._columns = sparse.hstack([*self._blocks.values()], "csr")
        self._is_number = np.diff(self._columns.tocsc().indptr) > self._columns.shape[0] / 2
        for name in self._texts:
            self._is_number[self._places[name]] = False
        n_terms = sum(text.trie.n_terms for text in self._texts.values())
        self.text_share = n_terms / self._columns.shape[1]

    @property
    def columns(self) -> Any:
        return self._columns

    @property
    def least_column_bytes(self) -> float:
        return LEAST_TERM_BYTES * self.text_share

    def offers(self, view: View) -> bool:
        return not view.dense or bool(self._is_number.any())

    def running_usage(self, ranking: np.ndarray) -> Callable[[int], ReaderUsage]:
        parts = []
        for name, text in self._texts.items():
            at = self._places[name]
            is_own = (ranking >= at.start) & (ranking < at.stop)
            parts.append((text.running_usage(ranking[is_own] - at.start), np.cumsum(is_own)))

        def usage(count: int) -> ReaderUsage:
            first, *others = (own(max(counts[count - 1], 1)) for own, counts in parts)
            return first._replace(scan=sum((one.scan for one in others), first.scan))

        return usage

    def keep(self, kept: np.ndarray | None, view: View) -> FittedFeatures:
        is_kept, stays = np.zeros(self.columns.shape[1], bool), np.ones(self.columns.shape[1], bool)
        is_kept[slice(None) if kept is None else kept] = True
        blocks, readers = dict(self._blocks), {}
        for name, text in self._texts.items():
            own = stays[self._places[name]]
            own[:] = is_kept[self._places[name]]
            own[0] |= not own.any()  # so that the column is still an input
            steps, blocks[name] = text.keep(None if own.all() else np.flatnonzero(own), View())
            readers[name] = make_pipeline(*(step for _, step in steps))
        steps = [Step(ENCODER, _with_parts(self._encoder, readers, _places(blocks)))]
        X = sparse.hstack([*blocks.values()], "csr")
        if not view.dense:
            return FittedFeatures(steps, X)
        # The ranking is linear, but trees find more than that in the numbers.
        more, X = densified(X, np.flatnonzero((is_kept | self._is_number)[stays]), view)
        return FittedFeatures([*steps, *more], X)


def _places(blocks: dict[str, Any]) -> dict[str, slice]:
    ends = np.cumsum([0, *(block.shape[1] for block in blocks.values())]).tolist()
    return dict(zip(blocks, map(slice, ends, ends[1:]), strict=True))


def _with_parts(encoder: Any, parts: dict[str, Any], places: dict[str, slice]) -> Any:
    """Return a fitted encoder with other fitted parts, which spares reading the texts again."""
    encoder = copy(encoder)
    encoder.transformers, encoder.transformers_ = (
        [(name, parts.get(name, part), at) for name, part, at in old]
        for old in (encoder.transformers, encoder.transformers_)
    )
    encoder.output_indices_, encoder.sparse_output_ = places, True
    return encoder
