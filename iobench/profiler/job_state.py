"""The job's processes, threads and open files, as far as its calls reveal them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field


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

    @property
    def rank(self) -> int | None:
        return self.variables.get("RANK", self.variables.get("LOCAL_RANK"))


@dataclass(slots=True)
class Thread:
    number: int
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
    asynchronous_io: bool = False
    retries: Counter[str] = field(default_factory=Counter)
    errors: int = 0
    unreadable: int = 0
