"""The least that storage must give a job to meet a goal. It follows from the plan, and from no measurement."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from iobench.analysis.checks import Requirement
from iobench.analysis.job.goodput import Failures, Strategy, TierTimes, as_configured, goodput, restarting
from iobench.analysis.job.spec import JobSpec
from iobench.analysis.job.time_breakdown import job_interval
from iobench.base.units import counted, format_rate, format_share, format_time
from iobench.results.costs import Guarantee
from iobench.results.metric import Metric
from iobench.results.workload import JobTraffic, Loader, Saving, Tier, Workload

DEFINITIONS = {
    "need.read_throughput": Metric("bytes_per_second", source="modelled", title="Reads of data"),
    "need.write_throughput": Metric("bytes_per_second", source="modelled", title="Writes, during a save"),
    "need.restore_throughput": Metric("bytes_per_second", source="modelled", title="Reads, during a restore"),
    "need.requests_per_second": Metric("per_second", source="modelled", title="Requests, at the peak"),
    "need.capacity": Metric("bytes", source="modelled", title="Capacity"),
}
# In bytes a second. No job needs less than the first, and no storage gives the second.
_SLOWEST, _FASTEST = 1.0, 1e18
# Enough to find a rate between those to twelve digits.
_HALVINGS = 48
# So that a run at just that rate meets the goal, however its times are rounded.
_ROUNDING = 1e-9
# In seconds. A shorter stop is not worth naming as a cause.
_NOTABLE_STOP = 0.01


class Unreachable(Exception):
    """No storage meets the goal. The message says why, and what to change."""


class Goal(NamedTuple):
    # The share of their stepping time in which the GPUs are to compute.
    utilization: float = 0.95
    goodput: float = 0.94
    # A restore's rate, over a save's.
    restore_ratio: float = 1.0
    # What a node-local tier gives each GPU. Without it, such a tier is asked for as much as a shared one.
    local_rate: float | None = None

    @classmethod
    def required_by(cls, requirements: Iterable[Requirement]) -> "Goal":
        floors = {one.name: one.limit for one in requirements if one.relation.startswith(">") and one.limit}
        usual = cls()
        return cls(floors.get("gpu.utilization", usual.utilization), floors.get("job.goodput", usual.goodput))


@dataclass(frozen=True)
class ReadNeed:
    loader: Loader
    job_gpus: int
    utilization: float
    # How many times the mean the storage must give, since the loader leaves it idle between bursts.
    burst_factor: float = 1.0

    @property
    def demand(self) -> float:
        """The mean rate at which every GPU is fed."""
        return self.job_gpus * self.loader.batch_bytes / self.loader.step_time

    @property
    def mean_rate(self) -> float:
        return self.utilization * self.demand

    @property
    def rate(self) -> float:
        return self.burst_factor * self.mean_rate

    @property
    def request_rate(self) -> float:
        return self.rate / self.loader.request_bytes


def read_need(loader: Loader, job_gpus: int, utilization: float) -> ReadNeed:
    readers = loader.busy_readers or loader.readers
    most = readers * loader.step_time / loader.decode_time if loader.decode_time else math.inf
    if most < utilization:
        raise Unreachable(
            f"no storage can give {format_share(utilization)} utilization: with {counted(readers, 'reader')} a GPU and "
            f"{format_time(loader.decode_time)} to decode a batch, the most is {format_share(most)}; "
            "raise readers, or lower decode_time"
        )
    # A request is sent `prefetch` turns before its first batch is due. What it takes beyond that is a stall.
    covered = min(1.0, loader.prefetch / max(1.0, loader.batches_a_request))
    allowed = covered + 1 / utilization - 1
    return ReadNeed(loader, job_gpus, utilization, 1 / (allowed * utilization) if allowed > 0 and covered < 1 else 1.0)


class TierNeed(NamedTuple):
    tier: Tier
    traffic: JobTraffic
    # Over all the job's GPUs.
    write_rate: float
    restore_rate: float

    @property
    def write_time(self) -> float:
        return self.traffic.own_save_time + self.traffic.stored / self.write_rate

    @property
    def restore_time(self) -> float:
        return self.traffic.own_restore_time + self.traffic.fetched / self.restore_rate

    @property
    def write_request_rate(self) -> float:
        return self.write_rate * self.traffic.write_requests / self.traffic.stored

    @property
    def restore_request_rate(self) -> float:
        return self.restore_rate * self.traffic.read_requests / self.traffic.fetched

    @property
    def capacity(self) -> float:
        """An old save goes only once the new one is whole."""
        return (self.traffic.keep + 1) * self.traffic.stored


@dataclass(frozen=True)
class SaveNeed:
    tiers: list[TierNeed]
    strategy: Strategy
    failures: Failures
    interval: float

    @property
    def goodput(self) -> float:
        return goodput(self.strategy, self.failures, self.interval)

    @property
    def shared(self) -> list[TierNeed]:
        """The tiers that are not the nodes' own."""
        return [need for need in self.tiers if need.tier.survives_node_loss]

    @property
    def requests_beside_steps(self) -> float:
        """The request rate of the saves and drains that go on while the GPUs step."""
        blocking = self.tiers[0] if self.strategy.staging is None else None
        return sum(need.write_request_rate for need in self.shared if need is not blocking)


