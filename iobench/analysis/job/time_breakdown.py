"""Where the job's time goes: into stalls, saves, lost work and restarts."""

from typing import NamedTuple

from iobench.analysis.job.goodput import Failures, Strategy, best_interval, goodput, restarting
from iobench.analysis.job.sample import JobSample
from iobench.analysis.job.spec import JobSpec
from iobench.results.costs import TimeBreakdown


class SaveShares(NamedTuple):
    """Shares of the job's time, whatever its steps wait for."""

    kept: float
    saves: float
    # None without a failure rate.
    restarts: float | None = None

    @classmethod
    def of(cls, time_breakdown: TimeBreakdown) -> "SaveShares | None":
        return (
            None
            if time_breakdown.kept is None
            else cls(time_breakdown.kept, time_breakdown.saves, time_breakdown.restarts)
        )


def time_breakdown_of(fed: float | None, shares: SaveShares | None) -> TimeBreakdown:
    computing = 1.0 if fed is None else fed
    kept, saves, restarts = shares or SaveShares(1.0, 0.0)
    running = 1 - (restarts or 0.0)
    stepping = running - saves
    return TimeBreakdown(
        fed=fed,
        kept=kept if shares else None,
        utilization=computing * stepping / running if running else 0.0,
        stalls=(1 - computing) * stepping,
        saves=saves,
        lost_work=None if restarts is None else computing * max(0.0, stepping - kept),
        restarts=restarts,
    )


def job_interval(job: JobSpec, strategy: Strategy, failures: Failures | None) -> float | None:
    return job.interval or (best_interval(strategy, failures) if failures else None)


def _save_shares(strategy: Strategy, failures: Failures | None, interval: float) -> SaveShares:
    period = strategy.period(interval)
    saving = 1 - interval / period if period else 0.0
    if failures is None:
        return SaveShares(1 - saving, saving)
    kept, restarts = goodput(strategy, failures, interval), restarting(strategy, failures)
    # The first period after a restart waits for no earlier save, so frequent failures leave less for saves.
    return SaveShares(kept, min((1 - restarts) * saving, 1 - restarts - kept), restarts)


def scaled_time_breakdown(job: JobSpec, sample: JobSample) -> TimeBreakdown:
    if not sample.saves.tiers:
        return time_breakdown_of(sample.fed, None)
    strategy, failures = sample.saves.configured, job.failures(sample.job_gpus)
    if interval := job_interval(job, strategy, failures):
        return time_breakdown_of(sample.fed, _save_shares(strategy, failures, interval))
    return time_breakdown_of(sample.fed, SaveShares(1 - sample.saving, sample.saving))


def unscaled_time_breakdown(job: JobSpec, sample: JobSample) -> TimeBreakdown | None:
    """If the storage gives the job no more in all than it gave the run. None unless the job is larger."""
    if sample.job_gpus <= sample.gpus:
        return None
    slowdown = sample.job_gpus / sample.gpus if sample.fed is not None and sample.shares_storage else 1.0
    fed = None if sample.fed is None else sample.fed / slowdown
    if not sample.unscaled_saves.tiers:
        return time_breakdown_of(fed, None)
    strategy, failures = sample.unscaled_saves.configured, job.failures(sample.job_gpus)
    interval = job_interval(job, strategy, failures) or slowdown * (sample.interval or 0.0)
    return time_breakdown_of(fed, _save_shares(strategy, failures, interval))
