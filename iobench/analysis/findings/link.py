"""`bandwidth-limit` and `latency-bound`: all requests are too slow, for their bytes or for their round trips."""

from iobench.analysis import mounts
from iobench.analysis.case import Case, Finding
from iobench.analysis.meaning import Turn, in_turn
from iobench.analysis.pace import MORE_READERS
from iobench.base.units import KIB, format_rate, format_size, format_time

# Waiting is the cause if even the luckiest request waited for this share of the mean one's time.
_MOSTLY_WAITING = 0.5
# Where nothing else tells, a request below this size is taken to spend its time waiting: a gigabit link moves it
# in two milliseconds.
_SMALL_REQUEST = 256 * KIB


def fixed_delay(case: Case) -> float:
    """The wait that even the luckiest request had. A full link spares some requests; a slow store, none."""
    feed = case.feed
    return (feed.first_byte if feed.first_byte.counts else feed.latency).quantile(0.0)


def _small_request_time(case: Case) -> float | None:
    """From the check before the run. What it read back from a mount came out of the page cache, and says nothing."""
    target = case.run.targets.get(case.feed_flows[0].place)
    if target is None:
        return None
    if case.feed_operation == "write":
        return target.write_time
    return None if target.mount_point and not target.direct else target.read_time


def _mean_time(case: Case) -> float:
    return case.seconds_in(case.feed_flows) / case.feed.requests


def _waiting_dominates(case: Case) -> tuple[bool, str]:
    """Whether a request's time goes into waiting rather than into bytes, and a sentence on how that is known."""
    half, delay = _MOSTLY_WAITING * _mean_time(case), fixed_delay(case)
    if case.feed.first_byte.counts:
        return delay >= half, f"The quickest answer began after {format_time(delay)}."
    if (small := _small_request_time(case)) is not None:
        evidence = f"The quickest took {format_time(delay)}, and one of 16 KiB {format_time(small)} before the run."
        return min(delay, small) >= half, evidence
    is_small = case.feed.mean_size < _SMALL_REQUEST
    return is_small, "Only their size points to this cause: the run cannot tell a full link from slow answers."


def _more_in_flight_would_help(case: Case) -> bool:
    pace = case.pace
    if pace is None:
        return _waiting_dominates(case)[0]
    if pace.readers_keep_up:
        return True
    if pace.probed(MORE_READERS) is not None:
        return bool(pace.probe_effect(MORE_READERS))
    return fixed_delay(case) >= _MOSTLY_WAITING * pace.reads.mean_latency


def _finding(case: Case) -> Finding:
    size, seconds = case.feed.mean_size, _mean_time(case)
    evidence = (
        f"A {case.feed_operation} of {format_size(size)} took {format_time(seconds)} on average, which is "
        f"{format_rate(size / seconds)}. {_waiting_dominates(case)[1]}"
    )
    if _more_in_flight_would_help(case):
        remedy = "Send more requests at once, or fewer and larger ones."
        return Finding("latency-bound", "Each request waits too long", evidence, remedy, case.waiting_for_storage)
    remedy = "Get more bandwidth, move fewer bytes, or move them while the GPUs compute."
    remedies = [remedy, *mounts.advice(case.run.targets.get(case.feed_flows[0].place))]
    return Finding(
        "bandwidth-limit", "Moving the bytes takes too long", evidence, " ".join(remedies), case.waiting_for_storage
    )


@in_turn(Turn.ALL_REQUESTS)
def bandwidth_or_latency(case: Case) -> Finding | None:
    return _finding(case) if case.starved and case.feed.seconds else None
