"""Counts what the job reads through memory maps. No system call shows that.

A file's count is what came into the page cache while it was mapped, read-ahead included. Where the file was in RAM
already, it is the pages that the job touched.
"""

import contextlib
import ctypes
import os
import re
import stat
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from iobench.base.page_cache import read_ahead, resident_in
from iobench.base.processes import GONE, descriptors
from iobench.base.units import GIB, KIB
from iobench.profiler.tracing.paths import DATA, Classifier
from iobench.profiler.watching.tree import ByteSpan, Tree

_MAP = re.compile(r"^\S+ r..[ps] \S+ \S+ [1-9]\d* +(/.*)$", re.MULTILINE)
_MAP_WITH_PAGES = re.compile(_MAP.pattern + r"\n(?:.*\n)*?Rss: +(\d+)", re.MULTILINE)
_GPU_DEVICES = ("/dev/nvidia", "/dev/kfd")
_NO_DATA = re.compile(r" \(deleted\)$|^/SYSV")
# In seconds. A process without page faults fetches nothing, and is looked at only this often.
_WITHOUT_FAULTS = 0.5
# Well below the usual limit of 1,024 descriptors.
_MOST_HELD = 512
# Larger maps would take seconds to count. Those of over half the RAM also lose pages while others arrive.
_MOST_COUNTED = min(64 * GIB, psutil.virtual_memory().total // 2)
# They have these numbers on every architecture. Not every build of Python has the first.
_PIDFD_OPEN, _PIDFD_GETFD = 434, 438
_syscall = ctypes.CDLL(None).syscall
_syscall.argtypes, _syscall.restype = [ctypes.c_long] * 4, ctypes.c_long


@dataclass
class MappedFile:
    size: int = 0
    # False for a file that was changed while the job was watched, which is its output or a download.
    is_input: bool = True
    # False if the kernel would not say how much of it was in RAM.
    is_counted: bool = False
    # Where its pages were seen to leave the cache: what a fault fetches of it, once they have.
    read_ahead: int | None = None
    fetched: ByteSpan = field(default_factory=ByteSpan)
    touched: ByteSpan = field(default_factory=ByteSpan)
    # By process: the bytes of its pages in that process's maps.
    pages: dict[int, int] = field(default_factory=dict)
    # The processes that map it now.
    mapped_by: set[int] = field(default_factory=set)
    descriptor: int | None = None
    resident: int | None = None

    def let_go(self) -> None:
        if self.descriptor is not None:
            with contextlib.suppress(OSError):
                os.close(self.descriptor)
            self.descriptor = None


def _borrowed(pid: int, path: bytes) -> int | None:
    """A copy of the job's own descriptor, if it still has one."""
    with contextlib.suppress(*GONE), contextlib.ExitStack() as stack:
        stack.callback(os.close, handle := int(_syscall(_PIDFD_OPEN, pid, 0, 0)))
        for number in (number for number, link in descriptors(pid).items() if os.fsencode(link) == path):
            if (copy := int(_syscall(_PIDFD_GETFD, handle, number, 0))) >= 0:
                return copy
    return None


def _is_on_fuse(path: bytes) -> bool:
    mounts = [one for one in psutil.disk_partitions(all=True) if Path(os.fsdecode(path)).is_relative_to(one.mountpoint)]
    return bool(mounts) and max(reversed(mounts), key=lambda one: len(one.mountpoint)).fstype.startswith("fuse")


class Maps:
    def __init__(self, tree: Tree, classifier: Classifier) -> None:
        # By path, with one character for each byte.
        self.files: dict[str, MappedFile] = {}
        # The processes that have mapped any data, with their page faults before that.
        self.mappers: dict[int, int] = {}
        self.on_gpu: set[int] = set()
        self._tree, self._classifier = tree, classifier
        self._started = self._looked = time.time()
        # By process: when its maps were last read, and its page faults by then.
        self._scans: dict[int, tuple[float, int]] = {}

    def look(self) -> None:
        moment, living = time.time(), self._tree.living
        holders = {pid for file in self._held() for pid in file.mapped_by}
        for pid in living:
            scanned, faults = self._scans.get(pid, (0.0, 0))
            is_due = faults != self._tree.processes[pid].faults or moment - scanned > _WITHOUT_FAULTS
            if is_due or pid in holders:
                with contextlib.suppress(*GONE):
                    self._scan(pid, moment)
        for file in self._held():
            self._count(file, moment)
            # A file that is held open for longer than its map could keep the job from unmounting or deleting.
            if file.mapped_by.isdisjoint(living):
                file.let_go()
        self._looked = moment

    def _held(self) -> list[MappedFile]:
        return [file for file in self.files.values() if file.descriptor is not None]

    def close(self) -> None:
        for file in self.files.values():
            file.let_go()

    def _is_data(self, path: str) -> bool:
        return not _NO_DATA.search(path) and self._classifier.kind(path) == DATA

    def _scan(self, pid: int, moment: float) -> None:
        # What was mapped before iobench came is old.
        was_scanned = pid in self._scans
        is_fresh = was_scanned or psutil.Process(pid).create_time() > self._started - 1
        self._scans[pid] = (moment, self._tree.processes[pid].faults)
        paths = set(_MAP.findall(Path(f"/proc/{pid}/maps").read_text("latin-1")))
        if any(path.startswith(_GPU_DEVICES) for path in paths):
            self.on_gpu.add(pid)
        for path in self.files.keys() - paths if pid in self.mappers else ():
            self.files[path].mapped_by.discard(pid)
        if not any(map(self._is_data, paths)):
            return
        pages: dict[str, int] = {}
        for path, kibibytes in _MAP_WITH_PAGES.findall(Path(f"/proc/{pid}/smaps").read_text("latin-1")):
            if self._is_data(path):
                pages[path] = pages.get(path, 0) + int(kibibytes) * KIB
        for path, size in pages.items():
            is_new = path not in self.files
            file = self.files.setdefault(path, MappedFile())
            if file.is_input and file.descriptor is None and (is_new or file.is_counted):
                self._hold(file, pid, path.encode("latin-1"), is_fresh)
            if file.is_input:
                self.mappers.setdefault(pid, self._scans[pid][1])
                before = file.pages.get(pid, 0 if is_fresh else size)
                file.touched.add(size - before, self._looked, moment)
                file.pages[pid] = size
                file.mapped_by.add(pid)

    def _hold(self, file: MappedFile, pid: int, path: bytes, is_fresh: bool) -> None:
        """Opening a file may make a FUSE mount drop it from the cache. That harms only a job that has it there."""
        file.is_counted = False
        with contextlib.suppress(OSError):
            status = os.stat(path)
            file.size, file.is_input = status.st_size, stat.S_ISREG(status.st_mode) and not self._is_changed(status)
            held = self._held()
            if not file.is_input or len(held) >= _MOST_HELD or sum(one.size for one in [*held, file]) > _MOST_COUNTED:
                return
            file.descriptor = _borrowed(pid, path)
            if file.descriptor is None and (is_fresh or not _is_on_fuse(path)):
                file.descriptor = os.open(path, os.O_RDONLY)
            resident = None if file.descriptor is None else resident_in(file.descriptor)
            # A job may map one file anew for each batch. What came in meanwhile counts too.
            file.is_counted, file.resident = resident is not None, resident if file.resident is None else file.resident
        if not file.is_counted:
            file.let_go()

    def _is_changed(self, status: os.stat_result) -> bool:
        return self._started < status.st_mtime < time.time() + 1

    def _count(self, file: MappedFile, moment: float) -> None:
        assert file.descriptor is not None and file.resident is not None
        with contextlib.suppress(OSError):
            if (resident := resident_in(file.descriptor)) is None:
                file.is_counted = False
                file.let_go()
            else:
                file.fetched.add(resident - file.resident, self._looked, moment)
                if resident < file.resident and file.read_ahead is None:
                    file.read_ahead = read_ahead(os.fstat(file.descriptor).st_dev) or 0
                file.resident = resident
