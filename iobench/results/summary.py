"""`summary.json`, for each kind of result. Numbers are bytes, seconds, bytes per second, and shares from 0 to 1."""

import time
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, SerializerFunctionWrapHandler, model_serializer

from iobench.base.errors import Interrupted, IobenchError
from iobench.base.liveness import is_alive
from iobench.results.code import UsedCode
from iobench.results.costs import JobCosts
from iobench.results.document import ReportSection
from iobench.results.measured.measurement import Span
from iobench.results.metric import Metric
from iobench.results.network import EndpointFigures
from iobench.results.parts import (
    Check,
    EpochFigures,
    Goodput,
    GpuFigures,
    Heartbeat,
    HostFacts,
    MemberFacts,
    Probe,
    ReportedFinding,
    Status,
    TargetFacts,
    Verdict,
)
from iobench.results.profile import ProfileFigures, TitledTable
from iobench.results.record import Metrics, Record, absent_if_none
from iobench.results.storage_model import ProbedStorage
from iobench.results.workload import Workload

# It changes only when a reader of an earlier format would misread a key. New keys do not change it.
FORMAT = 1
# The kinds whose runs differ on purpose, and what a message calls each.
SERIES_OF_RUNS = {"sweep": "a sweep", "explanation": "an explanation"}
ALWAYS_PRESENT = ("format", "status", "metrics", "per_gpu", "findings", "checks")


class Summary(Record):
    """The keys that every kind of result has."""

    started: str | None = absent_if_none()
    """When the command began, in UTC, as ISO 8601."""
    command: str | None = absent_if_none()
    """The command that repeats it, without secrets. A result of the Python API has none."""
    versions: dict[str, str] = Field(default_factory=dict)
    """The versions of iobench, of Python and of the libraries that moved the bytes."""
    code: UsedCode | None = absent_if_none()
    """The user's own code, where it ran."""
    format: int = FORMAT
    """The number of this file's format."""
    kind: str
    """One of run, profile, contract, sweep and explanation."""
    name: str
    """The pattern's or the contract's name."""
    status: Status
    """One of complete, failed and interrupted. It says failed until the command has finished."""
    error: str | None = None
    """Why it is not complete."""
    heartbeat: Heartbeat | None = None
    """The sign of life of a command that is still running. It is null once the command has finished."""
    problems: list[str] = Field(default_factory=list)
    """What went wrong after the measurement, such as a rule that failed or a file that could not be saved."""
    headline: list[str] = Field(default_factory=list)
    """The main figures, in sentences."""
    metrics: Metrics = Field(default_factory=dict)
    """Every figure, by its metric's name. One that is not known is absent."""
    definitions: dict[str, Metric] = Field(default_factory=dict)
    """The unit, the better direction and the source of each metric that the pattern adds to the general ones."""
    per_gpu: list[GpuFigures] = Field(default_factory=list)
    """Each GPU's rank, host and own metrics."""
    epochs: list[EpochFigures] = Field(default_factory=list)
    """Each epoch's number, start and own metrics."""
    findings: list[ReportedFinding] = Field(default_factory=list)
    """What cost time or puts a figure in doubt. The costliest comes first."""
    checks: list[Check] = Field(default_factory=list)
    """The verdict on each clause."""
    costs: JobCosts | None = absent_if_none()
    """The job's lost GPU time and the storage's bill. A contract joins its tests with the worst stalls and saves."""
    assumptions: list[str] = Field(default_factory=list)
    """What the figures take for granted, in words."""
    pattern: dict[str, Any] | None = absent_if_none()
    """The pattern's keys with their defaults, without secrets."""
    targets: list[TargetFacts] = Field(default_factory=list)
    """Each storage as it really was, with its kind, its client and its mount options."""
    hosts: list[HostFacts] = Field(default_factory=list)
    """Each host's GPUs, cores, memory and network counters."""
    kept: list[str] = Field(default_factory=list)
    """The datasets that were left for later runs."""
    left_behind: list[str] = Field(default_factory=list)
    """What could not be removed, in words."""

    def end_with(self, reason: IobenchError | None) -> None:
        """Say how the work ended. With no reason to stop, it is complete."""
        if reason is None:
            self.status, self.error = "complete", None
        else:
            self.status = "interrupted" if isinstance(reason, Interrupted) else "failed"
            self.error = str(reason)

    @property
    def is_complete(self) -> bool:
        return self.status == "complete"

    @property
    def does_no_io(self) -> bool:
        return bool(self.targets) and all(target.does_no_io for target in self.targets)

    @property
    def is_running(self) -> bool:
        """A process of this machine can be looked up. For any other, the heartbeat's age must do."""
        if self.heartbeat is None:
            return False
        alive = is_alive(self.heartbeat.model_dump())
        return time.time() - self.heartbeat.time < self.heartbeat.stale_after if alive is None else alive


