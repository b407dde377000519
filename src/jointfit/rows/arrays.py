"""Arrays of any library and device, and the way between them and NumPy on the host."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias
from weakref import ref

import numpy as np
from array_api_compat import (
    array_namespace,
    is_array_api_strict_namespace,
    is_cupy_array,
    is_torch_array,
)
from scipy import sparse

# A dense array of the block's namespace or, for features, a SciPy CSR array.
Array: TypeAlias = Any

# NumPy converts fewer float16 values in less time than loading a kernel takes.
LEAST_COMPILED = 2**18

_NUMPY = np.ndarray, np.generic
_FLOATS = np.dtype(np.float64), np.dtype(np.float32)
_SENT: ContextVar[dict[Hashable, Any] | None] = ContextVar("sent", default=None)


def is_on_device(X: Any) -> bool:
    """Whether X is computed on by its own library: CuPy, Torch, or array-api-strict for tests."""
    if isinstance(X, _NUMPY):
        return False
    if is_torch_array(X) or is_cupy_array(X):
        return True
    return hasattr(X, "to_device") and is_array_api_strict_namespace(array_namespace(X))


def namespace(array: Array) -> Any:
    """Return the array API functions for `array`, which are NumPy's if it is sparse."""
    return np if _is_on_host(array) else array_namespace(array)


def to_host(array: Any) -> Any:
    """Return a device's array as a NumPy array, and anything else as it is."""
    if not is_on_device(array):
        return array
    if is_torch_array(array):
        check_dense(array)
        array = array.detach().cpu()
        # NumPy has no bfloat16, nor any float of one byte.
        is_narrow = array.is_floating_point() and array.itemsize < 4
        return (array.float() if is_narrow else array).numpy()
    return array.get() if is_cupy_array(array) else np.from_dlpack(array)


def beside(values: Array, like: Array) -> Array:
    """Return the host's `values`, in their own dtype, on the device of `like`."""
    if _is_on_host(like):
        return values
    values = values.toarray() if sparse.issparse(values) else np.asarray(values)
    if (sent := _SENT.get()) is None:
        return _upload(values, like)
    key = values.ctypes.data, values.shape, values.strides, values.dtype
    if key not in sent:
        sent[key] = _upload(values, like)
        # The address is free for other values once their owner has gone.
        owner = values.base if isinstance(values.base, np.ndarray) else values
        sent[key, "owner"] = ref(owner, lambda _: sent.pop(key, None))
    return sent[key]


@contextmanager
def uploading_once() -> Iterator[None]:
    """Inside a ``with`` block, `beside` sends each array to the device only once.

    Neither an array that was sent nor its copy may be written into meanwhile.
    """
    sent: dict[Hashable, Any] = {}
    token = _SENT.set(sent)
    try:
        yield
    finally:
        _SENT.reset(token)
        sent.clear()


def total(values: Array) -> Any:
    """Return the sum in float64: a float, or on a device an array that nothing waits for."""
    xp = namespace(values)
    result = xp.sum(values, dtype=xp.float64)
    return float(result) if _is_on_host(values) else result


def check_dense(array: Any) -> None:
    """Refuse the sparse arrays of Torch and CuPy."""
    is_sparse_tensor = is_torch_array(array) and str(array.layout) != "torch.strided"
    if is_sparse_tensor or type(array).__module__.startswith("cupyx.scipy.sparse"):
        kind = array.layout if is_sparse_tensor else type(array).__name__
        raise TypeError(
            f"A sparse tensor ({kind}) is not supported. Pass a SciPy sparse matrix, which is "
            "fitted on the CPU, or a dense tensor."
        )


def unmasked(array: Array) -> Array:
    """Return a masked array as a plain one, with NaN for its gaps, and anything else as it is."""
    if not isinstance(array, np.ma.MaskedArray):
        return array
    if not np.ma.is_masked(array):
        return np.asarray(array)
    dtype = working_dtype(array) if array.dtype.kind in "biuf" else object
    return np.ma.filled(array.astype(dtype), np.nan)


