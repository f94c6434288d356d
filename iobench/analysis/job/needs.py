"""The least that storage must give a job to meet a goal. It follows from the job, and from no measurement."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from iobench.analysis.checks import Requirement
from iobench.analysis.job.facts import JobFacts, JobLoad, JobTier, Unknown
from iobench.analysis.job.goodput import Failures, Strategy, restarting
from iobench.analysis.job.guarantees import side_by_side
from iobench.analysis.job.read_need import ReadNeed, read_need
from iobench.analysis.job.saves import SaveTimes
from iobench.analysis.job.spec import Goal, JobSpec
from iobench.analysis.job.time_breakdown import job_interval, save_shares
from iobench.base.units import format_goal, format_share, format_time
from iobench.results.costs import Guarantee

USUAL_UTILIZATION, USUAL_GOODPUT = 0.95, 0.94
# In bytes a second. No job needs less than the first, and no storage gives the second.
_SLOWEST, _FASTEST = 1.0, 1e18
# Enough to find a rate between those to twelve digits.
_HALVINGS = 48
# So that a run at just that rate meets the goal, however its times are rounded.
_ROUNDING = 1e-9
# How much of a library's work overlaps its transfers depends on the rate, and the rate on that. Rounds settle it.
_MOST_ROUNDS, _CLOSE_ENOUGH = 4, 1e-5
# In seconds. A shorter stop is not worth naming as a cause.
_NOTABLE_STOP = 0.01


class TierNeed(NamedTuple):
    of: JobTier
    # Over all the job's GPUs.
    write_rate: float
    restore_rate: float
    # The seconds that a library's own work adds to a save, and to a restore.
    added: tuple[float, float]

    @property
    def write_time(self) -> float:
        return self.added[0] + self.of.job.save.bytes / self.write_rate

    @property
    def restore_time(self) -> float:
        return self.added[1] + self.of.job.restore.bytes / self.restore_rate

    @property
    def write_request_rate(self) -> float:
        return self.write_rate * self.of.job.save.requests / self.of.job.save.bytes

    @property
    def restore_request_rate(self) -> float:
        return self.restore_rate * self.of.job.restore.requests / self.of.job.restore.bytes

    @property
    def is_shared(self) -> bool:
        return self.of.tier.survives_node_loss


@dataclass(frozen=True)
class SaveNeed:
    tiers: list[TierNeed]
    strategy: Strategy
    failures: Failures
    interval: float
    goodput: float
    # That of a shared tier's writes.
    rate: float

    @property
    def shared(self) -> list[TierNeed]:
        """The tiers that are not the nodes' own."""
        return [need for need in self.tiers if need.is_shared]

    @property
    def requests_beside_steps(self) -> float:
        """The request rate of the saves and drains that go on while the GPUs step."""
        blocking = self.tiers[0] if self.strategy.staging is None else None
        return sum(need.write_request_rate for need in self.shared if need is not blocking)


def _at_rate(rate: float, facts: JobFacts, goal: Goal, added: Sequence[tuple[float, float]]) -> SaveNeed:
    assert facts.saves and facts.failures
    needs = []
    for one, seconds in zip(facts.saves.tiers, added, strict=True):
        own_rate = facts.gpus * goal.local_rate if goal.local_rate and not one.tier.survives_node_loss else rate
        needs.append(TierNeed(one, own_rate, goal.restore_ratio * own_rate, seconds))
    strategy = SaveTimes.of(facts.saves, [(need.write_time, need.restore_time) for need in needs]).configured
    interval = job_interval(facts, strategy)
    assert interval
    return SaveNeed(needs, strategy, facts.failures, interval, save_shares(facts, strategy, interval).kept, rate)


def _why_not(best: SaveNeed, job: JobSpec, goal: float) -> str:
    strategy, failures = best.strategy, best.failures
    opening = f"no storage can give {format_goal(goal)} goodput"
    if failures.node_loss_share and not (strategy.first.survives_node_loss or strategy.second):
        return f"{opening}, since no tier survives the loss of a node. Add a shared tier, or `replicas`"
    causes = [
        f"A failure every {format_time(failures.mttf)}, with {format_time(failures.restart + strategy.first.restore)} "
        f"to restart, loses {format_share(restarting(strategy, failures))}"
    ]
    fixes = ["shorten job.restart"]
    if job.interval:
        causes.append(f"Each failure takes back about half of job.interval, which is {format_time(job.interval)}")
        fixes.append("remove job.interval")
    if strategy.blocked + strategy.slowed >= _NOTABLE_STOP:
        causes.append(
            f"Each save takes {format_time(strategy.blocked + strategy.slowed)} that no shared storage shortens"
        )
        fixes.append("save in another way")
    at_best = f"If the storage took no time at all, the job would get {format_goal(best.goodput)}"
    return ". ".join([opening, at_best, *causes, f"Ask for less goodput, or {', or '.join(fixes)}"])


