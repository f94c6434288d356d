"""The figures that only a profile of a real job has."""

from pydantic import Field

from iobench.results.record import Record, absent_if_none

# Of processes and of peers, so that the summary stays small.
MOST_LISTED = 2000


class TransferFigures(Record):
    bytes: int
    requests: int
    throughput: float
    latency_p50: float
    latency_p99: float


class ProcessFigures(Record):
    pid: int
    parent: int | None
    program: str
    rank: int | None
    local_rank: int | None
    killed: bool
    read: TransferFigures | None
    write: TransferFigures | None
    host: str | None = absent_if_none()


class SizeCounts(Record):
    requests: list[int]
    bytes: list[int]


class RequestSizes(Record):
    up_to: list[int | None]
    """The upper limit of each class of sizes. The last has none."""
    read: SizeCounts
    write: SizeCounts


class Amount(Record):
    requests: int
    bytes: int


class OperationFigures(Record):
    requests: int
    seconds: float
    latency_p99: float


class StepFigures(Record):
    rank: int
    steps: int
    seconds: float
    time_p50: float | None
    time_p99: float | None
    """Null, and `steps` is 0, where a running job was sampled."""
    data_stall: float
    """The seconds that were seen. That is all of them only where the metrics have `gpu.data_stall`."""
    checkpoint_stall: float
    """The same for `gpu.checkpoint_stall`."""
    peer_wait: float | None = absent_if_none()
    """The seconds in which it waited for other ranks' data."""
    host: str | None = absent_if_none()


class BurstFigures(Record):
    start: float
    seconds: float
    bytes: int
    ranks: int


class SetApart(Record):
    calls: int
    read_bytes: int
    write_bytes: int
    seconds: float


class PeerFigures(Record):
    """The job's TCP connections to one address, as the kernel counted them."""

    address: str
    role: str
    connections: int = 0
    received: int = 0
    sent: int = 0
    headers: int = 0
    """Bytes in packets too small to hold data, both ways. They are not in `received` or `sent`."""


class NotSeen(Record):
    kernel_counters: dict[str, int]
    read_beyond_trace: int | None
    written_beyond_trace: int | None
    fetched_beyond_trace: int | None
    memory_maps: int
    mapped_bytes: int
    asynchronous_io: bool
    unreadable_lines: int


class ProfileFigures(Record):
    """Where nothing was recorded, it has only the exit code."""

    exit_code: int
    calls: int | None = absent_if_none()
    process_count: int | None = absent_if_none()
    overhead_per_call: float | None = absent_if_none()
    overhead_in_latency: float | None = absent_if_none()
    think_time: float | None = absent_if_none()
    files_read: int | None = absent_if_none()
    processes: list[ProcessFigures] = Field(default_factory=list)
    request_sizes: RequestSizes | None = absent_if_none()
    access: dict[str, dict[str, Amount]] = Field(default_factory=dict)
    """By operation, and by whether a request was random or sequential."""
    operations: dict[str, OperationFigures] = Field(default_factory=dict)
    steps: list[StepFigures] = Field(default_factory=list)
    bursts: list[BurstFigures] = Field(default_factory=list)
    set_apart: dict[str, SetApart] = Field(default_factory=dict)
    not_seen: NotSeen | None = absent_if_none()
    peers: list[PeerFigures] | None = absent_if_none()
    unattributed_bytes: dict[str, int] | None = absent_if_none()
    """By operation: the part of `read.bytes` and `write.bytes` that only the sockets showed."""
    library: str | None = absent_if_none()
    patterns: list[str] = Field(default_factory=list)
    """The pattern files in the result folder. Where any request is known, the first replays the job."""


class TitledTable(Record):
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str | None = None
