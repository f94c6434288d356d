"""`outage`: for two seconds or more, requests were under way and none succeeded.

An outage that is short beside a usual request, such as one for a whole shard, is not seen.
"""

from itertools import pairwise
from statistics import median

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import Finding
from iobench.analysis.diagnosis.in_common import TRAITS, Trait, is_first_read
from iobench.analysis.diagnosis.kinds import Outage
from iobench.analysis.diagnosis.probes import LIMITS
from iobench.analysis.diagnosis.slowness import first_read_wait_in_probe
from iobench.analysis.hooks import Turn, in_turn
from iobench.base.units import counted, format_time
from iobench.results.measured.measurement import RETRYING, SHORTEST_OUTAGE, Request, Stretch, length_of

# A request is held up if it takes this many times its kind's median. Large ones are silent for long by nature.
_HELD = 4
# Requests are of one kind if they have at least this share of its size.
_AS_LARGE = 0.5
# While the same storage serves other requests, large ones may only be queueing behind those, so it takes more.
_HELD_WHILE_BUSY = 20
# One slow request can idle all the others. In an outage, this share of as many as may be in flight is held up.
_MANY = 0.5
# With so few in flight, slow requests meet by chance. They do if so many others took this share of the silence.
_FEW_IN_FLIGHT, _RECURRING, _ALIKE = 2, 2, 0.5
# In seconds. An outage does not reach all requests at one instant, so successes this near its ends do not count.
_EDGE = 0.5
_MOST_LISTED = 3


def _silences(case: Case, place: str) -> list[Stretch]:
    answers = case.run.measurement.answers[place]
    ends_before = [0.0, *(earlier.last_end for earlier, _ in pairwise(answers))]
    found = [(max(end, later.earliest_start), later.first_end) for end, later in zip(ends_before, answers, strict=True)]
    pauses = case.run.measurement.pauses

    def unpaused(start: float, end: float) -> float:
        return end - start - sum(max(0.0, min(end, until) - max(start, since)) for since, until in pauses)

    return [silence for silence in found if unpaused(*silence) >= SHORTEST_OUTAGE]


def retrying_in(case: Case, stretches: list[Stretch]) -> float:
    """The seconds that requests spent in failed attempts and backing off."""
    timeline = case.run.measurement.timeline
    return float(timeline.total(RETRYING)[case.run.seconds_inside(stretches) > 0].sum())


def _serves_others(case: Case, place: str, silence: Stretch) -> bool:
    """Whether requests for another place at the same URL succeeded meanwhile, as reads do beside saves."""
    start, end = silence[0] + _EDGE, silence[1] - _EDGE
    answers = case.run.measurement.answers
    others = (other for other in answers if other != place and _url(case, other) == _url(case, place))
    return any(some.first_end < end and start < some.last_end for other in others for some in answers[other])


def _url(case: Case, place: str) -> str:
    return case.run.targets[place].url if place in case.run.targets else place


def _usual_time(case: Case, request: Request) -> float:
    """A flow may mix sizes, as of footers and blocks, and its median then says nothing of the large requests."""
    of_the_flow = case.run.total([request.flow]).latency.quantile(0.5)
    sample = (one for one in case.run.measurement.sampled if one.flow == request.flow)
    as_large = [one.latency for one in sample if one.bytes >= _AS_LARGE * request.bytes]
    return max(of_the_flow, median(as_large or [0.0]))


def _is_held(case: Case, request: Request, times: float) -> bool:
    # A commit may have to flush all that came before it.
    is_comparable = request.operation != "commit"
    return is_comparable and request.latency >= times * _usual_time(case, request)


def _are_set_apart(case: Case, trait: Trait, held: list[Request]) -> bool:
    sample = case.run.measurement.sampled
    return sum(map(trait, sample)) < _MANY * len(sample) and sum(map(trait, held)) > _MANY * len(held)


