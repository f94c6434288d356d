"""Rank 0's port. It is open until all copies have come, and answers only those that prove to be of this job."""

import asyncio
import contextlib
import hmac
import ipaddress
import math
import socket
import struct
import time
from collections.abc import Callable

from iobench.base.errors import RunError
from iobench.base.units import format_time, some_of
from iobench.cluster.deadlines import patience, start_patience
from iobench.cluster.start.coordinator import Member, dismiss, tell_all
from iobench.cluster.start.copies import Copy
from iobench.cluster.start.installation import Installation
from iobench.cluster.start.peer import LONGEST_LINE, Ending, Peer

# The program's name, the copy's rank, and its proof.
KNOCK = struct.Struct("!7sI32s")
PROGRAM = b"iobench"
# In seconds: between two looks at who is missing, and between two notes that say the same.
LOOK_INTERVAL, REMINDER_INTERVAL = 0.5, 30.0
# The connection outlasts the tasks' own deadline, so that they are the ones to judge a host.
_SILENCES = 4


def keep_alive(writer: asyncio.StreamWriter) -> None:
    """The connection is silent for the whole run. Probes keep it through a firewall, and end it if a host dies."""
    connection, seconds = writer.get_extra_info("socket"), math.ceil(min(patience(), REMINDER_INTERVAL))
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, seconds)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, seconds)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, round(_SILENCES * patience() * 1000))


def _interfaces(address: str) -> str | None:
    """All of them, unless all copies are on this host. Here, its own name may resolve to loopback, or not yet."""
    with contextlib.suppress(ValueError):
        return address if ipaddress.ip_address(address).is_loopback else None
    return address if address == "localhost" else None


class Reception:
    def __init__(self, own: Copy, note: Callable[[str], None]) -> None:
        self._own, self._note = own, note
        self._come: dict[int, tuple[Member, Installation]] = {}
        # By rank, why a copy that gave it was turned away.
        self._turned_away: dict[int, str] = {}
        self._changed = asyncio.Event()
        self._knocking: set[asyncio.StreamWriter] = set()

    async def wait_for_all(self) -> list[tuple[Member, Installation]]:
        """Those from rank 1 on."""
        own = self._own
        try:
            server = await asyncio.start_server(
                self._on_connection, _interfaces(own.address), own.port, limit=LONGEST_LINE, backlog=socket.SOMAXCONN
            )
        except OSError as error:
            raise RunError(f"rank 0 cannot listen on port {own.port}: {error}. Choose another MASTER_PORT") from error
        try:
            await self._wait()
        finally:
            server.close()
            for writer in self._knocking:
                writer.close()
        if missing := self._missing():
            reason = (
                f"{missing} did not come to {own.door} in {format_time(start_patience())}. "
                "See whether each was started and can reach that address, or raise IOBENCH_START_TIMEOUT"
            )
            await dismiss(self._members, Ending(RunError.exit_code, reason))
            raise RunError(reason)
        return [self._come[rank] for rank in range(1, own.size)]

    @property
    def _members(self) -> list[Member]:
        return [member for member, _ in self._come.values()]

    def _missing(self) -> str:
        self._come = {rank: one for rank, one in self._come.items() if not one[0].agent.has_left}
        ranks = [rank for rank in range(1, self._own.size) if rank not in self._come]
        names = some_of([f"{rank}{self._turned_away.get(rank, '')}" for rank in ranks], most=16)
        return names and f"{'rank' if len(ranks) == 1 else 'ranks'} {names}"

    async def _wait(self) -> None:
        deadline, last_look = time.monotonic() + start_patience(), time.monotonic()
        last_note, noted_at = "", -math.inf
        while (missing := self._missing()) and (now := time.monotonic()) < deadline:
            if now - last_look >= LOOK_INTERVAL and (missing != last_note or now - noted_at > REMINDER_INTERVAL):
                last_note, noted_at, last_look = missing, now, now
                text = f"Waiting for {missing} of {self._own.size:,} copies, at {self._own.door}"
                self._note(text)
                tell_all(self._members, "note", text)
            self._changed.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), LOOK_INTERVAL)

    async def _on_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._knocking.add(writer)
        is_admitted = False
        # The loop may end first, and would print the cancellation.
        with contextlib.suppress(OSError, EOFError, TypeError, asyncio.CancelledError):
            async with asyncio.timeout(patience()):
                is_admitted = await self._admit(reader, writer)
        self._knocking.discard(writer)
        if not is_admitted:
            writer.close()
        self._changed.set()

    async def _admit(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bool:
        program, rank, proof = KNOCK.unpack(await reader.readexactly(KNOCK.size))
        if program != PROGRAM or not 0 < rank < self._own.size:
            return False
        address, agent = writer.get_extra_info("peername")[0], Peer(reader, writer)
        if not hmac.compare_digest(proof, self._own.proof(rank)):
            self._turned_away[rank] = f" (a copy from {address} has another command, WORLD_SIZE or job)"
            return False
        match await agent.receive():
            case ["hello", facts] if rank not in self._come:
                installation = Installation(*facts)
                self._come[rank] = Member(f"{installation.host} (rank {rank})", agent, address), installation
                self._turned_away.pop(rank, None)
                keep_alive(writer)
                agent.send("welcome")
                return True
        return False
