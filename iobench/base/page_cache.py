"""Evicts a file from this host's page cache, and measures what stayed. Neither needs root."""

import contextlib
import ctypes
import mmap
import os
from pathlib import Path

from iobench.base.units import KIB, ceil_div

libc = ctypes.CDLL(None, use_errno=True)
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
libc.mincore.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p]
libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_MAP_FAILED = ctypes.c_void_p(-1).value
_WINDOW = 2**32
# In the byte that mincore gives for a page, only this bit has a meaning.
_LOWEST_BIT = bytes(value & 1 for value in range(256))
# It came with Linux 6.5, and has this number on every architecture.
_CACHESTAT = 451
libc.syscall.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_long]
# The magic numbers of ext4, XFS, Btrfs and NFS. Others, such as overlayfs, may hide their pages from cachestat.
_KEEPING_THEIR_OWN_PAGES = (0xEF53, 0x58465342, 0x9123683E, 0x6969)
# Room for a `struct statfs`, which begins with the magic number.
_Statfs = ctypes.c_long * 32
_WHOLE_FILE = (0, 0)
_Stretch, _Counts = ctypes.c_uint64 * 2, ctypes.c_uint64 * 5
# By device, since asking may be a round trip.
_keeps_own_pages: dict[int, bool] = {}


def resident_bytes(path: str, evict: bool) -> int | None:
    """Bytes of the file that are in RAM, after evicting it if asked. None where the kernel will not say."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if evict:
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        return 0 if _is_surely_uncached(descriptor) else resident_in(descriptor)
    finally:
        os.close(descriptor)


def resident_in(descriptor: int) -> int | None:
    if (pages := CachedPages.of(descriptor)) is None:
        return None
    with contextlib.closing(pages):
        size, resident = pages.size, pages.resident()
    if resident is None:
        return None
    # Where a page holds several of the disk's blocks, mincore misses a short last one that was only written.
    short = size % mmap.PAGESIZE
    was_missed = short and not resident % mmap.PAGESIZE and _cached_pages(descriptor, size - short, 1)
    return resident + short if was_missed else resident


def _cached_pages(descriptor: int, offset: int, length: int) -> int | None:
    """By cachestat. None where the kernel lacks or refuses that."""
    counts = _Counts()
    return None if libc.syscall(_CACHESTAT, descriptor, _Stretch(offset, length), counts, 0) else counts[0]


def _is_surely_uncached(descriptor: int) -> bool:
    """The usual answer after an eviction, at a quarter of the cost of a mapping."""
    status = os.fstat(descriptor)
    if status.st_dev not in _keeps_own_pages:
        found = _Statfs()
        _keeps_own_pages[status.st_dev] = not libc.fstatfs(descriptor, found) and found[0] in _KEEPING_THEIR_OWN_PAGES
    # Of someone else's files, only those in RAM would be left as not known, and the rest would flatter the share.
    is_known = _keeps_own_pages[status.st_dev] and status.st_uid == os.geteuid()
    return is_known and _cached_pages(descriptor, *_WHOLE_FILE) == 0


class CachedPages:
    """A mapping that is never touched, and only asked which of its file's pages are in RAM."""

    def __init__(self, address: int, size: int) -> None:
        self.address, self.size = address, size

    @classmethod
    def of(cls, descriptor: int) -> "CachedPages | None":
        """None where the kernel will not say."""
        status = os.fstat(descriptor)
        # For a file that the user neither owns nor may write, mincore always answers "all of it".
        if status.st_uid != os.geteuid() and not os.access(f"/proc/self/fd/{descriptor}", os.W_OK):
            return None
        if not status.st_size:
            return cls(0, 0)
        address = libc.mmap(None, status.st_size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
        if address == _MAP_FAILED:
            return None
        return cls(address, status.st_size)

    def resident(self) -> int | None:
        """None where the kernel did not say."""
        size = 0
        for offset in range(0, self.size, _WINDOW):
            length = min(_WINDOW, self.size - offset)
            flags = bytearray(ceil_div(length, mmap.PAGESIZE))
            if libc.mincore(self.address + offset, length, ctypes.addressof(ctypes.c_char.from_buffer(flags))):
                return None
            size += flags.translate(_LOWEST_BIT).count(1) * mmap.PAGESIZE
            # The file's last page may be short.
            size -= (flags[-1] & 1) * (-length % mmap.PAGESIZE)
        return size

    def close(self) -> None:
        if self.size:
            libc.munmap(self.address, self.size)
        self.size = 0


def read_ahead(device: int) -> int | None:
    """The bytes that a page fault fetches on this device. None where the kernel does not show it."""
    number = f"{os.major(device)}:{os.minor(device)}"
    # A partition has that of its disk.
    for folder in (f"/sys/class/bdi/{number}", f"/sys/dev/block/{number}/../bdi"):
        with contextlib.suppress(OSError, ValueError):
            return int(Path(folder, "read_ahead_kb").read_text()) * KIB
    return None
