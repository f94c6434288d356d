"""What checkpoints cost: blocking saves, background work that falls behind, and a starved loader."""

from bisect import bisect_right
from itertools import pairwise

from iobench.analysis import trends
from iobench.analysis.findings import mounts
from iobench.analysis.findings.case import NOTABLE, Case, Finding
from iobench.core.units import format_rate, format_size, format_time


def drain_backlog(case: Case) -> Finding | None:
    run, tiers = case.run, case.facts.get("tiers", [])
    blocked = {span.number: span for span in run.spans("blocked")}
    saves = {span.number: span for span in run.spans("save")}
    for index, tier in reversed(list(enumerate(tiers))):
        spans = run.spans("drain", tier["name"]) if index else list(saves.values())
        due = (
            {number: span.end for number, span in saves.items()} if index else {n: s.start for n, s in blocked.items()}
        )
        late = [span for span, following in pairwise(spans) if span.end > due[following.number] + 0.01 * span.seconds]
        if 2 * len(late) >= max(1, len(spans) - 1):
            break
    else:
        return None
    # Training waited from the request to save until that save could begin, less the staging.
    # If no earlier save or drain ended in between, that was only the GPUs meeting.
    ends = sorted(span.end for span in (*saves.values(), *run.spans("drain")))
    waits = [(span.start, saves[number].start) for number, span in blocked.items()]
    held_up = sum(
        max(0.0, began - asked - case.facts["staging_time"])
        for asked, began in waits
        if bisect_right(ends, began) > bisect_right(ends, asked)
    )
    seconds = case.metrics[f"tier.{tier['name']}.write_time"]
    waited = f"waited {format_time(held_up)}" if held_up else "did not yet have to wait"
    work = "drain" if index else "background save"
    gap = min(due[following.number] - due[span.number] for span, following in pairwise(spans))
    return Finding(
        "drain-backlog",
        f"The {work} to {tier['name']} falls behind",
        f"It takes {format_time(seconds)}, but the next is due after {format_time(gap)}. {len(late)} of "
        f"{len(spans) - 1} ran over, and training {waited} for them.",
        f"Leave at least {format_time(seconds)} between them{' (raise the `every` of that tier)' * bool(index)}, "
        f"or get {format_rate(case.metrics['checkpoint.bytes'] / gap)} of write bandwidth there.",
        saving=held_up / case.times.total,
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
