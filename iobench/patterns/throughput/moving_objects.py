"""One lane's part of a load that moves whole objects."""

import asyncio
import contextlib
import math
from array import array
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import partial
from itertools import chain, count, islice, repeat

import numpy as np

from iobench.base.errors import StorageError
from iobench.engine.gpu import Gpu
from iobench.engine.io.payload import Blob, derive_seed
from iobench.engine.layout import portion
from iobench.engine.phases import Phase
from iobench.engine.runtime import together
from iobench.patterns.datasets.shards import in_order, shuffled, split
from iobench.patterns.throughput.keys import Operation
from iobench.patterns.throughput.load import MOST_GROWTH, Load
from iobench.patterns.throughput.sizes import evenly, largest

_DRAWN_TOGETHER = 1024
# The requests of one operation on one object.
Work = Callable[[], Awaitable[None]]


def _for_laps(works: Iterator[Work], a_lap: int, first: float, last: float) -> Iterator[Work]:
    return islice(works, round(first * a_lap), None if last == math.inf else round(last * a_lap))


class MovingObjects:
    def __init__(self, gpu: Gpu, load: Load) -> None:
        self._gpu, self._load = gpu, load
        self._own = load.objects_of(gpu.rank)[gpu.part :: gpu.parts]
        self._in_flight = len(gpu.my_portion(load.keys.concurrency))
        self._storage = gpu.storage_for()
        self._versions = count()
        # The rest is for a mix with writes. These are the numbers of the objects that no request is using.
        self._idle = array("q", self._own if load.writes and not load.only_writes else ())
        self._has_idle = asyncio.Semaphore(len(self._idle))
        self._existing = len(self._own)
        self._written: dict[int, Blob] = {}

    async def get_ready(self) -> None:
        """Whole objects need nothing made for them."""

    @contextlib.asynccontextmanager
    async def open(self, activity: str) -> AsyncIterator[None]:
        self._storage = self._gpu.storage_for(activity)
        self._storage.is_durable = self._load.keys.durable
        yield

    async def move(self, phase: Phase, seconds: float, laps: float, first_lap: float = 0.0) -> None:
        """Until the seconds are over, or the laps. An object that is under way then is finished first."""
        load, gpu, sleep_until = self._load, self._gpu, self._storage.target.runtime.sleep_until
        pacer = load.pacer(phase, self._in_flight / load.keys.concurrency, gpu.part / gpu.parts)
        deadline = phase.after(seconds)

        async def stream(works: Iterator[Work]) -> None:
            for work in works:
                if pacer:
                    due = pacer.due
                    pacer.take_turn(load.bytes_a_turn)
                    await sleep_until(min(due, deadline))
                    if due >= deadline:
                        return
                await work()
                if gpu.is_past(deadline):
                    return

        await together(map(stream, self._streams(first_lap, laps)))
        if pacer:
            # The last request's turn is part of the pace too.
            await sleep_until(min(pacer.due, deadline))

    def _streams(self, first_lap: float, laps: float) -> list[Iterator[Work]]:
        own = self._own
        if not self._load.only_writes:
            works = self._mixed() if self._load.keys.operation == "mixed" else self._alike()
            return [_for_laps(works, len(own), first_lap, laps)] * self._in_flight
        # With fewer objects than requests in flight, each object has several writers.
        streams = min(len(own), self._in_flight)
        return [
            self._writes(own[number::streams], len(portion(self._in_flight, number, streams)), laps)
            for number in range(streams)
        ]

    def _writes(self, own: range, writers: int, laps: float) -> Iterator[Work]:
        works = (partial(self._write, index, writers) for index in chain.from_iterable(repeat(own)))
        return _for_laps(works, len(own), 0.0, laps)

    def _new_version(self, index: int) -> Blob:
        like = self._load.data.blob(index)
        return self._gpu.blob(like.key, like.size, next(self._versions))

    async def _write(self, index: int, writers: int) -> None:
        keys = self._load.keys
        part_size = largest(keys.request_size) if keys.request_size else None
        await self._storage.write(self._new_version(index), writers, part_size, shuffle=keys.access != "sequential")

    def _in_order(self) -> Iterator[int]:
        own, gpu, access = self._own, self._gpu, self._load.keys.access
        order = shuffled(len(own), derive_seed(self._load.seed, gpu.rank, gpu.part)) if access == "random" else None
        while True:
            if access == "uniform":
                yield from map(own.__getitem__, gpu.random.integers(len(own), size=_DRAWN_TOGETHER).tolist())
            else:
                yield from map(own.__getitem__, in_order(order, 0, len(own)))

    def _alike(self) -> Iterator[Work]:
        by_operation: dict[str, Callable[[Blob], Awaitable[None]]] = {
            "read": self._read_all,
            "stat": partial(self._look, "stat"),
            "create": partial(self._storage.make_file, reserve=False),
            "delete": lambda blob: self._storage.delete(blob.key),
        }
        work = by_operation[self._load.keys.operation]
        return (partial(work, self._load.data.blob(index)) for index in self._in_order())

    async def _read_all(self, blob: Blob) -> None:
        for offset, length in split(0, blob.size, self._load.longest):
            await self._storage.read_long(blob, offset, length, ranged=length < blob.size)

    def _mixed(self) -> Iterator[Work]:
        operations, bounds = list(self._load.shares), np.cumsum(list(self._load.shares.values()))[:-1]
        indexes = self._in_order()
        for first in count(int(self._gpu.random.integers(_DRAWN_TOGETHER)), _DRAWN_TOGETHER):
            for drawn in np.searchsorted(bounds, evenly(np.arange(first, first + _DRAWN_TOGETHER))).tolist():
                if self._load.writes:
                    yield partial(self._on_changing_objects, operations[drawn])
                else:
                    yield partial(self._look, operations[drawn], self._load.data.blob(next(indexes)))

    async def _look(self, operation: Operation, blob: Blob) -> None:
        if operation == "read":
            length = min(blob.size, self._load.longest)
            offset = length * int(self._gpu.random.integers(blob.size // length))
            await self._storage.read_long(blob, offset, length, ranged=length < blob.size)
            return
        size = await self._storage.size(blob.key)
        if size != blob.size and self._storage.target.stores_bytes:
            raise StorageError(
                f"the storage gave {size} as the size of {blob.key}. `iobench run consistency` says more"
            )

    async def _on_changing_objects(self, operation: Operation) -> None:
        if operation == "delete" and self._existing == 1:
            operation = "write"
        if operation == "write" and self._existing < MOST_GROWTH * len(self._own):
            # No other lane gets this number, since none has this object.
            number = self._own.start + self._load.objects * (1 + next(self._versions))
            self._existing += 1
            await self._put(number)
            self._give_back(number)
            return
        if operation == "delete":
            self._existing -= 1
        number = await self._take()
        blob = self._written.get(number) or self._load.data.blob(number)
        if operation == "delete":
            await self._storage.delete(blob.key)
            self._written.pop(number, None)
            return
        await (self._put(number) if operation == "write" else self._look(operation, blob))
        self._give_back(number)

    async def _put(self, number: int) -> None:
        size = self._load.data.blob(int(self._gpu.random.integers(self._load.objects))).size
        blob = self._written[number] = self._gpu.blob(f"{self._load.stem}-{number:09d}", size, next(self._versions))
        await self._storage.write(blob)

    async def _take(self) -> int:
        """An object at random, which no other request uses until it is given back."""
        await self._has_idle.acquire()
        idle = self._idle
        at = int(self._gpu.random.integers(len(idle)))
        idle[at], idle[-1] = idle[-1], idle[at]
        return idle.pop()

    def _give_back(self, number: int) -> None:
        self._idle.append(number)
        self._has_idle.release()
