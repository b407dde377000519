"""How block functions and their parameters travel to Dask workers."""

import io
import pickle
from collections.abc import Callable
from typing import Any, TypeAlias
from uuid import uuid4
from weakref import finalize

import cloudpickle
import dask
import numpy as np
from dask.base import tokenize

from jointfit.rows.arrays import Array

# A pickle, and futures of the large arrays that it refers to by position.
Parcel: TypeAlias = tuple[bytes, list[Any]]

# An array whose copies for all workers are larger than this is sent once, and passed on by them.
MOST_INLINE_BYTES = 2**18
# Dask would advise scattering, but scattered data is lost with the worker that holds it.
NO_ADVICE = {"distributed.admin.large-graph-warning-threshold": 2**62}


class Courier:
    """Submits tasks, and sends a large array only once for as long as it lives unchanged."""

    def __init__(self, client: Any, n_workers: int) -> None:
        self.client = client
        self._most_inline = MOST_INLINE_BYTES // n_workers
        self._sent: dict[str, Any] = {}

    def submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        key = f"jointfit-{function.__name__.strip('_')}-{uuid4().hex}"
        with dask.config.set(NO_ADVICE):
            return self.client.submit(function, *arguments, key=key, **options)

    def compute(self, array: Array, address: str) -> list[Any]:
        """Return futures of a Dask array's chunks, made on the worker at `address` if it lives."""
        with dask.config.set(NO_ADVICE):
            chunks = list(array.to_delayed().ravel())
            return self.client.compute(chunks, workers=[address], allow_other_workers=True)

    def pack(self, contents: Any) -> Parcel:
        """Pickle `contents` as they are now."""
        file = io.BytesIO()
        packer = _Packer(file, self)
        packer.dump(contents)
        return file.getvalue(), packer.arrays

    def future_of(self, value: Any) -> Any:
        """Return a future of `value` if it is a large array, and else None."""
        if type(value) is not np.ndarray or value.nbytes <= self._most_inline:
            return None
        digest = tokenize(value)
        if digest not in self._sent:
            # A copy, since the client may write into its array before the task has left.
            self._sent[digest] = self.submit(pickle.loads, pickle.dumps(value, protocol=5))
            finalize(value, self._sent.pop, digest, None)
        return self._sent[digest]


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, courier: Courier) -> None:
        super().__init__(file)
        self.courier = courier
        self.arrays: list[Any] = []

    def persistent_id(self, value: Any) -> int | None:
        if (future := self.courier.future_of(value)) is None:
            return None
        self.arrays.append(future)
        return len(self.arrays) - 1


class _Unpacker(pickle.Unpickler):
    def __init__(self, data: bytes, arrays: list[np.ndarray]) -> None:
        super().__init__(io.BytesIO(data))
        self.arrays = arrays

    def persistent_load(self, position: int) -> np.ndarray:
        return self.arrays[position]


def unpack(data: bytes, arrays: list[np.ndarray]) -> Any:
    """Return a parcel's contents, on a worker, where its futures have become arrays."""
    return _Unpacker(data, arrays).load()