def _least(facts: JobFacts, goal: Goal, goodput: float, added: Sequence[tuple[float, float]]) -> SaveNeed:
    slow, fast = _SLOWEST, _FASTEST
    enough = _at_rate(fast, facts, goal, added)
    for _ in range(_HALVINGS):
        rate = math.sqrt(slow * fast)
        tried = _at_rate(rate, facts, goal, added)
        if tried.goodput >= goodput + _ROUNDING:
            fast, enough = rate, tried
        else:
            slow = rate
    return enough


def save_need(facts: JobFacts, goal: Goal, goodput: float) -> SaveNeed:
    assert facts.saves
    if facts.failures is None:
        raise Unknown(
            "what saves need depends on how often the job fails. Give job.mttf or job.failures_per_1000_node_days"
        )
    tiers = facts.saves.tiers
    best = _at_rate(_FASTEST, facts, goal, [(one.job.save.own_time, one.job.restore.own_time) for one in tiers])
    if best.goodput < goodput + _ROUNDING:
        raise Unknown(_why_not(best, facts.spec, goodput))
    need = _least(facts, goal, goodput, [(0.0, 0.0)] * len(tiers))
    for _ in range(_MOST_ROUNDS):
        added = [tier.of.added_by_library(tier.write_rate, tier.restore_rate) for tier in need.tiers]
        if (with_those := _at_rate(need.rate, facts, goal, added)).goodput >= goodput - _CLOSE_ENOUGH:
            return with_those
        need = _least(facts, goal, goodput, added)
    return need


def load_rate(load: JobLoad, seconds: float | None) -> float:
    if seconds is None:
        raise Unknown("what a load needs depends on how long it may take. Give job.goal.load_time, or --load-time")
    if seconds <= load.start_time + load.own_time:
        own = format_time(load.start_time + load.own_time)
        raise Unknown(
            f"no storage can give a load in {format_time(seconds)}. The library's own work takes {own}. Allow more, or "
            "raise gpus_per_replica"
        )
    return load.bytes / (seconds - load.start_time)


@dataclass
class Need:
    """Of one pattern."""

    facts: JobFacts
    # With both shares.
    goal: Goal
    reads: ReadNeed | None = None
    saves: SaveNeed | None = None
    # Over all the job's GPUs, at a cold start.
    load_rate: float | None = None
    # Why one of those is not known.
    problem: str | None = None

    @property
    def shared_tiers(self) -> list[JobTier]:
        return [one for one in self.facts.saves.tiers if one.tier.survives_node_loss] if self.facts.saves else []

    @property
    def guarantee(self) -> Guarantee:
        found = Guarantee(problem=self.problem, dataset_bytes=self.facts.dataset_bytes)
        # An old save goes only once the new one is whole.
        found.saved_bytes = sum((one.keep + 1) * one.job.save.bytes for one in self.shared_tiers)
        if self.reads:
            found.read_throughput, found.read_requests = self.reads.rate, self.reads.request_rate
            found.utilization = self.goal.utilization
        if self.load_rate and (load := self.facts.load):
            found.read_throughput = self.load_rate
            found.read_requests = self.load_rate / load.request_size if load.request_size else 0.0
        if self.saves and (shared := self.saves.shared):
            found.write_throughput = sum(tier.write_rate for tier in shared)
            found.restore_throughput = sum(tier.restore_rate for tier in shared)
            found.write_requests = sum(tier.write_request_rate for tier in shared)
            found.restore_requests = sum(tier.restore_request_rate for tier in shared)
            found.requests_beside_steps, found.goodput = self.saves.requests_beside_steps, self.goal.goodput
        return found


def need_of(facts: JobFacts, requirements: Sequence[Requirement]) -> Need:
    """A goal that the job does not give is the limit of a clause, or else the usual one."""
    floors = {one.name: one.limit for one in requirements if one.relation.startswith(">") and one.limit}
    given = facts.spec.goal or Goal()
    utilization = given.utilization or floors.get("gpu.utilization", USUAL_UTILIZATION)
    goodput = given.goodput or floors.get("job.goodput", USUAL_GOODPUT)
    need, problems = Need(facts, given.model_copy(update={"utilization": utilization, "goodput": goodput})), []
    try:
        need.reads = read_need(facts.loader, facts.gpus, utilization) if facts.loader else None
    except Unknown as reason:
        problems.append(str(reason))
    try:
        need.saves = save_need(facts, given, goodput) if facts.saves else None
    except Unknown as reason:
        problems.append(str(reason))
    if load := facts.load:
        clauses = (one.limit for one in requirements if one.name in load.metrics and one.relation.startswith("<"))
        need.goal = need.goal.model_copy(update={"load_time": given.load_time or min(clauses, default=None)})
        try:
            need.load_rate = load_rate(load, need.goal.load_time)
        except Unknown as reason:
            problems.append(str(reason))
    need.problem = ". Also, ".join(problems) or None
    return need


class NamedNeed(NamedTuple):
    """As `iobench needs` shows it."""

    name: str
    need: Need
    is_on_folders: bool
    # What the pattern's plan takes for granted.
    assumptions: list[str]


def totals(needs: Sequence[NamedNeed]) -> dict[str, float]:
    return side_by_side([one.need.guarantee for one in needs]).metrics
