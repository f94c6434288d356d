"""A reader of random samples from open files.

Handing a batch to a thread and back costs as much as reading fifty small samples from RAM. So the reader stays in
its thread for as long as batches are asked for quickly.
"""

import asyncio
import contextlib
import math
from collections import deque
from collections.abc import Iterator
from functools import partial

from iobench.base.doorbell import Doorbell
from iobench.engine.gpu import Gpu
from iobench.engine.io.blocks import Blocks
from iobench.engine.io.senders.in_a_row import InARow
from iobench.engine.io.senders.ordinary import CHECK_IN
from iobench.engine.io.senders.slot import Slot
from iobench.engine.io.storage import Storage
from iobench.engine.permutation import Permutation
from iobench.patterns.training_read.prefetcher import Loading, Prefetcher

# In seconds. After a wait this long, the cost of leaving the thread no longer counts.
_LINGER = 0.005
# The samples that are located together. NumPy's fixed costs are small beside these, and so is their memory.
_MOST_LOCATED = 8192


class Arrivals:
    """Takes batches from readers' threads to the GPU. One wake-up of the loop serves all that have come by then."""

    def __init__(self, gpu: Gpu, readers: int) -> None:
        self._gpu = gpu
        self._loop = asyncio.get_running_loop()
        self._batches: deque[tuple[int, float]] = deque()
        self._is_announced = False
        self._readers = readers
        # By reader, the step that it is at.
        self._steps = [math.inf] * readers

    @contextlib.contextmanager
    def expecting(self, step: int) -> Iterator[None]:
        """The batches of one reader, from this one on."""
        self._steps[step % self._readers] = step
        try:
            yield
        finally:
            self._steps[step % self._readers] = math.inf
            self._deliver()

    def add(self, step: int, moment: float) -> None:
        self._batches.append((step, moment))
        self._steps[step % self._readers] = step + self._readers
        # Batches are used in order, so one that is ahead of another can come with that one.
        if not self._is_announced and step < min(self._steps):
            self._is_announced = True
            self._loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._is_announced = False
        while self._batches:
            self._gpu.batch_arrived(*self._batches.popleft())


def suits(storage: Storage, loading: Loading) -> bool:
    """Inside `reading`: whether every sample is one system call, with nothing to wait for between batches."""
    data = loading.data
    is_plain = data.count == data.shards and storage.verify != "full" and not loading.decode_time
    return storage.files is not None and is_plain and data.samples_lie_on(storage.granule)


class SampleReader:
    def __init__(self, prefetcher: Prefetcher, arrivals: Arrivals, storage: Storage) -> None:
        self._prefetcher, self._arrivals, self._storage = prefetcher, arrivals, storage
        self._loading, self._runtime = prefetcher.loading, storage.target.runtime
        self._asks = Doorbell()
        self._located_together = self._loading.batch_size
        # The step that its next batch is for.
        self._step = 0

    async def read(self, step: int, order: Permutation, positions: range) -> int:
        """All its batches of one epoch, from that of `step` on. Returns its next step."""
        self._step = step
        storage, loading, longest = self._storage, self._loading, self._loading.data.longest_sample
        assert storage.files is not None
        slot = Slot(self._runtime.buffers.take(longest), longest)
        reads, located = InARow(storage, storage.files, slot), self._located(order, positions)
        steps = range(self._step, self._step + len(positions) // loading.batch_size * loading.readers, loading.readers)
        with self._prefetcher.calling(self._step, partial(self._on_ask, reads)), self._arrivals.expecting(self._step):
            while self._step in steps and not self._prefetcher.stopped:
                await self._prefetcher.is_asked_for(self._step)
                await storage.run(self._read_while_asked(reads, located, steps.stop))
        self._runtime.buffers.give(slot.buffer)
        return self._step

    def _on_ask(self, reads: InARow) -> None:
        if self._prefetcher.stopped:
            reads.deadline = 0.0
        self._asks.ring()

    async def _read_while_asked(self, reads: InARow, located: Iterator[Blocks], stop: int) -> None:
        batch_size, readers, prefetcher = self._loading.batch_size, self._loading.readers, self._prefetcher
        self._runtime.requests += 1
        try:
            while self._step < stop and (self._step <= prefetcher.furthest or self._is_asked_for_soon()):
                if not reads.left:
                    reads.load(next(located))
                if not reads.read(batch_size):
                    return
                self._arrivals.add(self._step, reads.finished)
                self._step += readers
        finally:
            self._runtime.requests -= 1
            reads.hand_in()

    def _is_asked_for_soon(self) -> bool:
        while self._step > self._prefetcher.furthest:
            if self._prefetcher.stopped or not self._asks.wait(_LINGER):
                return False
        return True

    def _located(self, order: Permutation, positions: range) -> Iterator[Blocks]:
        """Whole batches. It looks further ahead only while they go quickly, so a slow reader takes little memory."""
        first = positions.start
        while first < positions.stop:
            stop, began = min(first + self._located_together, positions.stop), self._runtime.now()
            yield self._loading.data.samples_at(order.between(first, stop))
            first = stop
            if self._runtime.now() - began < CHECK_IN and 2 * self._located_together <= _MOST_LOCATED:
                self._located_together *= 2
