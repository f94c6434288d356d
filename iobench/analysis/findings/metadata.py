"""`metadata-bound`: opens and look-ups take the time, and not the bytes."""

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import NOTABLE, Finding
from iobench.analysis.diagnosis.kinds import MetadataBound
from iobench.analysis.diagnosis.probes import LIMITS
from iobench.analysis.hooks import Turn, in_turn
from iobench.analysis.metrics.pace import LoaderPace
from iobench.base.units import format_time
from iobench.results.measured.measurement import MAIN_PHASE, Role, Tally, merged

LOOK_UPS = ("stat", "miss", "open", "list")
# At this, the 2,339 look-ups of `import torch` take over ten seconds.
_SLOW_LOOK_UP = 0.005
# The share of all request time from which look-ups are worth naming: where steps wait for them, and otherwise.
_MOST_OF_THE_TIME, _MUCH_OF_THE_TIME = 0.5, 0.3


def _finding(case: Case, evidence: str, lost: float) -> Finding:
    remedy = "Pack small files into shards (tar, Parquet) or an image (squashfs)."
    if any((target.kind or "").startswith("NFS") for target in case.run.targets.values()):
        remedy += " On NFS, `nocto` and a longer `actimeo` cut look-ups of data that does not change."
    return MetadataBound("Opens and look-ups dominate", evidence, remedy, lost)


def _seconds(case: Case, requests: Tally) -> float:
    """Without the requests that an outage or a pause held up, whatever their kind."""
    return max(0.0, requests.seconds - requests.latency.above(case.held_from(requests.latency))[1])


def _in_a_loader(case: Case, pace: LoaderPace) -> Finding | None:
    opens = case.run.requests("open", MAIN_PHASE)
    opening, reading = _seconds(case, opens), _seconds(case, pace.reads)
    if not (case.starved and reading) or opening < _MOST_OF_THE_TIME * reading:
        return None
    evidence = (
        f"Opening took {opening / reading:.0%} of all read time: {opens.requests:,} opens, "
        f"{format_time(opens.latency.quantile(0.5))} at the median."
    )
    finding = _finding(case, evidence, case.waiting)
    finding.probes = [LIMITS]
    return finding


def _among_all_requests(case: Case) -> Finding | None:
    run = case.run
    look_ups = merged(map(run.requests, LOOK_UPS))
    if not (looking := _seconds(case, look_ups)):
        return None
    # A cache's hits and misses are reads too, and so may opens be part of one.
    counted_twice = ("cache-hit", "cache-miss", "open") if run.workload.opens_inside_reads else ()
    # Time in saves is no part of the waiting.
    saves = run.activities(Role.SAVE) if case.paced else set()
    flows = [flow for flow in run.measurement.traffic if flow.operation not in counted_twice]
    everything = run.total(flow for flow in flows if flow.activity not in saves)
    each = looking / look_ups.requests
    share = min(1.0, (looking + _seconds(case, run.requests("delete"))) / max(looking, _seconds(case, everything)))
    if case.paced:
        is_cause = case.waiting_for_storage >= NOTABLE and share >= _MOST_OF_THE_TIME
    else:
        is_cause = case.waiting > 0 and share >= _MUCH_OF_THE_TIME and each >= _SLOW_LOOK_UP
    if not is_cause:
        return None
    evidence = (
        f"{look_ups.requests:,} opens, look-ups and listings took {format_time(each)} each; with "
        f"deletes, {share:.0%} of all request time."
    )
    return _finding(case, evidence, case.all_waiting_for_storage * share)


@in_turn(Turn.SOME_OPERATIONS)
def metadata(case: Case) -> Finding | None:
    return _in_a_loader(case, case.pace) if case.pace else _among_all_requests(case)
