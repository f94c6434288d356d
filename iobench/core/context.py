"""What a pattern sees of the run: one GPU's storage, its compute, and its meetings with the others."""

import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from iobench.core.group import Group, Share
from iobench.core.layout import Layout, Worker, share
from iobench.core.measurement import Span
from iobench.core.payload import Blob, Payload, derive_seed
from iobench.core.recorder import Recorder
from iobench.core.runtime import Runtime, together
from iobench.core.steps import StepLedger
from iobench.core.storage import Place, Storage

_EVICTING_THREADS = 8


@dataclass
class Stage:
    """What the lanes of one worker share."""

    layout: Layout
    worker: Worker
    runtime: Runtime
    group: Group
    recorder: Recorder
    places: Mapping[str, Place]
    seed: int
    # Differs from run to run, so that storage cannot deduplicate one run's writes against another's.
    run_id: str
    verify: str
    evict: bool

    def __post_init__(self) -> None:
        on_host = [worker for worker in self.layout.workers if worker.host == self.worker.host]
        self.place_on_host = (on_host.index(self.worker), len(on_host))
        self.work_done = 0.0


@dataclass
class Phase:
    """A timed stretch of a pattern."""

    start: float
    paused: float = 0.0

    def after(self, seconds: float) -> float:
        """The deadline that lies this many measured seconds into the phase."""
        return self.start + self.paused + seconds


