"""The rows that train and that judge, as each candidate sees them through its features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from jointfit.data import Data
from jointfit.export import data_bytes
from jointfit.families.base import TrainingRows
from jointfit.features.base import Features, View
from jointfit.features.tables.columns import as_table
from jointfit.features.tables.readers import Strings
from jointfit.holdout import (
    MOST_HELD_ROWS,
    Split,
    enough_splits,
    random_folds,
    random_split,
)
from jointfit.integer.budget import Budget, Cost
from jointfit.integer.inputs import ReaderUsage
from jointfit.nested.settings import Settings
from jointfit.rows import Rows, sample_rows
from jointfit.search.ranking import rank_columns
from jointfit.steps import Step
from jointfit.tasks import Task
from jointfit.tasks.scoring import HeldOut

# Folds are added until they hold out this much evidence.
N_FOLDS, ENOUGH_EVIDENCE = 5, 1000
# The data is padded to whole floats.
ALIGNMENT = 4


def plan_splits(
    data: Data, task: Task, fraction: Any, seed: int, least_evidence: float = 0
) -> list[Split]:
    """Return the rows that train and that judge. If none can be spared, all do both."""
    units, strata, splits = data.units, task.required(data.y), []
    if fraction == "auto":
        folds = random_folds(units, strata, N_FOLDS, seed, data.starts)
        splits = enough_splits(
            folds, max(ENOUGH_EVIDENCE, least_evidence), units, strata, data.weight
        )
    elif fraction is not None:
        splits = [random_split(units, strata, fraction, seed, data.starts)]
    usable = [
        Split(train, test[sample_rows(len(test), MOST_HELD_ROWS, seed)])
        for train, test in splits
        if len(test) and len(train) > 1
    ]
    return usable or [Split(np.arange(len(data)), np.arange(len(data)))]


def measure(steps: list[Step], X: Any) -> int:
    """Return the bytes of constant data in the C of fitted steps that read rows like X."""
    return data_bytes(Pipeline(steps), example_rows(X)) if steps else 0


def example_rows(X: Any) -> Any:
    """Return few rows, in which each column has a value that shows its type."""
    first: Any = 0
    if hasattr(X, "notna"):
        first = X.notna().to_numpy().argmax(axis=0)
    elif not sparse.issparse(X) and (table := as_table(X)).dtype == object and table.ndim == 2:
        first = (Strings().transform(table) != "").argmax(axis=0)
    return _safe_indexing(X, np.unique(first))


class Meter(Protocol):
    """Measures fitted steps on the chip of a budget. `kind` is that of an `IntegerNet`."""

    budget: Budget

    @property
    def kind(self) -> str: ...

    def front(self, steps: Sequence[Step], view: View) -> ReaderUsage | None:
        """Return what the steps in front of a model take in integers, if they have such a form."""

    def cost(self, steps: Sequence[Step]) -> Cost:
        """Return that of a whole model, as it would ship."""


class FoldFeatures(NamedTuple):
    """The steps after the reader, and their output for both parts of a fold.

    `n_bytes` and `front` are as in a `Target`, but the bytes of a reader in floats are not counted.
    """

    steps: list[Step]
    n_bytes: int
    front: ReaderUsage | None
    train: TrainingRows
    held: Any


@dataclass
class Fold:
    """`train` has positions in `data`. So has `held`, unless it is other rows."""

    features: Features
    data: Data
    settings: Settings
    train: np.ndarray
    held: np.ndarray | Data
    meter: Meter | None
    _views: dict[tuple[int | None, View], FoldFeatures] = field(default_factory=dict)

    @cached_property
    def held_out(self) -> HeldOut:
        settings, rows = self.settings, self.held
        if not isinstance(rows, Data):
            rows = (self.data if settings.scorer else replace(self.data, X=None)).take(rows)
        return HeldOut(settings.task, rows, settings.scorer, settings.seed)

    def through(self, n_columns: int | None, view: View) -> FoldFeatures:
        """Return the features that give the `n_columns` most useful columns, or all."""
        if n_columns is not None and n_columns >= self.features.columns.shape[1]:
            n_columns = None
        if (n_columns, view) not in self._views:
            kept = None if n_columns is None else np.sort(self._ranking[:n_columns])
            reader, front, n_bytes = self.features.reader, None, 0
            steps, X = self.features.keep(kept, view._replace(exact_log=self.meter is None))
            if self.meter is not None and (steps or view.samples):
                front = self.meter.front([*reader.steps, *steps], view)
                n_bytes = measure(steps, reader.X) if front is None else front.n_bytes
            self._views[n_columns, view] = FoldFeatures(
                steps, n_bytes, front, self._training(X, view.samples), self._held(steps, X)
            )
        return self._views[n_columns, view]

    def _held(self, steps: list[Step], X: Any) -> Any:
        if not isinstance(self.held, Data):
            return _safe_indexing(X, self.held)
        steps = [*self.features.reader.steps, *steps]
        return Pipeline(steps).transform(self.held.X) if steps else self.held.X

    @cached_property
    def _labels(self) -> tuple[Data, np.ndarray, np.ndarray]:
        task, data = self.settings.task, replace(self.data, X=None).take(self.train)
        return data, task.encode(data.y, np.float32), task.row_weights(data.y, data.weight)

    def _training(self, X: Any, is_lazy: bool = False) -> TrainingRows:
        """With `is_lazy`, the fold's rows are not copied out of X until they are read."""
        data, targets, weight = self._labels
        if is_lazy:
            X = Rows(X, n_jobs=self.settings.n_jobs).take(self.train)
        elif len(self.train) < len(self.data):
            X = _safe_indexing(X, self.train)
        return TrainingRows(replace(data, X=X), targets, weight, self.settings)

    @cached_property
    def _ranking(self) -> np.ndarray:
        return rank_columns(self._training(self.features.columns), self.features.text_share > 0)

    def front_of(self, count: int) -> tuple[int, ReaderUsage | None]:
        """Return at most the `n_bytes` and `front` of so many columns with terms, quickly."""
        one, usage = self.through(1, View(self.features.scalings[0])), self._running_usage(count)
        if one.front is not None:
            return usage.n_bytes, usage
        # A table's other columns are there whatever the count.
        return one.n_bytes - self._running_usage(1).n_bytes + ALIGNMENT + usage.n_bytes, None

    @cached_property
    def _running_usage(self) -> Callable[[int], ReaderUsage]:
        return cache(self.features.running_usage(self._ranking))
