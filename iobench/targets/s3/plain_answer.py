"""The usual answer to a small GET, taken in at the least cost: head and body land in the read's own buffer."""

from collections.abc import Callable

from iobench.engine.io.target import Read
from iobench.targets.s3.response import Response

# A read's buffer has this much room beyond its length.
_ROOM_FOR_HEAD = 4096


class PlainAnswer:
    __slots__ = ("_is_ranged", "_signed", "end", "filled", "read", "space", "unusual")

    def __init__(self, read: Read, signed: Callable[[str], bytes]) -> None:
        """`signed` gives the head of a GET of a key, without a range or the empty line."""
        self.read, self._signed, self._is_ranged = read, signed, True
        self.space = read.buffer
        self.filled = 0
        # Where in the buffer the answer ends, once its head has been taken.
        self.end = 0
        # What takes over where the head is not plain.
        self.unusual: Response | None = None

    def request(self) -> bytes:
        """For the read as it is now. It forgets any earlier answer."""
        read = self.read
        self.filled = self.end = 0
        self._is_ranged = read.ranged or read.length != read.blob.size
        if not self._is_ranged:
            return self._signed(read.key) + b"\r\n"
        return b"%brange: bytes=%d-%d\r\n\r\n" % (self._signed(read.key), read.offset, read.offset + read.length - 1)

    def take_head(self) -> bool:
        """Whether the first bytes hold a whole head that promises just what was asked for, on a lasting connection."""
        read, filled = self.read, self.filled
        first = self.space[:_ROOM_FOR_HEAD].tobytes()
        size = first.find(b"\r\n\r\n", 0, filled) + 4
        # Searching a str with `in` is several times as quick as searching bytes.
        head = first[:size].lower().decode("latin-1")
        if self._is_ranged:
            is_right = head.startswith("http/1.1 206 ") and f"\r\ncontent-range: bytes {read.offset}-" in head
        else:
            is_right = head.startswith("http/1.1 200 ")
        if not is_right or f"\r\ncontent-length: {read.length}\r\n" not in head:
            return False
        if "close" in head or "\r\ntransfer-encoding" in head or filled > size + read.length:
            return False
        read.start, self.end = size, size + read.length
        return True

    @property
    def delivered(self) -> int:
        if self.unusual:
            return self.unusual.delivered
        return min(self.filled, self.end) - self.read.start if self.end else 0
