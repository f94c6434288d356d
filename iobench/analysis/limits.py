"""From a gauge's rungs to the storage's four limits, and to what set each of them."""

from iobench.analysis.run import Run
from iobench.analysis.strain import strain_over
from iobench.engine.ladders import NEAR_LIMIT
from iobench.results.limits import Bound, Limit, Limits, Rung, RungKind

# A rung in which iobench stood still for this share of the time was held back by that.
_PAUSED = 0.05
# A rate levels off before iobench's CPU is quite full, so from this strain on a limit may be its own.
_NEAR_ITS_OWN_LIMIT = 0.75
# With less than this share of a request's time in its bytes, their rate cannot be told from its wait.
_VISIBLE_TRANSFER = 1 / 3


def client_trouble(run: Run, number: int) -> str | None:
    """How iobench itself held a rung back, if it did."""
    rung = run.measurement.rungs[number]
    if run.does_no_io:
        return "the target does no I/O"
    seconds = run.coverage(span for span in run.measurement.spans if (span.name, span.number) == (rung.kind, number))
    if run.seconds_inside(run.measurement.pauses)[seconds > 0].sum() > _PAUSED * seconds.sum():
        return "its processes were paused"
    strain = strain_over(run, seconds, rung.in_flight / run.gpus)
    return strain.evidence if strain.level >= _NEAR_ITS_OWN_LIMIT else None


def last_of(run: Run, kind: RungKind) -> int | None:
    """The number of the rung that settles a limit."""
    return max((number for number, rung in enumerate(run.measurement.rungs) if rung.kind == kind), default=None)


def _bound(run: Run, kind: RungKind, is_reached: bool) -> Bound:
    number = last_of(run, kind)
    if number is not None and client_trouble(run, number):
        return "client"
    return "storage" if is_reached else "not reached"


def _stream_rate(run: Run, stream: Rung, wait: Rung) -> Limit:
    transfer = stream.latency - wait.latency
    if transfer < _VISIBLE_TRANSFER * stream.latency:
        return Limit(value=stream.size / stream.latency, bound=_bound(run, "stream", False))
    return Limit(value=(stream.size - wait.size) / transfer, bound=_bound(run, "stream", True))


def limits_of(run: Run) -> Limits:
    rungs = run.measurement.rungs
    limits = Limits(rungs=rungs)
    wait = min((rung for rung in rungs if rung.kind == "latency"), key=lambda rung: rung.latency, default=None)
    stream = limits.last("stream")
    by_bytes, by_count = limits.last("bandwidth"), limits.last("request-rate")
    if wait:
        limits.latency = Limit(value=wait.latency, bound=_bound(run, "latency", True))
    if wait and stream:
        limits.stream_rate = _stream_rate(run, stream, wait)
    bandwidth = max((rung.rate for rung in rungs if rung.kind == "bandwidth"), default=0.0)
    request_rate = max((rung.requests_per_second for rung in rungs if rung.kind == "request-rate"), default=0.0)
    if by_bytes:
        met_other_limit = by_count is not None and by_bytes.requests_per_second >= NEAR_LIMIT * request_rate
        limits.bandwidth = Limit(
            value=bandwidth, bound=_bound(run, "bandwidth", by_bytes.is_full and not met_other_limit)
        )
    if by_count:
        met_other_limit = by_bytes is not None and by_count.rate >= NEAR_LIMIT * bandwidth
        is_reached = by_count.is_full and not met_other_limit
        limits.request_rate = Limit(value=request_rate, bound=_bound(run, "request-rate", is_reached))
    return limits
