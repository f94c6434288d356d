"""Keep-alive HTTP/1.1 connections to one endpoint. There is no limit, no queue and no resend."""

import asyncio
import socket
import ssl
from typing import Any, cast

from iobench.core.runtime import Runtime
from iobench.targets.s3.response import BadResponse, Response

# Small, so that little of a body is copied out of it.
_SCRATCH = 4096
_SEND_CHUNK = 1024 * 1024
_ADDRESS_LIFETIME = 30.0


class _Connection(asyncio.BufferedProtocol):
    def __init__(self, runtime: Runtime, loop: asyncio.AbstractEventLoop) -> None:
        self._now = runtime.now
        self._loop = loop
        self._scratch = memoryview(bytearray(_SCRATCH))
        self._in_place = False
        self._response: Response | None = None
        self._finished: asyncio.Future[None] | None = None
        self._unsent: memoryview | None = None
        self._paused = False
        self.open = True
        self.progress = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def send(self, head: bytes, body: memoryview | None, response: Response) -> asyncio.Future[None]:
        self._response, self._finished = response, self._loop.create_future()
        self.progress += 1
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
        space = self._response.space() if self._response else None
        self._in_place = space is not None
        return self._scratch if space is None else space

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
                response.feed(self._scratch[:nbytes])
            except BadResponse as error:
                self.abort(error)
                return
        if response.done:
            # An answer that came before the whole body went out leaves the stream in an unknown state.
            if not response.reusable or self._unsent or self._transport.get_write_buffer_size():
                self.abort(None)
            else:
                self._finish(None)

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
        finished, self._finished, self._response, self._unsent = self._finished, None, None, None
        if finished and not finished.done():
            finished.set_exception(error) if error else finished.set_result(None)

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
                    return await self._connect_to(str(address[4][0]))
                except ssl.SSLError:
                    raise
                except OSError:
                    continue
            return await self._connect_to(str(addresses[-1][4][0]))

    async def _connect_to(self, address: str) -> _Connection:
        _, connection = await self._loop.create_connection(
            lambda: _Connection(self._runtime, self._loop),
            address,
            self._port,
            ssl=self._tls,
            server_hostname=self._host if self._tls else None,
        )
        if not connection.open:
            raise BadResponse("the server closed the connection at once")
        return connection

    def _watch(self) -> None:
        """One timer for all requests costs less than one for each."""
        now = self._runtime.now()
        for connection, seen in list(self._busy.items()):
            if not connection.open:
                continue
            if seen is None or seen[0] != connection.activity():
                self._busy[connection] = (connection.activity(), now)
            elif now - seen[1] >= self._timeout:
                connection.abort(TimeoutError())
        self._timer = self._loop.call_later(min(1.0, self._timeout / 4), self._watch)
