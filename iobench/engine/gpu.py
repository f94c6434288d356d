"""What a pattern sees of the run: one GPU's storage, its compute, and its collectives with the others."""

import contextlib
import math
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from iobench.base.users_code import UsersCode
from iobench.engine.collectives import BARRIER, SLOWED, Collectives, Contribution
from iobench.engine.io.payload import Blob, Payload, derive_seed
from iobench.engine.io.phased_storage import PhasedStorage
from iobench.engine.io.reader import OpenTarget
from iobench.engine.io.storage import Storage
from iobench.engine.layout import Layout, Worker, overlap, portion
from iobench.engine.phases import OpenPhases, Phase
from iobench.engine.readiness import Readiness
from iobench.engine.recorder import Recorder
from iobench.engine.runtime import Runtime
from iobench.engine.steps import StepLedger
from iobench.results.limits import Level
from iobench.results.measured.measurement import MAIN_PHASE, Role, Span

# Evicting is a system call or two for each object, so a thread is worth starting only for a few hundred.
_EVICTING_THREADS, _OBJECTS_PER_THREAD = 8, 256
# A lane that is behind the clock catches up by this many steps before it lets the others have the loop.
_LATE_STEPS_A_TURN = 16


@dataclass
class WorkerState:
    """What the lanes of one worker share."""

    layout: Layout
    worker: Worker
    runtime: Runtime
    group: Collectives
    recorder: Recorder
    places: Mapping[str, OpenTarget]
    seed: int
    # Differs from run to run, so that storage cannot deduplicate one run's writes against another's.
    run_id: str
    verify: str
    evict: bool
    users_code: UsersCode | None = None

    def __post_init__(self) -> None:
        self.workers_on_host = [worker for worker in self.layout.workers if worker.host == self.worker.host]
        self.work_done = 0.0
        # The calls of the user's code that have not returned. Each gives its hang in words, or "" while it shows life.
        self.code_calls: set[Callable[[], str]] = set()


