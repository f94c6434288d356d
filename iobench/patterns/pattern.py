"""The base of every pattern: the keys that all share, and what the runner asks of one."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import Field, WithJsonSchema, field_validator

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.hooks import AnalysisHooks
from iobench.analysis.job.needs import Need
from iobench.analysis.job.spec import JobSpec
from iobench.analysis.metrics.catalogue import ANY_METRIC, ANY_NAME, ANY_PLACE, Catalogue
from iobench.base.errors import InputError
from iobench.base.section import Count, CountOrZero, Section, choice, plain_key
from iobench.base.units import counted, format_size, parse_count
from iobench.engine.gpu import Gpu
from iobench.engine.io.connection import Connection
from iobench.engine.io.payload import Blob
from iobench.engine.io.target import Target
from iobench.engine.io.target_registry import AnyTarget, target_at
from iobench.engine.io.target_spec import TargetSpec
from iobench.engine.runtime import MOST_IN_FLIGHT
from iobench.engine.shared_bytes import SharedBytes
from iobench.patterns.load_changes import JobShape, LoadChanges
from iobench.results.metric import Metric
from iobench.results.workload import Loader, Workload

DEFAULT_TARGET = "./iobench-data"
_METRIC_NAME = re.compile(rf"[a-z][a-z0-9_]*(\.([a-z0-9_]+|{ANY_PLACE}|{ANY_NAME}|{ANY_METRIC}))*")
MOST_GPUS = 262_144
MOST_OBJECTS = 10**9
Objects = Annotated[Count, Field(le=MOST_OBJECTS)]
InFlight = Annotated[Count, Field(le=MOST_IN_FLIGHT)]


class TargetUse(NamedTuple):
    """A target that a pattern uses. `role` is "work" (a new, marked folder), "dataset" or "read-only"."""

    target: TargetSpec
    role: str = "work"


class ObjectSet(ABC):
    """Numbered objects."""

    count: int
    total_bytes: int

    @abstractmethod
    def blob(self, index: int) -> Blob: ...


class GeneratedData(ObjectSet):
    """Objects that iobench writes before the measurement, and can keep for later runs."""

    @property
    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """Everything that decides the names and bytes. A kept dataset is reused only if this is equal."""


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
    # The runner adds these, for each process: its storage client's memory, and its buffers while it prepares data.
    client_bytes: int = 0
    preparing_bytes: int = 0
    # No more workers than this have an object to prepare.
    prepared_objects: int = 0


class Variant(NamedTuple):
    """A probe: a short run of the same pattern. If it has data of its own, that is written for it."""

    # The change, as a finding quotes it.
    setting: str
    pattern: "Pattern"
    # The time to set aside for it.
    seconds: float
    # The place that it writes to, if it is not a run that reads the "target".
    writes_to: str | None = None


class Member(NamedTuple):
    """A pattern that runs as a part of another, with GPUs, workers and a result of its own."""

    # Members of one name run on the same hosts.
    name: str
    # It stands before the names of its metrics.
    scope: str
    pattern: "Pattern"
    # The seconds from its line-up's start to its own.
    start: float = 0.0


class NeedTest(NamedTuple):
    """A test of a contract, which holds the storage to a part of what the job needs."""

    title: str
    description: str
    # A pattern's keys, as a file has them.
    run: dict[str, Any]
    require: dict[str, str]


class Pattern(Section, AnalysisHooks):
    """A workload. Subclass it, add its keys as fields, and write `run`."""

    reads_others_writes: ClassVar[bool] = False
    # Where it is made of other patterns: the key of their list. Each item has `name`, `run` and perhaps `set`.
    members_key: ClassVar[str | None] = None

    pattern: str
    name: str = "pattern"
    description: str | None = None
    gpus: Annotated[Count, Field(le=MOST_GPUS)] = 1
    hosts: Count | None = None
    processes: Annotated[int | Literal["auto"], WithJsonSchema({"type": ["integer", "string"]})] = "auto"
    target: AnyTarget = Field(default_factory=lambda: target_at(DEFAULT_TARGET))
    seed: CountOrZero = 0
    verify: Annotated[Literal["full", "sampled", "none"], choice("full", "sampled", "none")] = "sampled"
    page_cache: Annotated[Literal["evict", "keep"], choice("evict", "keep")] = "evict"
    probes: bool = True
    job: JobSpec | None = None
    require: dict[str, str] = Field(default_factory=dict)

    @classmethod
    def __pydantic_init_subclass__(cls, **keywords: Any) -> None:
        super().__pydantic_init_subclass__(**keywords)
        for name, metric in cls.metric_definitions.items():
            if not isinstance(metric, Metric):
                raise TypeError(f"the definition of '{name}' must be an iobench.Metric")
            if not _METRIC_NAME.fullmatch(name):
                raise ValueError(f"the metric name '{name}' may have lower-case letters, digits and _, between dots")
            if Catalogue().get(name):
                raise ValueError(f"'{name}' is one of iobench's general metrics; choose another name")

    @field_validator("target", mode="before")
    @classmethod
    def _default_folder(cls, value: object) -> object:
        """So that `--set target.direct=true` works on a pattern that names no target."""
        if isinstance(value, dict) and "url" not in map(plain_key, value):
            return value | {"url": DEFAULT_TARGET}
        return value

    @field_validator("processes", mode="before")
    @classmethod
    def _count_or_auto(cls, value: object) -> object:
        if str(value).strip().lower() == "auto":
            return "auto"
        if not 1 <= (count := parse_count(value)) <= MOST_IN_FLIGHT:
            raise ValueError(f"write auto, or a number from 1 to {MOST_IN_FLIGHT}")
        return count

    @abstractmethod
    async def run(self, gpu: Gpu) -> None:
        """What one GPU does."""

    def stages(self) -> list[list[Member]]:
        """What runs in place of `run`: each list's members at once, and the lists in turn. The first is the run."""
        return []

    def members(self) -> list[Member]:
        return [member for line_up in self.stages() for member in line_up]

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        """`targets` are the pattern's places, unopened: ask them about part sizes, and nothing else."""
        return Plan()

    def named_targets(self) -> dict[str, TargetUse]:
        return {"target": TargetUse(self.target, "dataset" if self.generated_data() else "work")}

    def generated_data(self) -> GeneratedData | None:
        """What must exist in the "dataset" place before `run`."""
        return None

    def read_data(self) -> ObjectSet | None:
        """The objects of the "target" place that `run` reads, for a cache to pre-stage."""
        return self.generated_data()

    def most_parts(self) -> int:
        """Over how many workers one GPU's work can spread. Above 1, `run` must heed `gpu.part`."""
        return 1

    def gpus_per_group(self) -> int:
        """The pattern can run only on multiples of this many GPUs."""
        return 1

    def operations(self) -> set[str]:
        """Those that it is made of, such as "read", where a pattern says so."""
        return set()

    def caution(self) -> str | None:
        """Why a clause that it meets may promise less than it seems to. It follows the name of a contract's test."""
        return None

    def length(self) -> float | None:
        """The seconds that it measures for, where it ends by the clock."""
        return None

    def changes_towards(self, job: JobShape, seconds: float) -> LoadChanges:
        """Only for a pattern that has `operations`. Each level is to last for so many seconds."""
        raise NotImplementedError

    def most_in_flight(self, operation: str) -> int | None:
        """For one GPU, where that is not its workload's `in_flight`."""
        return None

    def reads_at_random(self) -> bool:
        return False

    def without_barrier(self, workload: Workload) -> "Pattern | None":
        """The same requests with no compute, and no GPU waiting for another. None if it has no such steps."""
        return None

    def patience_for_new_objects(self) -> float:
        """The seconds that an object may take to show, before the checks that precede a run give up."""
        return 0.0

    def check_hosts(self, hosts: int) -> None:
        """Raise InputError if the pattern cannot run on this many hosts."""
        if hosts > 1 and self.reads_others_writes and not self.target.shared:
            raise InputError(f"in {self.pattern}, hosts read what others wrote; give it a shared target")

    async def inspect(self, connections: Mapping[str, Connection]) -> "Pattern":
        """The pattern to run, after a look at existing data. It is called once, on the first host."""
        return self

    def shared_bytes(self) -> SharedBytes | None:
        """What `inspect` found that is too large for every process to have a copy."""
        return None

    def input_files(self) -> dict[str, Path]:
        """The files on this host that it cannot run without, by the keys that name them."""
        return {}

    def rehearsal(self, loader: Loader) -> "Pattern | None":
        """Its loader alone, on a few GPUs and for many bursts. None where that is needless, or too long."""
        return None

    def need_tests(self, keys: dict[str, Any], gpus: int, need: Need) -> list[NeedTest]:
        """For a trial on `gpus`. `keys` are this pattern's, as a file would have them."""
        return []

    def probe_variants(self, change: Mapping[str, Any], room: int) -> dict[str, Variant]:
        """The probes that findings can ask for, by name. One tries `change`. Each may store `room` bytes a GPU."""
        return {}

    def write_variants(self, case: Case, rooms: Mapping[str, int]) -> dict[str, Variant]:
        """The same for probes that write, which are sized by the run. `rooms` has each place's bytes a GPU."""
        return {}
