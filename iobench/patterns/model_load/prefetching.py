"""The remedy for a mapped load, reading the files through first, and the probe that measures it."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence

from iobench.analysis.diagnosis.case import AMPLIFIED, Case
from iobench.analysis.diagnosis.finding import Finding
from iobench.analysis.diagnosis.probes import CONTROL, REMEDY, setting_text
from iobench.base.units import format_size, format_time
from iobench.patterns.abilities import Variant
from iobench.patterns.model_load.libraries.safetensors import Safetensors
from iobench.patterns.model_load.library import WeightsLibrary
from iobench.patterns.pattern import Pattern
from iobench.patterns.weight_files import WeightsFile

# So many streams hide a network's latency, and vLLM and SGLang start about as many.
_THREADS = 8
_PREFETCH = {"library.prefetch": _THREADS}
# In seconds. A probe loads as much as took the run so long.
_PROBED = 4.0
# In seconds. A quicker load is not worth a probe.
_SHORTEST = 0.2
# Two loads of the same weights differ by less than this share.
_NOISE = 0.15
# Beyond this many times the files' bytes, enough was fetched twice to slow the load.
_FETCHED_AGAIN = 1 + _NOISE
_COSTS_LITTLE = "Page faults cost this load little"
_STREAMER = "Choose `library: runai-streamer`, which reads without a mapping."


def first_part(files: Sequence[WeightsFile], share: float) -> Sequence[WeightsFile]:
    """Whole tensors from their beginning on, with at least this share of the bytes."""
    left, found = share * sum(file.blob.size for file in files), []
    for blob, header in files:
        if left > 0:
            count = max(1, bisect_left(header.edges, left))
            found.append(WeightsFile(blob, header._replace(tensors=header.tensors[:count])))
            left -= blob.size
    return found


def variants(
    library: WeightsLibrary | None, seconds: float | None, on_a_share: Callable[[WeightsLibrary, float], Pattern]
) -> dict[str, Variant]:
    if not (isinstance(library, Safetensors) and seconds):
        return {}
    share, length = min(1.0, _PROBED / seconds), min(seconds, _PROBED)
    prefetching = library.model_copy(update={"prefetch": _THREADS})
    return {
        REMEDY: Variant(setting_text(_PREFETCH), on_a_share(prefetching, share), length, set_up_time=0.0),
        CONTROL: Variant("the same settings again", on_a_share(library, share), length, set_up_time=0.0),
    }


def _with_the_probes(finding: Finding, case: Case, metric: str) -> Finding:
    tried, control = case.run.probes[REMEDY].metrics, case.run.probes[CONTROL].metrics
    saved, setting = 1 - tried[metric] / control[metric], setting_text(_PREFETCH)
    measured = f"A probe took {format_time(tried[metric])} with it, and {format_time(control[metric])} without."
    if saved >= _NOISE:
        finding.waiting, finding.closes_case = case.waiting * saved, True
        finding.remedy = f"Set {setting}, which reads the files through before they are mapped. {measured}"
    elif tried.get("read.fetched_bytes", 0) > AMPLIFIED * control.get("read.fetched_bytes", math.inf):
        finding.remedy = (
            f"{setting} does not help, since this mount drops a file from the cache when it is opened. {measured} "
            f"Mount it so that it keeps its cache. Or: {_STREAMER}"
        )
        finding.matters()
    else:
        finding.title, finding.waiting, finding.closes_case = _COSTS_LITTLE, 0.0, False
        finding.remedy = f"{setting} gains nothing here. {measured}"
    return finding


def _despite_the_prefetch(finding: Finding, case: Case) -> Finding:
    fetched, sum_of = case.metrics.get("read.fetched_bytes"), case.run.measurement.sum_of
    files = sum(sum_of(f"page_cache.checked/{flow.activity}/{flow.place}") for flow in case.feed_flows)
    if fetched is None or not files:
        finding.remedy = f"Whether the prefetched pages stayed in RAM is not known here. {_STREAMER}"
        return finding
    measured = f"The load fetched {format_size(fetched)} of files that hold {format_size(files)}."
    if fetched > _FETCHED_AGAIN * files:
        cause = "Prefetched pages were gone again, since RAM is short or the mount drops them."
        finding.remedy = f"{cause} {measured} {_STREAMER}"
    else:
        finding.title, finding.waiting, finding.closes_case = _COSTS_LITTLE, 0.0, False
        finding.remedy = f"The prefetch works: most of its pages stayed in RAM. {measured}"
    return finding


def advice(finding: Finding, case: Case, library: WeightsLibrary | None, metric: str) -> Finding:
    """`metric` is the load's time."""
    if not isinstance(library, Safetensors) or case.metrics[metric] < _SHORTEST:
        return finding
    if library.prefetch:
        return _despite_the_prefetch(finding, case)
    probes = [case.run.probes.get(name) for name in (REMEDY, CONTROL)]
    if all(probe and not probe.problem and metric in probe.metrics for probe in probes):
        return _with_the_probes(finding, case, metric)
    finding.settings, finding.probes = _PREFETCH, [REMEDY]
    finding.remedy = f"Try {setting_text(_PREFETCH)}, which reads the files through before they are mapped."
    finding.matters()
    return finding
