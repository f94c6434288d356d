"""The files that one reader of a folder keeps mapped, and the count of what their faults fetched."""

import errno
import os
import resource
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count

from iobench.base.errors import StorageError
from iobench.engine.io.blocks import IoOptions, OnOpen
from iobench.engine.io.direct import DirectIo
from iobench.engine.threads import current
from iobench.results.measured import mapped
from iobench.targets.folder.mapping import Destination, Mapping
from iobench.targets.folder.open_files import OpenFiles

# The bytes of the blocks that getrusage counts.
_BLOCK = 512


class _Meter:
    """One thread's, from its first read until it is called."""

    def __init__(self, book: Callable[[dict[str, int]], None]) -> None:
        self._book, self._before = book, resource.getrusage(resource.RUSAGE_THREAD)
        self.reads = 0

    def __call__(self) -> None:
        before, after = self._before, resource.getrusage(resource.RUSAGE_THREAD)
        faults, blocks = after.ru_majflt - before.ru_majflt, after.ru_inblock - before.ru_inblock
        self._book({mapped.READS: self.reads, mapped.FAULTS: faults, mapped.ACCOUNTED: _BLOCK * blocks})


class Faults:
    """Of one target. Asking the kernel costs more than a small read, so that is done once for each thread's task."""

    def __init__(self) -> None:
        self._lock, self._counts = threading.Lock(), Counter[str]()

    def before_a_read(self) -> None:
        assert current.thread_task
        at_end = current.thread_task.at_end
        if (meter := at_end.get(self)) is None:
            meter = at_end[self] = _Meter(self._book)
        meter.reads += 1

    def _book(self, counts: dict[str, int]) -> None:
        with self._lock:
            self._counts.update(counts)

    def take(self) -> dict[str, float]:
        with self._lock:
            counts, self._counts = self._counts, Counter()
        return dict(+counts)


class MappedFiles(dict[str, int]):
    """Numbers that stand for mappings, by key within `folder`. Looking one up maps it."""

    direct: DirectIo | None = None

    def __init__(self, root: str, unmapped: OpenFiles, faults: Faults) -> None:
        """`unmapped` are the files of its plain reads."""
        super().__init__()
        self._root, self.unmapped, self._faults = root, unmapped, faults
        # By number, with its path. An empty file has no mapping.
        self._mappings: dict[int, tuple[Mapping | None, str]] = {}
        self._numbers = count()
        self._into = Destination(memoryview(b""))
        self.folder = ""
        self.is_sequential = False
        self.before_closing: Callable[[], object] = lambda: None
        self.on_open: OnOpen | None = None

    def open_for(self, io_options: IoOptions) -> None:
        """The advice for plain reads does not apply to faults."""

    def __missing__(self, key: str) -> int:
        start = self.unmapped.now()
        while len(self) >= self.unmapped.most():
            self._forget(next(iter(self)))
        number = next(self._numbers)
        self._mappings[number] = self._map(self.folder + key), f"{self._root}/{self.folder}{key}"
        self[key] = number
        if self.on_open:
            self.on_open(key, start, self.unmapped.now())
        return number

    def _map(self, key: str) -> Mapping | None:
        with open(self.unmapped.open_file(key, os.O_RDONLY), "rb", buffering=0) as file:
            if self.is_sequential:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_SEQUENTIAL)
            try:
                return Mapping(file.fileno())
            except ValueError:
                return None
            except OSError as error:
                if error.errno != errno.ENODEV:
                    raise
                raise StorageError(f"{self._root} cannot map files. Set target.client to native") from error

    def _forget(self, key: str) -> None:
        del self._mappings[self.pop(key)]

    def forget_if_short(self, key: str, end: int) -> None:
        """The file may have grown since it was mapped."""
        if key in self:
            mapping, _ = self._mappings[self[key]]
            if mapping is None or mapping.is_lost or mapping.size < end:
                self._forget(key)

    def preadv(self, number: int, buffers: Sequence[memoryview], offset: int) -> int:
        self._faults.before_a_read()
        mapping, path = self._mappings[number]
        (buffer,) = buffers
        if mapping is None or offset >= mapping.size:
            return 0
        if buffer is not self._into.buffer:
            self._into = Destination(buffer)
        length = min(len(buffer), mapping.size - offset)
        mapping.copy(offset, length, self._into)
        return _after_a_loss(mapping, path, offset, offset + length) if mapping.is_lost else length

    def read_rows(self, number: int, buffer: memoryview, offset: int, end: int, row: int, stride: int) -> int:
        """Returns the bytes of all rows, or 0 where the file ends before `end`."""
        self._faults.before_a_read()
        mapping, path = self._mappings[number]
        if mapping is None or mapping.size < end:
            return 0
        mapping.copy_rows(offset, row, stride, Destination(buffer))
        return _after_a_loss(mapping, path, offset, end) if mapping.is_lost else len(buffer)

    def close(self) -> None:
        self.unmapped.close()
        self.clear()
        self._mappings.clear()


def _after_a_loss(mapping: Mapping, path: str, offset: int, end: int) -> int:
    """The bytes that were read. A file that has become too short is for the caller to report."""
    if mapping.size_of_the_file() < end:
        return 0
    raise StorageError(
        f"{path}: the storage did not deliver a page between bytes {offset:,} and {end:,}, which would end a real "
        "job with SIGBUS. Check the mount and the kernel's log"
    )
