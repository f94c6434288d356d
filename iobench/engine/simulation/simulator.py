"""Runs a pattern's own code against a model of a storage, on the virtual clock. Its GPUs share one host."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from iobench.engine.collectives import Collectives
from iobench.engine.gpu import Gpu, WorkerState
from iobench.engine.io.connection import Connection
from iobench.engine.io.reader import OpenTarget
from iobench.engine.io.target import Target
from iobench.engine.layout import Layout, Task
from iobench.engine.recorder import Recorder
from iobench.engine.runtime import Runtime, together
from iobench.engine.simulation.target import SimulatedTarget
from iobench.engine.simulation.virtual_clock import VirtualLoop
from iobench.results.storage_model import StorageModel

T = TypeVar("T")
Work = Callable[[Gpu], Coroutine[Any, Any, T]]


class _Enough(Exception):
    """The last step that was asked for has begun."""


class _SimulatedGpu(Gpu):
    def __init__(self, state: WorkerState, rank: int, target: SimulatedTarget, on_step: Callable[[float], None]):
        super().__init__(state, rank)
        self._target, self._on_step, self._computed = target, on_step, 0.0

    async def poll(self, has_come: Callable[[], bool], every: float) -> None:
        """It ends at the same moment as the real one, without the looks that could not succeed."""
        began = self.now()
        while not has_come():
            await self._target.next_read_ends()
            await self.think((began - self.now()) % every)

    def _book_step(self, last_arrival: float, seconds: float, epoch: int = 0, skip: float = 0.0) -> None:
        super()._book_step(last_arrival, seconds, epoch, skip)
        self._computed += seconds
        if self.rank == 0:
            self._on_step(self.step_ended - self._computed)


@dataclass(frozen=True)
class Simulator:
    """The pattern's "target" behaves as `storage`, and is sent the requests that `like` would get."""

    like: Target
    storage: StorageModel
    gpus: int = 1
    # For the storage's waits.
    seed: int = 0

    def run(self, work: Work[T]) -> list[T]:
        """What each GPU's work returns."""
        return _on_the_virtual_clock(self._run(work, lambda waited: None))

    def waits_until(self, work: Work[None], steps: int) -> list[float]:
        """For each of the first so many steps, the seconds that the GPUs had waited since the start."""
        waits: list[float] = []

        def note(waited: float) -> None:
            waits.append(waited)
            if len(waits) == steps:
                raise _Enough

        try:
            _on_the_virtual_clock(self._run(work, note))
        except* _Enough:
            pass
        return waits

    async def _run(self, work: Work[T], on_step: Callable[[float], None]) -> list[T]:
        runtime, layout = Runtime(now=asyncio.get_running_loop().time), Layout(self.gpus, [Task("", 1)])
        (worker,) = layout.workers
        target = SimulatedTarget(self.like, runtime, self.storage, self.seed)
        places = {"target": OpenTarget("target", Connection(target), "", writable=True)}
        group = Collectives(layout, worker, send=lambda contribution: None)
        recorder = Recorder(worker.gpus, 0.0)
        state = WorkerState(layout, worker, runtime, group, recorder, places, 0, "", "none", evict=False)
        return await together(work(_SimulatedGpu(state, rank, target, on_step)) for rank in worker.gpus)


def _on_the_virtual_clock(work: Coroutine[Any, Any, T]) -> T:
    def run() -> T:
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            return runner.run(work)

    # A thread can run only one loop, and the caller's may be running.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(run).result()