class MeasuredSummary(Summary):
    """The keys of a result that is one measurement."""

    gpus: int | None = absent_if_none()
    """The number of GPUs."""
    facts: dict[str, Any] = Field(default_factory=dict)
    """The pattern's description of itself, for people and scripts."""
    workload: Workload = Field(default_factory=Workload)
    """What the analysis knows of the workload, such as its loader and its tiers."""
    analysis: Literal["whole", "partial", "none"] = "none"
    """One of whole, partial and none. Unless it is whole, `iobench report` analyses the saved measurement again."""
    modelled: list[str] = Field(default_factory=list)
    """The names of the metrics that are not measured."""
    goodput: Goodput | None = None
    """The modelled goodput, with the ranked designs. It needs saves and a failure rate."""
    retries: dict[str, int] = Field(default_factory=dict)
    """Attempts that were sent again, by reason."""
    endpoints: list[EndpointFigures] = Field(default_factory=list)
    """Each endpoint's own metrics, where a target has several."""
    spans: list[Span] = Field(default_factory=list)
    """Each phase, save, drain and restore, with its start and end in seconds since the run began."""
    probes: list[Probe] = Field(default_factory=list)
    """The experiments that followed the run, with their metrics."""
    probed_storage: list[ProbedStorage] = Field(default_factory=list, exclude_if=lambda probed: not probed)
    """For a job that is larger than the run: what probes got from each storage. A test's repeats share the first's."""
    own_sections: list[ReportSection] = Field(default_factory=list)
    """The sections that the pattern adds to the report."""
    members: list[MemberFacts] = Field(default_factory=list, exclude_if=lambda members: not members)
    """Where the pattern is made of others: each one's name, start, GPUs and subfolder."""


class RunSummary(MeasuredSummary):
    """One run of one pattern."""

    kind: Literal["run"] = "run"
    reused_dataset: str | None = None
    """The address of a kept dataset that the run read again."""


class ProfileSummary(MeasuredSummary):
    """A real job, recorded."""

    kind: Literal["profile"] = "profile"
    sections: list[TitledTable] = Field(default_factory=list)
    """In a profile, the tables of its report."""
    profile: ProfileFigures | None = absent_if_none()
    """In a profile, the numbers behind those tables."""


class Repeat(Record):
    folder: str
    status: Status
    verdict: Verdict | None = absent_if_none()
    """The worst of its clauses'."""
    metrics: Metrics


class Resumption(Record):
    started: str
    hosts: int
    version: str | None
    """Of iobench."""
    removed: list[str] = Field(default_factory=list, exclude_if=lambda removed: not removed)
    """The tests that had been taken out of the contract before they began."""


class Attempt(Record):
    """A run that did not finish, and was made again when its series was resumed."""

    folder: str
    error: str | None


class TestSummary(Record):
    name: str
    description: str | None = None
    pattern: dict[str, Any] | None = None
    headline: list[str] = Field(default_factory=list)
    """That of its first run."""
    metrics: Metrics
    """The medians of the repeats that finished."""
    findings: list[ReportedFinding] = Field(default_factory=list)
    costs: JobCosts | None = absent_if_none()
    assumptions: list[str] = Field(default_factory=list)
    runs: list[Repeat]
    error: str | None = absent_if_none()
    """Why it did not finish."""