def _at_rate(rate: float, job: JobSpec, job_gpus: int, saving: Saving, failures: Failures, goal: Goal) -> SaveNeed:
    needs, times = [], []
    for tier in saving.tiers:
        assert tier.job
        own_rate = job_gpus * goal.local_rate if goal.local_rate and not tier.survives_node_loss else rate
        need = TierNeed(tier, tier.job, own_rate, goal.restore_ratio * own_rate)
        needs.append(need)
        times.append(
            TierTimes(
                tier.name,
                need.write_time,
                need.restore_time + saving.restore_planning,
                tier.survives_node_loss,
                tier.every,
                saving.save_planning,
                tier.replicas,
                tier.copy_time,
            )
        )
    background = saving.background if saving.staging_time is not None else None
    strategy = as_configured(times, *((background.staging_time, background.slowdown) if background else (None, 0.0)))
    interval = job_interval(job, strategy, failures)
    assert interval
    return SaveNeed(needs, strategy, failures, interval)


def _why_not(best: SaveNeed, job: JobSpec, goal: Goal) -> str:
    strategy, failures = best.strategy, best.failures
    opening = f"no storage can give {format_share(goal.goodput)} goodput"
    if failures.node_loss_share and not (strategy.first.survives_node_loss or strategy.second):
        return f"{opening}: no tier survives the loss of a node; add a shared tier, or `replicas`"
    causes = [
        f"a failure every {format_time(failures.mttf)} and {format_time(failures.restart + strategy.first.restore)} "
        f"to restart lose {format_share(restarting(strategy, failures))}"
    ]
    fixes = ["shorten job.restart"]
    if job.interval:
        causes.append(f"each failure takes back about half of job.interval, which is {format_time(job.interval)}")
        fixes.append("remove job.interval")
    if strategy.blocked + strategy.slowed >= _NOTABLE_STOP:
        causes.append(
            f"each save takes {format_time(strategy.blocked + strategy.slowed)} that no shared storage shortens"
        )
        fixes.append("save in another way")
    return (
        f"{opening}: if it took no time at all, the job would get {format_share(best.goodput)}, since "
        f"{', and '.join(causes)}; ask for less goodput, or {', or '.join(fixes)}"
    )


def save_need(job: JobSpec, job_gpus: int, saving: Saving, goal: Goal) -> SaveNeed:
    failures = job.failures(job_gpus)
    if failures is None:
        raise Unreachable(
            "what saves need depends on how often the job fails; give job.mttf or job.failures_per_1000_node_days"
        )
    slow, fast = _SLOWEST, _FASTEST
    enough = _at_rate(fast, job, job_gpus, saving, failures, goal)
    if enough.goodput < goal.goodput:
        raise Unreachable(_why_not(enough, job, goal))
    for _ in range(_HALVINGS):
        rate = math.sqrt(slow * fast)
        tried = _at_rate(rate, job, job_gpus, saving, failures, goal)
        if tried.goodput >= goal.goodput + _ROUNDING:
            fast, enough = rate, tried
        else:
            slow = rate
    return enough


@dataclass(frozen=True)
class Need:
    """Of one pattern."""

    name: str
    job_gpus: int
    goal: Goal
    reads: ReadNeed | None
    saves: SaveNeed | None
    dataset_bytes: float
    is_on_folders: bool
    # What the plan takes for granted.
    assumptions: list[str]


def totals(needs: Sequence[Need]) -> dict[str, float]:
    """The patterns are taken to run side by side, on one storage."""
    reads = [need.reads for need in needs if need.reads]
    saves = [need.saves for need in needs if need.saves]
    tiers = [tier for save in saves for tier in save.shared]
    found = {}
    if reads:
        found["need.read_throughput"] = sum(read.rate for read in reads)
    if tiers:
        found["need.write_throughput"] = sum(tier.write_rate for tier in tiers)
        found["need.restore_throughput"] = sum(tier.restore_rate for tier in tiers)
    found["need.requests_per_second"] = max(
        sum(read.request_rate for read in reads) + sum(save.requests_beside_steps for save in saves),
        sum(tier.write_request_rate for tier in tiers),
        sum(tier.restore_request_rate for tier in tiers),
    )
    found["need.capacity"] = sum(need.dataset_bytes for need in needs) + sum(tier.capacity for tier in tiers)
    return found


def guarantee_for(job: JobSpec, job_gpus: int, workload: Workload, goal: Goal) -> Guarantee:
    found, loader, saving = Guarantee(), workload.loader, workload.saving
    if loader and loader.step_time:
        found.read_throughput = ReadNeed(loader, job_gpus, 1.0).demand
    if saving is None or not any(tier.job and tier.survives_node_loss for tier in saving.tiers):
        return found
    try:
        shared = save_need(job, job_gpus, saving, goal).shared
    except Unreachable as reason:
        found.problem = str(reason)
    else:
        found.write_throughput, found.goodput = sum(tier.write_rate for tier in shared), goal.goodput
    return found


def guarantee_text(guarantee: Guarantee, job_gpus: int) -> str:
    """Empty where there is nothing to say."""
    parts, sentences = [], []
    if guarantee.read_throughput:
        parts.append(f"at least {format_rate(guarantee.read_throughput)} of reads in all, to keep them fed")
    if guarantee.write_throughput and guarantee.goodput:
        goal = format_share(guarantee.goodput)
        parts.append(f"{format_rate(guarantee.write_throughput)} in all for saves and restores, for {goal} goodput")
    if parts:
        sentences.append(f"For {counted(job_gpus, 'GPU')}, the provider must guarantee {', and '.join(parts)}.")
    if guarantee.problem:
        sentences.append(f"There is no total to guarantee for saves: {guarantee.problem}.")
    return " ".join(sentences)
