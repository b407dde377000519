"""Blocks on the workers of a Dask cluster.

Each worker holds one shard of consecutive blocks, so a pass is one message to each worker however
many rows there are. Shards come from pure tasks: a change makes a new shard that shares the old
one's arrays. If a worker dies, Dask computes its shard again from X and the tasks' parameters.
"""

import asyncio
import pickle
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

try:
    import distributed
except ImportError as error:
    raise ImportError(
        "A Dask array needs the dask extra. Install it with: pip install 'jointfit[dask]'"
    ) from error

from jointfit.rows.arrays import Array
from jointfit.rows.block import Block, Column
from jointfit.rows.cache import Budget, LivingKeys
from jointfit.rows.courier import Courier, Parcel, unpack
from jointfit.rows.footprint import check_memory
from jointfit.rows.local import LocalBlocks
from jointfit.rows.threads import serial_blas

# Results are combined on the workers, this many at a time, until the client needs no more.
FAN_IN = 8
# Replies to direct calls all pass through the scheduler.
MOST_REPLY_BYTES = 2**27
# By default, Dask pauses a worker at 80% of its memory limit.
USABLE_SHARE = 0.75
# X is first joined into chunks of this many blocks, which needs little memory to spare.
CHUNK_BLOCKS = 4


def current_client() -> Any:
    """Return the Dask client in use, or None."""
    with suppress(ValueError):
        return distributed.get_client()
    return None


@dataclass(frozen=True)
class Shard:
    """A future of the `LocalBlocks` with the global rows from `start` to `stop`.

    `number` is its position when X was dealt out, and `address` the worker that it was made on.
    """

    number: int
    start: int
    stop: int
    future: Any
    address: str


