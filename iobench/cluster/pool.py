"""This task's worker processes. They are forked fresh, serve one assignment after another, and die with it."""

import asyncio
import math
import signal
import socket
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from iobench.base.errors import IobenchError, RunError
from iobench.base.log import log
from iobench.base.pauses import PauseWatch
from iobench.base.units import format_time
from iobench.cluster.channel import Channel
from iobench.cluster.deadlines import patience
from iobench.cluster.fork_server import BETWEEN_POLLS, Fork, ForkServer
from iobench.cluster.hosts import Hosts
from iobench.cluster.hub import Hub
from iobench.cluster.pulse import Pulse, total
from iobench.cluster.run_pulse import RunPulse
from iobench.engine.collectives import Contribution
from iobench.engine.layout import Layout, Worker
from iobench.results.measured.measurement import Measurement, Stretch, joined

OnProgress = Callable[[Pulse], None]
_STARTUP_PATIENCE = 120.0
_STOP_PATIENCE = 10.0
# A healthy worker exits within milliseconds of its channel closing.
_EXIT_PATIENCE, _EXIT_CODE_PATIENCE = 3.0, 1.0
# A silent host or worker also makes all GPUs wait. Its own deadline must pass first, to name the true cause.
_DEADLOCK_MARGIN = 2.0
# In seconds. One turn of a worker's loop may serve every stream of requests that it has, at about a tenth of this each.
_FOR_A_STREAM = 0.001
# In seconds, between two looks at the workers and their progress.
_LOOK_INTERVAL = 0.2


class WorkerGroup(NamedTuple):
    """The workers of one assignment. They share no process, clock or collective with another worker group."""

    assignment: Any
    layout: Layout
    # The most requests that a GPU has under way.
    in_flight: int = 1
    # The seconds that it waits before it begins.
    start: float = 0.0
    # Its errors begin with this, where several worker groups run at once.
    name: str = ""
    # In seconds. Infinite where it takes no steps at a known pace.
    step_time: float = math.inf

    @property
    def longest_turn(self) -> float:
        return max(len(worker.gpus) for worker in self.layout.workers) * (1 + self.in_flight) * _FOR_A_STREAM


def quickest_across_tasks(worker_groups: Sequence[WorkerGroup]) -> int | None:
    """The number of the one that gains most from MPI's own collectives. Within one task, none needs them."""
    spread = [number for number, group in enumerate(worker_groups) if len(group.layout.task_gpus) > 1]
    return min(spread, key=lambda number: worker_groups[number].step_time, default=None)


