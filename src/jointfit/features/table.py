"""A table of numbers, dates, categories and text."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import _safe_indexing

from jointfit.features.base import Features, FittedFeatures, View
from jointfit.features.numbers import NumericFeatures, densified, has_full_columns
from jointfit.features.scaler import CoarseScaler
from jointfit.features.tables.encoder import Feature, table_encoder
from jointfit.features.tables.readers import Strings
from jointfit.features.terms import common_terms
from jointfit.features.text import TERM_BYTES, counting, round_idf
from jointfit.steps import Step

ENCODER = "encoder"


class TableColumns(NamedTuple):
    """The columns of a table that are of use. `is_read` is as in `table_encoder`."""

    columns: Sequence[Feature]
    description: str
    is_read: bool = False

    def features(self, X: Any) -> Features:
        encoder = table_encoder(X, self.columns, is_read=self.is_read, scaling=[])
        if encoder.sparse_threshold:
            # Beside sparse columns, numbers can be centred only before they join them.
            scaler = CoarseScaler(scaling="log", clip=True, gaps="fill")
            encoder = table_encoder(X, self.columns, is_read=self.is_read, scaling=[scaler])
        if any(name.startswith("text") for name, *_ in encoder.transformers):
            return TableWithText(X, encoder, self.description)
        reader = FittedFeatures([Step(ENCODER, encoder)], encoder.fit_transform(X))
        return NumericFeatures(reader, True, self.description)


class TableWithText(Features):
    """Only terms are picked. The other columns are few, and always stay."""

    column_bytes = TERM_BYTES

    def __init__(self, X: Any, encoder: Any, description: str) -> None:
        self.reader, self._encoder, self.description = FittedFeatures([], X), encoder, description
        texts = ((name, at) for name, _, at in encoder.transformers if name.startswith("text"))
        self._terms = {name: common_terms(_safe_indexing(X, at, axis=1)) for name, at in texts}
        self._whole = self._knowing(self._terms)

    @property
    def columns(self) -> Any:
        return self._whole.X

    @property
    def least_column_bytes(self) -> float:
        return TERM_BYTES * sum(map(len, self._terms.values())) / self.columns.shape[1]

    def offers(self, view: View) -> bool:
        return not view.dense or has_full_columns(self.columns)

    def keep(self, kept: np.ndarray | None, view: View) -> FittedFeatures:
        is_kept, stays = np.zeros(self.columns.shape[1], bool), np.ones(self.columns.shape[1], bool)
        is_kept[slice(None) if kept is None else kept] = True
        places = self._whole.steps[0].estimator.output_indices_
        for name in self._terms:
            own = stays[places[name]]
            own[:] = is_kept[places[name]]
            own[0] |= not own.any()  # so that the column is still an input
        terms = {name: known[stays[places[name]]] for name, known in self._terms.items()}
        steps, X = self._whole if stays.all() else self._knowing(terms)
        if not view.dense:
            return FittedFeatures(steps, X)
        more, X = densified(X, np.flatnonzero(is_kept[stays]), view)
        return FittedFeatures([*steps, *more], X)

    def _knowing(self, terms: dict[str, np.ndarray]) -> FittedFeatures:
        parts = []
        for name, part, at in self._encoder.transformers:
            if name in terms:
                part = make_pipeline(
                    *[Strings()] * isinstance(part, Pipeline), *counting(terms[name])
                )
            parts.append((name, part, at))
        encoder = clone(self._encoder).set_params(transformers=parts).fit(self.reader.X)
        for name in terms:
            round_idf(encoder.named_transformers_[name][-1])
        X = sparse.csr_array(encoder.transform(self.reader.X), dtype=np.float32)
        return FittedFeatures([Step(ENCODER, encoder)], X)
