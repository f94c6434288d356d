"""Keep-alive HTTP/1.1 connections to one endpoint. There is no limit, no queue and no resend."""

import asyncio
import contextlib
import socket
import ssl
from functools import partial
from typing import Any, cast

from iobench.engine.runtime import Runtime
from iobench.engine.tap import Tap
from iobench.targets.s3.response import BadResponse, Response

# A body that need not be kept is received here, where it stays in the CPU's cache. One that must be kept
# goes straight to its own buffer, after a small first piece with the head.
_SCRATCH = memoryview(bytearray(512 * 1024))
_HEAD_SCRATCH = _SCRATCH[:4096]
# A large body wakes the loop once for this many bytes, and not for every segment.
_WAKE_AFTER, _SMALLEST_BATCH = 512 * 1024, 32 * 1024
# TLS may hold this much more than it has handed over, which the socket can then never deliver again.
_TLS_HOLDS = 320 * 1024
# A streaming reader takes in this much beyond what it needs, as through a pipe.
_PIPE = 64 * 1024
_SEND_CHUNK = 1024 * 1024
_ADDRESS_LIFETIME = 30.0


class _Connection(asyncio.BufferedProtocol):
    def __init__(self, runtime: Runtime, loop: asyncio.AbstractEventLoop, sock: socket.socket, tls: bool) -> None:
        self._now = runtime.now
        self._loop = loop
        self._socket, self._held_back = sock, _TLS_HOLDS * tls
        self._low_water = 1
        self._batching = True
        self._in_place = False
        self._response: Response | None = None
        self._finished: asyncio.Future[None] | None = None
        self._unsent: memoryview | None = None
        self._paused = False
        self.open = True
        self.is_held = False
        self.progress = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def send(self, head: bytes, body: memoryview | None, response: Response) -> asyncio.Future[None]:
        self._response, self._finished = response, self._loop.create_future()
        self.progress += 1
        self._batching = True
        self._transport.write(head)
        if body:
            self._unsent = body
            self._send_more()
        return self._finished

    def _send_more(self) -> None:
        while self._unsent and not self._paused and not self._transport.is_closing():
            chunk, self._unsent = self._unsent[:_SEND_CHUNK], self._unsent[_SEND_CHUNK:]
            self._transport.write(chunk)
            self.progress += 1

    def pause_writing(self) -> None:
        self._paused = True

    def resume_writing(self) -> None:
        self._paused = False
        # Not at once: the transport may be in the middle of its own write.
        self._loop.call_soon(self._send_more)

    def get_buffer(self, sizehint: int) -> memoryview:
        response = self._response
        space = response.space() if response else None
        self._in_place = space is not None
        if space is None:
            space = _SCRATCH if response and response.spots is not None else _HEAD_SCRATCH
        if response and response.tap and response.tap.missing < len(space):
            return space[: max(_PIPE, int(response.tap.missing))]
        return space

    def buffer_updated(self, nbytes: int) -> None:
        response = self._response
        if response is None:
            self.abort(BadResponse("the server spoke out of turn"))
            return
        self.progress += 1
        if self._in_place:
            response.filled(nbytes)
        else:
            if not response.status:
                response.first_byte = self._now()
            try:
                response.feed(_SCRATCH[:nbytes])
            except BadResponse as error:
                self.abort(error)
                return
        missing = (response.length or 0) - response.received - self._held_back
        batch = min(missing, _WAKE_AFTER) if self._batching and not response.done else 1
        if response.tap and response.delivered and not response.done:
            batch = int(min(batch, self._heed(response.tap, response.offset + response.delivered)))
        self._wake_after(batch if batch > _SMALLEST_BATCH else 1)
        if response.done:
            self._let_go(response)
            # An answer that came before the whole body went out leaves the stream in an unknown state.
            if not response.reusable or self._unsent or self._transport.get_write_buffer_size():
                self.abort(None)
            else:
                self._finish(None)

    def _heed(self, tap: Tap, arrived: int) -> float:
        """Returns the bytes that are still wanted. With none, the rest backs up in the sockets, as for any client."""
        tap.note(arrived)
        if not tap.missing:
            self.is_held = True
            self._transport.pause_reading()
            tap.on_demand = partial(self._let_go, self._response)
        return tap.missing - self._held_back

    def _let_go(self, response: Response | None) -> None:
        if self.is_held and self.open and response is self._response:
            self.is_held = False
            self.progress += 1
            self._transport.resume_reading()

    def _wake_after(self, size: int) -> None:
        if size != self._low_water:
            self._low_water = size
            with contextlib.suppress(OSError):  # it has just been closed
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size)

    def stop_batching(self) -> None:
        """A slow answer must show each byte, or it would look like none."""
        self._batching = False
        self._wake_after(1)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._response and not exc:
            try:
                self._response.closed()
            except BadResponse as error:
                exc = error
        self.open = False
        self._finish(exc)

    def abort(self, error: Exception | None) -> None:
        self.open = False
        self._finish(error)
        self._transport.abort()

    def _finish(self, error: Exception | None) -> None:
        if self._response:
            self._response.release()
        finished = self._finished
        self._finished = self._response = self._unsent = None
        if finished is None or finished.done():
            return
        if error:
            finished.set_exception(error)
        else:
            finished.set_result(None)

    def activity(self) -> tuple[int, int]:
        return self.progress, self._transport.get_write_buffer_size()


