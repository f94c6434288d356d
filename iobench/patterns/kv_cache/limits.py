"""Which of the storage's limits holds the fetches or the writes back. Only a probe can tell.

Where both are too slow, the limit is named for only one of them.
"""

from bisect import bisect_right
from statistics import fmean

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.ceilings import Ceilings, asking_more, in_pieces, shortfall
from iobench.analysis.diagnosis.finding import Finding
from iobench.analysis.diagnosis.kinds import ClientBound
from iobench.analysis.findings.link import limits_below
from iobench.analysis.hooks import Turn, in_turn
from iobench.patterns.kv_cache.findings import SlowChunks
from iobench.results.measured.measurement import Flow


def _in_flight(case: Case, flows: list[Flow]) -> int:
    """Requests come in bursts, so this is how many were under way while a typical one was."""
    run = case.run
    sample = [request for request in run.measurement.sampled if request.flow in flows]
    if not sample:
        return 1
    starts, ends = sorted(one.start for one in sample), sorted(one.end for one in sample)
    middles = (one.start + one.latency / 2 for one in sample)
    others = fmean(bisect_right(starts, middle) - bisect_right(ends, middle) - 1 for middle in middles)
    in_all = 1 + max(0.0, others) * run.total(flows).requests / len(sample)
    return min(round(in_all), run.gpus * (run.workload.in_flight or 1))


@in_turn(Turn.ALL_REQUESTS)
def limit_behind(case: Case) -> Finding | None:
    slow = next((finding for finding in case.named if isinstance(finding, SlowChunks)), None)
    if not (slow or case.missed) or case.has_named(ClientBound):
        return None
    flows = case.run.flows(slow.operation) if slow else case.feed_flows
    requests = case.run.total(flows)
    if not (requests.bytes and requests.seconds):
        return None
    times_as_fast, in_flight = max(shortfall(case), slow.shortfall if slow else 1.0), _in_flight(case, flows)
    demand = asking_more(case, flows[0], requests, in_flight, times_as_fast)
    demand = in_pieces(demand, requests, in_flight / case.run.gpus)
    ceilings = Ceilings(case, requests, demand)
    found = limits_below(case, ceilings, times_as_fast * demand.got)[:1] if ceilings.limits else []
    case.wants_limits_of = demand
    for limit in found:
        limit.matters()
    return found[0] if found else None
