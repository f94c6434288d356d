"""What one copy of `iobench profile` recorded. A profile's result is made from one or more of these."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from iobench.results.measured.measurement import Measurement
from iobench.results.profile import ProfileFigures
from iobench.results.record import Record

HOST_FORMAT = 1
# A step's end on its host's clock, its seconds, and those of them in waits for its own data, in saves and in waits for
# other ranks' data. Of its own waits, the seconds in its own requests and in sampled waits. Last, its batches.
STEP_ROW = np.dtype(
    [(name, "<f8") for name in ("end", "seconds", "data", "saving", "peer", "in_requests", "blocked", "batches")]
)
StepTable = NDArray[Any]
Source = Literal["requests", "sockets", "maps", "counters"]


class Moved(Record):
    """Some of a rank's bytes. Times are seconds since its host's job began."""

    source: Source
    operation: str
    bytes: int
    first: float
    last: float


class RankFacts(Record):
    rank: int
    moved: list[Moved] = Field(default_factory=list)
    steps: int = 0
    marked_by: str | None = None
    first_step: float | None = None
    """When the first step ended."""
    first_batch_time: float | None = None
    saves: int = 0
    samples: int = 0
    """Of its stack, where a running job was watched."""
    unseen_reading: str | None = None
    unseen_writing: str | None = None
    is_on_gpu: bool = False
    may_be_hidden: bool = False
    """True if it ran on a GPU whose queued work was not measured."""
    readers_in_requests: float = 0.0
    readers_in_faults: float = 0.0
    readers_on_cpu: float = 0.0
    """These three are shares of its readers' time."""
    workers_busy: float | None = None
    """The share of its DataLoader workers' time in which they made batches."""
    fault_time: float = 0.0


class LoaderFacts(Record):
    """The training loader of a host's first rank, and the files that all its ranks read."""

    library: str | None = None
    settings: dict[str, int] = Field(default_factory=dict)
    workers: int | None = None
    """Null without a DataLoader."""
    batch_size: int = 0
    prefetch: int = 0
    batches: int = 0
    longest_epoch: int = 0
    has_ended: bool = False
    files: int = 0
    file_bytes: int = 0
    bytes_read: int = 0
    downloads: int = 0
    download_bytes: int = 0
    reads_in_flight: int = 0


class HostProfile(Record):
    format: int = HOST_FORMAT
    id: str
    host: str
    name: str
    is_traced: bool = True
    is_attached: bool = False
    """True for `--pid`."""
    missing: str | None = None
    """Why there was no strace, or no sampler."""
    problem: str | None = None
    is_interrupted: bool = False
    tasks: int = 1
    """How many copies the launcher started."""
    world_size: int = 0
    has_job_ranks: bool = False
    """False where the ranks are counted on this host alone."""
    ranks: list[RankFacts] = Field(default_factory=list)
    figures: ProfileFigures
    loader: LoaderFacts = Field(default_factory=LoaderFacts)
    is_traffic_whole: bool = True
    are_maps_whole: bool = True
    mapped_uncounted: int = 0
    """The size of maps that ended before they were looked at."""
    notes: list[str] = Field(default_factory=list)


@dataclass
class Part:
    facts: HostProfile
    # Its GPUs are the ranks, counted from 0.
    measurement: Measurement
    # By that number, for each rank that took steps.
    steps: dict[int, StepTable]
    trace: Path | None = None
