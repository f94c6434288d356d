"""Reused, page-aligned buffers. A page costs memory only once it has been touched.

They lie on huge pages where the kernel allows. O_DIRECT then hands the device one piece of memory for each
request instead of hundreds, which on a virtual disk can be several times as fast.
"""

import contextlib
import mmap
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from iobench.base.units import KIB, MIB

# O_DIRECT widens an unaligned range by up to one block at each end, and a block is rarely more than a page.
_SLACK = 2 * mmap.PAGESIZE
# Buffers that would not fill a huge page are cut from one mapping. The smallest gain nothing by that.
_SMALLEST, _SHARED_MAPPING = 64 * KIB, 8 * MIB


def _huge_page() -> int:
    with contextlib.suppress(OSError, ValueError):
        return int(Path("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size").read_text())
    # It is what one page of 8-byte table entries maps.
    return mmap.PAGESIZE // 8 * mmap.PAGESIZE


_HUGE_PAGE = _huge_page()
# With pages of 64 KiB, a huge one has 512 MiB. A small buffer could take all that, and a read would wait for its zeros.
_AVOIDS_HUGE_PAGES = _HUGE_PAGE > _SHARED_MAPPING


def _size_class(length: int) -> int:
    return max(_SMALLEST, 1 << (length - 1).bit_length())


def capacity_of(buffer: memoryview) -> int:
    """The longest read that a pool's buffer is for."""
    return len(buffer) - _SLACK


def resident_size(length: int) -> int:
    """The memory that a pool's buffer takes once so many of its bytes have been used."""
    page = mmap.PAGESIZE if length <= _SMALLEST or _AVOIDS_HUGE_PAGES else _HUGE_PAGE
    return min(_size_class(length), length + -length % page)


def resident_sizes(lengths: Iterable[int], at_once: int) -> int:
    """Of the buffers for these lengths, used so many at a time. Those of one size class serve each other."""
    by_class = defaultdict(list)
    for length in lengths:
        by_class[_size_class(length)].append(length)
    return sum(min(at_once, len(alike)) * resident_size(max(alike)) for alike in by_class.values())


class BufferPool:
    """Safe to share between threads: its only shared steps are a list's own."""

    def __init__(self) -> None:
        self._free: defaultdict[int, list[memoryview]] = defaultdict(list)

    def take(self, length: int) -> memoryview:
        capacity = _size_class(length) + _SLACK
        try:
            return self._free[capacity].pop()
        except IndexError:
            memory = _mapping(max(capacity, _SHARED_MAPPING) if length > _SMALLEST else capacity)
            first, *spare = (memory[end - capacity : end] for end in range(capacity, len(memory) + 1, capacity))
            self._free[capacity].extend(reversed(spare))
            return first

    @staticmethod
    def take_once(length: int) -> memoryview:
        """A buffer that goes back to the system, and not to the pool."""
        return _mapping(length + _SLACK)

    @staticmethod
    def take_plain(length: int, count: int, offset: int) -> list[memoryview]:
        """Buffers as a small program gets them: in one piece, on pages that lie apart in memory.

        Such a program gets the pages that others have left over. This process has used those up, and would get
        neighbouring ones, which act like huge pages. So every other page is touched first.
        """
        each = length + -length % mmap.PAGESIZE + mmap.PAGESIZE
        memory = _mapping(count * each, mmap.MADV_NORMAL)
        for first in (0, mmap.PAGESIZE):
            np.frombuffer(memory, np.uint8)[first :: 2 * mmap.PAGESIZE] = 0
        return [memory[start + offset : start + each] for start in range(0, len(memory), each)]

    @staticmethod
    def take_sparse(length: int) -> memoryview:
        """Like `take_once`, for a read of which only a few bytes are kept. Each would fill a whole huge page."""
        return _mapping(length + _SLACK, mmap.MADV_NOHUGEPAGE)

    def exchange(self, buffer: memoryview, length: int) -> memoryview:
        """A buffer for `length` bytes, in place of this one, which may be empty."""
        if buffer:
            self.give(buffer)
        return self.take(length)

    def give(self, buffer: memoryview) -> None:
        self._free[len(buffer)].append(buffer)

    def release(self) -> None:
        """Return the idle buffers to the system."""
        self._free.clear()


def _mapping(size: int, advice: int = mmap.MADV_HUGEPAGE) -> memoryview:
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    if size >= _SHARED_MAPPING or _AVOIDS_HUGE_PAGES:
        with contextlib.suppress(OSError):  # a kernel without huge pages
            memory.madvise(mmap.MADV_NOHUGEPAGE if _AVOIDS_HUGE_PAGES else advice)
    return memoryview(memory)
