"""The base of every pattern: the keys that all share, and what the runner asks of one."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import Field, WithJsonSchema, field_validator

from iobench.analysis.hooks import AnalysisHooks
from iobench.analysis.job.spec import JobSpec
from iobench.analysis.metrics.catalogue import ANY_METRIC, ANY_NAME, ANY_PLACE, Catalogue
from iobench.base.errors import InputError
from iobench.base.section import Count, CountOrZero, Section, choice, plain_key
from iobench.base.units import parse_count
from iobench.engine.gpu import Gpu
from iobench.engine.io.payload import Blob
from iobench.engine.io.target import Target
from iobench.engine.io.target_registry import AnyTarget, target_at
from iobench.engine.io.target_spec import TargetSpec
from iobench.engine.runtime import MOST_IN_FLIGHT
from iobench.patterns.plan import Plan
from iobench.results.metric import Metric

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


class BasePattern(Section, AnalysisHooks):
    """What a pattern file describes: one workload, or several that run at once."""

    reads_others_writes: ClassVar[bool] = False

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
                raise ValueError(f"'{name}' is one of iobench's general metrics. Choose another name")

    @classmethod
    def kind_for(cls, keys: Mapping[str, Any]) -> "type[BasePattern]":
        """Internal. The class that checks and runs a pattern with these keys, as they are written."""
        return cls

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

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        """`targets` are the pattern's named ones, unopened: ask them about part sizes, and nothing else."""
        return Plan()

    @abstractmethod
    def named_targets(self) -> dict[str, TargetUse]:
        """By the names that results call their places: "target", or that of a tier."""

    def gpus_per_group(self) -> int:
        """The pattern can run only on multiples of this many GPUs."""
        return 1

    def check_hosts(self, hosts: int) -> None:
        """Raise InputError if the pattern cannot run on this many hosts."""
        if hosts > 1 and self.reads_others_writes and not self.target.shared:
            raise InputError(f"in {self.pattern}, hosts read what others wrote. Give it a shared target")


class Pattern(BasePattern):
    """A workload. Subclass it, add its keys as fields, and write `run`. Rarer abilities are in `abilities.py`."""

    @abstractmethod
    async def run(self, gpu: Gpu) -> None:
        """What one GPU does."""

    def named_targets(self) -> dict[str, TargetUse]:
        return {"target": TargetUse(self.target, "dataset" if self.generated_data() else "work")}

    def generated_data(self) -> GeneratedData | None:
        """What must exist in the "dataset" place before `run`."""
        return None

    def most_parts(self) -> int:
        """Over how many workers one GPU's work can spread. Above 1, `run` must heed `gpu.part`."""
        return 1
