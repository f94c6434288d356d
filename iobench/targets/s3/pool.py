"""The connections to one endpoint. There is no limit and no queue."""

import asyncio
import contextlib
import socket
import ssl

from iobench.engine.runtime import Runtime
from iobench.targets.s3.addresses import Address, Addresses
from iobench.targets.s3.response import BadResponse
from iobench.targets.s3.transport import HttpConnection

# In seconds. While another address is left to try, this allows for one lost SYN, which is sent again after 1 s.
_CONNECT_PATIENCE = 2.0


class ConnectionPool:
    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None, timeout: float, runtime: Runtime) -> None:
        self._host, self._tls, self._timeout = host, tls, timeout
        self._runtime = runtime
        self._addresses = Addresses(host, port, runtime)
        self._loop = asyncio.get_running_loop()
        self._idle: list[HttpConnection] = []
        self.give_back = self._idle.append
        # For each connection: its activity when last seen, and since when that has stood.
        self._watched: dict[HttpConnection, tuple[object, float]] = {}
        self._watch()

    def take_idle(self) -> HttpConnection | None:
        while self._idle:
            if (connection := self._idle.pop()).open:
                return connection
        return None

    def drop(self, connection: HttpConnection, error: BaseException) -> None:
        """After a request that got no whole answer."""
        connection.abort(None)
        # A sound server also closes connections that have served for a while.
        if isinstance(error, TimeoutError) or (isinstance(error, OSError) and not connection.has_answered):
            self._addresses.shun(connection.address)

    def close(self) -> None:
        self._timer.cancel()
        while self._idle:
            self._idle.pop().abort(None)

    async def sound_out(self) -> None:
        """Where the name has several addresses, find the dead ones now, so that no timed request waits for them."""

        async def attempt(address: Address) -> None:
            with contextlib.suppress(OSError):
                self.give_back(await self._connect_to(address, _CONNECT_PATIENCE))

        with contextlib.suppress(OSError):
            async with asyncio.timeout(self._timeout):
                addresses = await self._addresses.in_turn()
            if len(addresses) > 1:
                await asyncio.gather(*map(attempt, addresses))

    async def connect(self) -> HttpConnection:
        async with asyncio.timeout(self._timeout):
            *others, last = await self._addresses.in_turn()
            for address in others:
                try:
                    return await self._connect_to(address, _CONNECT_PATIENCE)
                except ssl.SSLError:
                    raise
                except OSError:
                    continue
            return await self._connect_to(last, None)

    async def _connect_to(self, address: Address, patience: float | None) -> HttpConnection:
        sock = socket.socket(address[0], socket.SOCK_STREAM, socket.IPPROTO_TCP)
        try:
            sock.setblocking(False)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            async with asyncio.timeout(patience):
                await self._loop.sock_connect(sock, address[4])
            _, connection = await self._loop.create_connection(
                lambda: HttpConnection(self._runtime, sock, address, bool(self._tls)),
                sock=sock,
                ssl=self._tls,
                server_hostname=self._host if self._tls else None,
                ssl_handshake_timeout=self._timeout if self._tls else None,
            )
        except BaseException as error:
            sock.close()
            if isinstance(error, OSError):
                self._addresses.shun(address)
            raise
        if not connection.open:
            self._addresses.shun(address)
            raise BadResponse("the server closed the connection at once")
        self._watched[connection] = (None, 0.0)
        return connection

    def _watch(self) -> None:
        """One timer for all requests costs less than one for each."""
        now = self._runtime.now()
        for connection, (activity, since) in list(self._watched.items()):
            if not connection.open:
                del self._watched[connection]
            elif not connection.is_busy or connection.is_held or activity != connection.activity():
                self._watched[connection] = (connection.activity(), now)
            elif now - since >= self._timeout:
                connection.abort(TimeoutError())
            else:
                connection.stop_batching()
        self._timer = self._loop.call_later(min(1.0, self._timeout / 4), self._watch)
