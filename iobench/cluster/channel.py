"""Pickled messages over a socket pair, between a task and one of its own workers."""

import asyncio
import copyreg
import io
import pickle
import socket
import struct
from collections.abc import Callable
from typing import Any, cast

from iobench.engine.shared_bytes import SharedBytes

_LENGTH = struct.Struct("<Q")


def _pickled(message: Any) -> bytes:
    pickler = pickle.Pickler(body := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = copyreg.dispatch_table | {SharedBytes: SharedBytes.by_handle}
    pickler.dump(message)
    return body.getvalue()


class Channel(asyncio.Protocol):
    def __init__(self, on_message: Callable[[Any], None], on_close: Callable[[], None]) -> None:
        self._on_message, self._on_close = on_message, on_close
        self._received = bytearray()

    @classmethod
    async def over(
        cls, sock: socket.socket, on_message: Callable[[Any], None], on_close: Callable[[], None]
    ) -> "Channel":
        _, channel = await asyncio.get_running_loop().create_unix_connection(
            lambda: cls(on_message, on_close), sock=sock
        )
        return channel

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_close()

    def data_received(self, data: bytes) -> None:
        self._received += data
        while len(self._received) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(self._received)[0]
            if len(self._received) < end:
                return
            message = pickle.loads(self._received[_LENGTH.size : end])
            del self._received[:end]
            self._on_message(message)

    def send(self, *message: Any) -> None:
        if not self._transport.is_closing():
            body = _pickled(message)
            self._transport.write(_LENGTH.pack(len(body)) + body)

    def close(self) -> None:
        self._transport.close()
