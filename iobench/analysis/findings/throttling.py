"""`throttling`: the store refuses requests, and backing off takes time."""

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import Finding
from iobench.analysis.diagnosis.kinds import Throttling
from iobench.analysis.findings.outage import outages, retrying_in, with_back_off
from iobench.analysis.hooks import Turn, in_turn
from iobench.analysis.metrics.general import THROTTLED

# Once backing off takes this much of the request time, no other cause of a loader's stall can be told from it.
_DOMINANT = 0.4
# Less of a stall than this, and backing off cannot be what tipped the readers over.
_LEAST_OF_THE_STALL = 0.3
# Where an outage holds this share of the backing off, the rest is only that outage's edges.
_NEARLY_ALL = 0.8


def _waiting(case: Case, backing_off: float, share: float) -> float:
    if case.pace is None:
        return case.all_waiting * case.whereabouts.in_requests * share
    if not case.starved:
        return 0.0
    would_keep_up = case.pace.load(backing_off) < 1 and backing_off >= _LEAST_OF_THE_STALL * case.times.waiting
    return case.waiting if share >= _DOMINANT or would_keep_up else 0.0


@in_turn(Turn.REFUSED_REQUESTS)
def throttling(case: Case) -> Finding | None:
    found = case.run.measurement
    refused = sum(found.retries[status] for status in THROTTLED)
    if not refused:
        return None
    backing_off = sum(found.sum_of(f"retry_time.{status}") for status in THROTTLED)
    down = [with_back_off(case, outage) for of_a_place in outages(case).values() for outage in of_a_place]
    in_outages = retrying_in(case, down)
    if in_outages and in_outages >= _NEARLY_ALL * backing_off:
        return None
    backing_off -= in_outages
    requests = case.run.total(flow for flow in found.traffic if flow.operation in ("read", "write", "commit"))
    share = min(1.0, backing_off / (requests.seconds - in_outages)) if requests.seconds > in_outages else 1.0
    statuses = " or ".join(status for status in THROTTLED if found.retries[status])
    return Throttling(
        "The store throttles requests",
        f"It answered {statuses} to {refused:,} of {refused + requests.requests:,} attempts, and waiting to try "
        f"again took {share:.0%} of all request time.",
        "Ask the provider for a higher request rate, spread objects over more prefixes, or send fewer, larger "
        "requests.",
        _waiting(case, backing_off, share),
        saving=case.saving * share,
    )
