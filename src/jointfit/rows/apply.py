"""Prediction: a function of the rows, whose result lives where they do."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse
from sklearn.utils import assert_all_finite

from jointfit.rows.arrays import (
    Array,
    namespace,
    slice_rows,
    stack_rows,
    to_host,
    unmasked,
    uploading_once,
)
from jointfit.rows.places import Place, cuts_for, place_of
from jointfit.rows.threads import Threads


def map_rows(function: Callable[[Array], Array], X: Array, n_jobs: int | None = None) -> Array:
    """Apply `function` to a `settled` X block by block. For a Dask array the result is lazy."""
    place = place_of(X)
    if place is Place.CLUSTER:
        return _lazily(function, X)
    cuts = cuts_for(X)
    X = np.asarray(X) if isinstance(X, np.ndarray) else X
    if len(cuts) == 2:
        return function(X)
    threads = Threads(1 if place is Place.DEVICE else effective_n_jobs(n_jobs))
    parts = threads.map(lambda span: function(slice_rows(X, slice(*span))), list(pairwise(cuts)))
    with uploading_once():
        return stack_rows(list(parts))


def is_finite(X: Array, *, allow_nan: bool = False) -> bool:
    xp, values = namespace(X), X.data if sparse.issparse(X) else X
    return bool(not xp.any(xp.isinf(values)) if allow_nan else xp.all(xp.isfinite(values)))


def check_finite(X: Array, *, allow_nan: bool = False) -> None:
    """Raise scikit-learn's error if a block of features holds NaN or infinity."""
    if not is_finite(X, allow_nan=allow_nan):
        assert_all_finite(to_host(X), allow_nan=allow_nan, input_name="X")


def _lazily(function: Callable[[Array], Array], X: Array) -> Array:
    # One row shows the result's width and dtype, and raises now what every chunk would raise.
    X = X.rechunk((tuple(size for size in X.chunks[0] if size), -1))
    first = _on_chunk(function, X[:1].compute())
    return X.map_blocks(
        partial(_on_chunk, function),
        chunks=(X.chunks[0], *first.shape[1:]),
        drop_axis=1 if first.ndim == 1 else None,
        meta=first[:0],
    )


def _on_chunk(function: Callable[[Array], Array], chunk: Array) -> Array:
    return map_rows(
        function, sparse.csr_array(chunk) if sparse.issparse(chunk) else unmasked(chunk)
    )
