"""Causes that show in the rate: a full link, slow round trips, and a rate that falls."""

import math
from statistics import median

from iobench.analysis import trends
from iobench.analysis.findings import mounts
from iobench.analysis.findings.case import Case, Finding
from iobench.core.units import format_rate, format_time

_LATER_LATENCY = 1.3


def decay(case: Case) -> Finding | None:
    # A replay's rate follows the job's own course.
    if not (case.starved or case.flat_out) or "think_time" in case.facts:
        return None
    channels = case.read_channels if case.paced else case.data_channels
    fall = trends.decay(case.run, channels) if len(channels) == 1 else None
    if fall is None or fall.share < 0.15 or fall.late_best > 0.92 * fall.early:
        return None
    # A few long stalls near the end lower the rate too, but not the typical request's speed.
    kept = sorted((r.start, r.latency) for r in case.run.measurement.sampled if r[1:4] == channels[0])
    third = len(kept) // 3
    early, late = ([latency for _, latency in part] for part in (kept[:third], kept[-max(1, third // 2) :]))
    if not third or median(late) < _LATER_LATENCY * median(early):
        return None
    mean = case.run.total(channels).bytes / case.run.active_time(channels)
    from_the_start = 1 - fall.early / case.demand if case.paced else 0.0
    return Finding(
        "throughput-decay",
        "Throughput falls during the run",
        f"It fell {fall.share:.0%}, from {format_rate(fall.early)} at the start to {format_rate(fall.late)} at "
        "the end.",
        "Ask whether the storage has burst credits or a write buffer, and contract for the sustained rate, "
        "shown by a longer `duration`.",
        waiting=case.waiting - from_the_start * (from_the_start > 0.25 * case.waiting),
        flat_out=max(0.0, 1 - mean / fall.early),
    )


def _fixed_delay(case: Case) -> float:
    """The wait that even the luckiest request had. A full link spares some requests; a slow store, none."""
    return (case.reads.first_byte if case.reads.first_byte.counts else case.reads.latency).quantile(0.0)


def _pausing(case: Case) -> str:
    """The remedy where requests hold so many batches that the readers pause between them, or else nothing."""
    if (batches := case.batches_a_request()) <= 1.5 * max(1, case.facts["prefetch"]):
        return ""
    return (
        f"A request holds {batches:,.0f} batches but is sent only {case.facts['prefetch']} ahead, so the storage "
        f"stands idle in between: set `prefetch: {math.ceil(batches)}`, or lower `request_size`."
    )


def _readers_keep_up(case: Case) -> bool:
    """On average. Then the link cannot be full, and single requests outlast the queue."""
    return case.reader_load() < (1.0 if _pausing(case) else 0.7)


def bandwidth_or_latency(case: Case) -> Finding | None:
    if not (case.has_loader and case.starved):
        return None
    if case.probed("readers") is not None:
        more_would_help = bool(case.probe_effect("readers"))
    else:
        more_would_help = _fixed_delay(case) >= 0.5 * case.reads.seconds / case.reads.requests
    finding = _latency(case) if more_would_help or _readers_keep_up(case) else _bandwidth(case)
    if case.probed("readers") is None:
        finding.evidence += " No probe tested this."
    if case.stage:
        finding.title += ", while the cache is cold"
        finding.remedy = f"Pre-stage the dataset ({case.prestage_key}), or accept a slow first epoch."
    finding.waiting = case.waiting
    return finding


def _latency(case: Case) -> Finding:
    readers, load = case.facts["readers"], case.reader_load()
    effects = list(filter(None, map(case.probe_effect, ("readers", "request_size", "prefetch"))))
    needed = math.ceil(1.2 * load * readers)
    advice = f"At this latency a GPU needs about `readers: {needed}`, or fewer and larger requests."
    if _readers_keep_up(case):
        advice = _pausing(case) or (
            "Raise `prefetch`: the readers keep up on average, but the queue is shorter than their slower requests."
        )
    elif effects and (case.probed("readers") or 0) > 0.95:
        advice = ""
    return Finding(
        "latency-bound",
        "Each request waits too long for this few readers",
        f"A read took {format_time(case.reads.seconds / case.reads.requests)} on average, and never under "
        f"{format_time(_fixed_delay(case))} to answer. {readers} readers got "
        f"{format_rate(case.delivered / case.run.gpus)} a GPU of the "
        f"{format_rate(case.demand / case.run.gpus)} needed.",
        " ".join([*effects, advice]).strip(),
        probes=["readers", "null", "prefetch" if _readers_keep_up(case) else "request_size"],
    )


def _bandwidth(case: Case) -> Finding:
    got = case.demand / case.reader_load() if _pausing(case) else case.delivered
    evidence = (
        f"While reads were under way, it delivered {format_rate(got)} of the {format_rate(case.demand)} that the GPUs "
        "need."
    )
    if case.probed("readers") is not None:
        probe = case.run.probes["readers"]
        evidence += f" With {probe.setting} it gave {format_rate(probe.metrics['read.throughput'])}."
    if (alone := case.probed("gpus")) is not None:
        evidence += f" One GPU alone was {alone:.0%} busy."
    remedy = (
        f"Get {format_rate(case.demand)} ({case.demand / got:.1f} × as much), or put a node-local `cache` in front "
        "if the dataset fits."
    )
    writing = case.run.coverage(case.run.spans("save") + case.run.spans("drain")) > 0
    if case.reading_seconds[writing].sum() >= 0.75 * case.reading_seconds.sum() > 0:
        evidence += f" Saves wrote {format_rate(case.metrics['write.throughput'])} for most of that time."
        remedy = f"If saves share the link, save less often or elsewhere, and run again. Otherwise: {remedy}"
    return Finding(
        "bandwidth-limit",
        "The storage or its link is full",
        evidence,
        " ".join(filter(None, [remedy, _pausing(case), *mounts.advice(case.run.targets.get("target", {}))])),
        probes=["readers", "null", "gpus"],
    )
