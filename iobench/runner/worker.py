"""A worker process: it opens an assignment's targets, runs its lanes, and sends back what they measured."""

import asyncio
import gc
import logging
import os
import socket
import time
from typing import Any

import uvloop

from iobench.base.errors import CorruptionError, StorageError
from iobench.base.faults import explain
from iobench.base.log import log
from iobench.base.pauses import PauseWatch
from iobench.cluster.channel import Channel
from iobench.cluster.pulse import Pulse
from iobench.engine.collectives import Collectives, Contribution
from iobench.engine.gpu import Gpu, WorkerState
from iobench.engine.io.connection import Connection
from iobench.engine.io.reader import OpenTarget
from iobench.engine.io.target_registry import make_target
from iobench.engine.layout import Layout, Worker
from iobench.engine.recorder import Recorder
from iobench.engine.runtime import Runtime, together
from iobench.host.monitor import Monitor
from iobench.results.measured.measurement import Measurement
from iobench.runner.assignment import Address, Assignment
from iobench.targets.cache.cached import CachedTarget
from iobench.targets.spread import SpreadTarget

# New objects between two collections of garbage: Python's default, or with many lanes about what one step makes.
_FEWEST_BETWEEN_COLLECTIONS, _OBJECTS_A_LANE = 700, 10
# In seconds.
_SIGN_OF_LIFE = 0.4


