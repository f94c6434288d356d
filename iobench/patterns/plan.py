"""What a run will need, and what it will look like."""

from dataclasses import dataclass, field
from typing import Any

from iobench.base.units import counted, format_size
from iobench.results.workload import Workload


@dataclass(frozen=True)
class Survey:
    """What a look at an existing dataset found."""

    format: str
    shards: int
    samples: int
    # "counted", "estimated" or "given".
    samples_source: str
    bytes: int
    left_out: str

    def __str__(self) -> str:
        found = f"{counted(self.shards, 'shard')}, {counted(self.samples, 'sample')} ({self.samples_source})"
        aside = f" Left out: {self.left_out}." if self.left_out else ""
        return f"The dataset's format is {self.format}: {found}, {format_size(self.bytes)}.{aside}"


@dataclass
class Plan:
    """What a run will need, worked out without touching any storage."""

    metrics: dict[str, float] = field(default_factory=dict)
    # The most bytes that each place holds at once, over all GPUs.
    stored: dict[str, int] = field(default_factory=dict)
    buffer_bytes_per_gpu: int = 0
    # The total of all GPUs' `advance` calls. Without it, progress goes by `seconds`.
    work: float | None = None
    # The least that the measured phase takes, without the storage or a library's own work.
    seconds: float = 0.0
    workload: Workload = field(default_factory=Workload)
    # A description for `summary.json`. No code reads it.
    facts: dict[str, Any] = field(default_factory=dict)
    assumptions: list[str] = field(default_factory=list)
    survey: Survey | None = None
    reads_at_random: bool = False
    # By operation, where the metrics do not give them: a request's mean size, and all GPUs' set bytes a second.
    request_bytes: dict[str, float] = field(default_factory=dict)
    paces: dict[str, float] = field(default_factory=dict)
    # By the metric that times it: a transfer's operation and bytes.
    timed_transfers: dict[str, tuple[str, float]] = field(default_factory=dict)
    # For one GPU, where that is not the workload's `in_flight`.
    most_in_flight: int | None = None
    # The seconds that a new object may take to show, before the checks that precede a run give up.
    patience: float = 0.0
    # The runner adds these, for each process: its storage client's memory, and its buffers while it prepares data.
    client_bytes: int = 0
    preparing_bytes: int = 0
    # No more workers than this have an object to prepare.
    prepared_objects: int = 0
    # By scope, where the pattern is made of others.
    members: dict[str, "Plan"] = field(default_factory=dict)
    # All the bytes that each place gets, be they deleted again or not. Infinite where only the run can tell.
    # The runner works out those that a pattern leaves out.
    written: dict[str, float] = field(default_factory=dict)
    # The places that get uploads whose parts differ in size.
    unequal_parts: list[str] = field(default_factory=list)
