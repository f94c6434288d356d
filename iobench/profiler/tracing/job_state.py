"""The job's processes, threads and open files, as far as its calls reveal them."""

import ipaddress
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import psutil


@dataclass(slots=True)
class OpenFile:
    """Shared by duplicated and inherited descriptors, as the kernel shares the position."""

    printed_path: str
    kind: str
    file: int
    folder: int
    position: int = 0
    # Where the previous request ended, or None before the first.
    previous_end: int | None = None
    # Bytes written since the last STORED event, and when the first of them was.
    written: int = 0
    first_write: float = 0.0


@dataclass(slots=True)
class Process:
    number: int
    pid: int
    parent: "Process | None"
    folder: str = "/"
    program: str = ""
    variables: dict[str, int] = field(default_factory=dict)
    files: dict[int, OpenFile] = field(default_factory=dict)
    # Where the latest reads of a few S3 objects ended.
    object_ends: dict[int, int] = field(default_factory=dict)
    killed: bool = False
    # True once it has started a DataLoader or taken a step.
    is_training: bool = False
    # True if the hook measures how much of its waits a GPU's queued work hides.
    has_measured_gpu: bool = False
    # Of a DataLoader's worker: its time in making batches, from the first one's start to the last one's end.
    fetch_seconds: float = 0.0
    first_fetch: float = 0.0
    last_fetch: float = 0.0
    # Ways of getting data whose waits no traced call shows.
    mapped_bytes: int = 0
    has_asynchronous_io: bool = False
    has_native_threads: bool = False
    has_library: bool = False

    def variable(self, name: str) -> int | None:
        """A process may learn its rank after it has started its workers."""
        if name in self.variables or not self.parent:
            return self.variables.get(name)
        is_of_its_parents_rank = self.variables.get("LOCAL_RANK") in (None, self.parent.variables.get("LOCAL_RANK"))
        return self.parent.variable(name) if is_of_its_parents_rank else None

    @property
    def lineage(self) -> "list[Process]":
        """Itself, its parent, and so on."""
        found = [self]
        while parent := found[-1].parent:
            found.append(parent)
        return found


@dataclass(slots=True)
class Thread:
    number: int
    id: int
    process: Process
    stops: int = 0
    # Seconds in poll and the like since its last request. A read from a pipe shows what it waited for.
    waited: float = 0.0
    # When the call began that it is inside, where another thread's line has cut that call in two.
    inside_since: float | None = None
    # The file of a close that has not returned.
    closing: OpenFile | None = None
    # Its latest file with which Python's tempfile tries out a folder.
    probe: str | None = None


@dataclass(slots=True)
class Usage:
    calls: int = 0
    read: int = 0
    written: int = 0
    seconds: float = 0.0


@cache
def _own_addresses() -> set[str]:
    return {found.address for several in psutil.net_if_addrs().values() for found in several}


class Dial(NamedTuple):
    """A TCP connection that a process began."""

    process: int
    moment: float
    address: str
    port: int

    @property
    def is_local(self) -> bool:
        return ipaddress.ip_address(self.address).is_loopback or self.address in _own_addresses()


class LoaderSettings(NamedTuple):
    workers: int
    # 0 where the dataset makes its own batches.
    batch_size: int
    prefetch: int


@dataclass
class Sightings:
    """What the trace showed besides requests for data."""

    processes: dict[int, Process] = field(default_factory=dict)
    set_apart: defaultdict[str, Usage] = field(default_factory=lambda: defaultdict(Usage))
    calls: int = 0
    first: float = 0.0
    last: float = 0.0
    # Bytes of every traced read and write, and of those on files, to hold against the kernel's counters.
    all_read: int = 0
    all_written: int = 0
    files_read: int = 0
    # Seeks do no I/O, so their latency is the tracer's own.
    seeks: int = 0
    seek_seconds: float = 0.0
    maps: int = 0
    mapped_bytes: int = 0
    # By file: the most that one call mapped.
    mapped: dict[int, int] = field(default_factory=dict)
    asynchronous_io: bool = False
    # By inode: the job's TCP sockets, and those that botocore made for S3.
    sockets: dict[int, Dial | None] = field(default_factory=dict)
    followed: set[int] = field(default_factory=set)
    # How many of the others are only taken to be the job's.
    assumed_sockets: int = 0
    # The peers whose connections the job accepted.
    accepted: set[tuple[str, int]] = field(default_factory=set)
    # The libraries that made a dataset or opened a file, the latest last, and the first value of each setting.
    libraries: list[str] = field(default_factory=list)
    settings: dict[str, int] = field(default_factory=dict)
    # By process and dataset.
    loaders: dict[tuple[int, int], LoaderSettings] = field(default_factory=dict)
    # By thread: the kernel's id, where it took a step or used a DataLoader.
    thread_ids: dict[int, int] = field(default_factory=dict)
    retries: Counter[str] = field(default_factory=Counter)
    errors: int = 0
    unreadable: int = 0
