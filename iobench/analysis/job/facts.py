"""What is known of the job before any storage is touched. None of it depends on the size of a trial."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from iobench.analysis.job.goodput import Failures
from iobench.analysis.job.spec import JobSpec
from iobench.results.code import CodeFacts
from iobench.results.storage_model import StorageModel
from iobench.results.workload import Loader, Tier


class Unknown(Exception):
    """A figure of the job cannot be worked out. The message says why, and what to change."""


class Pace(NamedTuple):
    # The share of their stepping time in which the GPUs compute, far into an epoch.
    fed: float
    # The seconds of waiting that a run is spared, since it does not count the wait for its first batch.
    head_start: float


class JobLoader(ABC):
    @property
    @abstractmethod
    def loader(self) -> Loader:
        """That of a GPU which has enough shards of its own."""

    @property
    def fetched_for_each_used(self) -> float:
        """Above 1 where page faults fetch more than the loader reads. `loader` then has the fetched bytes."""
        return 1.0

    @abstractmethod
    def pace(self, storage: StorageModel, gpus: int) -> Pace:
        """Simulated, for so many GPUs on this storage. It may raise Unknown."""


@dataclass(frozen=True)
class UnknownLoader(JobLoader):
    """One that cannot be simulated."""

    why: str

    @property
    def loader(self) -> Loader:
        raise Unknown(self.why)

    def pace(self, storage: StorageModel, gpus: int) -> Pace:
        raise Unknown(self.why)


# That of an existing dataset, before a look at it.
UNLISTED = UnknownLoader(
    "an existing dataset's demand is known only after a look at it. Run it, or add --inspect to `iobench needs`"
)


class Transfer(NamedTuple):
    """A save or a restore, on one tier."""

    # Over all GPUs.
    bytes: float
    requests: float
    # Of the GPU that has most.
    most_bytes: float
    # The seconds of a library's own work on that GPU, and of its planning for all.
    own_time: float = 0.0
    planning: float = 0.0


class SmallRequests(NamedTuple):
    """Those around one of the job's saves, which move no state."""

    # Each object is deleted in the end, and an upload in parts has a start and an end.
    objects: float
    uploads: float
    look_ups: float = 0.0
    listings: float = 0.0


class Transfers(NamedTuple):
    save: Transfer
    restore: Transfer


@dataclass(frozen=True)
class JobTier:
    tier: Tier
    # The saves that stay on it.
    keep: int
    # The seconds in which a node sends one replica.
    copy_time: float
    job: Transfers
    small: SmallRequests
    # What the trial's GPUs move in their place.
    trial: Transfers
    # Simulated: the seconds that a library's own work adds to a save and to a restore, at so many bytes a second.
    added_by_library: Callable[[float, float], tuple[float, float]] = field(compare=False)


class Background(NamedTuple):
    """What a save costs in the background, whether or not the job makes its saves there."""

    # The copy to host memory.
    staging_time: float
    # The share of their speed that steps lose until the save is committed.
    slowdown: float


@dataclass(frozen=True)
class JobSaves:
    tiers: tuple[JobTier, ...]
    background: Background
    is_in_background: bool
    # True if one GPU saves for all, so that no number of GPUs makes the storage give it more.
    is_gathered: bool = False


class JobLoad(NamedTuple):
    """A cold start, in which all the job's GPUs load the weights at once."""

    # What the storage sends to all of them.
    bytes: float
    # None where a library and the kernel decide it.
    request_size: int | None
    # The seconds that a library takes before its first request, and those of its work beside the requests.
    start_time: float
    own_time: float
    # The metrics on which a clause gives the goal.
    metrics: tuple[str, ...]


@dataclass(frozen=True)
class JobFacts:
    spec: JobSpec
    gpus: int
    loader: JobLoader | None = None
    saves: JobSaves | None = None
    # None for an existing dataset that has not been listed.
    dataset_bytes: float | None = 0.0
    load: JobLoad | None = None

    @property
    def failures(self) -> Failures | None:
        return self.spec.failures(self.gpus)

    @property
    def cost_per_day(self) -> float | None:
        return self.spec.cost_per_day(self.gpus)


class DescribesJob(ABC):
    """For a pattern with a loader, saves or a cold start."""

    @abstractmethod
    def job_facts(self, job: JobSpec) -> JobFacts:
        """`job` need not be the one that the pattern's trial was cut for."""


class RunsCode(ABC):
    """For a pattern that may leave some of its work to the user's own functions."""

    @abstractmethod
    def functions(self) -> dict[str, str]:
        """Their names, by their keys."""

    @abstractmethod
    def as_measured(self, code: CodeFacts) -> Self:
        """With the sizes and times that a run of them has shown."""


def facts_of(pattern: object, job: JobSpec | None, gpus: int, code: CodeFacts | None = None) -> JobFacts:
    job = job or JobSpec()
    if code and isinstance(pattern, RunsCode):
        pattern = pattern.as_measured(code)
    return pattern.job_facts(job) if isinstance(pattern, DescribesJob) else JobFacts(job, job.gpus or gpus)
