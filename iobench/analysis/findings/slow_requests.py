"""Causes that show in how single requests fare: refusals, slow opens, and rare slow answers."""

from iobench.analysis.findings.case import Case, Finding
from iobench.analysis.metrics import THROTTLED
from iobench.core.units import format_time

# At this, the 2,339 look-ups of `import torch` take over ten seconds.
_SLOW_LOOKUP = 0.005
_SLOW_OVER_MEDIAN = 5
_RARE = 0.2


def throttling(case: Case) -> Finding | None:
    found = case.run.measurement
    refused = sum(found.retries[status] for status in THROTTLED)
    if not refused:
        return None
    backing_off = sum(found.sum_of(f"retry_time.{status}") for status in THROTTLED)
    requests = case.run.total(channel for channel in found.traffic if channel.operation in ("read", "write", "commit"))
    share = min(1.0, backing_off / max(requests.seconds, 1e-9))
    statuses = " or ".join(status for status in THROTTLED if found.retries[status])
    finding = Finding(
        "throttling",
        "The store throttles requests",
        f"It answered {statuses} to {refused:,} of {refused + requests.requests:,} attempts, and waiting to try "
        f"again took {share:.0%} of all request time.",
        "Ask the provider for a higher request rate, spread objects over more prefixes, or send fewer, larger "
        "requests.",
        flat_out=share,
    )
    if case.has_loader and case.starved:
        would_keep_up = case.reader_load(backing_off) < 1 and backing_off >= 0.3 * case.times.waiting
        finding.waiting = case.waiting if share >= 0.4 or would_keep_up else 0.0
    finding.saving = case.saving * share
    return finding


def metadata(case: Case) -> Finding | None:
    run = case.run
    title, remedy = "Opens and look-ups dominate", "Pack small files into shards (tar, Parquet) or an image (squashfs)."
    if any(target.get("kind", "").startswith("NFS") for target in run.targets.values()):
        remedy += " On NFS, `nocto` and a longer `actimeo` cut look-ups of data that does not change."
    if not case.paced:
        lookups = run.total(run.channels("stat") + run.channels("miss") + run.channels("open") + run.channels("list"))
        if not case.flat_out or not lookups.requests or lookups.seconds / lookups.requests < _SLOW_LOOKUP:
            return None
        everything = run.total(channel for channel in run.measurement.traffic if channel.operation != "open")
        share = (lookups.seconds + run.total(run.channels("delete")).seconds) / everything.seconds
        mean = format_time(lookups.seconds / lookups.requests)
        evidence = (
            f"{lookups.requests:,} opens, look-ups and listings took {mean} each; with deletes, {share:.0%} of "
            "all request time."
        )
        return Finding("metadata-bound", title, evidence, remedy, flat_out=share) if share >= 0.3 else None
    opens = run.total(run.channels("open", "load"))
    if not case.starved or opens.seconds < 0.5 * case.reads.seconds:
        return None
    evidence = (
        f"Opening took {opens.seconds / case.reads.seconds:.0%} of all read time: {opens.requests:,} opens, "
        f"{format_time(opens.latency.quantile(0.5))} at the median."
    )
    effect = case.probe_effect("readers")
    return Finding(
        "metadata-bound", title, evidence, f"{remedy} {effect or ''}".strip(), case.waiting, probes=["readers"]
    )


def tail(case: Case) -> Finding | None:
    if not (case.has_loader and case.starved):
        return None
    typical = case.reads.latency.quantile(0.5)
    cover = case.facts["step_time"] * case.facts["readers"] * case.facts["prefetch"]
    slow, slow_seconds = case.reads.latency.above(max(_SLOW_OVER_MEDIAN * typical, 0.25 * cover))
    if not slow or slow > _RARE * case.reads.requests or slow_seconds < 0.5 * case.waiting * case.times.total:
        return None
    if case.reader_load(slow_seconds - slow * typical) > 0.95:
        return None
    longest = case.reads.latency.maximum
    prefetch = int(longest / (case.facts["step_time"] * case.facts["readers"])) + 2
    remedy = case.probe_effect("prefetch") or (
        f"`prefetch: {prefetch}` would cover the slowest one."
        if prefetch > case.facts["prefetch"]
        else "A full queue covers one, but not several in a row or one early in an epoch: try a longer run, or "
        f"`prefetch: {2 * case.facts['prefetch']}`."
    )
    return Finding(
        "tail-latency",
        "Rare slow requests empty the prefetch queue",
        f"{slow:,} of {case.reads.requests:,} reads took {format_time(slow_seconds / slow)} on average and up to "
        f"{format_time(longest)}, against a median of {format_time(typical)}. The queue covers {format_time(cover)}.",
        f"{remedy} Or have the loader send a slow request again, and show the provider the slowest ones in "
        "requests.parquet.",
        case.waiting,
        probes=["prefetch"],
    )
