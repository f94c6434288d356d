"""`passing-slowdown`: for a stretch nearly all requests were slow, and then the storage recovered."""

from statistics import median

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import NOTABLE, Finding
from iobench.analysis.diagnosis.kinds import PassingSlowdown
from iobench.analysis.hooks import Turn, in_turn
from iobench.base.units import format_time
from iobench.results.measured.measurement import Request, Role, Stretch, length_of

# A request is slow from this many times the time of the quickest quarter's slowest on.
_SLOWER = 2.0
# A stretch has at least so many more slow requests than quick ones, and lasts for so many seconds.
_FEWEST, _SHORTEST = 8, 1.0
# The storage has recovered if so many later requests, over so many seconds, are mostly quick.
_FEWEST_AFTER, _SHORTEST_AFTER = 8, 0.5
# A stretch must have lost this share of its own time. The last requests on a full link are quick too, but win nothing.
_CLEAR_LOSS = 0.15
# A stretch that ends within this share of the first epoch's end is that epoch's coldness.
_NEAR = 0.15
PASSING_TITLE = "The storage was slow for a while, and recovered"
PASSING_REMEDY = (
    "Ask the provider what else used the storage then, such as another tenant or a rebuild. Run for longer, or "
    "nightly, to see how often it happens."
)


def _runs_of_slow(sample: list[Request], limit: float) -> list[list[Request]]:
    """Each begins and ends with a slow request, and has more slow ones than quick ones in every beginning of it."""
    found, first = [], 0
    while first < len(sample):
        score, best, last = 0, 0, first
        for index in range(first, len(sample)):
            score += 1 if sample[index].latency > limit else -1
            if score > best:
                best, last = score, index
            if score <= 0 or score <= best - _FEWEST:
                break
        if best >= _FEWEST:
            found.append(sample[first : last + 1])
        first = last + 1
    return found


def _has_recovered(sample: list[Request], end: float, limit: float) -> bool:
    later = [request for request in sample if request.start >= end]
    if len(later) < _FEWEST_AFTER or later[-1].start - end < _SHORTEST_AFTER:
        return False
    return median(request.latency for request in later) <= limit


def _has_another_cause(case: Case, stretch: Stretch) -> bool:
    run, (start, end) = case.run, stretch
    saves = run.coverage(run.spans(Role.SAVE, Role.DRAIN))
    if saves[run.seconds_inside([stretch]) > 0].sum() > (end - start) / 2:
        return True
    cold_until = case.pace.cold_until if case.pace else 0.0
    return start < _NEAR * cold_until and (1 - _NEAR) * cold_until < end


def _are_larger(some: list[Request], sample: list[Request], limit: float) -> bool:
    """Readers that keep in step all fetch a shard's large block at once, and its small remainder later."""
    quick = [request.bytes for request in sample if request.latency <= limit]
    return median(request.bytes for request in some) >= _SLOWER * median(quick) > 0


def _is_clear(case: Case, stretch: Stretch) -> bool:
    whole = case.times.total if case.paced else case.metrics["elapsed"]
    seconds = length_of([stretch])
    return seconds >= _SHORTEST and case.lost_in([stretch]).waiting * whole >= _CLEAR_LOSS * seconds


@in_turn(Turn.SOME_OF_THE_TIME)
def passing_slowdown(case: Case) -> Finding | None:
    # A recorded job's requests follow its own course, and so do those of several phases.
    is_uniform = case.run.workload.think_time is None and len(case.feed_flows) == 1
    if not (case.starved if case.paced else case.waiting > 0) or not is_uniform:
        return None
    sample = case.sample_over_all_epochs
    if len(sample) < _FEWEST + _FEWEST_AFTER:
        return None
    latencies = sorted(request.latency for request in sample)
    limit = _SLOWER * latencies[len(latencies) // 4]
    if case.pace:
        limit = max(limit, case.pace.time_for_a_request / _SLOWER)
    slow = {(some[0].start, some[-1].end): some for some in _runs_of_slow(sample, limit)}
    stretches = [
        stretch
        for stretch in slow
        if _has_recovered(sample, stretch[1], limit)
        and _is_clear(case, stretch)
        and not _are_larger(slow[stretch], sample, limit)
        and not _has_another_cause(case, stretch)
    ]
    lost = case.lost_in(stretches).waiting if stretches else 0.0
    if lost < NOTABLE:
        return None
    start, end = longest = max(stretches, key=lambda stretch: stretch[1] - stretch[0])
    during = median(request.latency for request in slow[longest])
    otherwise = median(request.latency for request in sample if not request.overlaps(stretches))
    evidence = (
        f"For {format_time(end - start)}, from {format_time(start)} into the run, a {case.feed_operation} took "
        f"{format_time(during)} at the median, against {format_time(otherwise)} otherwise."
    )
    if len(stretches) > 1:
        evidence += f" That was the longest of {len(stretches)} such stretches."
    return PassingSlowdown(PASSING_TITLE, evidence, PASSING_REMEDY, lost, explains=lambda one: one.overlaps(stretches))
