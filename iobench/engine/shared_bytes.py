"""Memory that the processes of one host share. It has no name in any folder, so a killed run leaves nothing."""

import contextlib
import fcntl
import mmap
import os
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from iobench.base.errors import RunError


class Handle(NamedTuple):
    """Where another process of the host finds the memory."""

    name: str
    path: str


class SharedBytes:
    """A pickle holds the bytes. `by_handle` is the reducer for one that stays on this host."""

    def __init__(self, descriptor: int) -> None:
        self._name, self._descriptor = _name_of(descriptor), descriptor
        _open_here[self._name] = self
        self.memory = mmap.mmap(descriptor, 0)
        self._close = weakref.finalize(self, os.close, descriptor)

    @classmethod
    def zeros(cls, size: int) -> "SharedBytes":
        with tempfile.TemporaryFile() as file:
            # A full disk is an error here, where a later write to the map would kill the process.
            os.posix_fallocate(file.fileno(), 0, max(1, size))
            return cls(os.dup(file.fileno()))

    @classmethod
    def of(cls, content: bytes) -> "SharedBytes":
        made = cls.zeros(len(content))
        made.memory[: len(content)] = content
        return made

    @classmethod
    def at(cls, handle: Handle) -> "SharedBytes":
        return _open_here.get(handle.name) or cls(_open(handle))

    @property
    def handle(self) -> Handle:
        return Handle(self._name, f"/proc/{os.getpid()}/fd/{self._descriptor}")

    def give_way_to(self, handle: Handle) -> None:
        """Drop this copy for another process's equal one, if that is within reach."""
        if handle.name == self._name:
            return
        with contextlib.suppress(RunError):
            descriptor = _open(handle)
            self._close()
            del _open_here[self._name]
            SharedBytes.__init__(self, descriptor)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other processes out. The block must not await."""
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    def by_handle(self) -> tuple[Any, ...]:
        return SharedBytes.at, (self.handle,)

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedBytes.of, (self.memory[:],)


_open_here: weakref.WeakValueDictionary[str, SharedBytes] = weakref.WeakValueDictionary()


def _name_of(file: int | str) -> str:
    found = os.stat(file)
    return f"{found.st_dev}:{found.st_ino}"


def _open(handle: Handle) -> int:
    # In another container, the same path may lead to anything.
    with contextlib.suppress(OSError):
        if _name_of(handle.path) == handle.name:
            return os.open(handle.path, os.O_RDWR)
    raise RunError(
        "iobench's processes on this host cannot share memory. Mount /proc, and run the tasks of a host in one "
        "container or give each container its own host name"
    )
