"""The user's rows: checked, and split into those that train and those that judge."""

from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, check_array, column_or_1d, indexable
from sklearn.utils.multiclass import check_classification_targets

from jointfit.rows import check_weights

# More rows than this sharpen the judgement little, and are better spent on training.
MOST_VALIDATION_ROWS = 20_000

Split: TypeAlias = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Data:
    """Rows in any container that a pipeline takes, with their targets and weights."""

    X: Any
    y: np.ndarray
    weight: np.ndarray | None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, index: np.ndarray) -> Self:
        return self.labelling(_safe_indexing(self.X, index), index)

    def labelling(self, X: Any, index: np.ndarray) -> Self:
        """Pair X with the targets and weights of the rows `index`."""
        return type(self)(X, self.y[index], None if self.weight is None else self.weight[index])

    def weighty(self) -> Self:
        """Drop the rows of zero weight."""
        if self.weight is None or self.weight.all():
            return self
        return self.take(np.flatnonzero(self.weight))


def check_data(X: Any, y: Any, weight: Any, *, classify: bool, suffix: str = "") -> Data:
    """Check the targets, the weights and the lengths. X is left for the steps to check."""
    if y is None:
        raise ValueError(
            f"This estimator requires y{suffix} to be passed, but the target y is None."
        )
    dtype = None if classify else [np.float64, np.float32]
    y = check_array(y, ensure_2d=False, dtype=dtype, input_name=f"y{suffix}")
    if classify:
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
    if X is None:
        raise ValueError(f"y{suffix} was passed without X{suffix}. Pass both.")
    (X,) = indexable(X)
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
    if n_rows != len(y):
        raise ValueError(
            f"X{suffix} and y{suffix} have inconsistent numbers of samples: {n_rows} and {len(y)}. "
            "Pass one target for each row."
        )
    return Data(X, y, check_weights(weight, len(y), f"sample_weight{suffix}"))


def validation_split(
    data: Data, cv: Any, fraction: float | None, groups: Any, seed: int, classify: bool
) -> Split | None:
    """Return the rows that train and that judge, as positions in ``data.weighty()``."""
    if groups is not None and len(groups := np.asarray(groups)) != len(data):
        raise ValueError(
            f"groups has {len(groups)} entries for {len(data)} rows. Pass one for each."
        )
    kept = np.arange(len(data)) if data.weight is None else np.flatnonzero(data.weight)
    if cv is not None:
        *_, split = check_cv(cv, data.y, classifier=classify).split(data.X, data.y, groups)
        train, held = (np.isin(kept, np.arange(len(data))[part]) for part in split)
    elif fraction is not None:
        strata = data.y[kept] if classify else np.zeros(len(kept))
        held = _random_held(strata, None if groups is None else groups[kept], fraction, seed)
        train = ~held
    else:
        return None
    return np.flatnonzero(train), np.flatnonzero(held)


def _random_held(strata: np.ndarray, groups: Any, fraction: float, seed: int) -> np.ndarray:
    """Mark whole groups, or else rows in proportion to their strata.

    Unlike scikit-learn's stratified splits, this takes classes of one row, which stay in training.
    """
    random = np.random.default_rng(seed)
    fraction = min(fraction, MOST_VALIDATION_ROWS / len(strata))
    if groups is not None:
        names, member = np.unique(groups, return_inverse=True)
        count = min(max(round(fraction * len(names)), 1), len(names) - 1)
        return np.isin(member, random.choice(len(names), count, replace=False))
    order = random.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    held = np.zeros(len(strata), bool)
    held[order] = np.diff(np.floor(fraction * np.arange(len(strata) + 1) + 0.5)) > 0
    held[order[np.unique(strata[order], return_index=True)[1]]] = False
    return held
