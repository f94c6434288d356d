"""Runs and epochs that are too short for their figures to hold."""

from iobench.analysis.findings.case import NOTABLE, WARNING, Case, Finding
from iobench.analysis.metrics import refill_time, step_times
from iobench.core.units import counted, format_time

_FEWEST_STEPS, _FEWEST_REQUESTS = 10, 10
_LONG_EPOCH = 500


def short_epochs(case: Case) -> Finding | None:
    if not (case.has_loader and case.starved) or case.reader_load() > 0.9:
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


def _flattery(case: Case, epochs: list[int] | None) -> float:
    """How much lower utilization would be in a long run, as a share of itself.

    The wait for the first batch is not counted, and the readers get ahead in it. That matters only if later requests
    would stall the GPUs, and never by more than counting that wait would.
    """
    times, reads = step_times(case.run, epochs), case.run.total(case.read_channels, epochs)
    if not (times.compute and reads.bytes):
        return 0.0
    load = case.reader_load(reads=reads)
    # A request is sent only `prefetch` batches before it is needed, however many it holds.
    slowdown = max(load, 1 + load - case.facts["prefetch"] / case.batches_a_request(reads))
    lasting = min(times.compute * slowdown, times.compute + times.waiting + case.run.measurement.steps[0].warm_up)
    return max(0.0, 1 - times.total / max(1e-12, lasting + times.checkpoint))


def _worst_case(case: Case, stage: str, flattery: float) -> dict[str, float]:
    metrics, job = case.metrics, case.run.job
    higher, lower = ["gpu.utilization", "mlperf.au", "job.mfu"], ["gpu.data_stall"]
    worst = {stage + name: metrics[stage + name] * (1 - flattery) for name in higher if stage + name in metrics}
    worst |= {stage + name: metrics[stage + name] * (1 - flattery) + flattery for name in lower}
    if job and not stage and (cost := job.cost_per_day(case.run.gpus)):
        worst["job.storage_cost_per_day"] = cost * (1 - worst["gpu.utilization"])
    return worst


def head_start(case: Case) -> Finding | None:
    if not case.has_loader:
        return None
    scopes: dict[str, list[int] | None] = {"": None}
    if "cold.gpu.utilization" in case.metrics:
        scopes["cold."] = [0] if "warm.read.bytes" in case.metrics else None
    flattery = {stage: _flattery(case, epochs) for stage, epochs in scopes.items()}
    worst = {name: value for stage in scopes for name, value in _worst_case(case, stage, flattery[stage]).items()}
    name = f"{max(reversed(scopes), key=flattery.__getitem__)}gpu.utilization"
    if (gap := case.metrics[name] - worst[name]) < NOTABLE:
        return None
    steps, ahead = case.times.steps, case.facts["batches_ahead"]
    return Finding(
        "too-short",
        "The run is so short that its start flatters it",
        f"The {format_time(case.run.measurement.steps[0].warm_up)} wait for the first batch is not counted, and up to "
        f"{min(ahead, steps):,} batches arrive in it, for {counted(steps, 'step')} in all. Modelled from the readers' "
        f"pace, a long run would be about {worst[name]:.0%} busy, not {case.metrics[name]:.0%}.",
        f"Run at least {max(100, 2 * steps, 50 * ahead):,} steps (more data, `steps` or `duration`)"
        f"{', or lower `request_size`' * (ahead > _queue_length(case))}.",
        fixed_severity="warning" if gap >= WARNING or steps < _FEWEST_STEPS else "info",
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
