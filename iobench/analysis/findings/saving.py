"""What checkpoints cost: blocking saves, background work that falls behind, and a starved loader."""

from bisect import bisect_right
from itertools import pairwise
from statistics import median

from iobench.analysis import trends
from iobench.analysis.findings import mounts
from iobench.analysis.findings.case import NOTABLE, Case, Finding
from iobench.core.units import format_rate, format_size, format_time


def _falls_behind(case: Case, index: int, due: dict[int, float]) -> bool:
    """Whether at least half of a tier's background writes were not done when the next was due, or would have been."""
    tier = case.facts["tiers"][index]
    spans = case.run.spans("drain", tier["name"]) if index else case.run.spans("save")
    if index and len(spans) == 1 and len(due) > 1:
        return bool(spans[0].seconds > 1.01 * tier["every"] * _shortest_gap(due))
    late = sum(span.end > due[following.number] + 0.01 * span.seconds for span, following in pairwise(spans))
    return 2 * late >= max(1, len(spans) - 1)


def _shortest_gap(due: dict[int, float]) -> float:
    return min(later - earlier for earlier, later in pairwise(due.values()))


def _held_up(case: Case) -> float:
    """Training waited from the request to save until that save could begin, less the staging."""
    saves = {span.number: span for span in case.run.spans("save")}
    ends = sorted(span.end for span in (*saves.values(), *case.run.spans("drain")))
    waits = [(span.start, saves[span.number].start) for span in case.run.spans("blocked")]
    # If no earlier save or drain ended in between, that was only the GPUs meeting.
    return float(
        sum(
            max(0.0, began - asked - case.facts["staging_time"])
            for asked, began in waits
            if bisect_right(ends, began) > bisect_right(ends, asked)
        )
    )


def _in_a_long_run(case: Case, period: float) -> dict[str, float]:
    """The first saves find room and need not wait. Later ones can only come `period` apart."""
    metrics = case.metrics
    training = median(later.start - span.end for span, later in pairwise(case.run.spans("blocked")))
    if (blocked := period - training) <= 1.05 * metrics["checkpoint.blocked_time"]:
        return {}
    return {
        "checkpoint.blocked_time": blocked,
        "gpu.checkpoint_stall": blocked / period,
        "gpu.utilization": case.fed_share * training / period if case.times.compute else 0.0,
    }


def drain_backlog(case: Case) -> Finding | None:
    asked = {span.number: span.start for span in case.run.spans("blocked")}
    saved = {span.number: span.end for span in case.run.spans("save")}
    for index in reversed(range(len(case.facts.get("tiers", [])))):
        if _falls_behind(case, index, due := saved if index else asked):
            break
    else:
        return None
    tier = case.facts["tiers"][index]
    seconds, held_up = case.metrics[f"tier.{tier['name']}.write_time"], _held_up(case)
    gap = tier["every"] * _shortest_gap(due)
    waited = f"waited {format_time(held_up)}" if held_up else "did not yet have to wait"
    evidence = f"It takes {format_time(seconds)}, but the next is due after {format_time(gap)}. Training {waited}."
    if worst := _in_a_long_run(case, seconds / tier["every"] + case.facts["staging_time"] * (not index)):
        evidence += (
            f" Modelled for a long run, each save would block for {format_time(worst['checkpoint.blocked_time'])}."
        )
    return Finding(
        "drain-backlog",
        f"The {'drain' if index else 'background save'} to {tier['name']} falls behind",
        evidence,
        f"Leave at least {format_time(seconds)} between them{' (raise the `every` of that tier)' * bool(index)}, "
        f"or get {format_rate(case.metrics['checkpoint.bytes'] / gap)} of write bandwidth there.",
        saving=held_up / case.times.total,
        worst_case=worst,
    )


def interference(case: Case) -> Finding | None:
    clash = trends.interference(case.run) if case.starved else None
    if clash is None or clash.during < 2 * clash.otherwise or clash.seconds_lost < NOTABLE * case.times.total:
        return None
    lost = clash.seconds_lost / case.times.total
    return Finding(
        "checkpoint-interference",
        "Saving starves the loader",
        f"GPUs waited for data {clash.during:.0%} of the time around saves, and {clash.otherwise:.0%} otherwise.",
        "Save over another link or to a node-local tier, lower `writers`, or raise `prefetch` to outlast a save.",
        waiting=case.waiting if lost > 0.7 * case.waiting else lost,
    )


def stall(case: Case) -> Finding | None:
    if case.saving < NOTABLE:
        return None
    metrics, facts = case.metrics, case.facts
    first = facts["tiers"][0]["name"]
    remedies = mounts.advice(case.run.targets.get(first, {}), shared_file=facts["layout"] != "per-gpu")
    if facts["layout"] == "rank-zero" and case.run.gpus > 1:
        remedies.append("Let every GPU write its own shard (`layout: per-gpu`).")
    if facts["mode"] == "async":
        remedies.append("What blocks is the modelled copy to host memory: save less often.")
    else:
        faster_tier = ", put a node-local tier in front" if len(facts["tiers"]) == 1 else ""
        remedies.append(f"Save in the background (`mode: async`){faster_tier}, or save less often.")
    return Finding(
        "checkpoint-stall",
        "Saving blocks training",
        f"Each save of {format_size(metrics['checkpoint.bytes'])} blocked for "
        f"{format_time(metrics['checkpoint.blocked_time'])} "
        f"per {format_time(case.times.compute / metrics['checkpoint.count'])} of compute, and was written at "
        f"{format_rate(metrics.get(f'tier.{first}.write_throughput', 0))}.",
        " ".join(remedies),
        saving=case.saving,
    )
