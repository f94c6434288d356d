"""A mapped file whose bytes can be copied without the interpreter's lock, and without dying of a missing page.

A page that cannot be had raises SIGBUS inside the copy. The handler lays zeros over that mapping and marks it as lost,
so the copy ends and its caller reports an error. The copy holds no lock, so the handler may be Python code.
"""

import ctypes
import mmap
import signal
import threading
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from iobench.base.page_cache import libc
from iobench.base.units import MIB
from iobench.engine.threads import show_progress

# From asm-generic/mman-common.h and signal-defs.h.
_MAP_FIXED, _SA_SIGINFO = 0x10, 4
# A long copy shows after so many bytes that the storage still answers.
_PIECE = 4 * MIB


class _SignalInfo(ctypes.Structure):
    _fields_ = (("numbers", ctypes.c_int * 3), ("address", ctypes.c_size_t))


_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.POINTER(_SignalInfo), ctypes.c_void_p)


class _Action(ctypes.Structure):
    _fields_ = (
        ("handler", _Handler),
        ("mask", ctypes.c_uint64 * 16),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_void_p),
    )


class Mapping:
    def __init__(self, descriptor: int) -> None:
        """Raises ValueError for an empty file."""
        with _installing:
            _catch_bus_errors()
        self._mapped = mmap.mmap(descriptor, 0, mmap.MAP_PRIVATE, mmap.PROT_READ)
        self._bytes = np.frombuffer(self._mapped, np.uint8)
        self.address, self.size = self._bytes.ctypes.data, len(self._bytes)
        # True once a page was missing. What has been copied since is zeros.
        self.is_lost = False
        _mappings[self.address] = self

    def size_of_the_file(self) -> int:
        return self._mapped.size()

    def copy(self, offset: int, length: int, into: "Destination") -> None:
        if length <= mmap.PAGESIZE:
            # NumPy would keep the interpreter's lock for a short copy.
            ctypes.memmove(into.address, self.address + offset, length)
        elif length == len(into.bytes) <= _PIECE:
            _copy_in_order(self._bytes[offset : offset + length], into.bytes)
        else:
            for done in range(0, length, _PIECE):
                show_progress()
                piece = self._bytes[offset + done : offset + min(length, done + _PIECE)]
                _copy_in_order(piece, into.bytes[done : done + len(piece)])

    def copy_rows(self, offset: int, row: int, stride: int, into: "Destination") -> None:
        shape = (len(into.bytes) // row, row)
        _copy_in_order(np.ndarray(shape, np.uint8, self._bytes, offset, (stride, 1)), into.bytes.reshape(shape))

    def lose(self) -> bool:
        """Whether the zeros are in place."""
        self.is_lost = True
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED
        return bool(libc.mmap(self.address, self.size, mmap.PROT_READ, flags, -1, 0) == self.address)


class Destination:
    """A buffer in the forms that a copy takes. Making them costs more than a small copy does."""

    def __init__(self, buffer: memoryview) -> None:
        self.buffer, self.bytes = buffer, np.frombuffer(buffer, np.uint8)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(buffer)) if buffer else 0


# memcpy may begin at the end, and the order of the faults decides what the kernel reads ahead. On unsigned bytes
# this is a copy from first to last, with NumPy's widest vectors.
_copy_in_order = np.absolute
_mappings: WeakValueDictionary[int, Mapping] = WeakValueDictionary()
_installing, _earlier_action = threading.Lock(), _Action()


def _on_bus_error(number: int, info: Any, context: object) -> None:
    for reference in _mappings.valuerefs():
        mapping = reference()
        if mapping and 0 <= info.contents.address - mapping.address < mapping.size and mapping.lose():
            return
    # It is someone else's.
    libc.sigaction(number, ctypes.byref(_earlier_action), None)
    signal.raise_signal(number)


@cache
def _catch_bus_errors() -> _Action:
    """The cache keeps the handler alive."""
    action = _Action(handler=_Handler(_on_bus_error), flags=_SA_SIGINFO)
    libc.sigaction(int(signal.SIGBUS), ctypes.byref(action), ctypes.byref(_earlier_action))
    return action
