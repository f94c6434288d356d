"""`too-short`: runs and epochs that are too short for a loader's figures to hold."""

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import NOTABLE, WARNING, Finding
from iobench.analysis.diagnosis.kinds import TooLittleWork, TooShort
from iobench.analysis.findings.too_short import FEWEST_STEPS, TOO_SHORT
from iobench.analysis.hooks import Turn, in_turn
from iobench.analysis.metrics.catalogue import COLD
from iobench.analysis.metrics.pace import LoaderPace
from iobench.base.units import counted, format_time
from iobench.patterns.training_read.analysis.mlperf import FEWEST_STEPS_AN_EPOCH
from iobench.results.workload import Loader

# Readers above this load have no time to spare, so restarts are not all that stalls the GPUs.
_NEARLY_FULL_LOAD = 0.9
# The share of the waiting that restarts must explain.
_MOST_OF_THE_WAITING = 0.5
# From this load on, readers queue for a full link.
_BUSY_READERS = 0.4
# A run should use up the prefetch queue at least this many times.
_FEWEST_QUEUES = 3
# Advice on a run's length: never fewer steps than this, and so many for each batch of the head start.
_ENOUGH_STEPS = 100
_STEPS_A_BATCH_IF_FLATTERED, _STEPS_A_BATCH = 50, 10
_HEADLINES = {"cold.gpu.utilization": "cold utilization", "gpu.utilization": "utilization", "mlperf.au": "AU"}


def _queue_length(loader: Loader) -> int:
    return loader.readers * max(1, loader.prefetch)


@in_turn(Turn.RESTARTS)
def short_epochs(case: Case) -> Finding | None:
    pace = case.pace
    if not (pace and case.starved) or pace.load() > _NEARLY_FULL_LOAD or pace.slowdown() > 1 + WARNING:
        return None
    refilling, steps = pace.refill_time / case.times.total, pace.loader.steps_per_epoch
    if refilling < _MOST_OF_THE_WAITING * case.waiting or steps >= FEWEST_STEPS_AN_EPOCH:
        return None
    return TooShort(
        "Epochs are so short that restarting the loader shows",
        f"An epoch has {counted(steps, 'step')}, and the waits for first batches took "
        f"{format_time(pace.refill_time)} in all.",
        "Use more shards, or `steps` or `duration`, which read on from one epoch into the next.",
        case.waiting,
        fixed_severity="info",
    )


def _in_a_long_run(case: Case, pace: LoaderPace, prefix: str, epochs: list[int] | None) -> dict[str, float]:
    """The metrics that a head start flatters, as they would be without one.

    The wait for the first batch is not counted, and the readers get ahead in it. That matters only if later requests
    would stall the GPUs, and never by more than counting that wait would.
    """
    run, metrics = case.run, case.metrics
    times, reads = run.step_times(epochs), run.total(case.feed_flows, epochs)
    if not (times.compute and reads.bytes):
        return {}
    slowdown, without_saves = pace.slowdown(reads), times.compute + times.waiting
    if epochs is None and pace.load(reads=reads) > _BUSY_READERS:
        # On a full link, latency understates the load while few readers ask. The time spent reading does not.
        slowdown = max(slowdown, float(pace.reading_seconds.sum()) * pace.demand / reads.bytes)
    lasting = min(times.compute * slowdown, without_saves + run.measurement.steps[0].warm_up)
    kept = times.total / (max(lasting, without_saves) + times.saving)
    found = {f"{prefix}gpu.utilization": metrics[f"{prefix}gpu.utilization"] * kept}
    found[f"{prefix}gpu.data_stall"] = metrics[f"{prefix}gpu.data_stall"] * kept + 1 - kept
    if prefix:
        return found
    if case.job:
        fed = times.compute / max(lasting, without_saves)
        costs = case.job.costs_if_scaled(fed).metrics
        found |= {name: value for name, value in costs.items() if name != "job.goodput"}
    if "mlperf.au" in metrics:
        # AU leaves out the first wait of every epoch, so each gives a head start.
        found["mlperf.au"] = min(metrics["mlperf.au"], times.compute / lasting)
    return found


@in_turn(Turn.TOO_SHORT)
def head_start(case: Case) -> Finding | None:
    pace, metrics = case.pace, case.metrics
    if pace is None:
        return None
    worst = _in_a_long_run(case, pace, "", None)
    if "cold.gpu.utilization" in metrics:
        worst |= _in_a_long_run(case, pace, COLD, [0] if "warm.read.bytes" in metrics else None)
    gaps = {name: metrics[name] - worst[name] for name in _HEADLINES if name in worst}
    if max(gaps.values(), default=0.0) < NOTABLE:
        return None
    name = max(gaps, key=gaps.__getitem__)
    ahead, waited = pace.loader.batches_ahead, format_time(case.run.measurement.steps[0].warm_up)
    if name == "mlperf.au":
        steps, wait = pace.loader.steps_per_epoch, f"The wait for each epoch's first batch ({waited} in the first)"
        advice = f"Use enough data for {max(FEWEST_STEPS_AN_EPOCH, 2 * steps):,} steps an epoch"
    else:
        steps, wait = case.times.steps, f"The {waited} wait for the first batch"
        enough = max(_ENOUGH_STEPS, 2 * steps, _STEPS_A_BATCH_IF_FLATTERED * ahead)
        advice = f"Run at least {enough:,} steps (more data, `steps` or `duration`)"
    if ahead > _queue_length(pace.loader) and not pace.loader.library:
        advice += ", or lower `request_size`"
    return TooLittleWork(
        "The run is so short that its start flatters it",
        f"{wait} is not counted, and up to {min(ahead, steps):,} of {steps:,} batches arrive in it. Modelled from the "
        f"readers' pace, a long run's {_HEADLINES[name]} would be about {worst[name]:.0%}, not {metrics[name]:.0%}.",
        f"{advice}.",
        fixed_severity="warning" if gaps[name] >= WARNING or case.times.steps < FEWEST_STEPS else "info",
        worst_case=worst,
    )


@in_turn(Turn.TOO_SHORT)
def few_steps(case: Case) -> Finding | None:
    if case.pace is None or case.has_named(TooLittleWork):
        return None
    loader, steps = case.pace.loader, case.times.steps
    if steps >= max(FEWEST_STEPS, _FEWEST_QUEUES * _queue_length(loader)):
        return None
    enough = max(_ENOUGH_STEPS, _STEPS_A_BATCH * loader.batches_ahead)
    return TooLittleWork(
        TOO_SHORT,
        f"It had {counted(steps, 'step')}, and up to {min(loader.batches_ahead, steps):,} batches can be fetched "
        "before the first, which flatters utilization.",
        f"Run at least {enough:,} steps: more shards, `steps` or `duration`.",
        fixed_severity="warning" if steps < FEWEST_STEPS else "info",
    )
