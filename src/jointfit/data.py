"""The user's rows: checked, and taken in parts."""

from collections.abc import Set
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array, column_or_1d, indexable
from sklearn.utils.multiclass import check_classification_targets

from jointfit.holdout import find_units_and_starts, representatives
from jointfit.rows import (
    Array,
    Block,
    Place,
    Rows,
    check_memory,
    check_weights,
    fetched,
    place_of,
    sample_rows,
    settled,
)
from jointfit.rows.places import default_cuts
from jointfit.rows.summaries import extremes


@dataclass(frozen=True)
class Data:
    """Rows in any container that a pipeline takes, with their targets and weights.

    Features that are not in memory are `Rows`, and so are an autoencoder's targets then.
    Such rows keep the bounds of their blocks when some are taken. `cuts` lets rows in memory do
    the same, so that sums are rounded alike everywhere. `unit` numbers each row's group or set of
    copies, once rows are to be held out, and `starts` places windows that overlap in time.
    """

    X: Any
    y: Any
    weight: np.ndarray | None
    cuts: list[int] | None = None
    unit: np.ndarray | None = None
    starts: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def place(self) -> Place:
        return self.X.place if isinstance(self.X, Rows) else Place.MEMORY

    @property
    def units(self) -> np.ndarray:
        return np.arange(len(self)) if self.unit is None else self.unit

    @property
    def is_sparse(self) -> bool:
        return bool(self.X.is_sparse if isinstance(self.X, Rows) else sparse.issparse(self.X))

    def take(self, index: np.ndarray) -> Self:
        """Return the rows `index`, which must be sorted unless they are in memory."""
        return self.labelling(_take(self.X, index), index)

    def labelling(self, X: Any, index: np.ndarray) -> Self:
        """Pair X with the targets and weights of the rows `index`."""
        cuts = self.cuts and np.unique(np.searchsorted(np.sort(index), self.cuts)).tolist()
        y, weight, unit, starts = (
            _take(part, index) for part in (self.y, self.weight, self.unit, self.starts)
        )
        return type(self)(X, y, weight, cuts, unit, starts)

    def in_memory(self, index: np.ndarray | None = None) -> Self:
        """Bring all rows, or those of the sorted `index`, into memory."""
        cuts = self.cuts if index is None or len(index) == len(self) else None
        X, y, weight, unit, starts = (
            _fetch(part, index) for part in (self.X, self.y, self.weight, self.unit, self.starts)
        )
        return type(self)(X, y, weight, cuts, unit, starts)

    def most_sampled(self) -> int:
        """Return how many rows may be brought into memory."""
        parts = [part for part in (self.X, self.y) if isinstance(part, Rows)]
        return min((part.most_sampled(_raw) for part in parts), default=len(self))

    def sample(self, size: int | None, seed: int, strata: np.ndarray | None = None) -> np.ndarray:
        """Return the sorted positions of `size` random rows, and of a row of each stratum."""
        if size is None or size >= len(self):
            return np.arange(len(self))
        index = sample_rows(len(self), size, seed)
        return index if strata is None else np.union1d(index, representatives(strata))

    def bounded(self, seed: int) -> Self:
        """Bring into memory as many rows as may be."""
        return self.in_memory(self.sample(self.most_sampled(), seed))

    def has_one_target(self, index: np.ndarray) -> bool:
        """Whether the rows `index` all have the same target."""
        y = extremes(self.y.take(index)) if isinstance(self.y, Rows) else self.y[index]
        return bool((y == y[0]).all())

    @property
    def weighted_rows(self) -> np.ndarray:
        return np.arange(len(self)) if self.weight is None else np.flatnonzero(self.weight)

    def without_weightless(self) -> Self:
        """Drop the rows of zero weight."""
        if self.weight is None or self.weight.all():
            return self
        return self.take(np.flatnonzero(self.weight))


def _take(values: Any, index: Any) -> Any:
    if values is None:
        return None
    if isinstance(values, Rows):
        return values.take(index)
    return values[index] if isinstance(values, np.ndarray) else _safe_indexing(values, index)


