"""What a profile shows to have cost time. Without `iobench.step()`, no GPU time can be put on it."""

from typing import Any

from iobench.analysis.findings.case import NOTABLE, Finding
from iobench.core.measurement import Tally
from iobench.core.units import KIB, counted, format_rate, format_share, format_size, format_time
from iobench.profiler.launch import Ending
from iobench.profiler.profile import Profile

_LOOK_UPS = ("open", "stat", "miss", "list")
_SMALL_REQUEST = 256 * KIB
_FEWEST_REQUESTS = 100
_CONFIRM = "Replay pattern.yaml on other storage to see how much that would change."


def _total(profile: Profile, *operations: str, place: str | None = None) -> Tally:
    run = profile.run
    return run.total(channel for operation in operations for channel in run.channels(operation, place=place))


def _loader(profile: Profile) -> Finding | None:
    reads, look_ups = _total(profile, "read"), _total(profile, *_LOOK_UPS)
    seconds, stall = reads.seconds + look_ups.seconds, profile.metrics.get("gpu.data_stall", 0.0)
    span = profile.run.active_time(profile.run.channels("read"))
    busiest = max((found.tally.seconds for found in profile.activity.by_process["read"].values()), default=0.0)
    # A loader that spends its time decoding stalls the GPU through no fault of the storage.
    in_requests = min(1.0, busiest * seconds / (reads.seconds * span)) if reads.seconds and span else 0.0
    if in_requests < 0.3 or (profile.steps and stall < NOTABLE) or seconds < NOTABLE * profile.elapsed:
        return None
    lost = stall * in_requests
    busy = f"The busiest reader spent {format_share(in_requests)} of its time in requests."
    if look_ups.seconds >= seconds / 2:
        evidence = (
            f"{counted(look_ups.requests, 'open or look-up call')} took {format_time(look_ups.seconds)}, "
            f"against {format_time(reads.seconds)} in reads. {busy}"
        )
        remedy = "Pack samples into shards, keep files open, and list the dataset once."
        return Finding("metadata-bound", "Opens and look-ups take longer than reads", evidence, remedy, lost)
    median = reads.latency.quantile(0.5)
    slow, slow_seconds = reads.latency.above(10 * median)
    if slow <= reads.requests / 20 and slow_seconds >= reads.seconds / 2:
        evidence = (
            f"{slow:,} of {reads.requests:,} reads took over ten times the median of {format_time(median)}, "
            f"and {format_share(min(1.0, slow_seconds / reads.seconds))} of all the time in reads. {busy}"
        )
        return Finding("tail-latency", "A few slow reads take most of the time", evidence, "Prefetch deeper.", lost)
    size = reads.bytes / reads.requests
    evidence = f"Reads averaged {format_size(size)} and {format_time(reads.seconds / reads.requests)} each. {busy}"
    if size < _SMALL_REQUEST:
        remedy = f"Use more workers or larger reads. {_CONFIRM}"
        return Finding("latency-bound", "The loader waits on many small reads", evidence, remedy, lost)
    evidence += (
        f" Together they got {format_rate(reads.bytes / span)}. A profile cannot tell whether the link was full."
    )
    remedy = f"Try more workers; if the rate stays, the storage is the limit. {_CONFIRM}"
    return Finding("bandwidth-limit", "The loader waits on large reads", evidence, remedy, lost)


def _saving(profile: Profile) -> Finding | None:
    stall, bursts = profile.metrics.get("gpu.checkpoint_stall", 0.0), profile.activity.bursts
    if stall < NOTABLE or not bursts:
        return None
    evidence = (
        f"The training thread spent {format_share(stall)} of its time in writes, over "
        f"{counted(len(bursts), 'burst')} of about {format_size(profile.metrics['checkpoint.bytes'])}."
    )
    remedy = "Save in the background, or to a faster tier; try both with checkpoint.yaml."
    return Finding("checkpoint-stall", "Saving blocks training", evidence, remedy, saving=stall)


def _straggler(profile: Profile) -> Finding | None:
    stalls = sorted((steps.data_stall / steps.times.seconds, rank) for rank, steps in profile.steps.items())
    if len(stalls) < 2 or stalls[-1][0] < 2 * stalls[-2][0] + 5 * NOTABLE:
        return None
    evidence = (
        f"Rank {profile.ranks[stalls[-1][1]]} waited for data {format_share(stalls[-1][0])} of the time, "
        f"and no other rank more than {format_share(stalls[-2][0])}."
    )
    remedy = "Compare its files, workers and cores with those of the other ranks."
    return Finding("straggler", "One rank waits far longer for its data", evidence, remedy, fixed_severity="warning")


def _page_cache(profile: Profile, ending: Ending) -> Finding | None:
    reads, fetched = _total(profile, "read", place="files"), ending.counters.get("read_bytes")
    # Network file systems need not count what they fetch, so the latency has to agree.
    too_fast = reads.latency.quantile(0.5) < 2 * profile.overhead.per_call + reads.bytes / max(1, reads.requests) / 2e9
    if fetched is None or not reads.bytes or fetched >= reads.bytes / 2 or not too_fast:
        return None
    evidence = f"The job read {format_size(reads.bytes)} from files; the kernel fetched {format_size(fetched)} for it."
    remedy = "Replay pattern.yaml, which empties the page cache first."
    title = "RAM seems to have served most reads"
    return Finding("page-cache", title, evidence, remedy, fixed_severity="info", doubts=("read.",))


def _too_short(profile: Profile) -> Finding | None:
    if not 0 < (requests := _total(profile, "read", "write").requests) < _FEWEST_REQUESTS:
        return None
    evidence, doubts = f"The job made {counted(requests, 'request')}.", ("read.latency", "write.latency")
    title = "Too few requests for percentiles"
    return Finding("too-short", title, evidence, "Profile a longer run.", fixed_severity="info", doubts=doubts)


def diagnose(profile: Profile, ending: Ending) -> list[dict[str, Any]]:
    found = (_loader(profile), _saving(profile), _straggler(profile), _page_cache(profile, ending), _too_short(profile))
    return [
        {"id": finding.id, "severity": finding.severity, "title": finding.title, "gpu_time_lost": finding.lost}
        | {"mfu_points_lost": None, "cost_per_day": None}
        | {"evidence": finding.evidence, "remedy": finding.remedy, "doubts": list(finding.doubts)}
        for finding in sorted(filter(None, found), key=lambda finding: -finding.lost)
    ]
