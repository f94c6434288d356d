"""The ways in which a job could use its tiers, ranked by their modelled goodput."""

from iobench.analysis.job.facts import JobFacts
from iobench.analysis.job.goodput import Failures, Strategy, best_interval, choices, goodput
from iobench.analysis.job.saves import SaveTimes
from iobench.analysis.job.time_breakdown import save_shares, time_breakdown
from iobench.results.parts import CurvePoint, Design, Goodput, TierChoice

# The curve reaches this many powers of ten either side of the best interval.
_CURVE_POINTS, _CURVE_DECADES = 61, 1.5


def _choice(strategy: Strategy, failures: Failures, interval: float | None = None) -> TierChoice:
    best = best_interval(strategy, failures)
    interval = interval or best
    first, second = strategy.first, strategy.second
    replicas = second.replicas if second else 0
    drained = None if replicas else second
    return TierChoice(
        tiers=[tier.name for tier in (first, drained) if tier],
        goodput=goodput(strategy, failures, interval),
        interval=interval,
        best_interval=best,
        best_goodput=goodput(strategy, failures, best),
        blocked_time=strategy.blocked,
        drain_every=drained.every if drained else None,
        drain_interval=drained.every * strategy.period(interval) if drained else None,
        survives_node_loss=bool(first.survives_node_loss or second or not failures.node_loss_share),
        replicas=replicas,
    )


def _measured(strategy: Strategy, saves: SaveTimes) -> list[str]:
    """Only a blocking save that the run itself made, at the job's size, has times that need no model."""
    first, second = strategy.first, strategy.second
    is_the_runs = first is saves.tiers[0] and strategy.staging is None and not saves.is_in_background
    if not (is_the_runs and saves.is_as_measured):
        return []
    is_safe_as_in_the_run = first.survives_node_loss if second is None else not second.replicas
    return ["blocked_time", "safe_time"] if is_safe_as_in_the_run else ["blocked_time"]


def _design(strategy: Strategy, saves: SaveTimes, failures: Failures, facts: JobFacts, fed: float | None) -> Design:
    choice, first, second = _choice(strategy, failures), strategy.first, strategy.second
    safe_time = strategy.blocked + strategy.in_background + (second.write if second else 0.0)
    lost = time_breakdown(fed, save_shares(facts, strategy, choice.interval)).lost
    return Design(
        **choice.model_dump(),
        in_background=strategy.staging is not None,
        safe_time=safe_time if first.survives_node_loss or second else None,
        restart_time=failures.restart + (second or first).restore,
        lost_cost_per_day=None if facts.cost_per_day is None else facts.cost_per_day * lost,
        measured=_measured(strategy, saves),
    )


def compare_designs(facts: JobFacts, saves: SaveTimes, fed: float | None) -> Goodput:
    failures = facts.failures
    assert failures
    modes = (False, True) if saves.background else (False,)
    designs = [
        _design(strategy, saves, failures, facts, fed)
        for in_background in modes
        for strategy in choices(saves.tiers, *saves.costs(in_background), failures)
    ]
    designs.sort(key=lambda design: -design.goodput)
    ranked = [
        TierChoice(**design.model_dump(include=set(TierChoice.model_fields)))
        for design in designs
        if design.in_background == saves.is_in_background
    ]
    strategy = saves.configured
    configured = _choice(strategy, failures, facts.spec.interval)
    powers = (_CURVE_DECADES * (2 * point / (_CURVE_POINTS - 1) - 1) for point in range(_CURVE_POINTS))
    intervals = [configured.best_interval * 10**power for power in powers]
    return Goodput(
        **configured.model_dump(),
        mttf=failures.mttf,
        restart=failures.restart,
        node_loss_share=failures.node_loss_share,
        curve=[CurvePoint(interval=one, goodput=goodput(strategy, failures, one)) for one in intervals],
        choices=ranked,
        recommended=ranked[0],
        designs=[design for design in designs if design.survives_node_loss] or designs,
    )
