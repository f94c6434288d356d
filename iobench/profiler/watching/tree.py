"""The job's processes, with what the kernel counts for each."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import psutil

from iobench.base.processes import GONE, children_by_parent, major_faults, socket_inodes
from iobench.base.units import KIB

_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE")
_MPI_RANKS = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")
# Between two looks, fewer bytes than this are a log or a message that its reader has not taken yet.
_LEAST_WRITTEN = 64 * KIB


@dataclass
class ByteSpan:
    """Some bytes, and the wall clock's times between which they moved."""

    bytes: int = 0
    first: float = float("inf")
    last: float = 0.0

    def add(self, size: int, start: float, end: float) -> None:
        if size > 0:
            self.bytes += size
            self.first, self.last = min(self.first, start), max(self.last, end)


@dataclass
class Watched:
    parent: int
    program: str
    variables: dict[str, int]
    first_seen: float
    last_seen: float
    # Since it was first seen.
    cpu_time: float = 0.0
    faults: int = 0
    # The kernel's latest counts, which include the children that it has waited for.
    counts: tuple[int, int, int, float] = (0, 0, 0, 0.0)
    # What the kernel fetched for it, beyond its reads, while it had page faults.
    fetched_by_faults: ByteSpan = field(default_factory=ByteSpan)


def _variables(process: psutil.Process) -> dict[str, int]:
    with contextlib.suppress(*GONE):
        given = {name: int(value) for name, value in process.environ().items() if value.isdecimal()}
        found = {name: given[name] for name in _VARIABLES if name in given}
        of_launchers = [given[name] for name in _MPI_RANKS if name in given]
        return found | {"MPI_RANK": of_launchers[0]} if of_launchers else found
    return {}


class Tree:
    def __init__(self, root: int, is_training: Callable[[int], bool] | None) -> None:
        """`is_training` says whose bytes and sockets count from now on. It is None where strace shows those."""
        self.processes: dict[int, Watched] = {}
        self.living: list[int] = []
        # By inode, a process that held the socket.
        self.sockets: dict[int, int] = {}
        self.finished_looks = 0
        # By operation and by training process: what it and its workers moved by system calls.
        self.moved: dict[str, defaultdict[int, ByteSpan]] = {
            "read": defaultdict(ByteSpan),
            "write": defaultdict(ByteSpan),
        }
        self.is_readable = False
        self._root, self._is_training = root, is_training
        self._started = self._looked = time.time()
        self._unread: defaultdict[int, int] = defaultdict(int)

    def look(self) -> None:
        moment, children, pids = time.time(), children_by_parent(), [self._root]
        parents = {self._root: 0}
        for pid in pids:
            pids += children.get(pid, ())
            parents |= dict.fromkeys(children.get(pid, ()), pid)
        for pid in set(self.living) - set(pids):
            self._hand_to_parent(self.processes[pid])
        net: defaultdict[int, int] = defaultdict(int)
        for pid in pids:
            with contextlib.suppress(*GONE):
                net[self._trainer_of(pid, parents)] += self._look_at(pid, parents[pid], moment)
        net.pop(0, None)
        for pid, size in net.items():
            self._book(pid, size, moment)
        self.living, self._looked = [pid for pid in pids if pid in self.processes], moment
        self.finished_looks += 1

    def _hand_to_parent(self, ended: Watched) -> None:
        """The kernel adds its counts to its parent's, where they must not be counted again."""
        if parent := self.processes.get(ended.parent):
            read, written, fetched, cpu_time = parent.counts
            parent.counts = (read + ended.counts[0], written + ended.counts[1], fetched + ended.counts[2], cpu_time)

    def _trainer_of(self, pid: int, parents: dict[int, int]) -> int:
        while pid and self._is_training and not self._is_training(pid):
            pid = parents[pid]
        return pid if self._is_training else 0

    def _look_at(self, pid: int, parent: int, moment: float) -> int:
        """Returns what it read less what it wrote. That leaves out pipes, once summed over both of their ends."""
        process = psutil.Process(pid)
        is_new = pid not in self.processes
        if is_new:
            self.processes[pid] = Watched(parent, process.name(), _variables(process), moment, moment)
        found, cpu, moved = self.processes[pid], process.cpu_times(), process.io_counters()
        self.is_readable = True
        counts = (moved.read_chars, moved.write_chars, moved.read_bytes, cpu.user + cpu.system)
        faults = major_faults(f"/proc/{pid}")
        if is_new and not self.living:
            # What came before the first look is no part of the profile.
            found.counts, found.faults = counts, faults
        read, written, fetched = (max(0, now - then) for now, then in zip(counts[:3], found.counts, strict=False))
        if faults > found.faults:
            found.fetched_by_faults.add(int(fetched - read), self._looked, moment)
        found.cpu_time += 0.0 if is_new else counts[3] - found.counts[3]
        found.counts, found.faults, found.last_seen = counts, faults, moment
        if self._is_training:
            self.sockets |= {inode: pid for inode in socket_inodes(pid) if inode not in self.sockets}
        return int(read - written)

    def _book(self, pid: int, net: int, moment: float) -> None:
        net += self._unread.pop(pid, 0)
        if -_LEAST_WRITTEN < net < 0:
            self._unread[pid] = net
        else:
            self.moved["read" if net > 0 else "write"][pid].add(abs(net), self._looked, moment)
