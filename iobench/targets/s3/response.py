"""Takes in one HTTP/1.1 response. A wanted body goes from the socket straight into the caller's buffer."""

import math
from collections.abc import Callable

import httptools

from iobench.engine.io.streamed_body import StreamedBody
from iobench.engine.io.target import Read
from iobench.targets.s3.errors import answers_range

_USUAL_HEAD = 2048
_LARGEST_HEAD = _LARGEST_KEPT_BODY = 64 * 1024


class BadResponse(ConnectionError):
    """The bytes are not a whole HTTP response."""


class Response:
    """Feed it what arrives until `done`. Where `space` offers a buffer, receive there and call `filled`."""

    __slots__ = (
        "_head",
        "_into",
        "_names",
        "_parser",
        "_sink",
        "_to_head",
        "_wanted",
        "body",
        "done",
        "first_byte",
        "length",
        "offset",
        "received",
        "rejected",
        "reusable",
        "spots",
        "status",
        "streamed_body",
        "was_told_to_continue",
    )

    def __init__(
        self, into: memoryview | None = None, wanted: Callable[["Response"], bool] | None = None, to_head: bool = False
    ) -> None:
        """`wanted` sees the head of a success, and says whether its body belongs in `into`."""
        self._into, self._wanted, self._to_head = into, wanted, to_head
        self._sink: memoryview | None = None
        self._head = b""
        self._parser: httptools.HttpResponseParser | None = None
        self.status = 0
        # If set, only the 8 bytes at each of these places in the body go into the buffer.
        self.spots: list[int] | None = None
        # If set, the body is received only as fast as it is consumed. It begins at `offset` in its object.
        self.streamed_body: StreamedBody | None = None
        self.offset = 0
        self._names = b""
        self.length: int | None = None
        self.body = b""
        self.received = 0
        self.first_byte = math.nan
        self.done = self.reusable = self.rejected = self.was_told_to_continue = False

    def header(self, name: bytes) -> str:
        """Looked up in the head that the parser accepted. A callback for each header would cost more."""
        if (start := self._names.find(b"\r\n" + name + b":")) < 0:
            return ""
        return self._head[start + len(name) + 3 : self._names.index(b"\r\n", start + 2)].strip().decode("latin-1")

    def space(self) -> memoryview | None:
        if self._sink is None or self.length is None or self.done or self.spots is not None:
            return None
        return self._sink[self.received : self.length]

    def filled(self, count: int) -> None:
        self.received += count
        self.done = self.received == self.length

    def feed(self, data: memoryview) -> None:
        while not self.status:
            seen = self._head + data[:_USUAL_HEAD]
            end = seen.find(b"\r\n\r\n") + 4
            if end < 4:
                if len(seen) > _LARGEST_HEAD:
                    raise BadResponse("the answer is not HTTP")
                self._head, data = seen, data[_USUAL_HEAD:]
                if not data:
                    return
                continue
            data, self._head = data[end - len(self._head) :], b""
            self._take_head(seen[:end])
        if not data:
            return
        if self.done or (self.length is not None and len(data) > self.length - self.received):
            self.reusable = False
            if not self.rejected:
                raise BadResponse("the answer is longer than it said")
        elif self.length is None:
            self._parse(data)
        else:
            self.on_body(data)
            self.done = self.done or self.received == self.length

    def closed(self) -> None:
        """The connection ended. That completes only a body whose length was never given."""
        self.reusable = False
        if not self.done and (not self.status or self.length is not None or self.header(b"transfer-encoding")):
            raise BadResponse("the connection closed before the answer was whole")
        self.done = True

    def _parse(self, data: bytes | memoryview) -> None:
        assert self._parser
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            raise BadResponse(f"the answer is not valid HTTP ({error})") from error

    def _take_head(self, head: bytes) -> None:
        self._parser = parser = httptools.HttpResponseParser(self)
        self._parse(head)
        status = parser.get_status_code()
        if status < 100:
            raise BadResponse("the answer is not HTTP")
        if status < 200:
            self.done, self.was_told_to_continue = False, True
            return
        self.status, self._head, self._names = status, head, head.lower()
        self.done = self.done or self._to_head
        if not self.done and (length := self.header(b"content-length")).isdecimal():
            self.length = int(length)
            self._parser = None
        if self._into is not None and status < 300:
            if (self.length or 0) <= len(self._into) and (self._wanted is None or self._wanted(self)):
                self._sink = self._into
            else:
                self._reject()

    def _reject(self) -> None:
        self.rejected = self.done = True
        self.reusable = False

    def on_headers_complete(self) -> None:
        self.reusable = bool(self._parser and self._parser.should_keep_alive())

    def on_body(self, data: bytes | memoryview) -> None:
        if self.done:
            return
        if self._sink is None:
            self.body += data[: _LARGEST_KEPT_BODY - len(self.body)]
            if self.received > 16 * _LARGEST_KEPT_BODY:
                self._reject()
        elif self.received + len(data) > len(self._sink):
            self._reject()
            return
        elif self.spots is None:
            self._sink[self.received : self.received + len(data)] = data
        else:
            first, last = self.received, self.received + len(data)
            for spot in self.spots:
                if first - 8 < spot < last:
                    start, stop = max(first, spot), min(last, spot + 8)
                    self._sink[start:stop] = data[start - first : stop - first]
        self.received += len(data)

    def on_message_complete(self) -> None:
        self.done = True

    @property
    def delivered(self) -> int:
        """Bytes that are in the caller's buffer."""
        return self.received if self._sink is not None and not self.rejected else 0

    def release(self) -> None:
        """Break the cycle with the parser, so that no request waits for the garbage collector."""
        self._parser = None


def response_to(read: Read) -> Response:
    def is_the_range(answer: Response) -> bool:
        return answers_range(answer.status, answer.header(b"content-range"), answer.length, read.offset, read.length)

    response = Response(read.into, is_the_range)
    if read.spots is not None:
        response.spots = [spot - read.offset for spot in read.spots]
    response.streamed_body, response.offset = read.streamed_body, read.offset
    return response
