"""A bare io_uring: two system calls through ctypes, and two queues in memory that the kernel shares."""

import ctypes
import errno
import mmap
import os
import select
import struct
from collections.abc import Iterable, Sequence

from iobench.base import memory_order

# The numbers and layouts are those of linux/io_uring.h, and the same on x86-64 and Arm.
_SETUP, _ENTER = 425, 426
_READ, _WRITE = 22, 23
_WAIT_FOR_ENDS, _HAS_TIME_LIMIT = 1, 1 << 3
# Completions are posted only when this thread asks for them, which saves interrupts. Linux 6.1 has that.
_SINGLE_ISSUER, _DEFER_WORK = 1 << 12, 1 << 13
# It came with Linux 5.6, as did plain reads and writes.
_FEATURE_OF_5_6 = 1 << 3
# A wait can have a time limit since Linux 5.11.
_FEATURE_TIME_LIMIT = 1 << 8
_ENTRIES_AT = 0x10000000
_ENTRY_SIZE, _COMPLETION_SIZE = 64, 16
# The operation, the descriptor, the offset, the buffer, the length and the slot.
_pack_entry = struct.Struct("=BxxxiQQIxxxxQ").pack_into
# A completion, as 32-bit numbers: the slot is the first of four, and the result the third.
_FIELDS, _RESULT = 4, 2
_COUNTER = 2**32 - 1
# A queue is refilled in this many parts, so that the device works on the others meanwhile. Smaller ones cost calls.
_PARTS, _FEWEST_REAPED = 4, 4
_PASSING = (errno.EINTR, errno.EAGAIN, errno.EBUSY, errno.ETIME)
_NANOSECONDS = 10**9

_syscall = ctypes.CDLL(None, use_errno=True).syscall
_syscall.argtypes = [ctypes.c_long] * 7
_syscall.restype = ctypes.c_long


class _Parameters(ctypes.Structure):
    """Each `_at` is an offset in the mapped rings."""

    _fields_ = tuple(
        (name, ctypes.c_uint32 * 3 if name.startswith("_") else ctypes.c_uint32)
        for line in (
            "entries completions flags cpu idle features other_ring _reserved",
            "head_at tail_at mask_at entries_at flags_at dropped_at order_at _reserved_of_entries",
            "end_head_at end_tail_at end_mask_at ends_count_at overflow_at ends_at end_flags_at _reserved_of_ends",
        )
        for name in line.split()
    )


class _Wait(ctypes.Structure):
    """An io_uring_getevents_arg, and after it the time limit that it points to."""

    _fields_ = (
        ("_signals", ctypes.c_uint64 * 2),
        ("limit_at", ctypes.c_uint64),
        ("seconds", ctypes.c_int64),
        ("nanoseconds", ctypes.c_int64),
    )


def _last_error() -> OSError:
    number = ctypes.get_errno()
    return OSError(number, os.strerror(number))


def _set_up(depth: int) -> tuple[int, _Parameters]:
    for flags in (_SINGLE_ISSUER | _DEFER_WORK, 0):
        parameters = _Parameters(flags=flags)
        descriptor = _syscall(_SETUP, depth, ctypes.addressof(parameters), 0, 0, 0, 0)
        if descriptor < 0:
            continue
        if parameters.features & _FEATURE_OF_5_6:
            return descriptor, parameters
        os.close(descriptor)
        raise OSError(errno.ENOSYS, "the kernel is older than 5.6")
    raise _last_error()


class Ring:
    """A `Queue`. Only the thread that made it may use it."""

    def __init__(self, buffers: Sequence[memoryview]) -> None:
        """Raises OSError where the kernel or the container forbids it."""
        self._descriptor, layout = _set_up(len(buffers))
        self._buffers = buffers
        self._addresses = [ctypes.addressof(ctypes.c_char.from_buffer(buffer)) for buffer in buffers]
        size = max(layout.order_at + 4 * layout.entries, layout.ends_at + _COMPLETION_SIZE * layout.completions)
        rings = memoryview(mmap.mmap(self._descriptor, size))
        self._entries = mmap.mmap(self._descriptor, _ENTRY_SIZE * layout.entries, offset=_ENTRIES_AT)
        self._tail, self._end_head, self._end_tail = (
            rings[at : at + 4].cast("I") for at in (layout.tail_at, layout.end_head_at, layout.end_tail_at)
        )
        self._ends = rings[layout.ends_at :][: _COMPLETION_SIZE * layout.completions].cast("i")
        order = rings[layout.order_at :][: 4 * layout.entries].cast("I")
        for index in range(layout.entries):
            order[index] = index
        self._mask: int = layout.entries - 1
        self._completions: int = layout.completions
        self._most_reaped = max(_FEWEST_REAPED, len(buffers) // _PARTS)
        self._added = self._submitted = self._reaped = 0
        self._can_limit_waits = bool(layout.features & _FEATURE_TIME_LIMIT)
        self._wait = _Wait()
        self._wait.limit_at = ctypes.addressof(self._wait) + _Wait.seconds.offset

    def add(self, slot: int, is_write: bool, descriptor: int, offset: int, length: int) -> None:
        at = _ENTRY_SIZE * (self._added & self._mask)
        _pack_entry(
            self._entries, at, _WRITE if is_write else _READ, descriptor, offset, self._addresses[slot], length, slot
        )
        self._added += 1

    def _enter(self, wanted_ends: int, flags: int = _WAIT_FOR_ENDS, wait_at: int = 0, wait_size: int = 0) -> None:
        # The kernel reads the entries inside this thread's own call, so they need no fence.
        self._tail[0] = self._added & _COUNTER
        count = self._added - self._submitted
        taken = _syscall(_ENTER, self._descriptor, count, wanted_ends, flags, wait_at, wait_size)
        if taken >= 0:
            self._submitted += taken
        elif ctypes.get_errno() not in _PASSING:
            raise _last_error()

    def submit(self) -> None:
        while self._submitted < self._added:
            self._enter(0)

    def _wait_at_most(self, seconds: float) -> None:
        if self._can_limit_waits:
            # poll() would sleep through deferred completions on many kernels, and wake late on the others.
            wait = self._wait
            wait.seconds, wait.nanoseconds = divmod(round(seconds * _NANOSECONDS), _NANOSECONDS)
            self._enter(1, _WAIT_FOR_ENDS | _HAS_TIME_LIMIT, ctypes.addressof(wait), _Wait.seconds.offset)
            return
        # So old a kernel defers none.
        self.submit()
        poll = select.poll()
        poll.register(self._descriptor, select.POLLIN)
        poll.poll(1000 * seconds)
        self._enter(0)

    def reap(self, seconds: float | None = None) -> Iterable[tuple[int, int]]:
        if seconds is None:
            self._enter(1)
        else:
            self._wait_at_most(max(0.0, seconds))
        first = self._reaped % self._completions
        # The others are left for the next call.
        count = min((self._end_tail[0] - self._reaped) & _COUNTER, self._completions - first, self._most_reaped)
        # Another core may post completions. They are read after the tail that counts them, and before they are freed.
        if memory_order.IS_WEAK:
            memory_order.fence()
        fields = self._ends[_FIELDS * first : _FIELDS * (first + count)].tolist()
        if memory_order.IS_WEAK:
            memory_order.fence()
        self._reaped += count
        self._end_head[0] = self._reaped & _COUNTER
        return zip(fields[::_FIELDS], fields[_RESULT::_FIELDS], strict=True)

    def close(self) -> None:
        while self._reaped < self._added:
            self.reap()
        os.close(self._descriptor)
