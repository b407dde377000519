"""What blocks may keep between passes, and for how long."""

from collections.abc import Callable
from math import prod
from threading import RLock
from typing import Any, ClassVar
from uuid import uuid4
from weakref import WeakValueDictionary, finalize

from jointfit.rows.arrays import Array, working_dtype


class Key:
    """An identity that survives pickling: a process holds one object for each key it has met."""

    _met: ClassVar[WeakValueDictionary[str, "Key"]] = WeakValueDictionary()
    _name: str | None = None

    @classmethod
    def _named(cls, name: str) -> "Key":
        key = cls()
        key._name = name
        return cls._met.setdefault(name, key)

    def __reduce__(self) -> tuple[Callable[[str], "Key"], tuple[str]]:
        if self._name is None:
            self._name = uuid4().hex
            self._met[self._name] = self
        return Key._named, (self._name,)


class LivingKeys:
    """Pickles as a list of the living keys that have been pickled before it."""

    def __reduce__(self) -> tuple[type, tuple[list[Key]]]:
        return list, (list(Key._met.values()),)


class Cached:
    """A column whose dense values blocks keep while it lives, if their budget allows.

    Wrap a function in it, or override the call. Computing the column again must give the same
    values at any time.
    """

    def __init__(self, column: Any = None) -> None:
        self.column, self.key = column, Key()

    def __call__(self, block: Any) -> Array:
        return self.column(block)


class Budget:
    """Bytes that cached arrays may hold. An array's bytes come back when it is collected.

    Attributes
    ----------
    takes_copies : bool
        Whether a column as wide as the features may be kept, which amounts to a copy of them.
    keys : list of Key
        On a worker, the keys of the columns that live on the client.
    """

    def __init__(self, limit: int, takes_copies: bool = True) -> None:
        self.limit, self.takes_copies = limit, takes_copies
        self.keys: list[Key] = []
        self._free = limit
        self._lock = RLock()

    def __reduce__(self) -> tuple[type, tuple[int, bool]]:
        return Budget, (self.limit, self.takes_copies)

    def admits(self, values: Array) -> bool:
        size = prod(values.shape) * working_dtype(values).itemsize
        with self._lock:
            if size > self._free:
                return False
            self._free -= size
        finalize(values, self._release, size)
        return True

    def _release(self, size: int) -> None:
        with self._lock:
            self._free += size
