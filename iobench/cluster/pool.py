"""This task's worker processes. They are spawned fresh, serve one assignment after another, and die with it."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from iobench.base.errors import IobenchError, RunError
from iobench.base.log import log
from iobench.base.pauses import PauseWatch
from iobench.base.units import format_time
from iobench.cluster.channel import Channel
from iobench.cluster.hosts import Hosts, patience
from iobench.cluster.hub import Hub
from iobench.cluster.pulse import Pulse, total
from iobench.engine.group import Contribution
from iobench.engine.layout import Layout
from iobench.results.measurement import Measurement

OnProgress = Callable[[Pulse], None]
_STARTUP_PATIENCE = 120.0
_STOP_PATIENCE = 10.0
# A healthy worker exits within milliseconds of its channel closing.
_EXIT_PATIENCE = 3.0
# A silent host or worker also makes all GPUs wait. Its own deadline must pass first, to name the true cause.
_DEADLOCK_MARGIN = 2.0
# In seconds. One turn of a worker's loop may serve every stream of requests that it has, at about a tenth of this each.
_FOR_A_STREAM = 0.001


@dataclass
class _Process:
    handle: subprocess.Popen[bytes]
    channel: Channel = field(init=False)
    heard: float = field(default_factory=lambda: time.monotonic() + _STARTUP_PATIENCE)
    alive: bool = True
    # The answer that the task waits for.
    answer: asyncio.Future[Any] | None = None

    def settle(self, value: Any) -> None:
        if self.answer and not self.answer.done():
            self.answer.set_result(value)


class Pool:
    def __init__(self, hosts: Hosts, module: str) -> None:
        """`module` has the worker's `main`. It is given its end of a socket pair, and the parent's id."""
        self._hosts, self._module = hosts, module
        self._processes: list[_Process] = []
        self._assignment = 0
        self._hub: Hub | None = None
        self._progress: dict[int, Pulse] = {}
        self._task_progress: dict[int, Pulse] = {}
        self._last_change = (Pulse(), 0.0)
        self._closing = False
        self._longest_turn = 0.0
        hosts.handlers["progress"] = self._on_task_progress

    async def grow(self, count: int) -> None:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
        # Collecting garbage while importing would add a quarter to the start-up.
        program = f"import gc; gc.disable(); from {self._module} import main; main()"
        while len(self._processes) < count:
            ours, theirs = socket.socketpair()
            command = [sys.executable, "-P", "-c", program, str(theirs.fileno()), str(os.getpid())]
            # In a session of their own, workers do not get the terminal's Ctrl-C, and so can report first.
            handle = subprocess.Popen(
                command,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=2,
                env=environment,
                start_new_session=True,
            )
            theirs.close()
            log.debug("Started worker %d as process %d", len(self._processes), handle.pid)
            slot, process = len(self._processes), _Process(handle)
            self._processes.append(process)
            process.channel = await Channel.over(ours, partial(self._on_message, slot), partial(self._on_exit, slot))

    async def run(self, assignment: Any, layout: Layout, on_progress: OnProgress, in_flight: int = 1) -> Measurement:
        """Run an assignment on all tasks. Task 0 gets all that was measured, also where `hosts.reason` cut it short.

        A GPU may have `in_flight` requests under way.
        """
        self._longest_turn = max(len(worker.gpus) for worker in layout.workers) * (1 + in_flight) * _FOR_A_STREAM
        hosts, workers = self._hosts, layout.workers_of(self._hosts.rank)
        self._assignment += 1
        self._progress, self._task_progress = {}, {}
        self._hub = hub = Hub(self._assignment, layout, hosts, self._tell_worker)

        async def get_ready() -> None:
            await self.grow(len(workers))
            await self._ask(
                {worker.slot: ("open", self._assignment, assignment, layout, worker) for worker in workers}, None
            )

        try:
            await hosts.each(get_ready())
            # Each task reads its own clock as it leaves that meeting, so no two hosts' clocks are compared.
            origin = time.monotonic()
            self._last_change = (Pulse(), origin)
            with PauseWatch(origin) as watch:
                parts = await self._ask({worker.slot: ("go", origin) for worker in workers}, on_progress)
            # A task with no GPUs, or whose GPUs are done, must keep up with the others' meetings.
            await hosts.gather(None)
        finally:
            await hub.close()
        found = Measurement.empty(layout.task_gpus.get(hosts.rank, range(0)))
        # Workers meet through this process. One that works alone does not notice its pauses.
        if len(layout.workers) > 1:
            found.pauses = watch.pauses
        for part in filter(None, parts):
            found.merge(part)
        everything = Measurement.empty(range(layout.gpus))
        for part in (await hosts.gather(found, root_only=True)).values():
            everything.merge(part)
        moved = (everything.timeline.total(flow.series).sum() for flow in everything.traffic)
        on_progress(total(self._task_progress.values())._replace(moved=sum(moved)))
        return everything

    async def close(self) -> None:
        self._closing = True
        for process in self._processes:
            process.channel.close()
        await self._wait_for_exits()
        for process in self._processes:
            process.handle.kill()
        # One that outlasts this too is stuck in the kernel, on a dead mount.
        await self._wait_for_exits()
        self._processes, self._closing = [], False

    async def _wait_for_exits(self) -> None:
        deadline = time.monotonic() + _EXIT_PATIENCE
        while time.monotonic() < deadline and any(process.handle.poll() is None for process in self._processes):
            await asyncio.sleep(0.005)

    async def _ask(self, messages: dict[int, tuple[Any, ...]], on_progress: OnProgress | None) -> list[Any]:
        answers = []
        for slot, message in messages.items():
            process = self._processes[slot]
            process.answer = asyncio.get_running_loop().create_future()
            process.heard = max(process.heard, time.monotonic())
            answers.append(process.answer)
            if process.alive:
                process.channel.send(*message)
            else:
                process.settle(None)
        stopped_at = None
        while not all(answer.done() for answer in answers):
            before = time.monotonic()
            await asyncio.wait(answers, timeout=0.2)
            now = time.monotonic()
            if self._hosts.reason and stopped_at is None:
                stopped_at = now
                for slot in messages:
                    self._processes[slot].channel.send("stop")
            for slot in messages:
                # If this process stood still itself, as after Ctrl-Z, the silence is not the worker's.
                self._processes[slot].heard += max(0.0, now - before - 1)
                self._check_pulse(slot, overdue=now > (stopped_at or now) + _STOP_PATIENCE + self._longest_turn)
            if on_progress:
                self._report(on_progress)
        return [answer.result() for answer in answers]

    def _check_pulse(self, slot: int, overdue: bool) -> None:
        process = self._processes[slot]
        silence = time.monotonic() - process.heard
        if process.answer and not process.answer.done() and (overdue or silence > patience() + self._longest_turn):
            self._hosts.stop(
                RunError(f"worker {slot} (pid {process.handle.pid}) hung: no word for {format_time(silence)}")
            )
            process.handle.kill()
            process.settle(None)

    def _report(self, on_progress: OnProgress) -> None:
        self._hosts.send(0, "progress", self._assignment, self._hosts.rank, total(self._progress.values()))
        pulse, now = total(self._task_progress.values()), time.monotonic()
        on_progress(pulse)
        if pulse.busy or pulse != self._last_change[0] or not self._hosts.is_root:
            self._last_change = (pulse, now)
        elif now - self._last_change[1] > patience() + self._longest_turn + _DEADLOCK_MARGIN:
            done = [self._hosts.names[task] for task, own in self._task_progress.items() if own.finished]
            missing = f", and GPUs on {', '.join(dict.fromkeys(done))} ended without coming" if done else ""
            self._hosts.stop(
                RunError(f"all GPUs wait for each other{missing}; each must call the same barriers, phases and steps")
            )

    def _on_task_progress(self, assignment: int, task: int, progress: Pulse) -> None:
        if assignment == self._assignment:
            self._task_progress[task] = progress

    def _tell_worker(self, slot: int, contribution: Contribution) -> None:
        self._processes[slot].channel.send("concluded", self._assignment, contribution)

    def _on_message(self, slot: int, message: tuple[Any, ...]) -> None:
        if slot >= len(self._processes):
            return
        process = self._processes[slot]
        process.heard = time.monotonic()
        match message:
            case ("contribution", self._assignment, contribution) if self._hub:
                self._hub.from_worker(contribution)
            case ("progress", pulse):
                self._progress[slot] = pulse
            case ("failed", IobenchError() as error):
                self._hosts.stop(error)
            case ("answer", value):
                process.settle(value)

    def _on_exit(self, slot: int) -> None:
        if self._closing or slot >= len(self._processes):
            return
        process = self._processes[slot]
        process.alive = False
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.handle.wait(1)
        code = process.handle.returncode or 0
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
        advice = "; if memory ran out, lower readers or request_size" if code == -signal.SIGKILL else ""
        self._hosts.stop(RunError(f"worker {slot} (pid {process.handle.pid}) {how}{advice}"))
        process.settle(None)
