"""O_DIRECT moves only whole blocks. This finds out their size, widens reads to it, and counts what that changes."""

import ctypes
import errno
import mmap
import os
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from iobench.base.units import GIB, KIB
from iobench.engine.io.buffers import BufferPool
from iobench.results.measured import alignment as sums

T = TypeVar("T")
# Nearly every file system takes multiples of this.
USUAL_BLOCK = 4 * KIB
# What is tried after a refusal. Lustre wants whole pages, and no disk has sectors above 64 KiB.
_LARGER_BLOCKS = sorted({USUAL_BLOCK, mmap.PAGESIZE, 64 * KIB})
# From linux/stat.h and linux/fcntl.h, and the same on every architecture. A struct statx is taken as 32-bit numbers.
_OF_THE_DESCRIPTOR, _WITHOUT_ASKING_A_SERVER, _DIRECT_ALIGNMENT = 0x1000, 0x4000, 0x2000
_STATX_FIELDS, _ANSWERED, _OF_MEMORY, _OF_OFFSETS = 64, 0, 38, 39
# The C library has had it since 2018.
_statx = getattr(ctypes.CDLL(None), "statx", None)
if _statx:
    _statx.argtypes = [ctypes.c_int, ctypes.c_char_p, ctypes.c_int, ctypes.c_uint, ctypes.c_void_p]


def stated_alignment(descriptor: int) -> int | None:
    """None before Linux 6.1, and on most file systems that are not on a disk."""
    status, flags = (ctypes.c_uint32 * _STATX_FIELDS)(), _OF_THE_DESCRIPTOR | _WITHOUT_ASKING_A_SERVER
    if not _statx or _statx(descriptor, b"", flags, _DIRECT_ALIGNMENT, status):
        return None
    is_stated = status[_ANSWERED] & _DIRECT_ALIGNMENT and status[_OF_OFFSETS]
    return max(status[_OF_MEMORY], status[_OF_OFFSETS]) if is_stated else None


def is_refusal(setback: object) -> bool:
    """Whether a request may have failed for its alignment alone."""
    return isinstance(setback, OSError) and setback.errno == errno.EINVAL


class Widened(NamedTuple):
    """The whole blocks around a range."""

    offset: int
    length: int
    # The bytes before the range.
    lead: int

    @classmethod
    def around(cls, offset: int, length: int, block: int) -> "Widened":
        lead = offset % block
        return cls(offset - lead, lead + length + -(lead + length) % block, lead)

    def useful(self, moved: int, length: int) -> int:
        """How many of the bytes that came are the range's."""
        return max(0, min(moved - self.lead, length))


class DirectIo:
    """Of one file system. Threads may share it."""

    def __init__(self, buffers: BufferPool) -> None:
        self._buffers, self._lock = buffers, threading.Lock()
        # The file system's own answer. Without one, it is the least size that has not been refused.
        self.block = USUAL_BLOCK
        self._has_asked = False
        self._counts: Counter[str] = Counter()

    @property
    def largest_block(self) -> int:
        """What `block` may yet become, once a file has been opened."""
        return max(self.block, _LARGER_BLOCKS[-1])

    def ask(self, descriptor: int) -> None:
        """Takes any file that was opened for O_DIRECT."""
        if not self._has_asked:
            self.block = stated_alignment(descriptor) or self.block
            self._has_asked = True

    def attempt(self, request: Callable[[int], T], smallest: int = 1) -> T:
        """Calls `request` with the size of a block, and with a larger one each time that it is refused."""
        first = block = max(self.block, smallest)
        while True:
            try:
                result = request(block)
            except OSError as error:
                if not is_refusal(error) or block >= _LARGER_BLOCKS[-1]:
                    raise
                block = next(larger for larger in _LARGER_BLOCKS if larger > block)
            else:
                if block > first:
                    self.block = max(self.block, block)
                return result

    def read(self, descriptor: int, offset: int, length: int, buffer: memoryview) -> tuple[int, int]:
        """Gives where in the buffer the range begins, and how many of its bytes the file has."""
        return self.attempt(lambda block: self._read(descriptor, offset, length, buffer, block))

    def preadv(self, descriptor: int, into: Sequence[memoryview], offset: int) -> int:
        """As `os.preadv` with one buffer, for any range."""
        # The buffer has no room to spare, so the range always comes to lie at its beginning.
        return self.read(descriptor, offset, len(into[0]), into[0])[1]

    def _read(self, descriptor: int, offset: int, length: int, buffer: memoryview, block: int) -> tuple[int, int]:
        wide = Widened.around(offset, length, block)
        space = buffer if wide.length <= len(buffer) else self._buffers.take(wide.length)
        into, moved = space[: wide.length], 0
        while moved < wide.lead + length and moved % block == 0:
            if not (got := os.preadv(descriptor, [into[moved : moved + GIB]], wide.offset + moved)):
                break
            moved += got
        received = wide.useful(moved, length)
        self.count_read(block, moved, received)
        if space is buffer:
            return wide.lead, received
        buffer[:received] = space[wide.lead : wide.lead + received]
        self._buffers.give(space)
        return 0, received

    def count_read(self, block: int, moved: int, received: int) -> None:
        if moved > received:
            with self._lock:
                self._counts[sums.with_size(sums.WIDENED, block)] += received
                self._counts[sums.with_size(sums.SURPLUS, block)] += moved - received

    def count_buffered(self, block: int, written: int) -> None:
        with self._lock:
            self._counts[sums.with_size(sums.BUFFERED, block)] += written

    def take_counts(self) -> dict[str, float]:
        with self._lock:
            counts, self._counts = self._counts, Counter()
        return dict(counts)
