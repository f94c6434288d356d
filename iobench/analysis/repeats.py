"""One list of findings from those of a test's repeats."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import get_args

from iobench.analysis.diagnosis.kinds import BandwidthLimit, LatencyBound, RequestRateLimit
from iobench.results.parts import ReportedFinding, Severity

# Only a probe tells these apart, and only the first repeat has probes.
_OF_ALL_REQUESTS = {BandwidthLimit.id, LatencyBound.id, RequestRateLimit.id, "unexplained-stall"}


def _rank(finding: ReportedFinding) -> int:
    return get_args(Severity).index(finding.severity)


def findings_of_repeats(repeats: Sequence[Sequence[ReportedFinding]]) -> list[ReportedFinding]:
    """Each finding of any repeat, as the first run had it in which it was worst. The costliest comes first."""
    probed = next((one.id for one in repeats[0] if one.id in _OF_ALL_REQUESTS), None) if repeats else None
    alike: defaultdict[tuple[str, int], dict[int, ReportedFinding]] = defaultdict(dict)
    for number, findings in enumerate(repeats, 1):
        seen = Counter[str]()
        for finding in findings:
            kind = probed if probed and number > 1 and finding.id in _OF_ALL_REQUESTS else finding.id
            seen[kind] += 1
            alike[kind, seen[kind]][number] = finding
    merged = []
    for by_number in alike.values():
        numbers = list(by_number) if len(by_number) < len(repeats) else None
        merged.append(min(by_number.values(), key=_rank).model_copy(update={"repeats": numbers}))
    return sorted(merged, key=lambda finding: (-finding.gpu_time_lost, _rank(finding)))
