"""The usual answer to a small GET, taken in at the least cost: head and body land in the read's own buffer."""

from iobench.engine.io.target import Read
from iobench.targets.s3.response import Response

# A read's buffer has this much room beyond its length.
_ROOM_FOR_HEAD = 4096


class PlainAnswer:
    __slots__ = ("_is_ranged", "end", "filled", "read", "space", "unusual")

    def __init__(self, read: Read, is_ranged: bool) -> None:
        self.read, self._is_ranged = read, is_ranged
        self.space = read.buffer[: read.length + _ROOM_FOR_HEAD]
        self.filled = 0
        # Where in the buffer the answer ends, once its head has been taken.
        self.end = 0
        # What takes over where the head is not plain.
        self.unusual: Response | None = None

    def take_head(self) -> bool:
        """Whether the first bytes hold a whole head that promises just what was asked for, on a lasting connection."""
        read, filled = self.read, self.filled
        first = self.space[:_ROOM_FOR_HEAD].tobytes()
        size = first.find(b"\r\n\r\n", 0, filled) + 4
        head = first[:size].lower()
        if self._is_ranged:
            is_right = head[:13] == b"http/1.1 206 " and b"\r\ncontent-range: bytes %d-" % read.offset in head
        else:
            is_right = head[:13] == b"http/1.1 200 "
        if not is_right or b"\r\ncontent-length: %d\r\n" % read.length not in head:
            return False
        if b"close" in head or b"\r\ntransfer-encoding" in head or filled > size + read.length:
            return False
        read.start, self.end = size, size + read.length
        return True

    @property
    def delivered(self) -> int:
        if self.unusual:
            return self.unusual.delivered
        return min(self.filled, self.end) - self.read.start if self.end else 0
