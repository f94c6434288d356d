"""Evicts a file from this host's page cache, and measures what stayed. Neither needs root."""

import ctypes
import mmap
import os

import numpy as np

from iobench.base.units import ceil_div

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
_libc.mincore.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_MAP_FAILED = ctypes.c_void_p(-1).value
_WINDOW = 2**32


def resident_bytes(path: str, evict: bool) -> int | None:
    """Bytes of the file that are in RAM, after evicting it if asked. None where the kernel will not say."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if evict:
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        return resident_in(descriptor)
    finally:
        os.close(descriptor)


def resident_in(descriptor: int) -> int | None:
    status = os.fstat(descriptor)
    # For a file that the user neither owns nor may write, mincore always answers "all of it".
    if status.st_uid != os.geteuid() and not os.access(f"/proc/self/fd/{descriptor}", os.W_OK):
        return None
    return _count(descriptor, status.st_size)


def _count(descriptor: int, size: int) -> int | None:
    pages = 0
    for offset in range(0, size, _WINDOW):
        length = min(_WINDOW, size - offset)
        address = _libc.mmap(None, length, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, offset)
        if address == _MAP_FAILED:
            return None
        flags = np.empty(ceil_div(length, mmap.PAGESIZE), dtype=np.uint8)
        failed = _libc.mincore(address, length, flags.ctypes.data)
        _libc.munmap(address, length)
        if failed:
            return None
        pages += int(np.count_nonzero(flags & 1))
    return min(size, pages * mmap.PAGESIZE)
