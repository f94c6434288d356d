"""Keeps this thread's loads and stores in their order, for memory that it shares without a lock."""

import ctypes
import platform

# x86 lets no load pass a load, and no store pass a load or a store. Arm lets all of them.
IS_WEAK = platform.machine() != "x86_64"
# Its calls keep the interpreter's lock, which another thread might not give back for milliseconds.
_libc = ctypes.PyDLL(None)
_release, _acquire = _libc.pthread_spin_unlock, _libc.pthread_spin_lock
_release.argtypes = _acquire.argtypes = [ctypes.POINTER(ctypes.c_int)]


def fence() -> None:
    """Other cores see what came before this ahead of what follows. Only a machine that `IS_WEAK` needs it.

    Python has no such instruction. But nothing passes a release that is followed by an acquire, and the C library's
    spin lock has one of each. Unlike its mutex, it has them even in a process with a single thread.
    """
    lock = ctypes.c_int()
    _release(lock)
    _acquire(lock)
