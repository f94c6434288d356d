"""Which of a run's requests count as slow, and what they cost beside the rest."""

from typing import NamedTuple

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.ceilings import steady_loss
from iobench.analysis.diagnosis.finding import NOTABLE, WARNING, Finding
from iobench.results.measured.histogram import Histogram
from iobench.results.measured.measurement import Tally

# A request is slow from this many times the median on, unless a loader's queue hides it four times over.
_SLOW_OVER_MEDIAN, _SLOW_OF_QUEUE = 3, 0.25


class Tail(NamedTuple):
    """The slow requests among some. Times are to the last byte or, where that shows more of them, to the first."""

    times: Histogram
    typical: float
    limit: float

    @property
    def requests(self) -> int:
        return self.times.above(self.limit)[0]

    @property
    def seconds(self) -> float:
        return self.times.above(self.limit)[1]

    @property
    def extra_seconds(self) -> float:
        return self.seconds - self.requests * self.typical


def tail_in(case: Case, times: Histogram) -> Tail:
    typical = times.quantile(0.5)
    hidden = _SLOW_OF_QUEUE * case.pace.queue_seconds if case.pace else 0.0
    return Tail(times, typical, max(_SLOW_OVER_MEDIAN * typical, hidden))


def tail_of(case: Case, requests: Tally) -> Tail:
    """On a full link all requests take long, and a slow one stands out only by its first byte."""
    whole = tail_in(case, requests.latency)
    if not requests.first_byte.counts:
        return whole
    first = tail_in(case, requests.first_byte)
    # A late first byte that costs less than a typical request is only queueing.
    first = first._replace(limit=max(first.limit, first.typical + whole.typical))
    return max(whole, first, key=lambda tail: tail.extra_seconds)


def share_the_loss(finding: Finding, case: Case, others: Tally, exposed: float) -> Finding | None:
    """Charge a loader's slow requests with the waiting that the others cannot account for.

    `exposed` is the seconds by which they outlast the queue: what they would cost if the others were quick.
    """
    finding.waiting = max(0.0, case.waiting - steady_loss(case, others))
    alone = exposed / (case.times.compute + exposed)
    if alone >= WARNING and finding.waiting < WARNING:
        finding.evidence += f" Another limit hides most of their cost, which is modelled at {alone:.0%} without it."
        finding.matters()
        return finding
    return finding if finding.waiting >= NOTABLE else None