class Workers:
    """The worker that each shard belongs on."""

    def __init__(self, client: Any, addresses: list[str]) -> None:
        self.client, self.addresses = client, addresses
        self.courier = Courier(client, len(addresses))

    def replace_lost(self) -> None:
        """Give the shards of dead workers, and the extra ones of a worker, to idle workers."""
        alive = sorted(self.client.nthreads())
        loads = Counter(self.addresses)
        for number, address in enumerate(self.addresses if alive else ()):
            idlest = min(alive, key=loads.__getitem__)
            if address not in alive or loads[address] > loads[idlest] + 1:
                self.addresses[number] = idlest
                loads.update({idlest: 1, address: -1})

    def submit(self, shard: Shard, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run ``function(blocks, *arguments)`` on the shard's worker."""
        address = self.addresses[shard.number]
        return self.courier.submit(
            function, shard.future, *arguments, workers=[address], allow_other_workers=True
        )

    def derive(self, shard: Shard, function: Callable[..., Any], *arguments: Any) -> Shard:
        """The same, for a function that returns new blocks."""
        future = self.submit(shard, function, *arguments)
        return replace(shard, future=future, address=self.addresses[shard.number])

    def ask(self, shards: list[Shard], parcel: Parcel) -> list[Any] | None:
        """Make a light pass by calling the workers, which costs a sixth of what tasks do.

        Return None if it is not light or anything fails. Tasks then recover, or raise the error.
        """
        data, large_arrays = parcel
        keys = {shard.address: shard.future.key for shard in shards}
        if large_arrays or len(keys) < len(shards):
            return None
        if unfinished := [shard.future for shard in shards if not shard.future.done()]:
            distributed.wait(unfinished)
            # A call to a worker that has died meanwhile would take long to give up.
            if not keys.keys() <= self.client.nthreads().keys():
                return None
        replies = self.client.run(_answer, keys, data, workers=list(keys), on_error="ignore")
        results = [replies.get(address) for address in keys]
        return None if None in results else [pickle.loads(result) for result in results]


@dataclass
class ClusterBlocks:
    """Shards, and the stores that they have yet to carry out.

    A store returns nothing, so it waits to leave with the next pass, which saves a round trip.
    """

    shards: list[Shard]
    workers: Workers
    capacity: float
    pending: list[Parcel] = field(default_factory=list)

    @classmethod
    def cut(cls, X: Array, cuts: list[int], cache_bytes: int) -> Self:
        """Deal X out in equal shards, whatever its chunks are."""
        client = current_client()
        client.wait_for_workers(1)
        info = client.scheduler_info(n_workers=-1)["workers"]
        addresses = sorted(info)[: len(cuts) - 1]
        count, n_blocks = len(addresses), len(cuts) - 1
        bounds = [n_blocks * number // count for number in range(count + 1)]
        limit = USABLE_SHARE * min(info[address]["memory_limit"] or np.inf for address in addresses)
        share = X.nbytes / count if isinstance(X._meta, np.ndarray) else 0
        needs = {f"the share of X on each of {count} worker(s)": share}
        check_memory(needs, "Add workers, raise their memory_limit, or use float32", limit)
        budget = Budget(int(min(cache_bytes, (limit - share) / 2)))
        workers, shards = Workers(client, addresses), []
        for number, address in enumerate(addresses):
            own = cuts[bounds[number] : bounds[number + 1] + 1]
            groups = [own[i : i + CHUNK_BLOCKS + 1] for i in range(0, len(own) - 1, CHUNK_BLOCKS)]
            sizes = tuple(group[-1] - group[0] for group in groups)
            rows = X[own[0] : own[-1]].rechunk((sizes, -1), method="tasks")
            chunks, threads = workers.courier.compute(rows, address), info[address]["nthreads"]
            shard = Shard(number, own[0], own[-1], chunks, address)
            shards.append(workers.derive(shard, _assemble, groups, budget, threads))
        return cls(shards, workers, (limit - share) * count)

    @property
    def n_workers(self) -> int:
        return len(self.shards)

    def reduce(self, function: Callable[[Block], Any], combine: Callable[[Iterable], Any]) -> Any:
        self._flush()
        workers = self.workers
        parcel = workers.courier.pack((function, combine, LivingKeys()))
        if (results := workers.ask(self.shards, parcel)) is not None:
            return combine(results)
        futures = [workers.submit(shard, _reduce, *parcel) for shard in self.shards]
        while len(futures) > FAN_IN:
            groups = [futures[first : first + FAN_IN] for first in range(0, len(futures), FAN_IN)]
            futures = [workers.courier.submit(combine, group) for group in groups]
        return combine(workers.client.gather(futures))

    def store(self, key: Hashable, column: Column) -> None:
        self.pending.append(self.workers.courier.pack((key, column, LivingKeys())))

    def fork(self) -> Self:
        self._flush()
        return replace(self, pending=[])

    def changed(self, function: Callable[..., Block], *per_row: Any) -> Self:
        self._flush()
        parcel = self.workers.courier.pack(function)
        others = [item.fork() if isinstance(item, ClusterBlocks) else item for item in per_row]
        shards = []
        for position, shard in enumerate(self.shards):
            parts = [_part(other, position, shard) for other in others]
            shards.append(self.workers.derive(shard, _change, parts, *parcel))
        return replace(self, shards=shards, pending=[])

    def take(self, chosen: np.ndarray) -> Self:
        self._flush()
        shards, start = [], 0
        for shard in self.shards:
            mask = chosen[shard.start : shard.stop]
            if count := int(mask.sum()):
                taken = self.workers.derive(shard, LocalBlocks.take, mask, start)
                shards.append(replace(taken, start=start, stop=start + count))
                start += count
        return replace(self, shards=shards, pending=[])

    def _flush(self) -> None:
        """Carry out the pending stores, and move each shard to the worker that it belongs on."""
        workers = self.workers
        workers.replace_lost()
        parcels, self.pending = [list(parcel) for parcel in self.pending], []
        self.shards = [
            workers.derive(shard, _store, parcels)
            if parcels or shard.address != workers.addresses[shard.number]
            else shard
            for shard in self.shards
        ]


def _part(values: Any, position: int, shard: Shard) -> Any:
    if isinstance(values, ClusterBlocks):
        return values.shards[position].future
    return None if values is None else values[shard.start : shard.stop]


def _assemble(chunks: list[Array], cuts: list[list[int]], budget: Budget, threads: int) -> Any:
    parts = [LocalBlocks.cut(*pair, budget, threads) for pair in zip(chunks, cuts, strict=True)]
    return replace(parts[0], blocks=[block for part in parts for block in part.blocks])


def _reduce(shard: LocalBlocks, *parcel: Any) -> Any:
    function, combine, shard.blocks[0].budget.keys = unpack(*parcel)
    with serial_blas():
        return shard.reduce(function, combine)


async def _answer(keys: dict[str, Any], data: bytes, dask_worker: Any) -> bytes | None:
    with suppress(Exception):
        shard = dask_worker.data[keys[dask_worker.address]]
        result = await asyncio.wrap_future(dask_worker.executor.submit(_reduce, shard, data, []))
        reply = pickle.dumps(result, protocol=5)
        if len(keys) <= FAN_IN or len(keys) * len(reply) <= MOST_REPLY_BYTES:
            return reply
    return None


def _store(shard: LocalBlocks, parcels: list[Parcel]) -> LocalBlocks:
    shard = shard.fork()
    with serial_blas():
        for parcel in parcels:
            key, column, shard.blocks[0].budget.keys = unpack(*parcel)
            shard.store(key, column)
    return shard


def _change(shard: LocalBlocks, parts: list[Any], *parcel: Any) -> LocalBlocks:
    with serial_blas():
        return shard.changed(unpack(*parcel), *parts)
