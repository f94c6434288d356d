"""The general findings in a loader's terms: its demand, its own keys, and the probes that would test them."""

import math
from dataclasses import replace

from iobench.analysis import mounts
from iobench.analysis.case import Case, Finding
from iobench.analysis.findings.link import fixed_delay
from iobench.analysis.pace import MORE_READERS, NO_IO, LoaderPace
from iobench.base.units import format_rate, format_time
from iobench.patterns.training_read.probes import DEEPER_PREFETCH, LARGER_REQUESTS, ONE_GPU
from iobench.results.measurement import Role

# Readers need this much room, since their requests do not all take the mean time.
_HEADROOM = 1.2
# A probe that reached this utilization needs no further advice.
_FED = 0.95
# Saves that ran for this share of the reading time may be what filled the link.
_MOST_OF_THE_TIME = 0.75
# Batches to add to those that a slow request outlasts: the one that it fetches, and one for rounding.
_SPARE_BATCHES = 2


def _pausing(pace: LoaderPace) -> str:
    """The remedy where the readers pause between requests, or else nothing."""
    if not pace.readers_pause:
        return ""
    batches = pace.batches_a_request()
    return (
        f"A request holds {batches:,.0f} batches but is sent only {pace.loader.prefetch} ahead, so the storage "
        f"stands idle in between: set `prefetch: {math.ceil(batches)}`, or lower `request_size`."
    )


def _with_its_limits(finding: Finding, case: Case, pace: LoaderPace) -> Finding:
    """Says whether a probe stands behind the finding, and whether it holds only for the first epoch."""
    if pace.probed(MORE_READERS) is None:
        finding.evidence += " No probe tested this."
    if pace.is_slow_only_while_cold:
        target = case.run.main_target
        key = "`cache.prestage: true`" if target and target.cache else "`prestage: true`"
        finding.title += ", while the cache is cold"
        finding.remedy = f"Pre-stage the dataset ({key}), or accept a slow first epoch."
    return finding


def _latency(finding: Finding, case: Case, pace: LoaderPace) -> Finding:
    readers, gpus = pace.loader.readers, case.run.gpus
    remedies = list(filter(None, map(pace.probe_effect, (MORE_READERS, LARGER_REQUESTS, DEEPER_PREFETCH))))
    if pace.readers_keep_up:
        remedies.append(
            _pausing(pace)
            or "Raise `prefetch`: the readers keep up on average, but the queue is shorter than their slower requests."
        )
    elif not remedies or (pace.probed(MORE_READERS) or 0) <= _FED:
        needed = math.ceil(_HEADROOM * pace.load() * readers)
        remedies.append(f"At this latency a GPU needs about `readers: {needed}`, or fewer and larger requests.")
    advised = replace(
        finding,
        title="Each request waits too long for this few readers",
        evidence=f"A read took {format_time(pace.reads.mean_latency)} on average, and never under "
        f"{format_time(fixed_delay(case))} to answer. {readers} readers got {format_rate(pace.delivered / gpus)} a "
        f"GPU of the {format_rate(pace.demand / gpus)} needed.",
        remedy=" ".join(remedies),
        probes=[MORE_READERS, NO_IO, DEEPER_PREFETCH if pace.readers_keep_up else LARGER_REQUESTS],
    )
    return _with_its_limits(advised, case, pace)


def _bandwidth(finding: Finding, case: Case, pace: LoaderPace) -> Finding:
    run, demand = case.run, format_rate(pace.demand)
    got = pace.demand / pace.load() if pace.readers_pause else pace.delivered
    evidence = f"While reads were under way, it delivered {format_rate(got)} of the {demand} that the GPUs need."
    if pace.probed(MORE_READERS) is not None:
        probe = run.probes[MORE_READERS]
        evidence += f" With {probe.setting} it gave {format_rate(probe.metrics['read.throughput'])}."
    if (alone := pace.probed(ONE_GPU)) is not None:
        evidence += f" One GPU alone was {alone:.0%} busy."
    remedy = (
        f"Get {demand} ({pace.demand / got:.1f} × as much), or put a node-local `cache` in front if the dataset fits."
    )
    beside_saves = pace.reading_seconds[run.coverage(run.spans(Role.SAVE, Role.DRAIN)) > 0].sum()
    if beside_saves and beside_saves >= _MOST_OF_THE_TIME * pace.reading_seconds.sum():
        evidence += f" Saves wrote {run.shown('write.throughput')} for most of that time."
        remedy = f"If saves share the link, save less often or elsewhere, and run again. Otherwise: {remedy}"
    advised = replace(
        finding,
        title="The storage or its link is full",
        evidence=evidence,
        remedy=" ".join(filter(None, [remedy, _pausing(pace), *mounts.advice(run.main_target)])),
        probes=[MORE_READERS, NO_IO, ONE_GPU],
    )
    return _with_its_limits(advised, case, pace)


def _tail(finding: Finding, case: Case, pace: LoaderPace) -> Finding:
    loader = pace.loader
    needed = int(pace.reads.latency.maximum / (loader.step_time * loader.readers)) + _SPARE_BATCHES
    if measured := pace.probe_effect(DEEPER_PREFETCH):
        remedy = measured
    elif needed > loader.prefetch:
        remedy = f"`prefetch: {needed}` would cover the slowest one."
    else:
        remedy = (
            "A full queue covers one, but not several in a row or one early in an epoch: try a longer run, or "
            f"`prefetch: {2 * loader.prefetch}`."
        )
    return replace(
        finding,
        title="Rare slow requests empty the prefetch queue",
        evidence=f"{finding.evidence} The queue covers {format_time(pace.queue_seconds)}.",
        remedy=f"{remedy} Or have the loader send a slow request again, and show the provider the slowest ones in "
        "requests.parquet.",
        probes=[DEEPER_PREFETCH],
    )


_BY_FINDING = {"latency-bound": _latency, "bandwidth-limit": _bandwidth, "tail-latency": _tail}


def advice(finding: Finding, case: Case) -> Finding:
    if case.pace and finding.id in _BY_FINDING:
        return _BY_FINDING[finding.id](finding, case, case.pace)
    return finding
