"""Arrays of any library and device, and the way between them and NumPy on the host."""

from typing import Any, TypeAlias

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


def is_on_device(X: Any) -> bool:
    """Whether X is computed on by its own library: CuPy, Torch, or array-api-strict for tests."""
    if isinstance(X, np.ndarray):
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
        return array.detach().cpu().numpy()
    return array.get() if is_cupy_array(array) else np.from_dlpack(array)


def beside(values: Array, like: Array) -> Array:
    """Return the host's `values`, in their own dtype, on the device of `like`."""
    if _is_on_host(like):
        return values
    values = values.toarray() if sparse.issparse(values) else values
    # Torch takes neither read-only memory nor negative strides.
    return namespace(like).asarray(np.require(values, requirements=["C", "W"]), device=like.device)


def cast(values: Array, like: Array) -> Array:
    """Return a parameter, or other rows, in the dtype and on the device of the rows `like`."""
    if _is_on_host(like):
        return values.astype(like.dtype, copy=False)
    values = beside(values, like) if _is_on_host(values) else values
    return namespace(like).astype(values, like.dtype, copy=False)


def as_float(array: Array, dtype: Any) -> Array:
    """Return `array` in its own library's equal of the NumPy `dtype`."""
    if _is_on_host(array):
        return array.astype(dtype, copy=False)
    xp = namespace(array)
    return xp.astype(array, getattr(xp, np.dtype(dtype).name), copy=False)


def working_dtype(array: Array) -> np.dtype:
    """Return the dtype in which an array is read: float32 stays, and all else is float64."""
    single = namespace(array).float32 if is_on_device(array) else np.float32
    return np.dtype(np.float32 if array.dtype == single else np.float64)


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
    if _is_on_host(index) or labels.dtype.kind not in "biuf":
        return labels[to_host(index)]
    xp = namespace(index)
    return xp.reshape(xp.take(beside(labels, index), xp.reshape(index, (-1,))), index.shape)


def stack_rows(parts: list[Array]) -> Array:
    """Return the parts one below the other."""
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, format="csr")
    return namespace(parts[0]).concat(parts)


def _is_on_host(array: Array) -> bool:
    return isinstance(array, np.ndarray | np.generic) or sparse.issparse(array)