class Gpu:
    """One simulated GPU, or one part of it where several workers feed it."""

    def __init__(self, stage: Stage, rank: int) -> None:
        self.rank = rank
        self.count = stage.layout.gpus
        self.part, self.parts = stage.worker.part, stage.worker.parts
        self.everyone = range(self.count)
        self.on_host = stage.layout.host_gpus[stage.worker.host]
        # The rank whose writes this one should read back: on another host, where there is one.
        self.far_rank = (rank + stage.layout.stride) % self.count
        self._stage = stage
        self._now = stage.runtime.now
        self._origin = stage.recorder.origin
        self._ledger = StepLedger(stage.recorder, self.evicts_for_worker, rank == self.part == 0)
        self._meetings: Counter[str] = Counter()
        self._step = 0
        self._arrivals: dict[int, tuple[float, float]] = {}
        self._storages: list[Storage] = []

    @cached_property
    def random(self) -> np.random.Generator:
        """Seeded by the pattern's seed, this rank and this part."""
        return np.random.default_rng(derive_seed(self._stage.seed, self.rank, self.part))

    @property
    def stepping_time(self) -> float:
        """Seconds since the first step began. Every GPU sees the same value after the same step."""
        return self._ledger.elapsed

    def storage(self, activity: str = "load", place: str = "target") -> Storage:
        """A new handle. Its throughput is taken over the phases that are named like its activity."""
        stage = self._stage
        storage = Storage(stage.places[place], stage.recorder, self.rank, activity, stage.verify)
        if activity == "load":
            self._storages.append(storage)
        return storage

    def blob(self, key: str, size: int, version: int = 0) -> Blob:
        """An object for this run to write. Every rank gets the same bytes for the same key and version."""
        return Blob(key, size, Payload(derive_seed(self._stage.seed, self._stage.run_id, key, version)))

    def my_share(self, total: int) -> range:
        """This part's stretch of one GPU's work."""
        return share(total, self.part, self.parts)

    def advance(self, amount: float) -> None:
        """Move the progress bar. The whole run is the plan's `work`."""
        self._stage.work_done += amount

    def is_past(self, deadline: float) -> bool:
        return self._now() >= deadline

    async def think(self, seconds: float) -> None:
        """Wait, alone and without counting it as a step."""
        await self._stage.runtime.sleep_until(self._now() + seconds)

    async def barrier(self, name: str = "", team: range | None = None) -> None:
        """Wait for the team, or for everyone. Tasks that run at the same time must use different names."""
        await self._meet(name, "max", 0, team)

    async def anyone(self, name: str, flag: bool) -> bool:
        return bool(await self._meet(name, "max", flag, None))

    async def gather(self, name: str, items: dict[Any, Any], team: range | None = None) -> dict[Any, Any]:
        """The union of the mappings that the team brings."""
        gathered: dict[Any, Any] = await self._meet(name, "union", items, team)
        return gathered

    def batch_arrived(self, step: int, storage: Storage) -> None:
        """A reader's latest request completed this GPU's batch for a step. One part says so for all."""
        self._announce(step, storage.finished, self.parts)

    async def compute(self, seconds: float) -> None:
        """One step, on all GPUs together. It starts once each has what it has read so far."""
        finished = max((storage.finished for storage in self._storages), default=0.0)
        self._announce(self._step, finished if self._step else self._now(), 1)
        await self.compute_prefetched(seconds)

    async def compute_prefetched(self, seconds: float, epoch: int = 0, skip: float = 0.0) -> None:
        """One step, which starts once `batch_arrived` was called for it on every GPU."""
        last_arrival = await self._stage.group.outcome(self._step, self.everyone)
        self._ledger.book_step(epoch, last_arrival, seconds, skip)
        if (arrival := self._arrivals.pop(self._step, None)) is not None:
            self._ledger.book_arrival(self.rank, *arrival)
        self._step += 1
        await self._stage.runtime.sleep_until(self._origin + self._ledger.free)

    @contextlib.asynccontextmanager
    async def phase(self, name: str = "load", place: str = "target", number: int = 0) -> AsyncIterator[Phase]:
        """Start together, and time the block from the first GPU's start to the slowest one's end."""
        await self.barrier(f"{name}/{place}")
        phase = Phase(self._now())
        start = phase.start - self._origin
        self._ledger.open_phase(start)
        try:
            yield phase
            start, end = await self._meet(f"{name}/{place}", "widest", (start, self._now() - self._origin), None)
        except BaseException:
            self._ledger.book_span(Span(name, place, number, start, self._now() - self._origin, phase.paused, False))
            raise
        self._ledger.book_span(Span(name, place, number, start, end, phase.paused))

    @contextlib.asynccontextmanager
    async def training_blocked(self, number: int) -> AsyncIterator[None]:
        """Charge the time from the last step's end to the slowest GPU's exit as a checkpoint stall."""
        yield
        self._ledger.book_block(number, await self._latest("blocked"))

    async def evict(self, storage: Storage, count: int, blob_at: Callable[[int], Blob]) -> float:
        """Empty every host's page cache of these objects, unless told to keep it, and record what stayed.

        All GPUs must call it. Returns the seconds it took, which the caller keeps out of the measurement.
        """
        stage = self._stage
        if not storage.target.page_cached:
            return 0.0
        start = await self._latest(f"evict/{storage.purpose}")
        if self.evicts_for_worker:
            stage.runtime.buffers.release()
            own = share(count, *stage.place_on_host)
            threads = min(_EVICTING_THREADS, len(own) // 256 + 1)
            await together(
                storage.page_cache(map(blob_at, own[thread::threads]), stage.evict) for thread in range(threads)
            )
        end = await self._latest(f"evict/{storage.purpose}")
        self._ledger.book_eviction(start, end)
        return end - start

    @property
    def evicts_for_worker(self) -> bool:
        """Whether `evict` uses this lane's list of objects. One lane of each worker does the work."""
        return self.rank == self._stage.worker.gpus.start

    @property
    def evicts(self) -> bool:
        return self._stage.evict

    def _announce(self, step: int, arrival: float, lanes: int) -> None:
        self._arrivals[step] = (arrival - self._origin, lanes / self.parts)
        self._stage.group.bring(Share(step, self.everyone, "max", arrival - self._origin, lanes))

    async def _latest(self, name: str) -> float:
        latest: float = await self._meet(name, "max", self._now() - self._origin, None)
        return latest

    async def _meet(self, name: str, how: str, value: Any, team: range | None) -> Any:
        self._meetings[name] += 1
        key, team = (name, self._meetings[name]), team or self.everyone
        self._stage.group.bring(Share(key, team, how, value, 1))
        return await self._stage.group.outcome(key, team)
