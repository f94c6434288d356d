"""What every loader shares with PyTorch's DataLoader.

Batches are used in order, and at most `readers * prefetch` are asked for ahead of the one that the GPU waits for.
"""

import asyncio
import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

from iobench.engine.gpu import Gpu
from iobench.engine.io.payload import derive_seed
from iobench.engine.permutation import Permutation
from iobench.engine.runtime import Runtime
from iobench.patterns.datasets.shards import Shards, shuffled
from iobench.patterns.training_read.mark import Mark


@dataclass(frozen=True)
class Loading:
    """What is loaded, and by how many."""

    data: Shards
    gpus: int
    order: str
    seed: int
    batch_size: int
    readers: int
    prefetch: int
    # For one batch.
    decode_time: float
    is_folder: bool
    steps_per_epoch: int = 0
    # None where the clock ends the run.
    steps: int | None = None
    # True if readers stay idle until an epoch's last step has ended, as in a loop over a DataLoader.
    restarts: bool = True

    def order_of(self, items: int, epoch: int) -> Permutation | None:
        return None if self.order == "sequential" else shuffled(items, derive_seed(self.seed, "order", epoch))


class Decoder:
    """One reader's CPU. A timer that fires late shortens the next wait, so that lateness does not add up."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._late = 0.0

    async def work(self, seconds: float) -> float:
        """Returns when the work ended."""
        due = self._runtime.now() + seconds - min(self._late, seconds)
        if seconds:
            await self._runtime.sleep_until(due)
            self._late = self._runtime.now() - due
        return due


class Prefetcher(ABC):
    def __init__(self, gpu: Gpu, loading: Loading) -> None:
        self.gpu, self.loading = gpu, loading
        self._evictor = gpu.storage_for()
        self._gated = loading.restarts or self._evictor.target.page_cached
        self._asked = Mark(-1)
        self._open_epoch = Mark(0 if self._gated else math.inf)
        # The epoch that each of this lane's readers has come to.
        self._epochs = dict.fromkeys(range(gpu.part, loading.readers, gpu.parts), 0.0)
        self._lowest_epoch = Mark(0)
        self._pauses: dict[int, float] = {}
        # By reader: what to call when a batch of its own is asked for, and at the stop.
        self._calls: dict[int, Callable[[], None]] = {}
        self.is_in_threads = False
        self._ahead = loading.readers * loading.prefetch
        # The last step whose batch a reader may begin.
        self.furthest = self._ahead - 1
        self.stopped = False
        self._opener: asyncio.Task[None] | None = None

    @abstractmethod
    async def read(self, reader: int) -> None:
        """Build all of one reader's batches."""

    async def get_ready(self) -> None:
        """Before the measurement. All GPUs call it."""
        await self._evict(epoch=0)

    def start(self, tasks: asyncio.TaskGroup) -> None:
        for reader in self._epochs:
            tasks.create_task(self.read(reader))
        if self._gated:
            self._opener = tasks.create_task(self._open_epochs())

    async def ask_for(self, step: int) -> float:
        """The GPU is ready for this batch. Returns the unmeasured seconds that came before it."""
        self._asked.rise_to(step)
        self.furthest = step + self._ahead
        if call := self._calls.get(step % self.loading.readers):
            call()
        epoch, turn = divmod(step, self.loading.steps_per_epoch)
        if turn:
            return 0.0
        await self._open_epoch.reach(epoch)
        return self._pauses.pop(epoch, 0.0)

    def stop(self) -> None:
        """Requests in flight finish, so that every byte that the storage sent is counted."""
        self.stopped, self.furthest = True, -1
        if self._opener:
            self._opener.cancel()
        self._asked.rise_to(math.inf)
        self._open_epoch.rise_to(math.inf)
        for call in self._calls.values():
            call()

    @contextlib.contextmanager
    def calling(self, step: int, call: Callable[[], None]) -> Iterator[None]:
        """For the reader of this step, which waits in a thread."""
        reader = step % self.loading.readers
        self._calls[reader], self.is_in_threads = call, True
        try:
            yield
        finally:
            del self._calls[reader]

    def is_wanted(self, step: int) -> bool:
        return not self.stopped and (self.loading.steps is None or step < self.loading.steps)

    def come_to(self, reader: int, epoch: float) -> None:
        self._epochs[reader] = epoch
        self._lowest_epoch.rise_to(min(self._epochs.values()))

    async def epoch_opens(self, epoch: int) -> None:
        await self._open_epoch.reach(epoch)

    async def is_asked_for(self, step: int) -> None:
        await self._asked.reach(step - self._ahead)

    async def _evict(self, epoch: int) -> float:
        self._evictor.epoch = epoch
        return await self.gpu.evict(self._evictor, self.loading.data.count, self.loading.data.blob)

    async def _open_epochs(self) -> None:
        loading = self.loading
        for epoch in count(1):
            if not self.is_wanted(epoch * loading.steps_per_epoch):
                return
            if loading.restarts:
                await self._asked.reach(epoch * loading.steps_per_epoch)
            else:
                await self._lowest_epoch.reach(epoch)
            self._pauses[epoch] = await self._evict(epoch)
            self._open_epoch.rise_to(epoch)
