"""Holding glitched training cells to a fence.

A stage that trains by gradient steps takes its start, its noise and its step sizes from the
moments of its inputs, which one huge value would decide alone.
"""

import warnings
from typing import Any

import numpy as np
from sklearn.utils import check_array

from jointfit.rows import Array, Rows, as_float, cast, features_of, namespace, working_dtype
from jointfit.rows.summaries import extremes, fences
from jointfit.stages.sample import MOST_SAMPLE_VALUES, SAMPLE_ROWS


def fenced(X: Any) -> Any:
    """Return X itself or, if a few rows have cells far out, the same container with those clipped.

    Sparse rows come back as they are, and so does all that a stage will refuse.
    """
    try:
        rows = X if isinstance(X, Rows) else Rows(check_array(X, ensure_all_finite="allow-nan"))
    except (TypeError, ValueError):
        return X
    if rows.is_sparse or np.isinf(ends := extremes(rows)).any():
        return X
    low, high = _bounds(rows)
    if not np.any((ends[0] < low) | (ends[1] > high)):
        return X

    def clipped(values: Array) -> Array:
        values = as_float(values, working_dtype(values))
        return namespace(values).clip(values, cast(low, values), cast(high, values))

    if isinstance(X, Rows):
        return X.transformed(clipped)
    values = clipped(rows.collect(features_of))
    return type(X)(dict(zip(X.columns, values.T, strict=True))) if hasattr(X, "dtypes") else values


def _bounds(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Return the fence of the rows' most extreme cells, laid around each column's median.

    These stages read all columns in one unit. So a column that is mostly constant has a fence
    too, and spikes that many rows have, each in another column, stay inside.
    """
    size = min(SAMPLE_ROWS, MOST_SAMPLE_VALUES // rows.n_features + 1)
    X = rows.collect(features_of, rows.sample(size, 0)).astype(np.float64)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # columns of padding
        median = np.nanmedian(X, axis=0)
    ends = [extreme.reduce(X - median, axis=1) for extreme in (np.fmin, np.fmax)]
    low, high = fences(np.concatenate(ends)[:, None])
    return np.fmax(median + low, -np.inf), np.fmin(median + high, np.inf)
