"""Has the agents start their tasks, relays MPI's barriers, and gives all the same exit code."""

import asyncio
import contextlib
import ipaddress
import math
import signal
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from iobench.base.errors import RunError
from iobench.base.units import format_time, some_of
from iobench.cluster.deadlines import patience, start_patience
from iobench.cluster.start.agent import EXIT_PATIENCE
from iobench.cluster.start.peer import Ending, Peer

_NETWORK_FIX = "Let the hosts reach each other on any TCP port, or name an interface on which they can in FI_TCP_IFACE"


class Member(NamedTuple):
    name: str
    agent: Peer
    # Where its agent was reached, or came from. None for the one in this process.
    address: str | None


def _meeting_point(members: Sequence[Member]) -> str:
    """Each task takes the interface on which it reaches this address, so that all are on one network."""
    addresses = (member.address for member in members if member.address)
    return next((one for one in addresses if not ipaddress.ip_address(one).is_loopback), "127.0.0.1")


def tell_all(members: Sequence[Member], *message: Any) -> None:
    for member in members:
        member.agent.send(*message)


async def dismiss(members: Sequence[Member], ending: Ending) -> None:
    """Returns when they have gone, with their tasks."""
    tell_all(members, "end", *ending)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(3 * EXIT_PATIENCE):
            for member in members:
                while await member.agent.receive():
                    pass


class Coordinator:
    def __init__(self, members: Sequence[Member], note: Callable[[str], None]) -> None:
        """`members` are in the order of their ranks."""
        self._members, self._note = members, note
        self._starting, self._running = set(range(len(members))), set(range(len(members)))
        self._in_barrier: set[int] = set()
        self._values: dict[str, str] = {}
        self._is_connecting = False
        self._deadline = time.monotonic() + start_patience()

    async def run(self) -> Ending:
        inbox: asyncio.Queue[tuple[int, list[Any] | None]] = asyncio.Queue()

        async def listen(rank: int) -> None:
            while message := await self._members[rank].agent.receive():
                inbox.put_nowait((rank, message))
            inbox.put_nowait((rank, None))

        toward = _meeting_point(self._members)
        for rank, member in enumerate(self._members):
            member.agent.send("start", rank, len(self._members), toward)
        listeners = [asyncio.create_task(listen(rank)) for rank in self._running]
        ending = None
        try:
            while ending is None:
                async with asyncio.timeout(self._deadline - time.monotonic() if self._starting else math.inf):
                    ending = self._on_message(*await inbox.get())
        except TimeoutError:
            ending = Ending(RunError.exit_code, self._why_not_started())
        finally:
            for listener in listeners:
                listener.cancel()
            await asyncio.wait(listeners)
        await dismiss(self._members, ending)
        return ending

    def pass_on(self, number: int) -> bool:
        """Whether the signal is taken care of. Until MPI has connected, there is nothing to clean up."""
        if not self._starting:
            tell_all(self._members, "signal", number)
        return not self._starting

    def _names(self, ranks: set[int]) -> str:
        return some_of([self._members[rank].name for rank in sorted(ranks)])

    def _why_not_started(self) -> str:
        if not self._is_connecting:
            late = self._names(self._running - self._in_barrier)
            return f"the task on {late} did not start in time. Check that host"
        return f"MPI did not connect on {self._names(self._starting)} in {format_time(patience())}. {_NETWORK_FIX}"

    def _on_message(self, rank: int, message: list[Any] | None) -> Ending | None:
        ending = None
        match message:
            case ["barrier", values]:
                self._in_barrier.add(rank)
                self._values |= values
            case ["started"]:
                self._starting.discard(rank)
            case ["output", text]:
                sys.stdout.buffer.write(text.encode("latin-1"))
                sys.stdout.buffer.flush()
            case ["exited", code, _] if code < 0:
                ending = self._on_loss(rank, f"was killed by {signal.Signals(-code).name}")
            case ["exited", code, has_aborted]:
                ending = self._on_exit(rank, f"exited with code {code}", code if rank == 0 or has_aborted else None)
            case None if rank in self._running:
                ending = self._on_loss(rank, "was lost")
        if self._in_barrier and self._in_barrier >= self._running:
            tell_all(self._members, "barrier", self._values)
            self._in_barrier, self._values = set(), {}
            # All have imported what they need, so what is left of the start is quick.
            self._is_connecting, self._deadline = True, time.monotonic() + patience()
        return ending

    def _on_loss(self, rank: int, how: str) -> Ending | None:
        """The other tasks name it, save what they have and clean up, so they are left to do that."""
        if rank not in self._starting:
            self._note(f"The task on {self._members[rank].name} {how}.")
        return self._on_exit(rank, how, None)

    def _on_exit(self, rank: int, how: str, code_for_all: int | None) -> Ending | None:
        if rank in self._starting:
            fix = _NETWORK_FIX if self._is_connecting else "Check that host"
            return Ending(RunError.exit_code, f"the task on {self._names({rank})} {how} before the run began. {fix}")
        self._running.discard(rank)
        if code_for_all is not None:
            return Ending(code_for_all)
        return None if self._running else Ending(RunError.exit_code)