class Gpu:
    """One simulated GPU, or one part of it where several workers feed it."""

    def __init__(self, state: WorkerState, rank: int) -> None:
        self.rank = rank
        self.count = state.layout.gpus
        self.part, self.parts = state.worker.part, state.worker.parts
        self.everyone = range(self.count)
        self.on_host = state.layout.host_gpus[state.worker.host]
        # The rank whose writes this one should read back: on another host, where there is one.
        self.far_rank = (rank + state.layout.stride) % self.count
        self._state = state
        self._now = state.runtime.now
        self._origin = state.recorder.origin
        self._ledger = StepLedger(state.recorder, self.evicts_for_worker, rank == self.part == 0)
        self._collectives: Counter[tuple[str, range]] = Counter()
        self._step = 0
        # Those that it steps with.
        self.steps_with = self.everyone
        self._arrivals: dict[int, tuple[float, float]] = {}
        self._awaited_collectives = 0
        self._phases = OpenPhases()
        self._readiness = Readiness(self._now)

    @cached_property
    def random(self) -> np.random.Generator:
        """Seeded by the pattern's seed, this rank and this part."""
        return np.random.default_rng(derive_seed(self._state.seed, self.rank, self.part))

    @property
    def stepping_time(self) -> float:
        """Seconds since the first step began. Every GPU sees the same value after the same step."""
        return self._ledger.elapsed

    @property
    def step_ended(self) -> float:
        """When the latest step, or the stall for a save after it, came to its end."""
        return self._origin + self._ledger.free

    @property
    def waits_for_others(self) -> bool:
        return self._awaited_collectives > 0

    @property
    def users_code(self) -> UsersCode:
        assert self._state.users_code, "the runner refuses a pattern with functions and no file"
        return self._state.users_code

    @property
    def code_calls(self) -> set[Callable[[], str]]:
        return self._state.code_calls

    def storage(self) -> PhasedStorage:
        """A handle on the target. Each request counts in the phase that makes it."""
        return self._phased_storage

    @cached_property
    def _phased_storage(self) -> PhasedStorage:
        return PhasedStorage(cache(self.storage_for), self._phases, self._readiness, self._state.recorder)

    def storage_for(self, activity: str = MAIN_PHASE, place: str = "target") -> Storage:
        """A new handle whose requests all count in the spans named `activity`, wherever they are made."""
        state = self._state
        return Storage(state.places[place], state.recorder, self.rank, activity, state.verify)

    def blob(self, key: str, size: int, version: int = 0) -> Blob:
        """An object for this run to write. Every rank gets the same bytes for the same key and version."""
        return Blob(key, size, Payload(derive_seed(self._state.seed, self._state.run_id, key, version)))

    def my_portion(self, total: int) -> range:
        """This part's stretch of one GPU's work."""
        return portion(total, self.part, self.parts)

    def advance(self, amount: float) -> None:
        """Move the progress bar. The whole run is the plan's `work`."""
        self._state.work_done += amount

    def now(self) -> float:
        return self._now()

    @property
    def run_time(self) -> float:
        """Seconds since the run began. All hosts begin within a message's trip of each other."""
        return self._now() - self._origin

    def is_past(self, deadline: float) -> bool:
        return self._now() >= deadline

    async def think(self, seconds: float) -> None:
        """Wait, alone and without counting it as a step."""
        await self._state.runtime.sleep_until(self._now() + seconds)

    async def poll(self, has_come: Callable[[], bool], every: float) -> None:
        """Look so often for bytes that another task or process is reading."""
        while not has_come():
            await self.think(every)

    async def barrier(self, name: str = BARRIER, process_group: range | None = None) -> None:
        """Wait for the process group, or for everyone. Tasks that run at the same time must use different names."""
        entered, came = self._now(), self._readiness.moment
        last_came = await self._meet(name, "max", came - self._origin, process_group)
        self._readiness.met(entered, came, self._origin + last_came)
        self._waited_in_phase(self._origin + last_came - came)

    async def anyone(self, name: str, flag: bool) -> bool:
        return True in await self.gather(name, {flag: None})

    async def gather(self, name: str, items: dict[Any, Any], process_group: range | None = None) -> dict[Any, Any]:
        """The union of the mappings that the process group brings."""
        came = self._now() - self._origin
        gathered, last_came = await self._meet(name, "union", (items, came), process_group)
        self._waited_in_phase(last_came - came)
        return dict(gathered)

    def book(self, name: str, amount: float) -> None:
        """Add to one of the measurement's sums."""
        self._state.recorder.add(name, amount)

    def book_time(self, name: str, seconds: float) -> None:
        """Add one value to the spread of a time, and to the sum of the same name."""
        self._state.recorder.times[name].append(seconds)
        self.book(name, seconds)

    def book_over(self, name: str, start: float, end: float, amount: float) -> None:
        """Add to one of this GPU's series in the timeline."""
        self._state.recorder.spread(name, self.rank, start, end, amount)

    def note_versions(self, versions: Mapping[str, str]) -> None:
        self._state.recorder.measurement.versions |= versions

    def book_worst(self, name: str, value: float, description: str) -> None:
        """The measurement keeps the case with the largest value."""
        self._state.recorder.measurement.note_worst(name, value, description)

    def forget_endpoints(self) -> None:
        """Leave all attempts so far out of the endpoints' figures."""
        self._state.recorder.forget_endpoints()

    def book_level(self, level: Level) -> None:
        if self.evicts_for_worker:
            self._state.recorder.measurement.levels.append(level)

    def batch_arrived(self, step: int, moment: float) -> None:
        """A reader has completed this GPU's batch for a step. One part says so for all."""
        self._announce(step, moment, self.parts)

    async def compute(self, seconds: float) -> None:
        """One step, on all GPUs together. It starts once each has come here."""
        lateness = self._readiness.end_wait()
        if self._step:
            self._announce(self._step, lateness.ready, 1, lateness.ready_alone)
        else:
            self._announce(self._step, self._now(), 1)
        self._book_step(await self._outcome(self._key(self._step), self.steps_with), seconds)
        self._ledger.book_causes(lateness)
        await self.sit_out_step()
        self._readiness.begin_wait(self._origin + self._ledger.free)

    async def compute_without_input(self, seconds: float) -> None:
        """One step, which starts as the step or save before it ends."""
        self._announce(self._step, self._origin if self._step else self._now(), 1)
        await self.compute_prefetched(seconds)

    async def compute_prefetched(
        self, seconds: float, epoch: int = 0, skip: float = 0.0, may_hurry: bool = False
    ) -> None:
        """One step, which starts once `batch_arrived` was called for it on every GPU.

        `may_hurry` says that no reader needs a turn of the loop between two steps.
        """
        last_arrival = self._state.group.outcome_now(self._key(self._step), self.steps_with)
        if last_arrival is None:
            last_arrival = await self._outcome(self._key(self._step), self.steps_with)
        self._book_step(last_arrival, seconds, epoch, skip)
        if not may_hurry or self._step % _LATE_STEPS_A_TURN == 0 or self.step_ended > self._now():
            await self.sit_out_step()

    async def begin_step(self, arrival: float | None, seconds: float, epoch: int, skip: float) -> bool:
        """Book a step without sitting it out. None says that this GPU has no batch, and then no GPU takes the step."""
        self._announce(self._step, math.inf if arrival is None else arrival, 1)
        last_arrival = await self._outcome(self._key(self._step), self.steps_with)
        if last_arrival < math.inf:
            self._book_step(last_arrival, seconds, epoch, skip)
            return True
        del self._arrivals[self._step]
        self._step += 1
        return False

    def phase(self, name: str | None = None) -> AbstractAsyncContextManager[Phase]:
        """Start together, and time the block from the first GPU's start to the slowest one's end."""
        return self.span(MAIN_PHASE, Role.MAIN) if name is None else self.span(name, Role.NAMED)

    @contextlib.asynccontextmanager
    async def span(
        self, name: str, role: Role = Role.PART, place: str = "target", number: int = 0
    ) -> AsyncIterator[Phase]:
        """A phase in any role and place."""
        collective = f"{name}/{place}"
        await self.barrier(collective)
        phase = Phase(name, self._now())
        start = phase.start - self._origin
        self._ledger.open_phase(start)
        try:
            with self._phases.inside(phase):
                yield phase
            left, came = self._now(), self._readiness.moment
            times = (start, left - self._origin, came - self._origin)
            start, end, last_came = await self._meet(collective, "widest", times, None)
        except BaseException:
            end = self._now() - self._origin
            self._ledger.book_span(Span(name, place, number, start, end, phase.paused, whole=False, role=role))
            raise
        self._ledger.close_phase(phase.start - self._origin, start)
        self._ledger.book_span(Span(name, place, number, start, end, phase.paused, role=role))
        self._readiness.met(left, came, self._origin + last_came)
        self._waited(name, self._origin + end - left)

    @contextlib.asynccontextmanager
    async def training_blocked(self, number: int) -> AsyncIterator[None]:
        """Charge the time from the last step's end to the slowest GPU's exit as a stall for saving."""
        yield
        self._ledger.book_block(number, await self._latest("blocked"))

    async def lose_to_a_save(self, seconds: float, goes_on: bool) -> bool:
        """Lengthen the latest step by the most that any GPU lost. Returns whether the save goes on for any."""
        _, most, any_goes_on = await self._meet(SLOWED, "widest", (0, seconds, goes_on), None)
        self._ledger.book_saving(most)
        await self.sit_out_step()
        return bool(any_goes_on)

    async def evict(
        self,
        storage: Storage,
        count: int,
        blob_at: Callable[[int], Blob],
        first: Callable[[], Awaitable[None]] | None = None,
    ) -> float:
        """Empty every host's page cache of these objects, unless told to keep it, and record what stayed.

        All GPUs that step together must call it. Returns the seconds that it took, with `first`, which the caller
        keeps out of the measurement.
        """
        state = self._state
        if not storage.target.page_cached:
            return 0.0
        start = await self._latest(f"evict/{storage.purpose}")
        if first:
            await first()
        if self.evicts_for_worker:
            state.runtime.buffers.release()
            workers = [worker for worker in state.workers_on_host if overlap(worker.gpus, self.steps_with)]
            own = portion(count, workers.index(state.worker), len(workers))
            threads = min(_EVICTING_THREADS, len(own) // _OBJECTS_PER_THREAD + 1)
            await state.runtime.spread_if_slow(
                own, lambda indexes: storage.page_cache(map(blob_at, indexes), state.evict), threads
            )
        end = await self._latest(f"evict/{storage.purpose}")
        self._ledger.book_eviction(start, end)
        return end - start

    @property
    def evicts_for_worker(self) -> bool:
        """Whether `evict` uses this lane's list of objects. One lane of each worker does the work."""
        return self.rank == self._state.worker.gpus.start

    @property
    def evicts(self) -> bool:
        return self._state.evict

    def _waited_in_phase(self, seconds: float) -> None:
        if self._phases.is_inside_one:
            self._waited(self._phases.current, seconds)

    def _waited(self, phase: str, seconds: float) -> None:
        waits = self._state.recorder.measurement.waits_for_others
        waits[phase, self.rank] = waits.get((phase, self.rank), 0.0) + max(0.0, seconds)

    def _key(self, step: int) -> Hashable:
        return step

    def _announce(self, step: int, arrival: float, lanes: int, arrival_alone: float | None = None) -> None:
        """`arrival_alone` leaves out any wait for other GPUs, which is no stall of this one's."""
        own = arrival if arrival_alone is None else arrival_alone
        self._arrivals[step] = (own - self._origin, lanes / self.parts)
        self._state.group.bring(Contribution(self._key(step), self.steps_with, "max", arrival - self._origin, lanes))

    def _book_step(self, last_arrival: float, seconds: float, epoch: int = 0, skip: float = 0.0) -> None:
        self._ledger.book_step(epoch, last_arrival, seconds, skip)
        if (arrival := self._arrivals.pop(self._step, None)) is not None:
            self._ledger.book_arrival(self.rank, *arrival)
        self._step += 1

    def sit_out_step(self) -> Awaitable[None]:
        return self._state.runtime.sleep_until(self.step_ended)

    async def _outcome(self, key: Hashable, process_group: range) -> Any:
        self._awaited_collectives += 1
        try:
            return await self._state.group.outcome(key, process_group)
        finally:
            self._awaited_collectives -= 1

    async def _latest(self, name: str) -> float:
        latest: float = await self._meet(name, "max", self._now() - self._origin, self.steps_with)
        return latest

    async def _meet(self, name: str, how: str, value: Any, process_group: range | None) -> Any:
        process_group = process_group or self.everyone
        self._collectives[name, process_group] += 1
        key = (name, self._collectives[name, process_group])
        self._state.group.bring(Contribution(key, process_group, how, value, 1))
        return await self._outcome(key, process_group)