def _is_how_they_begin(case: Case, trait: Trait, held: list[Request], silence: Stretch) -> bool:
    """Readers that keep in step begin a cold object or a new connection all at once, and more than once."""
    found, (start, end) = case.run.measurement, silence
    elsewhere = (one for one in found.slowest if trait(one) and not one.overlaps([silence]))
    recurs = sum(one.latency >= _ALIKE * (end - start) for one in elsewhere) >= _RECURRING
    if trait is is_first_read:
        recurs |= (first_read_wait_in_probe(case) or 0.0) >= _ALIKE * (end - start)
    return recurs and _are_set_apart(case, trait, held)


def _may_be_cold_objects(case: Case, silence: Stretch) -> bool:
    """Only a probe can tell, by meeting new objects at another time."""
    held = [request for request in case.run.measurement.slowest if request.overlaps([silence])]
    return not retrying_in(case, [silence]) and _are_set_apart(case, is_first_read, held)


def _is_outage(case: Case, place: str, silence: Stretch) -> bool:
    run, (start, end) = case.run, silence
    slowest = [request for request in run.measurement.slowest if request.place == place]
    throughout = [request for request in slowest if request.start < end - SHORTEST_OUTAGE / 2 and request.end >= end]
    times = _HELD_WHILE_BUSY if _serves_others(case, place, silence) else _HELD
    held = sum(_is_held(case, request, times) for request in throughout)
    retrying = retrying_in(case, [silence]) / (end - start)
    alike = sum(one.latency >= _ALIKE * (end - start) and not one.overlaps([silence]) for one in slowest)
    if held <= _FEW_IN_FLIGHT and alike >= max(_RECURRING, 2 * held) and not retrying:
        return False
    if not retrying and any(_is_how_they_begin(case, trait, throughout, silence) for trait in TRAITS):
        return False
    under_way = max(held, retrying)
    may_be_in_flight = run.gpus * (run.workload.in_flight or 1)
    needed = min(_MANY * may_be_in_flight, _MANY * len(run.measurement.slowest))
    return under_way > (_MANY if may_be_in_flight == 1 else max(1, needed - _MANY))


def with_back_off(case: Case, outage: Stretch) -> Stretch:
    """From the start of the requests that failed in it, until they were through.

    A late answer to an older request can hide its start, and they learn of its end only at their next attempt.
    """
    start, end = outage
    if not retrying_in(case, [outage]):
        return outage
    held = [request for request in case.run.measurement.slowest if request.overlaps([outage])]
    earlier = (request.start for request in held if start - request.start < end - start)
    later = (request.end for request in held if request.end - end < end - start)
    return min([start, *earlier]), max([end, *later])


def outages(case: Case) -> dict[str, list[Stretch]]:
    """By place."""
    places = case.run.measurement.answers
    found = {place: [one for one in _silences(case, place) if _is_outage(case, place, one)] for place in places}
    return {place: stretches for place, stretches in found.items() if stretches}


def _silent_part(case: Case, place: str, stretches: list[Stretch]) -> str:
    if any(_serves_others(case, place, stretch) for stretch in stretches):
        return f"for the {'dataset' if place == 'target' else f'`{place}` files'} at {_url(case, place)}"
    return f"to {_url(case, place)}"


@in_turn(Turn.NO_ANSWERS)
def outage(case: Case) -> Finding | None:
    by_place = outages(case)
    if not by_place:
        return None
    stretches = sorted(stretch for own in by_place.values() for stretch in own)
    listed = [f"for {format_time(end - start)} from {format_time(start)} into the run" for start, end in stretches]
    where = " or ".join(dict.fromkeys(_silent_part(case, place, own) for place, own in by_place.items()))
    evidence = f"No request {where} succeeded {', and '.join(listed[:_MOST_LISTED])}."
    if len(stretches) > _MOST_LISTED:
        evidence += f" There were {counted(len(stretches), 'outage')}, of {format_time(length_of(stretches))} in all."
    loss = case.lost_to_standstills([with_back_off(case, stretch) for stretch in stretches])
    finding = Outage(
        "The storage stopped answering",
        evidence,
        "Give the provider these times, with the run's start in summary.json, and ask what failed. Check that the "
        "job's own client retries for as long.",
        loss.waiting,
        saving=loss.saving,
        explains=lambda request: request.overlaps(stretches),
        probes=[LIMITS] if any(_may_be_cold_objects(case, stretch) for stretch in stretches) else [],
    )
    finding.matters()
    return finding