class WorkerProcess:
    channel: Channel

    def __init__(self) -> None:
        self._runtime = Runtime()
        self._connections: list[tuple[tuple[object, ...], Connection]] = []
        self._number = 0
        self._group: Collectives | None = None
        self._go: asyncio.Future[float] | None = None
        self._serving: asyncio.Task[None] | None = None
        self._working: asyncio.Task[Any] | None = None

    def on_message(self, message: tuple[Any, ...]) -> None:
        match message:
            case ("concluded", self._number, contribution) if self._group:
                self._group.conclude(contribution)
            case ("open", number, assignment, layout, worker):
                self._number = number
                self._go = asyncio.get_running_loop().create_future()
                self._serving = asyncio.create_task(self._serve(assignment, layout, worker, self._go))
            case ("go", origin) if self._go:
                self._go.set_result(origin)
            case ("stop",) if self._working:
                self._working.cancel()

    async def _serve(self, assignment: Assignment, layout: Layout, worker: Worker, go: asyncio.Future[float]) -> None:
        def send(contribution: Contribution) -> None:
            self.channel.send("contribution", self._number, contribution)

        self._group = group = Collectives(layout, worker, send)
        places: dict[str, OpenTarget] = {}
        await self._attempt(self._open(assignment, places), assignment)
        self._runtime.buffers.release()
        # What exists by now lives for the whole assignment. Scanning it again would stall the loop.
        gc.freeze()
        gc.set_threshold(max(_FEWEST_BETWEEN_COLLECTIONS, _OBJECTS_A_LANE * len(worker.gpus)))
        gc.enable()
        self.channel.send("answer", None)
        recorder = Recorder(worker.gpus, await go, self._runtime.endpoint_attempts)
        state = WorkerState(
            layout,
            worker,
            self._runtime,
            group,
            recorder,
            places,
            assignment.seed,
            assignment.run_id,
            assignment.verify,
            assignment.evict,
            assignment.users_code,
        )
        is_due = time.monotonic() >= recorder.origin or await self._attempt(self._wait(recorder.origin), assignment)
        recorder.measurement.cut_short = not is_due
        self.channel.send("answer", await self._measure(assignment, state) if is_due else recorder.measurement)
        gc.unfreeze()

    async def _wait(self, start: float) -> None:
        """For a late start. The task must not take the worker for hung meanwhile."""
        while (now := time.monotonic()) < start:
            self.channel.send("progress", Pulse(busy=1))
            await self._runtime.sleep_until(min(start, now + _SIGN_OF_LIFE))

    async def _open(self, assignment: Assignment, places: dict[str, OpenTarget]) -> None:
        for name, address in assignment.places.items():
            places[name] = OpenTarget(name, await self._connect(address), address.folder, address.writable)

    async def _connect(self, address: Address) -> Connection:
        wanted = (address.target, address.cache_folder)
        for known, connection in self._connections:
            if known == wanted:
                return connection
        target = make_target(address.target, self._runtime)
        if several := address.target.by_endpoint():
            target = SpreadTarget(address.target, {at: make_target(one, self._runtime) for at, one in several.items()})
        connection = Connection(CachedTarget(target, address.cache_folder) if address.cache_folder else target)
        await connection.call(connection.target.open)
        await connection.call(connection.target.warm_up)
        self._connections.append((wanted, connection))
        return connection

    async def _measure(self, assignment: Assignment, state: WorkerState) -> Measurement:
        recorder = state.recorder
        monitor = Monitor(state.worker, recorder)

        unfinished = {Gpu(state, rank): None for rank in state.worker.gpus}

        def pulse() -> Pulse:
            figures = recorder.live_figures(with_steps=state.worker == state.layout.workers[0])
            return Pulse(state.work_done, recorder.bytes_moved, recorder.events, figures=figures)

        def report() -> None:
            runtime = self._runtime
            is_timed = runtime.requests > 0 or runtime.busy_until > runtime.now()
            # A GPU may wait for anything, and for however long. Only a wait for the others can be a deadlock.
            busy = is_timed or not all(gpu.waits_for_others for gpu in unfinished)
            hangs = [hang_of() for hang_of in state.code_calls]
            of_code = pulse()._replace(live_calls=hangs.count(""), hang=max(hangs, default=""))
            self.channel.send("progress", of_code._replace(busy=busy or bool(hangs)))

        watching = asyncio.create_task(monitor.watch(report))

        async def lane(gpu: Gpu) -> None:
            await assignment.work(gpu)
            del unfinished[gpu]

        with PauseWatch(recorder.origin) as watch:
            recorder.measurement.cut_short = not await self._attempt(together(map(lane, list(unfinished))), assignment)
            recorder.measurement.elapsed = time.monotonic() - recorder.origin
        recorder.measurement.pauses = watch.pauses
        for name, place in state.places.items():
            for count, amount in place.connection.target.take_counts().items():
                recorder.add(f"{count}/{name}", amount)
        if not watching.cancel() and (broken := watching.exception()):
            self.channel.send("failed", explain(broken))
        recorder.measurement.workers.append(monitor.finish())
        self.channel.send("progress", pulse()._replace(finished=1))
        return recorder.measurement

    async def _attempt(self, work: Any, assignment: Assignment) -> bool:
        """Whether the work ran to its end. A failure goes to the task, which stops everyone."""
        self._working = working = asyncio.create_task(work)
        await asyncio.wait([working], timeout=assignment.time_limit)
        working.cancel()
        await asyncio.wait([working])
        if working.cancelled():
            return False
        if raised := working.exception():
            error = explain(raised)
            if not assignment.time_limit or not isinstance(error, StorageError) or isinstance(error, CorruptionError):
                self.channel.send("failed", error)
        return raised is None


class _ToTheTask(logging.Handler):
    """Only task 0 has the log's file."""

    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel, self._loop = channel, asyncio.get_running_loop()

    def emit(self, record: logging.LogRecord) -> None:
        self._loop.call_soon_threadsafe(self._channel.send, "log", record.levelno, record.getMessage())


async def _main(descriptor: int) -> None:
    process = WorkerProcess()
    # Nothing here is worth saving once the task is gone, and a thread may be stuck on a dead mount.
    process.channel = await Channel.over(socket.socket(fileno=descriptor), process.on_message, lambda: os._exit(0))
    log.addHandler(_ToTheTask(process.channel))
    await asyncio.Event().wait()


def main(descriptor: int) -> None:
    uvloop.run(_main(descriptor))