def medians_by_test(tests: list[TestSummary]) -> Metrics:
    return {f"tests.{test.name}.{name}": value for test in tests for name, value in test.metrics.items()}


class ResumableSummary(Summary):
    """The keys of a contract and of a sweep."""

    resumed: list[Resumption] = Field(default_factory=list)
    """Each time that it was resumed."""
    earlier_attempts: list[Attempt] = Field(default_factory=list)
    """The runs that did not finish, and were made again."""
    resolved: dict[str, str] = Field(default_factory=dict, exclude_if=lambda resolved: not resolved)
    """By URL, the endpoint that the environment gave each target which names none. A resume needs the same."""


class ContractSummary(ResumableSummary):
    """A contract's tests. Its metrics are their medians, as tests.NAME.METRIC, and the job's needs."""

    kind: Literal["contract"] = "contract"
    description: str | None = None
    """The contract's own description."""
    repeats: int = 1
    """How often its tests run, unless one says otherwise."""
    tests: list[TestSummary] = Field(default_factory=list)
    """Each test's pattern, its medians, its findings, and the folder and metrics of each repeat."""
    skipped: list[str] = Field(default_factory=list)
    """The names of the tests that --only left out."""


class Point(Record):
    """One run of a sweep."""

    settings: dict[str, str]
    folder: str
    status: Status
    gpus: int
    metrics: Metrics
    checks: list[Check] = Field(default_factory=list)
    passed: bool | None = None
    """Null where nothing was required."""
    finding: str | None = None
    """The costliest finding that is a warning or worse."""
    lasting_utilization: float = 0.0
    """The lower of the measured utilization and that of a long run."""
    knee: bool = False


class Scaling(Record):
    """What a sweep over GPUs says of the job's size. All but proven_gpus is modelled."""

    job_gpus: int | None
    proven_gpus: int
    required_bandwidth: float | None
    """Null for saves, unless the job has a failure rate and its goodput can be reached."""
    ceiling: float | None = None
    utilization: float | None = None
    utilization_range: tuple[float, float] | None = None
    text: str = ""


class SweepSummary(ResumableSummary):
    """One pattern, run with several settings."""

    kind: Literal["sweep"] = "sweep"
    varied: list[str] = Field(default_factory=list)
    """In a sweep, the keys that changed."""
    plotted: str | None = None
    """The metric that its chart shows."""
    points: list[Point] = Field(default_factory=list)
    """Each run's settings, folder, metrics and checks."""
    scaling: Scaling | None = None
    """What a sweep over GPUs says of the job's size."""
    max_gpus: int | None = None
    """The answer of a search for the most GPUs. It is null if the search did not finish."""

    @property
    def is_search(self) -> bool:
        return "max_gpus" in self.model_fields_set

    @model_serializer(mode="wrap")
    def _max_gpus_only_in_a_search(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        keys: dict[str, Any] = dump(self)
        if not self.is_search:
            del keys["max_gpus"]
        return keys


class ExplainedRung(Record):
    """One step on the way from a recipe to a job."""

    name: str
    title: str
    change: str | None = None
    folder: str | None = None
    """Null where the load was like the job's already, so that nothing was run."""
    throughput: float | None = None
    """Where nothing was run, that of the rung before."""
    lost: float | None = None
    """The throughput of the rung before, less this one's."""
    metrics: Metrics = Field(default_factory=dict)
    findings: list[str] = Field(default_factory=list)
    """Those of its run that are a warning or worse, or that put a figure in doubt."""


class ExplanationSummary(Summary):
    """The way from a recipe's throughput to a job's. Its pattern is the job."""

    kind: Literal["explanation"] = "explanation"
    recipe: str | None = None
    """In an explanation, the recipe's name."""
    rungs: list[ExplainedRung] = Field(default_factory=list)
    """Each step from the recipe to the job, with its throughput and its folder."""


AnySummary = Annotated[
    RunSummary | ProfileSummary | ContractSummary | SweepSummary | ExplanationSummary, Discriminator("kind")
]
