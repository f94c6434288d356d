"""A trial's figures in the job model: the job's time, MFU and money, if the storage grows with it and if not."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from iobench.analysis.job.facts import UNLISTED, JobFacts, Unknown, UnknownLoader
from iobench.analysis.job.goodput import Strategy
from iobench.analysis.job.saves import MeasuredSaves, SaveTimes, Timed, time_between_saves
from iobench.analysis.job.time_breakdown import SaveShares, job_interval, save_shares, time_breakdown
from iobench.analysis.job.trial import Trial
from iobench.results.costs import JobCosts, TimeBreakdown
from iobench.results.storage_model import ProbedStorage, probe_of

# A rate that is no limit of the storage still answers for the job, if it would cost less than this share more time.
_NO_LOSS = 0.005


class JobStall(NamedTuple):
    """The shares of the job's time, where it saves otherwise than the run did."""

    interval: float
    stalls: float
    saves: float
    # The part of those in which a save waits for earlier ones to end.
    backlog: float


@dataclass(frozen=True)
class JobModel:
    facts: JobFacts
    trial: Trial
    # In place of the trial's.
    given_saves: SaveTimes | None = None
    # What the run itself found for the same job, where its loader cannot be simulated again.
    stored: JobCosts | None = None

    @cached_property
    def measured_saves(self) -> MeasuredSaves | None:
        trial = self.trial
        found = MeasuredSaves(self.facts, trial.spans, trial.gpus, trial.probed) if self.facts.saves else None
        return found if found and found.timed else None

    @cached_property
    def saves(self) -> SaveTimes | None:
        return self.given_saves or (self.measured_saves.times() if self.measured_saves else None)

    @cached_property
    def interval(self) -> float | None:
        """The job's own time between saves, if it saves and has one."""
        return job_interval(self.facts, self.saves.configured) if self.saves else None

    @property
    def saves_as_the_run(self) -> bool:
        """Whether the run's own shares of time are the job's."""
        return self.saves is None or (self.interval is None and self.saves.is_as_measured)

    def _interval(self, strategy: Strategy, slowdown: float = 1.0) -> float:
        """Without one of its own, the job saves after as many steps as the run, which take so much longer."""
        return job_interval(self.facts, strategy) or slowdown * (time_between_saves(self.trial.spans) or 0.0)

    def _shares(self, strategy: Strategy, slowdown: float = 1.0) -> SaveShares:
        return save_shares(self.facts, strategy, self._interval(strategy, slowdown))

    @cached_property
    def scaled(self) -> TimeBreakdown:
        if self.saves is None:
            return time_breakdown(self.trial.fed, None)
        as_measured = SaveShares(1 - self.trial.saving, self.trial.saving)
        return time_breakdown(
            self.trial.fed, as_measured if self.saves_as_the_run else self._shares(self.saves.configured)
        )

    @property
    def stall(self) -> JobStall | None:
        if self.saves is None or self.saves_as_the_run:
            return None
        strategy, scaled = self.saves.configured, self.scaled
        interval = self._interval(strategy)
        waited, lost = max(0.0, strategy.shortest_interval - interval), strategy.period(interval) - interval
        return JobStall(interval, scaled.stalls, scaled.saves, scaled.saves * waited / lost if waited else 0.0)

    @property
    def is_larger(self) -> bool:
        return self.facts.gpus > self.trial.gpus

    def _probe(self, place: str, operation: str) -> ProbedStorage:
        if (probe := probe_of(self.trial.probed, place, operation)) is None:
            raise Unknown(f"no probe measured the limit of {operation}s{self._on(place)}")
        return probe

    @staticmethod
    def _on(place: str) -> str:
        return "" if place == "target" else f" on {place}"

    def _check_reached(self, probe: ProbedStorage, slowdown: float) -> None:
        if not probe.is_full and slowdown > 1 + _NO_LOSS:
            raise Unknown(f"a probe reached no limit of {probe.operation}s{self._on(probe.place)}")

    def _fed_if_unscaled(self) -> float | None:
        fed, loader = self.trial.fed, self.facts.loader
        if fed is None or "target" in self.trial.local_places:
            return fed
        if self.stored and self.stored.unscaled:
            return self.stored.unscaled.fed
        if self.stored and self.stored.why_not_unscaled:
            raise Unknown(self.stored.why_not_unscaled)
        if loader is None:
            raise Unknown("this pattern's steps cannot be simulated")
        if isinstance(loader, UnknownLoader) and loader != UNLISTED:
            raise Unknown(loader.why)
        if self.trial.maps_files:
            raise Unknown("page faults cannot be simulated. Run more GPUs, or set target.client to native")
        probe, gpus = self._probe("target", "read"), self.facts.gpus
        storage = probe.model
        if probe.is_full:
            return min(fed, loader.pace(storage, gpus).fed)
        unlimited = loader.pace(replace(storage, bandwidth=None), gpus).fed
        if probe.unqueued_gpus < gpus:
            self._check_reached(probe, unlimited / loader.pace(storage, gpus).fed)
        return min(fed, unlimited)

    def _seconds_if_unscaled(self, timed: Timed) -> float:
        if timed.place in self.trial.local_places or (self.facts.saves and self.facts.saves.is_gathered):
            return timed.seconds
        probe = self._probe(timed.place, timed.operation)
        if not probe.is_full and probe.unqueued_gpus >= self.facts.gpus:
            return timed.seconds
        assert probe.model.bandwidth
        seconds = timed.on(probe.model.bandwidth)
        self._check_reached(probe, seconds / timed.seconds)
        return seconds

    def unscaled(self) -> TimeBreakdown:
        """On the storage as it is. Raises Unknown unless the probes have shown what that gives the job."""
        fed = self._fed_if_unscaled()
        if self.measured_saves is None:
            return time_breakdown(fed, None)
        times = self.measured_saves.times(self._seconds_if_unscaled)
        if (times, fed) == (self.saves, self.trial.fed):
            return self.scaled
        slowdown = self.trial.fed / fed if self.trial.fed and fed else 1.0
        return time_breakdown(fed, self._shares(times.configured, slowdown))

    def costs_if_scaled(self, fed: float | None) -> JobCosts:
        facts = self.facts
        return JobCosts(
            job_gpus=facts.gpus,
            trial_gpus=self.trial.gpus,
            currency=facts.spec.currency,
            cost_per_day=facts.cost_per_day,
            ideal_mfu=facts.spec.ideal_mfu(facts.gpus, self.trial.step_time),
            scaled=time_breakdown(fed, SaveShares.of(self.scaled)),
            unscaled=None,
        )

    def costs(self) -> JobCosts:
        costs = self.costs_if_scaled(self.trial.fed)
        if self.is_larger:
            try:
                costs.unscaled = self.unscaled()
            except Unknown as reason:
                costs.why_not_unscaled = str(reason)
        return costs
