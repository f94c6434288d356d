"""The tasks of a run, which all execute the same steps. Task 0 relays every message between them."""

import asyncio
import contextlib
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from iobench.base.errors import CodeFault, Interrupted, IobenchError, RunError
from iobench.base.faults import explain
from iobench.base.log import log_error
from iobench.base.units import format_time
from iobench.cluster.all_reduce import SEQUENCES
from iobench.cluster.deadlines import patience
from iobench.cluster.launchers import launched
from iobench.cluster.mpi import MpiLink
from iobench.cluster.pulse import Pulse

T = TypeVar("T")
# This task takes over if task 0 is lost.
_SUCCESSOR = 1
# The survivors have counted different rounds by then, so all go on from one that none has reached.
_FIRST_ROUND_WITHOUT_ROOT = 2**62
# A task brings its assignment's number and its pulse.
_ROLL_CALL_WIDTH = 1 + len(Pulse().numbers())


class Hosts:
    def __init__(self, alone: bool = False) -> None:
        self.link = MpiLink(SEQUENCES, _ROLL_CALL_WIDTH) if launched()[1] > 1 and not alone else None
        self.rank, self.size = (self.link.rank, self.link.size) if self.link else (0, 1)
        self.names = [socket.gethostname()] * self.size
        self.lost: set[int] = set()
        # Set, with the reason, when any task wants the run to end.
        self.stopped = asyncio.Event()
        self.reason: IobenchError | None = None
        self.handlers: dict[str, Callable[..., None]] = {
            "stop": self._on_stop,
            "lost": self._on_lost,
            "brought": self._on_brought,
            "gathered": self._on_gathered,
        }
        self._round = self._relay = 0
        self._brought: defaultdict[int, dict[int, Any]] = defaultdict(dict)
        self._outcomes: dict[int, asyncio.Future[dict[int, Any]]] = {}
        self._root_only: set[int] = set()

    @property
    def is_root(self) -> bool:
        return self.rank == 0

    @property
    def speaks(self) -> bool:
        """Whether this task tells the user how the run ended."""
        return self.rank == self._relay or self._relay in self.lost

    @property
    def name(self) -> str:
        return self.names[self.rank]

    @property
    def leads_host(self) -> bool:
        return self.names.index(self.name) == self.rank

    async def start(self) -> None:
        if self.link:
            loop = asyncio.get_running_loop()

            def in_loop(function: Callable[[Any], None], argument: Any) -> None:
                with contextlib.suppress(RuntimeError):  # the loop has ended
                    loop.call_soon_threadsafe(function, argument)

            self.names = [f"task {rank}" for rank in range(self.size)]
            self.link.start(in_loop, self._dispatch)
            self._watch()
            for rank, name in (await self.gather(socket.gethostname())).items():
                self.names[rank] = name

    def close(self, exit_code: int) -> None:
        if self.link:
            if self.lost and not self.is_root and 0 not in self.lost:
                # Exiting first would make the launcher kill task 0 before it has saved the result.
                time.sleep(10 * patience())
            all_there = not self.lost and self.link.take_leave(patience())
            self.link.close(None if all_there else exit_code)

    def send(self, task: int, *message: Any) -> None:
        if task == self.rank:
            if self.link:
                # The other tasks are likely to send the same soon.
                self.link.expect_message()
            self._dispatch(message)
        elif self.link and task not in self.lost:
            self.link.send(task, message)

    def stop(self, reason: IobenchError) -> None:
        """End the run on every task. The first reason stands."""
        if self.reason is None:
            self._on_stop(self._from_here(reason))
            if not self.is_root:
                self.send(0, "stop", self.reason)
        elif isinstance(reason, CodeFault) and reason is not self.reason:
            log_error(reason)

    async def go_on(self) -> None:
        """Forget the reason to stop. Every task calls this together, so that no word of it is still on its way."""
        await self.gather(None)
        self.reason = None
        self.stopped.clear()
        await self.gather(None)

    async def regroup(self) -> bool:
        """All that survive task 0 call it. Returns whether this one takes over, with every other survivor at hand."""
        self._relay, self._round = _SUCCESSOR, _FIRST_ROUND_WITHOUT_ROOT
        survivors = await self.gather(None)
        return self.rank == _SUCCESSOR and len(survivors) == self.size - 1

    async def has_stopped(self) -> bool:
        """The same answer on every task, which a look at `reason` would not always give."""
        return any((await self.gather(self.reason is not None)).values())

    async def gather(self, value: T, root_only: bool = False) -> dict[int, T]:
        """Every task's value, by rank, but for tasks that are lost."""
        self._round += 1
        if self._relay in self.lost:
            return {self.rank: value}
        outcome: asyncio.Future[dict[int, T]] = asyncio.get_running_loop().create_future()
        self._outcomes[self._round] = outcome
        if root_only:
            self._root_only.add(self._round)
        self._brought[self._round][self.rank] = value
        if self.rank == self._relay:
            self._conclude(self._round)
        else:
            self.send(self._relay, "brought", self._round, self.rank, value)
        return await outcome

    async def each(self, work: Coroutine[Any, Any, T]) -> dict[int, T]:
        """Do `work` on every task. If it fails or is stopped on any, the same error is raised on all."""
        task, stopping = asyncio.ensure_future(work), asyncio.ensure_future(self.stopped.wait())
        await asyncio.wait([task, stopping], return_when=asyncio.FIRST_COMPLETED)
        stopping.cancel()
        task.cancel()
        await asyncio.wait([task])
        value = None
        if not task.cancelled():
            if error := task.exception():
                self.stop(explain(error))
            else:
                value = task.result()
        found = await self.gather((self.reason, value))
        for reason, _ in found.values():
            if reason:
                self._on_stop(reason)
                raise self.reason or reason
        if len(found) < self.size:
            raise self.reason or RunError("a host was lost")
        return {rank: value for rank, (_, value) in found.items()}  # type: ignore[misc]

    async def exchange(self, value: T) -> dict[int, T]:
        """`gather`, but it raises on all tasks if any has been stopped."""

        async def give() -> T:
            return value

        return await self.each(give())

    async def on_root(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Do `work` on task 0, and give every task its result."""

        async def if_root() -> Any:
            return await work() if self.is_root else None

        result: T = (await self.each(if_root()))[0]
        return result

    async def call_on_root(self, work: Callable[[], T]) -> T:
        """`on_root` for plain functions. Only task 0 needs the user's files, or gets standard input."""

        async def call() -> T:
            return work()

        return await self.on_root(call)

    def _from_here(self, error: IobenchError) -> IobenchError:
        if self.size > 1 and not isinstance(error, Interrupted):
            error.args = (f"on {self.name}: {error}",)
        return error

    def _dispatch(self, message: Any) -> None:
        if handler := self.handlers.get(message[0]):
            handler(*message[1:])

    def _tell_others(self, *message: Any) -> None:
        if self.rank != self._relay:
            return
        for task in range(self._relay + 1, self.size):
            self.send(task, *message)

    def _on_stop(self, reason: IobenchError) -> None:
        if self.reason is None:
            log_error(reason)
            self.reason = reason
            self.stopped.set()
            self._tell_others("stop", reason)

    def _on_brought(self, round_: int, task: int, value: Any) -> None:
        self._brought[round_][task] = value
        self._conclude(round_)

    def _conclude(self, round_: int) -> None:
        if len(self._brought[round_].keys() | self.lost) == self.size:
            values = dict(sorted(self._brought[round_].items()))
            self._tell_others("gathered", round_, {} if round_ in self._root_only else values)
            self._on_gathered(round_, values)

    def _on_gathered(self, round_: int, values: dict[int, Any]) -> None:
        self._brought.pop(round_, None)
        outcome = self._outcomes.pop(round_, None)
        if outcome and not outcome.done():
            outcome.set_result(values)

    def _on_lost(self, task: int) -> None:
        assert self.link
        self.link.give_up_on(task)
        self.lost.add(task)
        self._tell_others("lost", task)
        silence = format_time(patience())
        self._on_stop(
            RunError(f"host {self.names[task]} (task {task}) died or hung: no word for {silence}. Check that host")
        )
        for round_ in list(self._outcomes):
            if self.rank == self._relay:
                self._conclude(round_)
            elif task == self._relay:
                self._on_gathered(round_, self._brought[round_])
        if task == 0:
            self._listen_to_survivors()

    def _listen_to_survivors(self) -> None:
        assert self.link
        peers = range(_SUCCESSOR + 1, self.size) if self.rank == _SUCCESSOR else [_SUCCESSOR]
        # They may notice the loss later than this task did.
        self.link.heard.update(dict.fromkeys(set(peers) - self.lost, time.monotonic() + patience()))

    def _watch(self) -> None:
        assert self.link
        for task in self.link.silent_tasks(patience()):
            self._on_lost(task)
        asyncio.get_running_loop().call_later(0.5, self._watch)