def cast(values: Array, like: Array) -> Array:
    """Return a parameter, or other rows, in the dtype and on the device of the rows `like`."""
    if _is_on_host(like):
        return values.astype(like.dtype, copy=False)
    values = beside(values, like) if _is_on_host(values) else values
    return namespace(like).astype(values, like.dtype, copy=False)


def in_pieces(function: Callable[[Any], np.ndarray], X: Any, n_rows: int) -> np.ndarray:
    """Return ``function(X)`` for a NumPy or CSR matrix, worked out so many rows at a time."""
    size = max(n_rows, 1)
    return np.concatenate([function(X[at : at + size]) for at in range(0, X.shape[0], size)])


def as_float(array: Array, dtype: Any) -> Array:
    """Return `array` in its own library's equal of the NumPy `dtype`."""
    if _is_on_host(array):
        is_large_half = array.dtype == np.float16 and array.size >= LEAST_COMPILED
        if is_large_half and dtype == np.float32 and array.flags.c_contiguous:
            from jointfit.rows.kernels import widen_halves

            singles = np.empty(array.shape, np.float32)
            widen_halves(np.asarray(array).view(np.uint16).ravel(), singles.ravel())
            return singles
        return array.astype(dtype, copy=False)
    xp = namespace(array)
    return xp.astype(array, getattr(xp, np.dtype(dtype).name), copy=False)


def working_dtype(array: Array) -> np.dtype:
    """Return the dtype in which an array is read: float32 stays, and all else is float64."""
    single = namespace(array).float32 if is_on_device(array) else np.float32
    return np.dtype(np.float32 if array.dtype == single else np.float64)


def is_float_matrix(X: Any) -> bool:
    """Whether X is a plain array of rows that only NaN or infinity could make a stage refuse.

    scikit-learn's checks take longer to find that out than a small model takes to predict.
    """
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype in _FLOATS


def is_narrow(array: Array) -> bool:
    """Whether an array is dense, and of 8 bits or float16, which float32 holds exactly."""
    if sparse.issparse(array):
        return False
    xp = namespace(array) if is_on_device(array) else np
    names = "bool", "int8", "uint8", "float16", "bfloat16"
    return any(array.dtype == getattr(xp, name) for name in names if hasattr(xp, name))


def slice_rows(array: Array, rows: slice) -> Array:
    """Return ``array[rows]``, which SciPy and the array API standard spell differently."""
    return array[rows] if sparse.issparse(array) else array[rows, ...]


def take_rows(array: Array, index: np.ndarray) -> Array:
    """Return the rows of `array` that the host's `index` lists."""
    if _is_on_host(array):
        return array[index]
    return namespace(array).take(array, beside(index, array), axis=0)


def look_up(labels: np.ndarray, index: Array) -> Array:
    """Return ``labels[index]`` where `index` lives, or on the host if they are no numbers."""
    if not _is_on_host(index) and labels.dtype.kind == "u" and labels.itemsize > 1:
        # Torch cannot index its wider unsigned types.
        labels = labels.astype(np.int64 if labels.max() < 2**63 else object)
    if _is_on_host(index) or labels.dtype.kind not in "biuf":
        return labels[to_host(index)]
    xp = namespace(index)
    return xp.reshape(xp.take(beside(labels, index), xp.reshape(index, (-1,))), index.shape)


def stack_rows(parts: list[Array]) -> Array:
    """Return the parts one below the other."""
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, format="csr")
    return namespace(parts[0]).concat(parts)


def _upload(values: np.ndarray, like: Array) -> Array:
    # Torch takes neither read-only memory nor negative strides.
    return namespace(like).asarray(np.require(values, requirements=["C", "W"]), device=like.device)


def _is_on_host(array: Array) -> bool:
    return isinstance(array, _NUMPY) or sparse.issparse(array)
