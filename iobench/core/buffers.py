"""Reused, page-aligned buffers. A page costs memory only once it has been touched."""

import contextlib
import mmap
from collections import defaultdict

ALIGNMENT = 4096
# O_DIRECT widens an unaligned range by up to one block at each end.
_SLACK = 2 * ALIGNMENT


class BufferPool:
    """Safe to share between threads: its only shared steps are a list's append and pop."""

    def __init__(self) -> None:
        self._free: defaultdict[int, list[memoryview]] = defaultdict(list)

    def take(self, length: int) -> memoryview:
        capacity = (1 << max(16, (length - 1).bit_length())) + _SLACK
        try:
            return self._free[capacity].pop()
        except IndexError:
            memory = mmap.mmap(-1, capacity, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
            with contextlib.suppress(OSError):  # a kernel without huge pages
                memory.madvise(mmap.MADV_HUGEPAGE)
            return memoryview(memory)

    def give(self, buffer: memoryview) -> None:
        self._free[len(buffer)].append(buffer)

    def release(self) -> None:
        """Return the idle buffers to the system."""
        self._free.clear()
