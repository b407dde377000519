"""The steps that turn a user's rows into numbers, in few bytes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.utils import _safe_indexing, check_array

from jointfit.data import Data
from jointfit.features.scaler import CoarseScaler
from jointfit.features.tables.preparation import preparations
from jointfit.features.tables.readers import Strings
from jointfit.features.terms import KEY_BITS, HashedTerms, common_terms
from jointfit.steps import Step, named

IDF_BITS = 4
ENCODER = "encoder"
# Columns need no scaler if their spreads are within this ratio, and their means this near zero.
LIKE_SPREADS, NEAR_ZERO = 3.0, 8.0
# In standard deviations, a change that does no harm.
SLIGHT = 0.05


@dataclass
class Source(ABC):
    """The columns that a model may read. None of its steps sees the targets."""

    data: Data
    # Whether the steps that give all columns are in front of every model.
    is_shared: ClassVar[bool] = False

    @property
    @abstractmethod
    def columns(self) -> Any:
        """All the columns, as finite numbers on like scales. They are what is ranked."""

    @property
    def column_bytes(self) -> float:
        """About what it costs to pick out one column, and to prepare it."""
        return 1 + self.columns.shape[1].bit_length() / 8

    def affords(self, n_columns: int | None, budget: float) -> bool:
        """Whether it is worth fitting the steps for so many columns, or all, to measure them."""
        return True

    @abstractmethod
    def through(self, kept: np.ndarray | None) -> tuple[list[Step], Any]:
        """Return fitted steps that give the sorted columns `kept`, or all, and their output."""


@dataclass
class Numbers(Source):
    """A matrix. Columns are picked first, so that the others cost nothing."""

    steps: list[Any]

    @cached_property
    def columns(self) -> Any:
        X = _fitted(self.steps, self.data.X)[1]
        # An imputer's flags follow the columns.
        return check_array(X, accept_sparse="csr")[:, : np.shape(self.data.X)[1]]

    def through(self, kept: np.ndarray | None) -> tuple[list[Step], Any]:
        return _fitted([*_picking(kept), *self.steps], self.data.X)


@dataclass
class Table(Source):
    """A table without text. All of it is encoded, and columns are picked from the result."""

    encoder: Any
    is_shared = True

    @cached_property
    def _encoded(self) -> tuple[Step, Any]:
        (step,), X = _fitted([self.encoder], self.data.X)
        return Step(ENCODER, step.estimator), X

    @property
    def columns(self) -> Any:
        return self._encoded[1]

    def through(self, kept: np.ndarray | None) -> tuple[list[Step], Any]:
        more, X = _fitted(_picking(kept), self.columns)
        return [self._encoded[0], *more], X


@dataclass
class TableWithText(Table):
    """Only terms are picked. The other columns are few, and always stay."""

    is_shared = False
    column_bytes = (KEY_BITS + IDF_BITS) / 8

    def affords(self, n_columns: int | None, budget: float) -> bool:
        return (n_columns or self.columns.shape[1]) * self.column_bytes < budget

    @cached_property
    def _terms(self) -> dict[str, np.ndarray]:
        parts = (part for part in self.encoder.transformers if _is_text(part[0]))
        return {
            name: common_terms(_safe_indexing(self.data.X, at, axis=1)) for name, _, at in parts
        }

    @cached_property
    def _encoded(self) -> tuple[Step, Any]:
        return self._knowing(self._terms)

    def through(self, kept: np.ndarray | None) -> tuple[list[Step], Any]:
        is_kept = np.zeros(self.columns.shape[1], bool)
        is_kept[slice(None) if kept is None else kept] = True
        places = self._encoded[0].estimator.output_indices_
        terms = {name: known[is_kept[places[name]]] for name, known in self._terms.items()}
        step, X = self._knowing(terms)
        return [step], X

    def _knowing(self, terms: dict[str, np.ndarray]) -> tuple[Step, Any]:
        parts = []
        for name, part, at in self.encoder.transformers:
            if name in terms:
                # A column that keeps no term keeps one, so that it is still an input.
                known = terms[name] if len(terms[name]) else self._terms[name][:1]
                readers = [Strings()] * isinstance(part, Pipeline)
                part = make_pipeline(*readers, *_counting(known))
            parts.append((name, part, at))
        encoder = clone(self.encoder).set_params(transformers=parts, sparse_threshold=1.0)
        encoder.fit(self.data.X)
        for name in terms:
            _round_idf(encoder.named_transformers_[name][-1])
        return Step(ENCODER, encoder), encoder.transform(self.data.X)


@dataclass
class Prepared(Source):
    """The output of the user's own first steps."""

    steps: list[Step]
    is_shared = True

    @cached_property
    def columns(self) -> Any:
        X = self.data.X
        for _, step in self.steps:
            X = step.fit_transform(X)
            _shorten(step)
        return Pipeline(self.steps).transform(self.data.X) if self.steps else X

    def through(self, kept: np.ndarray | None) -> tuple[list[Step], Any]:
        return self.steps, self.columns


