"""Runs and epochs that are too short for their figures to hold."""

from iobench.analysis.findings.case import NOTABLE, WARNING, Case, Finding
from iobench.analysis.metrics import refill_time, step_times
from iobench.core.units import counted, format_time

_FEWEST_STEPS, _FEWEST_REQUESTS = 10, 10
_LONG_EPOCH = 500
_BUSY_READERS = 0.4
_HEADLINES = {"cold.gpu.utilization": "cold utilization", "gpu.utilization": "utilization", "mlperf.au": "AU"}


def short_epochs(case: Case) -> Finding | None:
    if not (case.has_loader and case.starved) or case.reader_load() > 0.9 or case.slowdown() > 1 + WARNING:
        return None
    refill = refill_time(case.run) / case.times.total
    if refill < 0.5 * case.waiting or case.facts["steps_per_epoch"] >= _LONG_EPOCH:
        return None
    return Finding(
        "too-short",
        "Epochs are so short that restarting the loader shows",
        f"An epoch has {counted(case.facts['steps_per_epoch'], 'step')}, and the waits for first batches took "
        f"{format_time(refill_time(case.run))} in all.",
        "Use more shards, or `steps` or `duration`, which read on from one epoch into the next.",
        waiting=case.waiting,
        fixed_severity="info",
    )


def _in_a_long_run(case: Case, stage: str, epochs: list[int] | None) -> dict[str, float]:
    """The metrics that a head start flatters, as they would be without one.

    The wait for the first batch is not counted, and the readers get ahead in it. That matters only if later requests
    would stall the GPUs, and never by more than counting that wait would.
    """
    times, reads = step_times(case.run, epochs), case.run.total(case.read_channels, epochs)
    if not (times.compute and reads.bytes):
        return {}
    slowdown, fed = case.slowdown(reads), times.compute + times.waiting
    if epochs is None and case.reader_load(reads=reads) > _BUSY_READERS:
        # On a full link, latency understates the load while few readers ask. The time spent reading does not.
        slowdown = max(slowdown, float(case.reading_seconds.sum()) * case.demand / reads.bytes)
    lasting = min(times.compute * slowdown, fed + case.run.measurement.steps[0].warm_up)
    kept, metrics, job = times.total / (max(lasting, fed) + times.checkpoint), case.metrics, case.run.job
    found = {name: metrics[name] * kept for name in (f"{stage}gpu.utilization", f"{stage}job.mfu") if name in metrics}
    found[f"{stage}gpu.data_stall"] = metrics[f"{stage}gpu.data_stall"] * kept + 1 - kept
    if job and not stage and (cost := job.cost_per_day(case.run.gpus)):
        found["job.storage_cost_per_day"] = cost * (1 - found["gpu.utilization"])
    if "mlperf.au" in metrics and not stage:
        # AU leaves out the first wait of every epoch, so each gives a head start.
        found["mlperf.au"] = min(metrics["mlperf.au"], times.compute / lasting)
    return found


def head_start(case: Case) -> Finding | None:
    if not case.has_loader:
        return None
    metrics, worst = case.metrics, _in_a_long_run(case, "", None)
    if "cold.gpu.utilization" in metrics:
        worst |= _in_a_long_run(case, "cold.", [0] if "warm.read.bytes" in metrics else None)
    gaps = {name: metrics[name] - worst[name] for name in _HEADLINES if name in worst}
    if not gaps or gaps[name := max(gaps, key=gaps.__getitem__)] < NOTABLE:
        return None
    ahead, waited = case.facts["batches_ahead"], format_time(case.run.measurement.steps[0].warm_up)
    if name == "mlperf.au":
        steps, wait = case.facts["steps_per_epoch"], f"The wait for each epoch's first batch ({waited} in the first)"
        advice = f"Use enough data for {max(_LONG_EPOCH, 2 * steps):,} steps an epoch"
    else:
        steps, wait = case.times.steps, f"The {waited} wait for the first batch"
        advice = f"Run at least {max(100, 2 * steps, 50 * ahead):,} steps (more data, `steps` or `duration`)"
    return Finding(
        "too-short",
        "The run is so short that its start flatters it",
        f"{wait} is not counted, and up to {min(ahead, steps):,} of {steps:,} batches arrive in it. Modelled from the "
        f"readers' pace, a long run's {_HEADLINES[name]} would be about {worst[name]:.0%}, not {metrics[name]:.0%}.",
        f"{advice}{', or lower `request_size`' * (ahead > _queue_length(case))}.",
        fixed_severity="warning" if gaps[name] >= WARNING or case.times.steps < _FEWEST_STEPS else "info",
        worst_case=worst,
    )


def _queue_length(case: Case) -> int:
    return int(case.facts["readers"] * max(1, case.facts["prefetch"]))


def too_short(case: Case) -> Finding | None:
    title = "The run is too short to trust"
    for tier in case.facts.get("tiers", []):
        if f"tier.{tier['name']}.write_time" not in case.metrics:
            evidence = f"It ended after {counted(case.times.steps, 'step')}, before any save to {tier['name']} was due."
            return Finding("too-short", title, evidence, "Lower `every`, or run longer.", fixed_severity="warning")
    if case.has_loader:
        steps, ahead = case.times.steps, case.facts["batches_ahead"]
        if steps >= max(_FEWEST_STEPS, 3 * _queue_length(case)):
            return None
        return Finding(
            "too-short",
            title,
            f"It had {counted(steps, 'step')}, and up to {min(ahead, steps):,} batches can be fetched before the "
            "first, which flatters utilization.",
            f"Run at least {max(100, 10 * ahead):,} steps: more shards, `steps` or `duration`.",
            fixed_severity="warning" if steps < _FEWEST_STEPS else "info",
        )
    requests = case.run.total(case.data_channels).requests
    if case.paced or requests >= _FEWEST_REQUESTS:
        return None
    evidence = f"It made {counted(requests, 'request')} in {format_time(case.metrics['elapsed'])}."
    return Finding("too-short", title, evidence, "Move more data, or set a `duration`.", fixed_severity="warning")
