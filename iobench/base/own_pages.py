"""A fork shares its parent's pages until it writes to them, and each first write then waits for a copy."""

import contextlib
import ctypes
import re
from pathlib import Path

from iobench.base.units import KIB

# It came with Linux 5.14.
_MADV_POPULATE_WRITE = 23
_WRITABLE = re.compile(rb"(?ms)^([0-9a-f]+)-([0-9a-f]+) rw-p .*?^Anonymous: +(\d+)")
# A mapping of which less is in use is mostly reserve, and would only take up memory.
_LEAST_IN_USE = 0.5


def copy_shared_pages() -> None:
    """Make those copies now, so that no request is timed with one."""
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    with contextlib.suppress(OSError):
        for first, end, in_use in _WRITABLE.findall(Path("/proc/self/smaps").read_bytes()):
            start, size = int(first, 16), int(end, 16) - int(first, 16)
            if int(in_use) * KIB >= _LEAST_IN_USE * size:
                madvise(start, size, _MADV_POPULATE_WRITE)
