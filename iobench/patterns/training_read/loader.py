"""A data loader that behaves like PyTorch's DataLoader.

Reader r builds batches r, r + readers, and so on, one request at a time. Batches are used in order, and at
most `readers * prefetch` are asked for ahead of the one that the GPU waits for.
"""

import asyncio
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, takewhile

from iobench.base.units import ceil_div
from iobench.engine.gpu import Gpu
from iobench.engine.layout import portion
from iobench.engine.payload import derive_seed
from iobench.engine.storage import Range
from iobench.patterns.datasets.shards import Shards, random_batches, shuffled, streamed_batches

_GPUS_COUNTED = 16


@dataclass(frozen=True)
class Schedule:
    data: Shards
    order: str
    seed: int
    batch_size: int
    request_size: int
    readers: int
    prefetch: int
    steps_per_epoch: int
    # None where the clock ends the run.
    steps: int | None
    # True if readers stay idle until an epoch's last step has ended, as in a loop over a DataLoader.
    restarts: bool

    def batches(self, gpu: int, step: int) -> Iterator[list[Range]]:
        """The requests for `step`, which is a reader's first in an epoch, and for its later ones there."""
        epoch, turn = divmod(step, self.steps_per_epoch)
        own = portion(self.steps_per_epoch, turn, self.readers)
        if self.steps is not None:
            own = own[: len(range(step, self.steps, self.readers))]
        first = gpu * self.steps_per_epoch
        positions = range((first + own.start) * self.batch_size, (first + own.stop) * self.batch_size)
        seed = derive_seed(self.seed, "order", epoch)
        if self.order == "random-samples":
            return random_batches(self.data, shuffled(self.data.samples, seed), positions, self.batch_size)
        order = shuffled(self.data.count, seed) if self.order == "shuffled-shards" else None
        return streamed_batches(self.data, order, positions, self.batch_size, self.request_size)

    def streamed_requests(self, gpus: int, steps: int) -> int:
        """For the plan. It is exact for raw shards of one size and up to `_GPUS_COUNTED` GPUs."""
        data, counted = self.data, range(0, gpus, ceil_div(gpus, _GPUS_COUNTED))
        per_shard = max(1, data.samples // data.count)

        def in_shard(samples: int) -> int:
            if not (samples and data.groups):
                return math.ceil(samples * data.streamed_bytes / self.request_size - 1e-9)
            per_group = math.ceil(data.largest_group / self.request_size)
            return 1 + round(samples * data.groups / data.samples) * per_group

        def of_reader(gpu: int, turn: int, epoch_steps: int) -> int:
            own = portion(self.steps_per_epoch, turn, self.readers)[: len(range(turn, epoch_steps, self.readers))]
            first, samples = (gpu * self.steps_per_epoch + own.start) * self.batch_size, len(own) * self.batch_size
            head = min(samples, -first % per_shard)
            whole, tail = divmod(samples - head, per_shard)
            return in_shard(head) + whole * in_shard(per_shard) + in_shard(tail)

        epochs, rest = divmod(steps, self.steps_per_epoch)
        requests = sum(
            epochs * of_reader(gpu, turn, self.steps_per_epoch) + of_reader(gpu, turn, rest)
            for gpu in counted
            for turn in range(self.readers)
        )
        return round(requests * gpus / len(counted))


class _Counter:
    """A number that only rises, and that tasks can wait for."""

    def __init__(self, value: float) -> None:
        self.value = value
        self._waiting: defaultdict[int, asyncio.Event] = defaultdict(asyncio.Event)

    async def reach(self, wanted: int) -> None:
        if wanted > self.value:
            await self._waiting[wanted].wait()

    def rise_to(self, value: float) -> None:
        self.value = max(self.value, value)
        for wanted in [wanted for wanted in self._waiting if wanted <= value]:
            self._waiting.pop(wanted).set()


class Prefetcher:
    def __init__(self, gpu: Gpu, schedule: Schedule) -> None:
        self._gpu, self._schedule = gpu, schedule
        self._evictor = gpu.storage_for()
        self._gated = schedule.restarts or self._evictor.target.page_cached
        self._asked = _Counter(-1)
        self._open_epoch = _Counter(0 if self._gated else float("inf"))
        self._next_steps = {reader: reader for reader in range(gpu.part, schedule.readers, gpu.parts)}
        self._lowest_epoch = _Counter(min(self._next_steps) // schedule.steps_per_epoch)
        self._pauses: dict[int, float] = {}
        self._stopped = False
        self._opener: asyncio.Task[None] | None = None

    async def evict(self, epoch: int) -> float:
        self._evictor.epoch = epoch
        return await self._gpu.evict(self._evictor, self._schedule.data.count, self._schedule.data.blob)

    def start(self, tasks: asyncio.TaskGroup) -> None:
        for reader in self._next_steps:
            tasks.create_task(self._read(reader))
        if self._gated:
            self._opener = tasks.create_task(self._open_epochs())

    async def ask_for(self, step: int) -> float:
        """The GPU is ready for this batch. Returns the unmeasured seconds that came before it."""
        self._asked.rise_to(step)
        epoch, turn = divmod(step, self._schedule.steps_per_epoch)
        if turn:
            return 0.0
        await self._open_epoch.reach(epoch)
        return self._pauses.pop(epoch, 0.0)

    def stop(self) -> None:
        """Requests in flight finish, so that every byte that the storage sent is counted."""
        self._stopped = True
        if self._opener:
            self._opener.cancel()
        self._asked.rise_to(float("inf"))
        self._open_epoch.rise_to(float("inf"))

    async def _open_epochs(self) -> None:
        schedule = self._schedule
        for epoch in count(1):
            if schedule.steps is not None and epoch * schedule.steps_per_epoch >= schedule.steps:
                return
            if schedule.restarts:
                await self._asked.reach(epoch * schedule.steps_per_epoch)
            else:
                await self._lowest_epoch.reach(epoch)
            self._pauses[epoch] = await self.evict(epoch)
            self._open_epoch.rise_to(epoch)

    async def _read(self, reader: int) -> None:
        schedule, storage = self._schedule, self._gpu.storage_for()
        window = schedule.readers * schedule.prefetch
        step = reader
        while not self._stopped and (schedule.steps is None or step < schedule.steps):
            storage.epoch = step // schedule.steps_per_epoch
            await self._open_epoch.reach(storage.epoch)
            async with storage.reading(random_access=schedule.order == "random-samples"):
                for requests in schedule.batches(self._gpu.rank, step):
                    await self._asked.reach(step - window)
                    if requests:
                        await storage.read(takewhile(lambda _: not self._stopped, requests))
                    if self._stopped:
                        break
                    self._gpu.batch_arrived(step, storage)
                    step += schedule.readers
            self._next_steps[reader] = step
            self._lowest_epoch.rise_to(min(self._next_steps.values()) // schedule.steps_per_epoch)
