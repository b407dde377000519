"""Where an X lives, and how it is cut and cached there."""

from enum import StrEnum
from typing import Any

import numpy as np
from array_api_compat import is_dask_array, is_torch_array
from joblib import effective_n_jobs
from scipy import sparse

from jointfit.rows.arrays import (
    Array,
    check_dense,
    is_on_device,
    namespace,
    stack_rows,
    to_host,
    unmasked,
    working_dtype,
)
from jointfit.rows.cache import Budget
from jointfit.rows.footprint import check_memory
from jointfit.rows.local import Blocks, LocalBlocks, block_cuts

# Longer blocks hold Python's lock for less of their time, as long as there are enough to share.
BLOCK_ROWS, MOST_BLOCK_ROWS, LEAST_BLOCKS = 2048, 16_384, 8
BLOCK_ENTRIES = 2**22
# A device needs long blocks to hide the cost of starting each operation.
DEVICE_BLOCK_ROWS = 32_768
# A block that is read from disk or converted takes memory of its own.
MOST_DISK_ENTRIES = 2**24
MOST_DEVICE_ENTRIES = 2**28
CACHE_BYTES = 2**31
DISK_CACHE_BYTES = 2**29


class Place(StrEnum):
    MEMORY = "in memory"
    DISK = "on a memory map"
    CLUSTER = "on a Dask cluster"
    DEVICE = "on a device"


def place_of(X: Any) -> Place:
    """Return where X lives. All that is not named here counts as being in memory."""
    if isinstance(X, np.ndarray):
        is_mapped = isinstance(X, np.memmap) and X.mode is not None
        return Place.DISK if is_mapped and X.ndim == 2 and X.dtype.kind in "biuf" else Place.MEMORY
    if is_dask_array(X):
        return Place.CLUSTER
    return Place.DEVICE if is_on_device(X) else Place.MEMORY


def settled(X: Any) -> Any:
    """Return X with a known shape, or raise if it lives elsewhere and is no table of numbers.

    With no client to run on, a Dask array is computed into this process's memory.
    """
    check_dense(X)
    place = place_of(X)
    if place is Place.MEMORY:
        return X
    if X.ndim != 2:
        raise ValueError(
            f"Expected 2D array, got {X.ndim}D array instead. Reshape your data to "
            "(n_samples, n_features)."
        )
    if place is Place.CLUSTER:
        from jointfit.rows.cluster import current_client

        client = current_client()
        if np.isnan(X.shape).any():
            X = X.copy().compute_chunk_sizes()
        if isinstance(X._meta, np.ma.MaskedArray) and X.dtype.kind in "biuf":
            dtype = working_dtype(X)
            X = X.astype(dtype).map_blocks(unmasked, meta=np.empty((0, 0), dtype))
        if client is None or X.dtype.kind not in "biuf":
            if isinstance(X._meta, np.ndarray):
                check_memory({"X": X.nbytes}, "Start a distributed.Client, to keep X on workers")
            return unmasked(X.compute())
    if 0 in X.shape:
        what = "feature(s)" if X.shape[0] else "sample(s)"
        raise ValueError(
            f"Found array with 0 {what} (shape={tuple(X.shape)}) while a minimum of 1 is required."
        )
    if place is Place.DEVICE:
        _check_device(X)
    return X.detach() if is_torch_array(X) else X


def stand_in(X: Any) -> Any:
    """Return X if it is in memory, and else zeros of its shape that take no memory.

    scikit-learn's checks and splitters can then be given an X that they must not read.
    """
    return X if place_of(X) is Place.MEMORY else zeros_in_place_of(X)


def zeros_in_place_of(X: Any) -> np.ndarray:
    return np.broadcast_to(np.uint8(0), tuple(X.shape))


def fetched(values: Any) -> Any:
    """Return targets, weights or groups on the host, wherever they live."""
    if isinstance(values, np.ndarray) or not is_dask_array(values):
        return to_host(values)
    # Dask cannot join chunks whose lengths it does not know.
    from dask import compute

    if values.ndim > 1:
        values = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
    return stack_rows([unmasked(chunk) for chunk in compute(*values.to_delayed().ravel())])


def default_cuts(n_rows: int, n_features: int = 1) -> list[int]:
    """Return the bounds of the blocks of a table in memory."""
    most = min(-(-n_rows // LEAST_BLOCKS), MOST_BLOCK_ROWS, BLOCK_ENTRIES // max(n_features, 1))
    return block_cuts(n_rows, max(most, BLOCK_ROWS))


def cuts_for(X: Array) -> list[int]:
    """Return the bounds of the blocks that suit a `settled` X where it lives."""
    (n_rows, n_features), place = X.shape, place_of(X)
    if place is Place.DEVICE:
        return block_cuts(n_rows, min(DEVICE_BLOCK_ROWS, -(-MOST_DEVICE_ENTRIES // n_features)))
    cuts = default_cuts(n_rows, n_features)
    if place is Place.DISK and cuts[1] * n_features > MOST_DISK_ENTRIES:
        return block_cuts(n_rows, -(-MOST_DISK_ENTRIES // n_features))
    return cuts


def holds_sparse(X: Array) -> bool:
    """Whether X, or each of its chunks, is a SciPy sparse matrix."""
    return bool(sparse.issparse(X._meta if place_of(X) is Place.CLUSTER else X))


def cut(X: Array, cuts: list[int], n_jobs: int | None, cache_bytes: int) -> Blocks:
    """Cut a `settled` X into blocks, where it lives."""
    place = place_of(X)
    if place is Place.CLUSTER:
        from jointfit.rows.cluster import ClusterBlocks

        return ClusterBlocks.cut(X, cuts, cache_bytes)
    if place is Place.DEVICE:
        return LocalBlocks.cut(X, cuts, Budget(cache_bytes), threads=1)
    budget = Budget(cache_bytes)
    if place is Place.DISK:
        budget = Budget(min(cache_bytes, DISK_CACHE_BYTES), takes_copies=False)
    X = np.asarray(X) if isinstance(X, np.ndarray) else X
    return LocalBlocks.cut(X, cuts, budget, effective_n_jobs(n_jobs))


def _check_device(X: Array) -> None:
    xp = namespace(X)
    if xp.isdtype(X.dtype, "complex floating"):
        raise ValueError(
            "Complex data not supported. Pass the real and imaginary parts as columns."
        )
    if "float64" not in xp.__array_namespace_info__().dtypes(device=X.device):
        raise TypeError(
            f"X is on the device {X.device}, which has no float64 to add up sums in. Move X to "
            "the CPU or to a CUDA device."
        )
