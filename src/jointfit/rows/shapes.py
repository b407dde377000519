"""Rows that are sequences or images. Inside jointfit they are flat, in C order."""

from math import prod
from typing import Any

import numpy as np
from array_api_compat import is_dask_array
from scipy import sparse

from jointfit.rows.arrays import is_on_device, namespace


def as_array(X: Any) -> Any:
    """Return a list of sequences or images as an array, and anything else as it is."""
    if not (isinstance(X, list | tuple) and len(X) and np.ndim(np.asarray(X[0], object)) > 1):
        return X
    if len({np.shape(row) for row in X}) > 1:
        raise ValueError("The rows of X differ in shape. Pad the shorter ones with NaN at the end.")
    return np.asarray(X)


def row_shape(X: Any) -> tuple[int, ...]:
    """Return the shape of one sequence or image, or () if the rows are neither."""
    shape = tuple(map(int, getattr(as_array(X), "shape", ())[1:]))
    return shape if len(shape) > 1 else ()


def flat_rows(X: Any, shape: tuple[int, ...], reader: str) -> Any:
    """Return X as a matrix, where it lives. Raise unless its rows have this shape, or are flat."""
    if sparse.issparse(X):
        raise TypeError(f"{reader} takes no sparse rows. Pass dense ones, as by X.toarray().")
    X = X if hasattr(X := as_array(X), "shape") else np.asarray(X)
    given = tuple(X.shape[1:])
    # A single channel may go without an axis.
    if given not in (shape, (prod(shape),), shape[:-1] if shape[-1] == 1 else shape):
        remedy = (
            f"Pass rows of that shape, or of {prod(shape)} columns. Pad shorter ones with NaN, and "
            "cut longer ones with jointfit.windows."
        )
        if given == shape[::-1]:
            remedy = "Their axes are swapped, which X.transpose(0, 2, 1) undoes."
        elif tuple(X.shape) == shape:
            remedy = "X is one such row. Pass X[None]."
        raise ValueError(
            f"The rows of X have shape {given}, but {reader} has shape={shape}. {remedy}"
        )
    if len(X.shape) == 2:
        return X
    if is_dask_array(X):
        return X.rechunk(dict.fromkeys(range(1, X.ndim), -1)).reshape(X.shape[0], prod(shape))
    return (namespace(X) if is_on_device(X) else np).reshape(X, (X.shape[0], prod(shape)))
