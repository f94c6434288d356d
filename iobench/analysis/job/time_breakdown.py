"""The job model: from how well the GPUs are fed and how long saves take, to where the job's time goes."""

from typing import NamedTuple

from iobench.analysis.job.facts import JobFacts
from iobench.analysis.job.goodput import Strategy, best_interval, goodput, restarting
from iobench.results.costs import TimeBreakdown


class SaveShares(NamedTuple):
    """Shares of the job's time, whatever its steps wait for."""

    kept: float
    saves: float
    # None without a failure rate.
    restarts: float | None = None

    @classmethod
    def of(cls, breakdown: TimeBreakdown) -> "SaveShares | None":
        return None if breakdown.kept is None else cls(breakdown.kept, breakdown.saves, breakdown.restarts)


def job_interval(facts: JobFacts, strategy: Strategy) -> float | None:
    """None where the job says nothing of how often it saves."""
    failures = facts.failures
    return facts.spec.interval or (best_interval(strategy, failures) if failures else None)


def save_shares(facts: JobFacts, strategy: Strategy, interval: float) -> SaveShares:
    period, failures = strategy.period(interval), facts.failures
    saving = 1 - interval / period if period else 0.0
    if failures is None:
        return SaveShares(1 - saving, saving)
    kept, restarts = goodput(strategy, failures, interval), restarting(strategy, failures)
    # The first period after a restart waits for no earlier save, so frequent failures leave less for saves.
    return SaveShares(kept, max(0.0, min((1 - restarts) * saving, 1 - restarts - kept)), restarts)


def time_breakdown(fed: float | None, shares: SaveShares | None) -> TimeBreakdown:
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