class ConnectionPool:
    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None, timeout: float, runtime: Runtime) -> None:
        self._host, self._port, self._tls, self._timeout = host, port, tls, timeout
        self._runtime = runtime
        self._loop = asyncio.get_running_loop()
        self._idle: list[_Connection] = []
        # For each busy connection: its activity when last seen, and since when that has stood.
        self._busy: dict[_Connection, tuple[object, float] | None] = {}
        self._addresses: list[Any] = []
        self._resolved_at = 0.0
        self._opened = 0
        self._watch()

    async def exchange(self, head: bytes, body: memoryview | None, response: Response) -> None:
        """Send one request and fill `response`. Raises OSError if no whole answer came."""
        while self._idle and not self._idle[-1].open:
            self._idle.pop()
        connection = self._idle.pop() if self._idle else await self._connect()
        self._busy[connection] = None
        try:
            await connection.send(head, body, response)
        except BaseException:
            connection.abort(None)
            raise
        finally:
            del self._busy[connection]
        self._idle.append(connection)

    def close(self) -> None:
        self._timer.cancel()
        while self._idle:
            self._idle.pop().abort(None)

    async def _connect(self) -> _Connection:
        async with asyncio.timeout(self._timeout):
            if not self._addresses or self._runtime.now() - self._resolved_at > _ADDRESS_LIFETIME:
                self._addresses = await self._runtime.threads.run(
                    lambda: socket.getaddrinfo(self._host, self._port, type=socket.SOCK_STREAM)
                )
                self._resolved_at = self._runtime.now()
            # Each new connection takes the next address, which spreads the load as large stores expect.
            self._opened += 1
            first = self._opened % len(self._addresses)
            addresses = self._addresses[first:] + self._addresses[:first]
            for address in addresses[:-1]:
                try:
                    return await self._connect_to(address)
                except ssl.SSLError:
                    raise
                except OSError:
                    continue
            return await self._connect_to(addresses[-1])

    async def _connect_to(self, address: Any) -> _Connection:
        sock = socket.socket(address[0], socket.SOCK_STREAM, socket.IPPROTO_TCP)
        try:
            sock.setblocking(False)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await self._loop.sock_connect(sock, address[4])
            _, connection = await self._loop.create_connection(
                lambda: _Connection(self._runtime, self._loop, sock, bool(self._tls)),
                sock=sock,
                ssl=self._tls,
                server_hostname=self._host if self._tls else None,
            )
        except BaseException:
            sock.close()
            raise
        if not connection.open:
            raise BadResponse("the server closed the connection at once")
        return connection

    def _watch(self) -> None:
        """One timer for all requests costs less than one for each."""
        now = self._runtime.now()
        for connection, seen in list(self._busy.items()):
            if not connection.open:
                continue
            if seen is None or connection.is_held or seen[0] != connection.activity():
                self._busy[connection] = (connection.activity(), now)
            elif now - seen[1] >= self._timeout:
                connection.abort(TimeoutError())
            else:
                connection.stop_batching()
        self._timer = self._loop.call_later(min(1.0, self._timeout / 4), self._watch)
