"""What the kernel counts of the code's processes. One thread on each host looks, and never stands in their way."""

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import psutil

from iobench.base.log import log
from iobench.base.processes import GONE, ThreadTimes, children_by_parent, socket_inodes, waits_for_a_file
from iobench.base.socket_counters import Counts, Endings, Reading, open_sockets
from iobench.base.units import KIB
from iobench.engine.shared_bytes import SharedBytes
from iobench.results.measured.timeline import Floats

# In seconds between two looks. Where one takes long, they take at most this share of a core.
_QUICKEST, _SHARE_OF_A_CORE = 0.05, 0.02
# Fewer bytes are a process's own housekeeping.
LEAST_DATA = 64 * KIB
# The lock on shared memory keeps only other processes out.
_among_threads = threading.Lock()


class Usage(NamedTuple):
    """Of one GPU's processes, since they began."""

    moment: float = 0.0
    # On connections to the store, with their headers.
    received: float = 0.0
    sent: float = 0.0
    packets_sent: float = 0.0
    # By system calls, which also move the bytes of pipes, and from the devices and servers behind the page cache.
    read_by_calls: float = 0.0
    written_by_calls: float = 0.0
    fetched: float = 0.0
    cpu_time: float = 0.0
    # Of whichever process was busiest at each time: on a core, and in the queue for one.
    running: float = 0.0
    queued: float = 0.0
    in_files: float = 0.0
    reader_seconds: float = 0.0

    def since(self, before: "Usage") -> "Usage":
        return Usage(*(now - then for now, then in zip(self, before, strict=True)))

    @property
    def moved(self) -> float:
        return self.received + self.sent + self.read_by_calls + self.written_by_calls + self.fetched


class Board:
    """Each GPU's latest usage, in memory that a host's workers share."""

    def __init__(self, shared: SharedBytes) -> None:
        self.shared = shared
        self._rows = np.frombuffer(shared.memory, np.float64).reshape(-1, len(Usage._fields))

    @classmethod
    def new(cls, gpus: int) -> Self:
        return cls(SharedBytes.zeros(gpus * len(Usage._fields) * np.float64().itemsize))

    def write(self, usages: Sequence[Usage]) -> None:
        with _among_threads, self.shared.locked():
            self._rows[:] = usages

    def read(self, row: int) -> Usage:
        with _among_threads, self.shared.locked():
            return Usage(*self._rows[row].tolist())


class _Look(NamedTuple):
    """At one process. The first four include the children that it has waited for."""

    read_by_calls: int
    written_by_calls: int
    fetched: int
    cpu_time: float
    own_cpu_time: float
    # By thread.
    queued: dict[str, float]
    threads_in_files: int
    sockets: list[int]

    @classmethod
    def at(cls, pid: int) -> Self:
        process, queued, in_files = psutil.Process(pid), {}, 0
        moved, cpu = process.io_counters(), process.cpu_times()
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(*GONE):
                in_files += bool(waits_for_a_file(str(thread)))
                queued[thread.name] = ThreadTimes.of(str(thread)).queued
        sockets = socket_inodes(pid)
        own = cpu.user + cpu.system
        with_children = own + cpu.children_user + cpu.children_system
        return cls(moved.read_chars, moved.write_chars, moved.read_bytes, with_children, own, queued, in_files, sockets)


