"""One keep-alive HTTP/1.1 connection. It sends one request at a time, and never sends one again."""

import asyncio
import contextlib
import socket
from collections.abc import Iterator
from functools import partial
from typing import cast

from iobench.engine.io.payload import PIECE, Unmade
from iobench.engine.io.streamed_body import StreamedBody
from iobench.engine.runtime import Runtime
from iobench.targets.s3.addresses import Address
from iobench.targets.s3.plain_answer import PlainAnswer
from iobench.targets.s3.response import BadResponse, Response, response_to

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
# A quick link would otherwise let one body keep the loop from every other request.
_PIECES_A_TURN = 2
# In seconds, as in botocore. Some stores never say "100 Continue".
_WAIT_FOR_CONTINUE = 1.0


class HttpConnection(asyncio.BufferedProtocol):
    def __init__(self, runtime: Runtime, sock: socket.socket, address: Address, tls: bool) -> None:
        self._now, self._buffers = runtime.now, runtime.buffers
        self._loop = asyncio.get_running_loop()
        self._socket, self._held_back = sock, _TLS_HOLDS * tls
        self.address = address
        self._low_water = 1
        self._batching = True
        self._in_place = False
        self._plain: PlainAnswer | None = None
        self._response: Response | None = None
        self._finished: asyncio.Future[Response | None] | None = None
        # The pieces of a body that the transport has not been given yet, and their bytes.
        self._pieces: Iterator[memoryview] = iter(())
        self._unsent = 0
        # Where the pieces are made. After a failure it is dropped, since the transport may still use it.
        self._borrowed: memoryview | None = None
        # Set while a body waits for the store's "100 Continue".
        self._giving_up: asyncio.TimerHandle | None = None
        self._paused = False
        self.open = True
        self.is_held = self.has_answered = False
        self.progress = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        # The transport keeps no copy of what it holds back, so a piece must be gone before the next takes its place.
        # TLS pauses at its limit, and a plain transport above it.
        self._transport.set_write_buffer_limits(high=1 if self._held_back else 0, low=0)

    @property
    def is_busy(self) -> bool:
        return self._finished is not None

    def get(self, plain: PlainAnswer) -> asyncio.Future[Response | None]:
        """Gives None if the answer was plain, and otherwise the whole response. That is of a chain's last read."""
        self._plain, self._finished = plain, self._loop.create_future()
        self.progress += 1
        self._transport.write(plain.request())
        return self._finished

    def send(
        self, head: bytes, body: memoryview | Unmade | None, response: Response, asks_first: bool
    ) -> asyncio.Future[Response | None]:
        self._response, self._finished = response, self._loop.create_future()
        self.progress += 1
        self._batching = True
        self._transport.write(head)
        self._pieces, self._unsent = self._pieces_of(body or memoryview(b"")), len(body or b"")
        if asks_first:
            self._giving_up = self._loop.call_later(_WAIT_FOR_CONTINUE, self._send_body)
        else:
            self._send_more()
        return self._finished

    def _pieces_of(self, body: memoryview | Unmade) -> Iterator[memoryview]:
        if isinstance(body, memoryview):
            return (body[start : start + PIECE] for start in range(0, len(body), PIECE))
        length = min(len(body), PIECE)
        self._borrowed = self._buffers.take(length)
        return body.pieces(self._borrowed[:length])

    def _send_body(self) -> None:
        self._stop_waiting()
        self._send_more()

    def _stop_waiting(self) -> None:
        if self._giving_up:
            self._giving_up.cancel()
            self._giving_up = None

    def _send_more(self) -> None:
        for _ in range(_PIECES_A_TURN):
            if not self._unsent or self._paused or self._giving_up or self._transport.is_closing():
                return
            piece = next(self._pieces)
            self._unsent -= len(piece)
            self._transport.write(piece)
            self.progress += 1
        self._loop.call_soon(self._send_more)

    def pause_writing(self) -> None:
        self._paused = True

    def resume_writing(self) -> None:
        self._paused = False
        # Not at once: the transport may be in the middle of its own write.
        self._loop.call_soon(self._send_more)

    def get_buffer(self, sizehint: int) -> memoryview:
        if plain := self._plain:
            return plain.space[plain.filled :] if plain.filled else plain.space
        response = self._response
        space = response.space() if response else None
        self._in_place = space is not None
        if space is None:
            space = _SCRATCH if response and response.spots is not None else _HEAD_SCRATCH
        if response and response.streamed_body and response.streamed_body.missing < len(space):
            return space[: max(_PIPE, int(response.streamed_body.missing))]
        return space

    def buffer_updated(self, nbytes: int) -> None:
        self.progress += 1
        plain = self._plain
        if plain is None:
            self._take(nbytes, None if self._in_place else _SCRATCH[:nbytes])
            return
        plain.filled += nbytes
        if not plain.end:
            plain.read.first_byte = self._now()
            if not plain.take_head():
                self._response = plain.unusual = response_to(plain.read)
                self._plain, self._batching = None, True
                self._take(nbytes, memoryview(plain.space[:nbytes].tobytes()))
                return
        if plain.filled == plain.end:
            read, self.has_answered = plain.read, True
            if read.then and read.then(read):
                self._transport.write(plain.request())
            else:
                self._finish(None)
        elif plain.filled > plain.end:
            self.abort(BadResponse("the answer is longer than it said"))

    def _take(self, nbytes: int, data: memoryview | None) -> None:
        """`data` is None where the bytes went straight to their place."""
        response = self._response
        if response is None:
            self.abort(BadResponse("the server spoke out of turn"))
            return
        if data is None:
            response.filled(nbytes)
        else:
            if not response.status:
                response.first_byte = self._now()
            try:
                response.feed(data)
            except BadResponse as error:
                self.abort(error)
                return
        if self._giving_up and response.was_told_to_continue and not response.status:
            self._send_body()
        missing = (response.length or 0) - response.received - self._held_back
        batch = min(missing, _WAKE_AFTER) if self._batching and not response.done else 1
        if response.streamed_body and response.delivered and not response.done:
            batch = int(min(batch, self._heed(response.streamed_body, response.offset + response.delivered)))
        elif response.streamed_body:
            # Only the head has come, and the reader may want far less of the body than a batch.
            batch = 1
        self._wake_after(batch if batch > _SMALLEST_BATCH else 1)
        if response.done:
            self._let_go(response)
            # An answer that came before the whole body went out leaves the stream in an unknown state.
            if not response.reusable or self._unsent or self._transport.get_write_buffer_size():
                self.abort(None)
            else:
                self._finish(None)
                self._give_back()

    def _give_back(self) -> None:
        if self._borrowed:
            self._buffers.give(self._borrowed)
            self._borrowed = None

    def _heed(self, streamed_body: StreamedBody, arrived: int) -> float:
        """Returns the bytes that are still wanted. With none, the rest backs up in the sockets, as for any client."""
        streamed_body.note(arrived)
        if not streamed_body.missing:
            self.is_held = True
            self._transport.pause_reading()
            streamed_body.on_demand = partial(self._let_go, self._response)
        return streamed_body.missing - self._held_back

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
        if self._plain and not exc:
            exc = BadResponse("the connection closed before the answer was whole")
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
        finished, response = self._finished, self._response
        self._finished = self._plain = None
        if response:
            response.release()
            self._stop_waiting()
            self._response, self._pieces, self._unsent = None, iter(()), 0
        if finished is None or finished.done():
            return
        if error:
            finished.set_exception(error)
        else:
            self.has_answered = True
            finished.set_result(response)

    def activity(self) -> tuple[int, int]:
        return self.progress, self._transport.get_write_buffer_size()