def _fetch(values: Any, index: np.ndarray | None) -> Any:
    if not isinstance(values, Rows):
        is_whole = values is None or index is None or len(index) == count_rows(values)
        return values if is_whole else _take(values, index)
    if index is None and not values.is_sparse:
        size = values.n_rows * values.n_features * values.dtype.itemsize
        check_memory({f"the rows that are {values.place}": size}, "Use fewer rows")
    return values.collect(_raw, index)


def with_units(
    data: Data, groups: Any = None, *, classify: bool = False, shape: tuple[int, ...] = ()
) -> Data:
    """Return the rows with their units. `shape` is that of a row before it was flattened."""
    y = None if data.y is data.X else data.y
    unit, starts = find_units_and_starts(data.X, y, groups, classify, shape)
    return replace(data, unit=unit, starts=starts)


def _raw(block: Block) -> Array:
    return block.raw


def count_rows(X: Any) -> int:
    return int(X.shape[0] if hasattr(X, "shape") else len(X))


def check_data(
    X: Any, y: Any, weight: Any, n_jobs: int | None, *, classify: bool, suffix: str = ""
) -> Data:
    """Check the targets, the weights and the lengths. X is left for the steps to check."""
    reconstructs, X = y is X and not classify, settled(X)
    is_placed = place_of(X) is not Place.MEMORY
    if is_placed and reconstructs:
        rows = Rows(X, n_jobs=n_jobs)
        rows.check_finite()
        return Data(rows, rows, check_weights(weight, len(rows), f"sample_weight{suffix}"))
    if y is None:
        raise ValueError(
            f"This estimator requires y{suffix} to be passed, but the target y is None."
        )
    dtype = None if classify else [np.float64, np.float32]
    if classify:
        check_not_label_lists(y)
    y = y.toarray() if classify and sparse.issparse(y) else y
    y = check_array(fetched(y), ensure_2d=False, dtype=dtype, input_name=f"y{suffix}")
    if classify:
        y = _label_matrix(y) if y.ndim == 2 and y.shape[1] > 1 else column_or_1d(y, warn=True)
        check_classification_targets(y)
    if X is None:
        raise ValueError(f"y{suffix} was passed without X{suffix}. Pass both.")
    (X,) = (X,) if is_placed else indexable(X)
    if (n_rows := count_rows(X)) != len(y):
        raise ValueError(
            f"X{suffix} and y{suffix} have inconsistent numbers of samples: {n_rows} and {len(y)}. "
            "Pass one target for each row."
        )
    weight = check_weights(weight, len(y), f"sample_weight{suffix}")
    cuts = default_cuts(n_rows, prod(getattr(X, "shape", ())[1:]))
    return Data(Rows(X, n_jobs=n_jobs) if is_placed else X, y, weight, cuts)


def check_not_label_lists(y: Any) -> None:
    """Raise if each row has a collection of labels, and these are no matrix."""
    try:
        cells = np.asarray(y) if place_of(y) is Place.MEMORY else np.zeros(0)
    except ValueError:  # the rows differ in length
        cells = np.fromiter(y, object)
    is_column = cells.dtype == object and cells.ndim == 1
    if is_column and any(isinstance(one, list | tuple | Set | np.ndarray) for one in cells):
        raise ValueError(
            "y has a list of labels for each row. Pass a matrix of 0 and 1 with a column for each "
            "label, which sklearn.preprocessing.MultiLabelBinarizer().fit_transform(y) gives."
        )


def _label_matrix(y: np.ndarray) -> np.ndarray:
    if y.dtype.kind not in "biuf" or not ((y == 0) | (y == 1)).all():
        raise ValueError(
            f"y has {y.shape[1]} columns, so it must be a matrix of 0 and 1 with a column for each "
            "label. Use MultiLabelBinarizer, or fit one classifier for each column."
        )
    # LabelBinarizer numbers the columns in y's own dtype, and mixes them up beyond it.
    return y.astype(np.int32) if y.dtype.itemsize < 4 else y