def _shorten(step: Any) -> None:
    """Round a fitted `StandardScaler` to float16, where that changes little."""
    if type(step) is not StandardScaler or step.scale_ is None:
        return
    for name in ("mean_", "scale_"):
        with np.errstate(over="ignore"):
            short = getattr(step, name).astype(np.float16).astype(float)
        if (abs(short - getattr(step, name)) < SLIGHT * step.scale_).all():
            setattr(step, name, short)


class Text(Source):
    """The columns are words and pairs of words, which the exports know by their hashes."""

    column_bytes = (KEY_BITS + IDF_BITS) / 8

    def affords(self, n_columns: int | None, budget: float) -> bool:
        return (n_columns or self.columns.shape[1]) * self.column_bytes < budget

    @cached_property
    def _counted(self) -> tuple[Strings, np.ndarray, Any]:
        reader, terms = Strings().fit(self.data.X), common_terms(self.data.X)
        hashed = HashedTerms(terms.tolist(), KEY_BITS).fit()
        return reader, terms, hashed.transform(reader.transform(self.data.X))

    @cached_property
    def columns(self) -> Any:
        return TfidfTransformer(sublinear_tf=True).fit_transform(self._counted[2])

    def through(self, kept: np.ndarray | None) -> tuple[list[Step], Any]:
        reader, terms, counts = self._counted
        if kept is not None:
            terms, counts = terms[kept], counts[:, kept]
        hashed, weights = _counting(terms)
        return named([reader, hashed.fit(), weights]), _round_idf(weights.fit(counts)).transform(
            counts
        )


def _counting(terms: np.ndarray) -> tuple[HashedTerms, TfidfTransformer]:
    return HashedTerms(terms.tolist(), KEY_BITS), TfidfTransformer(sublinear_tf=True)


def _round_idf(weights: TfidfTransformer) -> TfidfTransformer:
    """Whole numbers weigh terms as well, in `IDF_BITS` each."""
    weights.idf_ = weights.idf_.round()
    return weights


def _is_text(part: str) -> bool:
    return part.startswith("text")


def source_for(data: Data, sample: Data, encoder: Any = None) -> Source:
    """Read X as ``steps=None`` does, or as a table's `encoder`, by steps that take less room."""
    steps = preparations(data, sample)[0].steps if encoder is None else (encoder,)
    if steps and isinstance(steps[0], Strings):
        return Text(data)
    if steps and isinstance(steps[0], ColumnTransformer):
        has_text = any(_is_text(name) for name, *_ in steps[0].transformers)
        return (TableWithText if has_text else Table)(data, compact(steps[0]))
    if not any(isinstance(step, SimpleImputer) for step in steps) and _is_ready(sample.X, steps):
        return Numbers(data, [])
    return Numbers(data, [compact(step) for step in steps or [StandardScaler()]])


def _is_ready(X: Any, scalers: tuple[Any, ...]) -> bool:
    X = check_array(X, accept_sparse="csr", dtype=float)
    if sparse.issparse(X):
        return not scalers or np.ptp(X.data) == 0
    spread = X.std(axis=0)
    if not spread.any():
        return True
    are_alike = not scalers or spread.max() < LIKE_SPREADS * spread[spread > 0].min()
    return bool(are_alike and abs(X.mean(axis=0)).max() < NEAR_ZERO * spread.max())


def compact(step: Any) -> Any:
    """Return an unfitted step of a preparation, or one that does about the same in less room."""
    if isinstance(step, StandardScaler | MaxAbsScaler):
        return CoarseScaler()
    if isinstance(step, SimpleImputer):  # a scaler has put the mean near zero
        return clone(step).set_params(strategy="constant", fill_value=0.0)
    if isinstance(step, Pipeline):
        return Pipeline([(name, compact(part)) for name, part in step.steps])
    if isinstance(step, ColumnTransformer):
        parts = [(name, compact(part), keys) for name, part, keys in step.transformers]
        return clone(step).set_params(transformers=parts)
    return step


def _picking(kept: np.ndarray | None) -> list[Any]:
    if kept is None:
        return []
    parts = [("kept", "passthrough", kept.tolist())]
    return [ColumnTransformer(parts, sparse_threshold=1.0, verbose_feature_names_out=False)]


def _fitted(steps: list[Any], X: Any) -> tuple[list[Step], Any]:
    if not steps:
        return [], X
    fitted = named([clone(step) for step in steps])
    return fitted, Pipeline(fitted).fit_transform(X)