@dataclass
class _Tree:
    """One GPU's processes, under their keeper."""

    keeper: int
    usage: Usage = field(default_factory=Usage)
    looks: dict[int, _Look] = field(default_factory=dict)
    # What has come over the connections, by process.
    received: defaultdict[int, int] = field(default_factory=lambda: defaultdict(int))
    on_sockets: Floats = field(default_factory=lambda: np.zeros(3))
    last_looks: dict[int, _Look] = field(default_factory=dict)

    def look(self, children: dict[int, list[int]]) -> None:
        """Parents come first, so that a child that ends meanwhile is missed for a moment, and never counted twice."""
        self.last_looks, self.looks, pids = self.looks, {}, [self.keeper]
        for pid in pids:
            pids += children.get(pid, ())
            with contextlib.suppress(*GONE):
                self.looks[pid] = _Look.at(pid)

    def _busy_times(self, seconds: float) -> Iterator[tuple[float, float]]:
        for pid, look in self.looks.items():
            before = self.last_looks.get(pid)
            running = min(seconds, look.own_cpu_time - (before.own_cpu_time if before else 0.0))
            queued = sum(
                now - (before.queued.get(thread, 0.0) if before else 0.0) for thread, now in look.queued.items()
            )
            yield running, min(seconds - running, queued)

    def add_up(self, moment: float) -> Usage:
        before, looks = self.usage, self.looks.values()
        seconds = moment - before.moment if before.moment else 0.0
        running, queued = max(self._busy_times(seconds), key=sum, default=(0.0, 0.0))
        # The keeper and the function's own process are the first two.
        children = list(self.looks.items())[2:]
        readers = sum(self.received[pid] + look.read_by_calls + look.fetched >= LEAST_DATA for pid, look in children)
        received, sent, packets_sent = self.on_sockets.tolist()
        self.usage = Usage(
            moment,
            received,
            sent,
            packets_sent,
            max(before.read_by_calls, sum(look.read_by_calls for look in looks)),
            max(before.written_by_calls, sum(look.written_by_calls for look in looks)),
            max(before.fetched, sum(look.fetched for look in looks)),
            max(before.cpu_time, sum(look.cpu_time for look in looks)),
            before.running + running,
            before.queued + queued,
            before.in_files + seconds * sum(look.threads_in_files for look in looks),
            before.reader_seconds + seconds * readers,
        )
        return self.usage


class Watch:
    def __init__(self, keepers: Sequence[int], ports: Collection[int], board: Board) -> None:
        """`ports` are those of the stores."""
        self._trees, self._ports, self._board = list(map(_Tree, keepers)), ports, board
        # By cookie. A connection of another program has no owner.
        self._counts: dict[int, Counts] = {}
        self._owners: dict[int, tuple[_Tree, int] | None] = {}
        self._is_over = threading.Event()
        self._endings: Endings | None = None
        try:
            self._endings = Endings() if ports else None
            self._counts = {found.cookie: found.counts for found in self._open_connections()}
        except OSError as error:
            self._endings = None
            log.warning("The kernel's socket counters cannot be read, so bytes from S3 are not known: %s", error)
        self._owners = dict.fromkeys(self._counts)
        threading.Thread(target=self._run, daemon=True).start()

    def stop(self) -> None:
        self._is_over.set()

    def _open_connections(self) -> list[Reading]:
        return [found for found in open_sockets() if found.peer_port in self._ports] if self._endings else []

    def _run(self) -> None:
        while not self._is_over.is_set():
            moment, used = time.monotonic(), time.thread_time()
            connections, children = self._open_connections(), children_by_parent()
            for tree in self._trees:
                tree.look(children)
            self._count(connections)
            self._board.write([tree.add_up(moment) for tree in self._trees])
            self._is_over.wait(max(_QUICKEST, (time.thread_time() - used) / _SHARE_OF_A_CORE))
        if self._endings:
            self._endings.socket.close()

    def _count(self, connections: list[Reading]) -> None:
        held = {
            inode: (tree, pid) for tree in self._trees for pid, look in tree.looks.items() for inode in look.sockets
        }
        for found in connections:
            if found.inode in held:
                self._owners[found.cookie] = held[found.inode]
            elif found.inode and found.cookie in self._counts:
                # Once only, it may have been closed between the two looks.
                self._owners.setdefault(found.cookie, None)
            self._counts.setdefault(found.cookie, Counts())
            if found.cookie in self._owners:
                self._add(found)
        for found in self._endings.take() if self._endings else ():
            if found.peer_port in self._ports:
                self._add(found)
                self._owners.pop(found.cookie, None)
                del self._counts[found.cookie]

    def _add(self, found: Reading) -> None:
        """A connection to the store that ended before its owner was seen is shared among the host's GPUs."""
        before, self._counts[found.cookie] = self._counts.get(found.cookie, Counts()), found.counts
        moved = Counts(*(max(0, now - then) for now, then in zip(found.counts, before, strict=True)))
        amounts = np.array([moved.received, moved.sent, moved.packets_out])
        if found.cookie not in self._owners:
            for tree in self._trees:
                tree.on_sockets += amounts / len(self._trees)
        elif owner := self._owners[found.cookie]:
            owner[0].on_sockets += amounts
            owner[0].received[owner[1]] += moved.received
