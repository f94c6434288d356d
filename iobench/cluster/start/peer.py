"""The connection between an agent and the coordinator. A message is a line of JSON, and so never runs code."""

import asyncio
import contextlib
import io
import json
import os
import socket
from typing import Any, NamedTuple, Self

from iobench.base.errors import InputError, IobenchError, RunError
from iobench.base.units import MIB

# Enough for the addresses of 100,000 tasks, or a pattern from standard input.
LONGEST_LINE = 16 * MIB
# Over ssh, whatever a login script prints comes first on the same stream.
_MARK = b"iobench-message "


class Ending(NamedTuple):
    """What every agent exits with. Only a run that could not begin has a reason, since a task gives its own."""

    code: int
    reason: str = ""

    def code_or_raise(self) -> int:
        if self.reason:
            kind: type[IobenchError] = InputError if self.code == InputError.exit_code else RunError
            raise kind(self.reason)
        return self.code


class Peer:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def pair(cls) -> tuple[Self, Self]:
        one, other = [cls(*await asyncio.open_connection(sock=end, limit=LONGEST_LINE)) for end in socket.socketpair()]
        return one, other

    @classmethod
    async def over_standard_streams(cls) -> Self:
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(LONGEST_LINE)
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), io.FileIO(os.dup(0)))
        transport, protocol = await loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), io.FileIO(os.dup(1), "w")
        )
        return cls(reader, asyncio.StreamWriter(transport, protocol, None, loop))

    @property
    def has_left(self) -> bool:
        return self._reader.at_eof() or self._writer.is_closing()

    def send(self, *message: Any) -> None:
        if not self._writer.is_closing():
            self._writer.write(_MARK + json.dumps(message).encode() + b"\n")

    async def receive(self) -> list[Any] | None:
        """None once the other end has gone."""
        with contextlib.suppress(OSError, ValueError):
            while line := await self._reader.readline():
                if text := line.partition(_MARK)[2]:
                    return list(json.loads(text))
        return None

    def close(self) -> None:
        self._writer.close()
