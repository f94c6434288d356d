"""From a load test's levels to the storage's four limits, and to what set each of them."""

from iobench.analysis.metrics.client_load import client_load_over
from iobench.analysis.run import Run
from iobench.engine.load_test.limit_search import NEAR_LIMIT
from iobench.results.limits import Bound, Level, LevelKind, Limit, Limits

# A level in which iobench stood still for this share of the time was held back by that.
_PAUSED = 0.05
# A rate levels off before iobench's CPU is quite full, so from this client load on a limit may be its own.
_NEAR_ITS_OWN_LIMIT = 0.75
# With less than this share of a request's time in its bytes, their rate cannot be told from its wait.
_VISIBLE_TRANSFER = 1 / 3


def client_trouble(run: Run, number: int) -> str | None:
    """How iobench itself held a level back, if it did."""
    level = run.measurement.levels[number]
    if run.does_no_io:
        return "the target does no I/O"
    seconds = run.coverage(span for span in run.measurement.spans if (span.name, span.number) == (level.kind, number))
    if run.seconds_inside(run.measurement.pauses)[seconds > 0].sum() > _PAUSED * seconds.sum():
        return "its processes were paused"
    client_load = client_load_over(run, seconds, level.in_flight / run.gpus)
    return client_load.evidence if client_load.level >= _NEAR_ITS_OWN_LIMIT else None


def last_of(run: Run, kind: LevelKind) -> int | None:
    """The number of the level that settles a limit."""
    return max((number for number, level in enumerate(run.measurement.levels) if level.kind == kind), default=None)


def _bound(run: Run, kind: LevelKind, is_reached: bool) -> Bound:
    number = last_of(run, kind)
    if number is not None and client_trouble(run, number):
        return "client"
    return "storage" if is_reached else "not reached"


def _stream_rate(run: Run, stream: Level, wait: Level) -> Limit:
    transfer = stream.latency - wait.latency
    if transfer < _VISIBLE_TRANSFER * stream.latency:
        return Limit(value=stream.size / stream.latency, bound=_bound(run, "stream", False))
    return Limit(value=(stream.size - wait.size) / transfer, bound=_bound(run, "stream", True))


def limits_of(run: Run) -> Limits:
    levels = run.measurement.levels
    limits = Limits(rungs=levels)
    wait = min((level for level in levels if level.kind == "latency"), key=lambda level: level.latency, default=None)
    stream = limits.last("stream")
    by_bytes, by_count = limits.last("bandwidth"), limits.last("request-rate")
    if wait:
        limits.latency = Limit(value=wait.latency, bound=_bound(run, "latency", True))
    if wait and stream:
        limits.stream_rate = _stream_rate(run, stream, wait)
    bandwidth = max((level.rate for level in levels if level.kind == "bandwidth"), default=0.0)
    # A probe, which has a control, pauses between its lone requests. A limiter's credit may then have carried them.
    if stream and not limits.last("control"):
        # Many in flight can do whatever one did, even where they get in each other's way.
        bandwidth = max(bandwidth, stream.rate)
    request_rate = max((level.requests_per_second for level in levels if level.kind == "request-rate"), default=0.0)
    if by_bytes:
        met_other_limit = by_count is not None and by_bytes.requests_per_second >= NEAR_LIMIT * request_rate
        limits.bandwidth = Limit(
            value=bandwidth, bound=_bound(run, "bandwidth", by_bytes.is_full and not met_other_limit)
        )
        if limits.stream_rate and limits.stream_rate.value > bandwidth:
            # The wait that is taken off a stream's time hides part of its transfer.
            limits.stream_rate.value = bandwidth
    if by_count:
        met_other_limit = by_bytes is not None and by_count.rate >= NEAR_LIMIT * bandwidth
        is_reached = by_count.is_full and not met_other_limit
        limits.request_rate = Limit(value=request_rate, bound=_bound(run, "request-rate", is_reached))
    return limits
