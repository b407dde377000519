"""An ordered map over threads."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from threading import current_thread
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _controller() -> ThreadpoolController:
    # Finding the loaded BLAS libraries takes milliseconds, as long as a whole pass can.
    return ThreadpoolController()


def serial_blas() -> AbstractContextManager[object]:
    """Hold BLAS to one thread inside a ``with`` block."""
    return _controller().limit(limits=1, user_api="blas")


class Threads:
    """Worker threads that end when this object is collected."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._name = f"jointfit-{id(self)}-"
        self._pool = ThreadPoolExecutor(count, thread_name_prefix=self._name)

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Threads, (self.count,)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Yield results in the order of `items`, with few of them in memory at a time."""
        # A worker thread that waited for the others could wait for ever.
        if self.count == 1 or len(items) == 1 or current_thread().name.startswith(self._name):
            yield from map(function, items)
            return
        pending: deque[Future[Result]] = deque()
        # BLAS threads inside worker threads would oversubscribe the cores.
        with serial_blas():
            for item in items:
                pending.append(self._pool.submit(function, item))
                if len(pending) > 2 * self.count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
