"""How long each tier's saves and restores took, and how long the job's would take."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

from iobench.analysis.job.facts import Background, JobFacts, JobSaves, JobTier, Transfer
from iobench.analysis.job.goodput import Strategy, TierTimes, as_configured
from iobench.results.code import CODE_IS_READY
from iobench.results.measured.measurement import Role, Span
from iobench.results.storage_model import ProbedStorage, probe_of
from iobench.results.workload import Tier

# A trial filled its link if the link's limit accounts for this share of the time of its transfers.
_MOST_OF_THE_TIME = 0.7
# Sizes that differ by less than this share differ by rounding.
_SAME = 1e-3


class TierFigures(NamedTuple):
    """Means over saves, each to the slowest GPU. None where none ran to its end."""

    # From the request to save until the commit.
    durable_time: float | None
    # The save or drain alone.
    write_time: float | None
    restore_time: float | None


def tier_figures(tier: Tier, spans: Sequence[Span]) -> TierFigures:
    whole = [span for span in spans if span.whole]
    asked = {span.number: span.start for span in whole if span.role is Role.BLOCKED}
    own = [span for span in whole if span.place == tier.name]
    writes = [span for span in own if span.role in (Role.SAVE, Role.DRAIN) and span.number in asked]
    restore_time = next((span.seconds for span in own if span.role is Role.RESTORE), None)
    if not writes:
        return TierFigures(None, None, restore_time)
    durable_time = fmean(span.end - asked[span.number] for span in writes)
    return TierFigures(durable_time, fmean(span.seconds for span in writes), restore_time)


def time_between_saves(spans: Sequence[Span]) -> float | None:
    """The run's own mean, from the end of one stop until the next. With only one, it is from the start."""
    stops = [span for span in spans if span.whole and span.role is Role.BLOCKED]
    if not stops:
        return None
    if len(stops) == 1:
        return stops[0].start - next((span.end for span in spans if span.name == CODE_IS_READY), 0.0)
    return fmean(later.start - earlier.end for earlier, later in pairwise(stops))


def _in_index(tier: Tier, spans: Sequence[Span], *roles: Role) -> float:
    """The mean seconds that a tier's spans in these roles spent on their index."""
    own = [span for span in spans if span.whole and span.place == tier.name]
    numbers = {span.number for span in own if span.role in roles}
    seconds = sum(span.seconds for span in own if span.role is Role.INDEX and span.number in numbers)
    return seconds / len(numbers) if numbers else 0.0


def _grown(seconds: float, in_index: float, trial: Transfer, job: Transfer, byte_growth: float) -> float:
    """The job's time without its planning. A library's work and the storage's each grow in their own way."""
    rest = seconds - in_index
    own = min(rest, trial.own_time)
    own_in_job = own * job.own_time / trial.own_time if own else 0.0
    return max(0.0, in_index - trial.planning) + own_in_job + (rest - own) * byte_growth


@dataclass(frozen=True)
class SaveTimes:
    """How long the job's saves and restores take on some storage."""

    tiers: list[TierTimes]
    # None where only the time of a blocking save is known.
    background: Background | None = None
    is_in_background: bool = False
    # True if the run's own saves were the job's, so that no time is modelled.
    is_as_measured: bool = False

    @classmethod
    def of(cls, saves: JobSaves, seconds: Sequence[tuple[float, float]], is_as_measured: bool = False) -> "SaveTimes":
        """`seconds` has a write and a restore for each tier, without the planning. A restore of 0 is not known."""
        tiers = [
            TierTimes(
                one.tier.name,
                write,
                restore and restore + one.job.restore.planning,
                one.tier.survives_node_loss,
                one.tier.every,
                one.job.save.planning,
                one.tier.replicas,
                one.copy_time,
            )
            for one, (write, restore) in zip(saves.tiers, seconds, strict=False)
        ]
        return cls(tiers, saves.background, saves.is_in_background, is_as_measured)

    def costs(self, in_background: bool) -> tuple[float | None, float]:
        """The staging and the slowdown, as a Strategy takes them."""
        return self.background if in_background and self.background else (None, 0.0)

    @property
    def configured(self) -> Strategy:
        return as_configured(self.tiers, *self.costs(self.is_in_background))


class Timed(NamedTuple):
    """A tier's save or restore, as the job would have it on storage that grows with it."""

    place: str
    operation: str
    job: Transfer
    seconds: float
    # The part of those that no bandwidth shortens.
    fixed: float

    def on(self, bandwidth: float) -> float:
        """The seconds, if the whole job gets no more than this."""
        return max(self.seconds, self.fixed + self.job.bytes / bandwidth)


class MeasuredSaves:
    """From a trial's saves to the job's."""

    def __init__(self, facts: JobFacts, spans: Sequence[Span], gpus: int, probed: Sequence[ProbedStorage]) -> None:
        assert facts.saves
        self._saves, self._spans, self._probed, self._job_growth = facts.saves, spans, probed, facts.gpus / gpus
        # For each tier that a save reached: the write, and the restore if there was one.
        self.timed: list[tuple[Timed, Timed | None]] = []
        for one in facts.saves.tiers:
            _, write_time, restore_time = tier_figures(one.tier, spans)
            if write_time is None:
                break
            write = self._timed(one, "write", write_time, Role.SAVE, Role.DRAIN)
            self.timed.append((write, self._timed(one, "read", restore_time, Role.RESTORE) if restore_time else None))

    def _timed(self, one: JobTier, operation: str, seconds: float, *roles: Role) -> Timed:
        trial, job = (both.save if operation == "write" else both.restore for both in (one.trial, one.job))
        in_index = _in_index(one.tier, self._spans, *roles)
        of_the_link, of_one_gpu = job.bytes / trial.bytes / self._job_growth, job.most_bytes / trial.most_bytes
        probe = probe_of(self._probed, one.tier.name, operation)
        limit = probe.model.bandwidth if probe and probe.is_full else None
        filled_the_link = limit and trial.bytes / limit >= _MOST_OF_THE_TIME * (seconds - in_index - trial.own_time)
        # Uneven shards take as long as the largest, unless their GPUs only waited for the link that they share.
        growth = of_the_link if filled_the_link and not self._saves.is_gathered else max(of_the_link, of_one_gpu)
        # Work that overlapped the transfers added less than its own time.
        own_time = min(trial.own_time, max(0.0, seconds - in_index - trial.bytes / limit)) if limit else trial.own_time
        exposed = own_time / trial.own_time if trial.own_time else 0.0
        trial, job = trial._replace(own_time=own_time), job._replace(own_time=exposed * job.own_time)
        in_job, fixed = (_grown(seconds, in_index, trial, job, by) for by in (growth, 0.0))
        return Timed(one.tier.name, operation, job, in_job, fixed)

    @property
    def is_whole(self) -> bool:
        """Whether the trial's GPUs saved just what as many of the job's would."""
        (save, restore), (own_save, own_restore) = self._saves.tiers[0].job, self._saves.tiers[0].trial
        pairs = ((save.most_bytes, own_save.most_bytes), (save.planning, own_save.planning))
        return all(math.isclose(*pair, rel_tol=_SAME) for pair in (*pairs, (restore.planning, own_restore.planning)))

    def times(self, seconds_of: Callable[[Timed], float] = attrgetter("seconds")) -> SaveTimes:
        seconds = [(seconds_of(write), seconds_of(restore) if restore else 0.0) for write, restore in self.timed]
        return SaveTimes.of(self._saves, seconds, self.is_whole)
