"""Requests for parts of objects that stay open, and what a target offers to carry them out quickly."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from iobench.engine.io.direct import DirectIo
from iobench.engine.io.payload import Blob

Ints = NDArray[np.int64]
Advice = Literal["none", "sequential", "random"]
# Is told a file's key, and when its opening began and ended.
OnOpen = Callable[[str, float, float], None]


class Blocks(NamedTuple):
    """Requests in their order, as columns."""

    blobs: Sequence[Blob]
    # Each request's place in `blobs`.
    which: Ints
    offsets: Ints
    lengths: Ints
    writes: NDArray[np.bool_]
    # Where a queue is not kept full: after each request, the next waits until no more than so many are in flight.
    drain_to: Ints | None = None

    def request(self, row: int) -> tuple[Blob, int, int]:
        return self.blobs[self.which[row]], int(self.offsets[row]), int(self.lengths[row])

    def after(self, rows: int) -> "Blocks":
        return Blocks(self.blobs, self.which[rows:], self.offsets[rows:], self.lengths[rows:], self.writes[rows:])


def distinct(indexes: Ints) -> tuple[list[int], Ints]:
    """The objects that occur, and each index's place among them. Where they are few, that needs no sort."""
    if indexes.max() >= len(indexes):
        used, which = np.unique(indexes, return_inverse=True)
        return used.tolist(), which
    occurs = np.bincount(indexes) > 0
    return np.flatnonzero(occurs).tolist(), (np.cumsum(occurs) - 1)[indexes]


@dataclass(frozen=True)
class IoOptions:
    """How one stream sends its blocks."""

    longest: int
    # Above 1 only where the target has a queue.
    depth: int = 1
    # What the kernel is told of the order of the reads.
    advice: Advice = "none"
    writes: bool = False
    # True to open files with O_SYNC.
    sync_writes: bool = False
    fsync_every: int | None = None
    # False changes only one word in each 4 KiB between writes, so that the bytes cannot be checked later.
    fresh_bytes: bool = True
    huge_pages: bool = True
    # Without huge pages: how far into a page each buffer begins.
    buffer_offset: int = 0
    # True where the first write to a file makes it.
    creates: bool = False
    # With this many files open, one is closed before the next is opened.
    most_open: int | None = None


class Descriptors(Protocol):
    """One stream's open files. Looking one up opens it, and may close another."""

    before_closing: Callable[[], object]
    # Where they are opened for O_DIRECT.
    direct: DirectIo | None

    def __getitem__(self, key: str, /) -> int: ...

    def __contains__(self, key: object, /) -> bool: ...

    def preadv(self, descriptor: int, buffers: Sequence[memoryview], offset: int, /) -> int:
        """As `os.preadv` with one buffer."""

    def open_for(self, io_options: IoOptions) -> None:
        """Before the first is opened. Otherwise they are opened for reading."""


class Queue(Protocol):
    """Requests that one thread keeps in flight. Each has a slot, and uses that slot's buffer."""

    def add(self, slot: int, is_write: bool, descriptor: int, offset: int, length: int) -> None:
        """It starts with the next `submit` or `reap`."""

    def submit(self) -> None: ...

    def reap(self, seconds: float | None = None) -> Iterable[tuple[int, int]]:
        """Wait for a request to end. Gives each ended one's slot, and its bytes or its negative error number."""

    def close(self) -> None:
        """Waits for what is in flight, since that still uses its buffer and its file."""
