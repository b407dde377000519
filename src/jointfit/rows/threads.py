"""An ordered map over threads."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import cache
from itertools import islice
from threading import Lock
from typing import TypeVar

from joblib import effective_n_jobs, parallel_config
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Items in flight for each thread.
AHEAD = 3


@cache
def _controller() -> ThreadpoolController:
    # Finding the loaded BLAS libraries takes milliseconds, as long as a whole pass can.
    return ThreadpoolController()


class _SerialBlas:
    """BLAS has one limit for a process, so the first holder sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock, self._holders, self._limit = Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._limit.enter_context(_controller().limit(limits=1, user_api="blas"))
            self._holders += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limit.close()


_SERIAL_BLAS = _SerialBlas()


def serial_blas() -> AbstractContextManager[object]:
    """Hold BLAS to one thread inside a ``with`` block."""
    return _SERIAL_BLAS


def lend_threads(n_jobs: int | None) -> AbstractContextManager[object]:
    """Inside a ``with`` block, give `n_jobs` threads to all that leaves its own n_jobs unset."""
    count = effective_n_jobs(n_jobs)
    return parallel_config(backend="threading", n_jobs=count) if count > 1 else nullcontext()


class Threads:
    """The calling thread and ``count - 1`` others, which end when this object is collected."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(count - 1, "jointfit") if count > 1 else None

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Threads, (self.count,)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Yield results in the order of `items`, with few of them in memory at a time."""
        if self._pool is None or len(items) == 1:
            yield from map(function, items)
            return
        waiting, taken = iter(range(len(items))), {}
        pending: deque[tuple[int, Future[Result]]] = deque()
        # BLAS threads inside worker threads would oversubscribe the cores.
        with serial_blas():
            try:
                for head in range(len(items)):
                    for index in islice(waiting, AHEAD * self.count - len(pending)):
                        pending.append((index, self._pool.submit(function, items[index])))
                    first = pending[0][1]
                    # Taking over items that have not started spares this thread a sleep for each,
                    # and lets a worker thread map without waiting for ever on the others.
                    for index, future in pending:
                        if first.done():
                            break
                        if index not in taken and future.cancel():
                            taken[index] = function(items[index])
                    pending.popleft()
                    yield taken.pop(head) if head in taken else first.result()
            finally:
                wait([future for _, future in pending if not future.cancel()])
