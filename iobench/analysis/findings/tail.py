"""`tail-latency`: a few requests are far slower than the rest, and the GPUs wait for those."""

from statistics import fmean

from iobench.analysis.case import Case, Finding
from iobench.analysis.meaning import Turn, in_turn
from iobench.base.units import format_time

# A request is slow from this many times the median on, unless a loader's queue hides it four times over.
_SLOW_OVER_MEDIAN, _SLOW_OF_QUEUE = 5, 0.25
# More than this share of all requests is no tail.
_RARE = 0.2
# The slow requests must have lasted for this share of the stall, to be its cause.
_OF_THE_STALL = 0.5
# The readers' load without the slow requests, above which they would fall behind anyway.
_FULL_LOAD = 0.95
# Requests that are this many times the mean size are slow because they are large.
_LARGER = 2


def _slow_ones_are_larger(case: Case, limit: float) -> bool:
    slowest = case.run.measurement.slowest
    sizes = [request.bytes for request in slowest if request.flow in case.feed_flows and request.latency > limit]
    return bool(sizes) and fmean(sizes) > _LARGER * case.feed.mean_size


@in_turn(Turn.SOME_REQUESTS)
def tail(case: Case) -> Finding | None:
    if not case.starved:
        return None
    feed, pace = case.feed, case.pace
    typical = feed.latency.quantile(0.5)
    limit = max(_SLOW_OVER_MEDIAN * typical, _SLOW_OF_QUEUE * pace.queue_seconds if pace else 0.0)
    slow, slow_seconds = feed.latency.above(limit)
    stalled_seconds = case.waiting_for_storage * case.times.total
    if not slow or slow > _RARE * feed.requests or slow_seconds < _OF_THE_STALL * stalled_seconds:
        return None
    extra_seconds = slow_seconds - slow * typical
    if pace:
        is_cause, lost = pace.load(extra_seconds) <= _FULL_LOAD, case.waiting
    else:
        share = extra_seconds / case.seconds_in(case.feed_flows)
        is_cause = share >= _OF_THE_STALL and not _slow_ones_are_larger(case, limit)
        lost = case.waiting_for_storage * min(1.0, share)
    if not is_cause:
        return None
    return Finding(
        "tail-latency",
        "Rare slow requests hold up the steps",
        f"{slow:,} of {feed.requests:,} {case.feed_operation}s took {format_time(slow_seconds / slow)} on average and "
        f"up to {format_time(feed.latency.maximum)}, against a median of {format_time(typical)}.",
        "Fetch further ahead of the steps, or send a slow request again. Show the provider the slowest ones in "
        "requests.parquet.",
        lost,
    )
