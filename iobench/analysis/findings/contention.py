"""`contention`: the bandwidth comes and goes, as with a neighbour's load.

Who the neighbour is cannot be seen. A quota that is handed out in portions looks alike, and a probe tells it apart.
"""

from itertools import pairwise
from statistics import fmean, median

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.ceilings import Ceilings
from iobench.analysis.diagnosis.finding import NOTABLE, Finding
from iobench.analysis.diagnosis.kinds import Contention
from iobench.analysis.diagnosis.probes import LIMITS
from iobench.analysis.diagnosis.stretches import SLOWER, has_an_even_load, slow_stretches
from iobench.analysis.hooks import Turn, in_turn
from iobench.analysis.metrics.trends import measured_seconds
from iobench.base.units import format_rate, format_time
from iobench.results.measured.measurement import Request, Stretch, joined, length_of
from iobench.results.storage_model import Dip

# A stretch has at least so many more slow requests than quick ones.
_FEWEST = 4
# The neighbour may be there for most of the run, so the quickest tenth stands for the storage without it.
_QUICK = 0.1
# On a link that is too narrow for a loader, a request takes longer than the readers have for it. This allows for noise.
_OF_THE_TIME_ALLOWED = 0.8
# After a slow request, the next is slow with odds that are this much higher than after a quick one. By chance it is 0.
_CLUSTERED = 0.5
# In the stretches, the storage gives at most this share of what it gives otherwise. A run's own bursts give more.
_LOWER = 0.85
# With this share of the loss in one stretch, that one was a passing slowdown.
_NEARLY_ALL = 0.8
# In seconds. Without steps to stall, shorter dips come and go on any storage.
_SHORTEST_WITHOUT_STEPS = 1.0
# In seconds. Under a steady limit, a quota's new portion or a drained queue keeps requests quick for at most so long.
_LONGEST_PORTION = 1.0
# Over so many seconds, such portions give at most this many times their rate. More, and the probe met a dip.
_SOME_PORTIONS, _ONE_PORTION_MORE = 2.0, 1.5


def _limit(case: Case, sample: list[Request]) -> float:
    quick = sorted(request.latency for request in sample)[int(_QUICK * len(sample))]
    return max(SLOWER * quick, _OF_THE_TIME_ALLOWED * case.pace.time_for_a_request if case.pace else 0.0)


def _are_clustered(sample: list[Request], limit: float) -> bool:
    pairs = list(pairwise(request.latency > limit for request in sample))
    after_slow, after_quick = ([later for earlier, later in pairs if earlier == value] for value in (True, False))
    return bool(after_slow and after_quick) and fmean(after_slow) - fmean(after_quick) >= _CLUSTERED


def _fewest_in_a_stretch(case: Case) -> int:
    """Readers that keep in step all miss a host's cache or read-ahead at once, but not twice in a row."""
    run = case.run
    target = run.targets.get(case.feed_flows[0].place)
    if target and (target.cache or (target.mount_point and not target.direct)):
        return max(_FEWEST, 2 * run.gpus * (run.workload.in_flight or 1) * len(case.sample) // case.feed.requests)
    return _FEWEST


def _rates(case: Case, stretches: list[Stretch]) -> tuple[float, float]:
    """Inside the stretches, and outside."""
    run, flows = case.run, case.feed_flows
    seconds, inside = measured_seconds(run, flows), run.seconds_inside(stretches)
    moved = run.series(flows)
    moved_inside = float(moved @ inside) / run.measurement.timeline.width
    outside = float(seconds.sum() - inside.sum())
    return moved_inside / length_of(stretches), (float(moved.sum()) - moved_inside) / outside if outside > 0 else 0.0


def _is_rationed(case: Case, stretches: list[Stretch]) -> bool:
    if median(later[0] - earlier[1] for earlier, later in pairwise(stretches)) > _LONGEST_PORTION:
        return False
    ceilings, run = Ceilings(case, case.feed), case.run
    if ceilings.capacity >= ceilings.demand.needed:
        return False
    # Before the first stretch, a quota may have had credit.
    return run.peak_rate(case.feed_flows, _SOME_PORTIONS, stretches[0][0]) <= _ONE_PORTION_MORE * ceilings.capacity


@in_turn(Turn.MUCH_OF_THE_TIME)
def contention(case: Case) -> Finding | None:
    sample = case.sample_over_all_epochs if has_an_even_load(case) else []
    if not sample or not _are_clustered(sample, limit := _limit(case, sample)):
        return None
    slow = slow_stretches(case, sample, limit, _fewest_in_a_stretch(case))
    stretches = [one for one in joined(slow) if case.paced or length_of([one]) >= _SHORTEST_WITHOUT_STEPS]
    quick = [request.latency for request in sample if not request.overlaps(stretches)]
    if len(stretches) < 2 or not quick:
        return None
    lost, (inside, outside) = case.lost_in(stretches).waiting, _rates(case, stretches)
    during = median(request.latency for some in slow.values() for request in some)
    if lost < NOTABLE or inside > _LOWER * outside or during < SLOWER * median(quick):
        return None
    costliest = max(case.lost_in([stretch]).waiting for stretch in stretches)
    if costliest >= _NEARLY_ALL * lost or _is_rationed(case, stretches):
        return None
    longest = max(end - start for start, end in stretches)
    return Contention(
        "The bandwidth comes and goes",
        f"In {len(stretches):,} stretches of up to {format_time(longest)}, the storage gave {format_rate(inside)}, "
        f"and a {case.feed_operation} took {format_time(during)} at the median. In between it gave "
        f"{format_rate(outside)}, and one took {format_time(median(quick))}.",
        "Ask the provider what else uses the storage or its network, and contract for a guaranteed rate.",
        # What is left then comes from the stretches' edges, and from dips that are too short to stand out.
        case.waiting if lost >= _NEARLY_ALL * case.waiting and case.pace else lost,
        probes=[LIMITS] if case.is_held_back else [],
        explains=lambda request: request.overlaps(stretches),
        dips=[Dip(*stretch, _rates(case, [stretch])[0]) for stretch in stretches],
    )
