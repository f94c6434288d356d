"""The metrics of saves, drains and restores."""

from dataclasses import replace
from statistics import fmean

from iobench.analysis.job.saves import MeasuredSaves, tier_figures
from iobench.analysis.metrics.catalogue import BYTES, COUNT, LOSS, SPEED, TIME
from iobench.analysis.run import Run
from iobench.patterns.checkpoint.analysis.interference import interference
from iobench.patterns.checkpoint.keys import BLOCKED, DRAIN, RESTORE, SAVE
from iobench.results.measured.measurement import Role
from iobench.results.metric import Metric, Timing
from iobench.results.workload import Tier

_WRITES, _RESTORES = Timing((SAVE, DRAIN)), Timing((RESTORE,))
_MODELLED_TIME = replace(TIME, source="modelled")
_AMPLIFICATION = Metric("count")
DEFINITIONS = {
    "checkpoint.bytes": Metric("bytes", source="configured", title="One checkpoint"),
    "checkpoint.bytes_smallest_gpu": Metric("bytes", source="configured", title="Smallest shard"),
    "checkpoint.bytes_largest_gpu": Metric("bytes", source="configured", title="Largest shard"),
    "checkpoint.count": COUNT,
    "checkpoint.blocked_time": Metric("seconds", "lower", title="Blocked per save", timing=Timing((BLOCKED,))),
    "checkpoint.durable_time": Metric("seconds", "lower", title="Save committed after", timing=Timing((SAVE,))),
    "checkpoint.loader_stall": LOSS,
    "restore.time": Metric("seconds", "lower", title="Restore", timing=Timing((RESTORE,), first_place=True)),
    "restore.bytes": BYTES,
    "restore.read_amplification": _AMPLIFICATION,
    "checkpoint.full_size_blocked_time": _MODELLED_TIME,
    "checkpoint.full_size_durable_time": _MODELLED_TIME,
    "restore.full_size_time": _MODELLED_TIME,
    "tier.PLACE.copy_time": _MODELLED_TIME,
    "tier.PLACE.read_amplification": _AMPLIFICATION,
    "tier.PLACE.durable_time": Metric("seconds", "lower", timing=_WRITES),
    "tier.PLACE.restore_time": Metric("seconds", "lower", timing=_RESTORES),
    "tier.PLACE.write_time": replace(TIME, timing=_WRITES),
    "tier.PLACE.write_throughput": replace(SPEED, timing=_WRITES),
    "tier.PLACE.restore_throughput": replace(SPEED, timing=_RESTORES),
    "tier.PLACE.write_bytes": BYTES,
    "tier.PLACE.read_bytes": BYTES,
}
_OF_THE_FIRST_TIER = {"checkpoint.durable_time": "durable_time", "restore.time": "restore_time"}


def needed_from(place: str) -> str:
    """The name of the sum of the bytes that a restore kept."""
    return f"needed/{RESTORE}/{place}"


def _at_full_size(run: Run) -> dict[str, float]:
    facts = run.job_facts
    if not (facts and facts.saves):
        return {}
    saves = MeasuredSaves(facts, run.measurement.spans, run.gpus, run.probed).times()
    if not saves.tiers or saves.is_as_measured:
        return {}
    strategy = saves.configured
    found = {
        "checkpoint.full_size_blocked_time": strategy.blocked,
        "checkpoint.full_size_durable_time": strategy.blocked + strategy.in_background,
    }
    return found | {"restore.full_size_time": strategy.first.restore} if strategy.first.restore else found


def _of_tier(run: Run, tier: Tier) -> dict[str, float]:
    figures, size = tier_figures(tier, run.measurement.spans), run.planned.get("checkpoint.bytes")
    reads = run.flows("read", DRAIN, tier.name) + run.flows("read", RESTORE, tier.name)
    needed = run.measurement.sum_of(needed_from(tier.name))
    found: dict[str, float] = {
        "write_bytes": run.total(run.flows("write", place=tier.name)).bytes,
        "read_bytes": run.total(reads).bytes,
    }
    if run.workload.code and not found["read_bytes"]:
        del found["read_bytes"]
    found |= {name: seconds for name, seconds in figures._asdict().items() if seconds is not None}
    if size and figures.write_time:
        found["write_throughput"] = size / figures.write_time
    if size and figures.restore_time:
        found["restore_throughput"] = (needed or size) / figures.restore_time
    if needed:
        found["read_amplification"] = run.total(run.flows("read", RESTORE, tier.name)).bytes / needed
    if tier.replicas and run.job_facts and run.job_facts.saves:
        copy_time = next(one.copy_time for one in run.job_facts.saves.tiers if one.tier.name == tier.name)
        found["copy_time"] = tier.replicas * copy_time
    return found


def metrics(run: Run) -> dict[str, float]:
    blocked, saving = run.spans(Role.BLOCKED), run.workload.saving
    if not blocked or saving is None:
        return {}
    found = {"checkpoint.count": len(blocked), "checkpoint.blocked_time": fmean(span.seconds for span in blocked)}
    for tier in saving.tiers:
        own = _of_tier(run, tier)
        found |= {f"tier.{tier.name}.{name}": value for name, value in own.items()}
        if tier is saving.tiers[0]:
            found |= {alias: own[name] for alias, name in _OF_THE_FIRST_TIER.items() if name in own}
    if restored := run.requests("read", RESTORE).bytes:
        found["restore.bytes"] = restored
    if needed := sum(run.measurement.sum_of(needed_from(tier.name)) for tier in saving.tiers):
        found["restore.read_amplification"] = restored / needed
    found |= _at_full_size(run)
    if (clash := interference(run)) and (total := run.step_times().total):
        found["checkpoint.loader_stall"] = clash.seconds_lost / total
    return found