@dataclass
class _Process:
    fork: Fork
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
        """`module` has the worker's `main`. It is given its end of a socket pair."""
        self._hosts, self._module = hosts, module
        self._server: ForkServer | None = None
        self._preloaded: set[str] = set()
        self._processes: list[_Process] = []
        self._assignment = 0
        # By slot.
        self._hubs: list[Hub] = []
        self._worker_group_names: dict[int, str] = {}
        self._progress: dict[int, Pulse] = {}
        self._run_pulse = RunPulse(hosts, self._assignment)
        self._last_change = (Pulse(), 0.0)
        self._closing = False
        self._longest_turn = 0.0
        hosts.handlers["log"] = lambda level, text: log.log(level, "%s", text)

    async def preload(self, modules: Iterable[str]) -> None:
        """Begin to import what the next workers need, while the task does something else."""
        self._preloaded.update(modules)
        if self._processes:
            return
        if self._server and not self._server.is_current:
            await self.close()
        self._server = self._server or ForkServer(self._module)
        self._server.preload(sorted(self._preloaded))

    async def _grow(self, count: int) -> None:
        await self.preload(())
        assert self._server
        while len(self._processes) < count:
            ours, theirs = socket.socketpair()
            with theirs:
                slot, process = len(self._processes), _Process(await self._server.fork(theirs))
            self._processes.append(process)
            process.channel = await Channel.over(ours, partial(self._on_message, slot), partial(self._on_exit, slot))

    async def run(self, assignment: Any, layout: Layout, on_progress: OnProgress) -> Measurement:
        (found,) = await self.run_at_once([WorkerGroup(assignment, layout)], on_progress)
        return found

    async def run_at_once(self, worker_groups: Sequence[WorkerGroup], on_progress: OnProgress) -> list[Measurement]:
        """Run on all tasks. Task 0 gets all that each worker group measured, also where `hosts.reason` cut it short."""
        hosts = self._hosts
        self._longest_turn = max(worker_group.longest_turn for worker_group in worker_groups)
        self._assignment += 1
        self._progress, self._run_pulse, self._hubs = {}, RunPulse(hosts, self._assignment), []
        # For each of this task's processes in turn: its worker group, and what it is there.
        staff: list[tuple[WorkerGroup, Worker]] = []
        hubs, quickest = [], quickest_across_tasks(worker_groups)
        for number, worker_group in enumerate(worker_groups):
            tell_worker = partial(self._tell_worker, len(staff))
            hubs.append(Hub(self._assignment, worker_group.layout, hosts, tell_worker, number, number == quickest))
            workers = worker_group.layout.workers_of(hosts.rank)
            staff += [(worker_group, worker) for worker in workers]
            self._hubs += [hubs[-1] for _ in workers]
        self._worker_group_names = {
            slot: worker_group.name for slot, (worker_group, _) in enumerate(staff) if len(worker_groups) > 1
        }

        async def get_ready() -> None:
            await self._grow(len(staff))
            orders = [
                ("open", self._assignment, worker_group.assignment, worker_group.layout, worker)
                for worker_group, worker in staff
            ]
            await self._ask(dict(enumerate(orders)), None)
            log.debug("Ready: %s", ", ".join(map(self._name_of, range(len(staff)))))

        try:
            await hosts.each(get_ready())
            # Each task reads its own clock as it leaves that collective, so no two hosts' clocks are compared.
            origin = time.monotonic()
            self._last_change = (Pulse(), origin)
            with PauseWatch(origin) as watch:
                starts = [("go", origin + worker_group.start) for worker_group, _ in staff]
                parts = await self._ask(dict(enumerate(starts)), on_progress)
            # A task with no GPUs, or whose GPUs are done, must keep up with the others' collectives.
            last_pulse = await self._wait_for_other_tasks(on_progress)
        finally:
            for hub in hubs:
                await hub.close()
        found = []
        for worker_group in worker_groups:
            own = [part for (theirs, _), part in zip(staff, parts, strict=True) if theirs is worker_group and part]
            found.append(await self._merged(worker_group, own, watch.pauses))
        moved = (one.timeline.total(flow.series).sum() for one in found for flow in one.traffic)
        on_progress(last_pulse._replace(moved=sum(moved)))
        return found

    async def _wait_for_other_tasks(self, on_progress: OnProgress) -> Pulse:
        concluding = asyncio.ensure_future(self._run_pulse.conclude(total(self._progress.values())))
        while not concluding.done():
            self._report(on_progress)
            await asyncio.wait([concluding], timeout=_LOOK_INTERVAL)
        return concluding.result()

    async def _merged(
        self, worker_group: WorkerGroup, parts: list[Measurement], own_pauses: list[Stretch]
    ) -> Measurement:
        hosts, layout = self._hosts, worker_group.layout
        found = Measurement.empty(layout.task_gpus.get(hosts.rank, range(0)))
        for part in parts:
            found.merge(part)
        # Workers meet through this process. One that works alone does not notice its pauses.
        if len(layout.workers) > 1:
            on_its_clock = (
                (max(0.0, start - worker_group.start), end - worker_group.start) for start, end in own_pauses
            )
            until = found.elapsed if parts else math.inf
            found.pauses = joined([*found.pauses, *(one for one in on_its_clock if one[1] > 0 and one[0] < until)])
        everything = Measurement.empty(range(layout.gpus))
        for part in (await hosts.gather(found, root_only=True)).values():
            everything.merge(part)
        return everything

    async def end_workers(self) -> None:
        """The next assignment gets new ones."""
        if self._server is None:
            return
        self._closing = True
        for process in self._processes:
            process.channel.close()
        await self._wait_for_exits(self._server)
        for process in self._processes:
            self._server.kill(process.fork)
        # One that outlasts this too is stuck in the kernel, on a dead mount.
        if not await self._wait_for_exits(self._server):
            # Or else the server is stuck, and its forks go with it.
            await self._close_server()
        self._processes, self._closing = [], False

    async def close(self) -> None:
        await self.end_workers()
        await self._close_server()

    async def _close_server(self) -> None:
        server, self._server = self._server, None
        if server:
            await server.close(_EXIT_PATIENCE)

    async def _wait_for_exits(self, server: ForkServer) -> bool:
        """Whether all have ended."""
        deadline = time.monotonic() + _EXIT_PATIENCE
        while any(process.fork.exit_code is None for process in self._processes):
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(BETWEEN_POLLS)
            server.poll()
        return True

    def _name_of(self, slot: int) -> str:
        assert self._server
        self._server.poll()
        pid = self._processes[slot].fork.pid
        return f"worker {slot} (pid {pid})" if pid else f"worker {slot}"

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
            await asyncio.wait(answers, timeout=_LOOK_INTERVAL)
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
            hung = RunError(f"{self._name_of(slot)} hung: no word for {format_time(silence)}")
            self._stop_for(slot, hung)
            assert self._server
            self._server.kill(process.fork)
            process.settle(None)

    def _stop_for(self, slot: int, error: IobenchError) -> None:
        if name := self._worker_group_names.get(slot):
            error.args = (f"{name}: {error}",)
        self._hosts.stop(error)

    def _report(self, on_progress: OnProgress) -> None:
        pulse, now = self._run_pulse.exchange(total(self._progress.values())), time.monotonic()
        if pulse is None:
            return
        on_progress(pulse)
        if pulse.hang and not pulse.live_calls:
            self._hosts.stop(RunError(pulse.hang))
        if pulse.busy or pulse != self._last_change[0]:
            self._last_change = (pulse, now)
        elif now - self._last_change[1] > patience() + self._longest_turn + _DEADLOCK_MARGIN:
            done = [self._hosts.names[task] for task in sorted(self._run_pulse.tasks_with_finished_workers)]
            missing = f", and GPUs on {', '.join(dict.fromkeys(done))} ended without coming" if done else ""
            self._hosts.stop(
                RunError(f"all GPUs wait for each other{missing}. Each must call the same barriers, phases and steps")
            )

    def _tell_worker(self, first_slot: int, slot: int, contribution: Contribution) -> None:
        self._processes[first_slot + slot].channel.send("concluded", self._assignment, contribution)

    def _on_message(self, slot: int, message: tuple[Any, ...]) -> None:
        if slot >= len(self._processes):
            return
        process = self._processes[slot]
        process.heard = time.monotonic()
        match message:
            case ("contribution", self._assignment, contribution):
                self._hubs[slot].from_worker(contribution)
            case ("progress", pulse):
                self._progress[slot] = pulse
            case ("log", level, text):
                self._hosts.send(0, "log", level, text)
            case ("failed", IobenchError() as error):
                self._stop_for(slot, error)
            case ("answer", value):
                process.settle(value)

    def _on_exit(self, slot: int) -> None:
        if self._closing or slot >= len(self._processes):
            return
        process = self._processes[slot]
        process.alive = False
        assert self._server
        deadline = time.monotonic() + _EXIT_CODE_PATIENCE
        while process.fork.exit_code is None and time.monotonic() < deadline:
            time.sleep(BETWEEN_POLLS)
            self._server.poll()
        self._stop_for(slot, RunError(f"{self._name_of(slot)} {_how_it_ended(process.fork)}"))
        # Its measurements went with it, so the partial result counts only the other workers' requests.
        process.settle(None)


def _how_it_ended(fork: Fork) -> str:
    if fork.refusal:
        return f"could not be started: {fork.refusal}. Lower processes, or raise `ulimit -u`"
    code = fork.exit_code or 0
    how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
    return how + (". If memory ran out, lower readers or request_size" if code == -signal.SIGKILL else "")
