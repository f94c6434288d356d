"""Joins the hosts' parts. Their clocks are never compared: the end of each host's first step is taken as one moment."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from iobench.base.errors import InputError
from iobench.base.units import some_of
from iobench.results.host_profile import Part, RankFacts, StepTable
from iobench.results.measured.measurement import Answers, Measurement, Request, Span, merged
from iobench.results.profile import MOST_LISTED, NotSeen, PeerFigures, ProfileFigures
from iobench.results.record import Record

R = TypeVar("R", bound=Record)
# In seconds. The hosts may write their shares of one save this far apart.
_SAME_SAVE = 0.25


class Rank(NamedTuple):
    number: int
    host: str
    facts: RankFacts
    # Added to its host's times, it gives the job's.
    shift: float
    steps: StepTable | None


class Placed(NamedTuple):
    part: Part
    # For each of its ranks, the place among the job's.
    places: list[int]
    shift: float


def _first_step(part: Part) -> float | None:
    return min((rank.first_step for rank in part.facts.ranks if rank.first_step is not None), default=None)


def _numbers(parts: Sequence[Part]) -> list[int]:
    """The job's number for each rank, in the order of the parts."""
    own = [(rank.rank, part.facts.host) for part in parts for rank in part.facts.ranks]
    numbers = [number for number, _ in own]
    if len(parts) > 1 and not all(part.facts.has_job_ranks for part in parts):
        return list(range(len(own)))
    for number, count in Counter(numbers).items():
        if count > 1:
            hosts = some_of(list(dict.fromkeys(host for other, host in own if other == number)))
            raise InputError(
                f"rank {number} is in several profiles, of {hosts}. Merge only those of one run of one job"
            )
    return numbers


def place(parts: Sequence[Part]) -> tuple[list[Placed], list[Rank]]:
    """The ranks come in the order of their numbers."""
    numbers = _numbers(parts)
    places = iter(np.argsort(np.argsort(numbers)).tolist())
    latest = max((_first_step(part) or 0.0 for part in parts), default=0.0)
    placed, ranks, in_turn = [], [], iter(numbers)
    for part in parts:
        first = _first_step(part)
        shift = 0.0 if first is None else latest - first
        placed.append(Placed(part, [next(places) for _ in part.facts.ranks], shift))
        for index, facts in enumerate(part.facts.ranks):
            ranks.append(Rank(next(in_turn), part.facts.host, facts, shift, part.steps.get(index)))
    return placed, sorted(ranks, key=lambda rank: rank.number)


def _requests(requests: Iterable[Request], one: Placed, among: int) -> list[Request]:
    """A sample is in the order of its lots, which were drawn among so many requests."""
    return [
        request._replace(lot=(index + 1) / among, gpu=one.places[request.gpu], start=request.start + one.shift)
        for index, request in enumerate(requests)
    ]


def _add_measurement(whole: Measurement, one: Placed) -> None:
    own, shift = one.part.measurement, one.shift
    whole.elapsed = max(whole.elapsed, own.elapsed + shift)
    for name, values in own.timeline.series.items():
        gpus, bins = np.nonzero(values)
        starts = bins * own.timeline.width + shift
        # A hair short of the next bin, which would else be given a share of nothing.
        ends = np.nextafter(starts + own.timeline.width, 0)
        whole.timeline.add(name, np.array(one.places)[gpus], starts, ends, values[gpus, bins])
    for flow, traffic in own.traffic.items():
        for gpu, tally in traffic.by_gpu.items():
            whole.traffic[flow].by_gpu[one.places[gpu]].merge(tally)
            whole.traffic[flow].by_epoch[0].merge(tally)
    whole.retries.update(own.retries)
    whole.errors += own.errors
    among = merged(tally for traffic in own.traffic.values() for tally in traffic.by_gpu.values()).requests
    whole.keep(_requests(own.sampled, one, among), _requests(own.slowest, one, among))
    for where, answers in own.answers.items():
        whole.add_answers(where, (Answers(*(moment + shift for moment in some)) for some in answers))


def merged_measurement(placed: Sequence[Placed], ranks: int) -> Measurement:
    whole, spans = Measurement.empty(range(ranks)), dict[str, Span]()
    for one in placed:
        _add_measurement(whole, one)
        for span in one.part.measurement.spans:
            start, end = span.start + one.shift, span.end + one.shift
            other = spans.get(span.name)
            spans[span.name] = replace(
                span, start=min(start, other.start) if other else start, end=max(end, other.end) if other else end
            )
    whole.spans = list(spans.values())
    return whole


def _plus(first: object, second: object) -> object:
    """Sums figures of the same shape. Words are the same in both."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, dict) and isinstance(second, dict):
        return {key: _plus(first.get(key), second.get(key)) for key in first | second}
    if isinstance(first, list) and isinstance(second, list):
        return [_plus(*pair) for pair in zip(first, second, strict=True)]
    if isinstance(first, bool):
        return first or second
    return first + second if isinstance(first, int | float) and isinstance(second, int | float) else first


def _summed(kind: type[R], records: Iterable[R], keys: set[str] | None = None) -> R:
    total: object = None
    for record in records:
        total = _plus(total, record.model_dump(include=keys))
    return kind.model_validate(total)


def _peers(figures: Sequence[ProfileFigures]) -> list[PeerFigures]:
    alike: dict[tuple[str, str], list[PeerFigures]] = {}
    for peer in (peer for one in figures for peer in one.peers or ()):
        alike.setdefault((peer.address, peer.role), []).append(peer)
    peers = [_summed(PeerFigures, some) for some in alike.values()]
    return sorted(peers, key=lambda peer: -peer.received - peer.sent)[:MOST_LISTED]


def merged_figures(placed: Sequence[Placed]) -> ProfileFigures:
    """Those that are sums, or lists of the hosts' own."""
    figures = [one.part.facts.figures for one in placed]
    sums = {"calls", "process_count", "files_read", "request_sizes", "access", "set_apart", "unattributed_bytes"}
    whole = _summed(ProfileFigures, figures, sums | {"exit_code"})
    whole.exit_code = next(filter(None, (one.exit_code for one in figures)), 0)
    if whole.request_sizes and figures[0].request_sizes:
        whole.request_sizes.up_to = figures[0].request_sizes.up_to
    whole.not_seen, whole.peers = _summed(NotSeen, filter(None, (one.not_seen for one in figures))), _peers(figures)
    for name in ("overhead_per_call", "overhead_in_latency", "think_time"):
        setattr(
            whole, name, max((getattr(one, name) for one in figures if getattr(one, name) is not None), default=None)
        )
    processes = [
        process.model_copy(update={"host": one.part.facts.host})
        for one in placed
        for process in one.part.facts.figures.processes
    ]
    whole.processes = processes[:MOST_LISTED]
    bursts = (
        burst.model_copy(update={"start": burst.start + one.shift})
        for one in placed
        for burst in one.part.facts.figures.bursts
    )
    for burst in sorted(bursts, key=lambda burst: burst.start):
        latest = whole.bursts[-1] if whole.bursts else None
        if latest and len(placed) > 1 and burst.start <= latest.start + latest.seconds + _SAME_SAVE:
            latest.seconds = max(latest.seconds, burst.start + burst.seconds - latest.start)
            latest.bytes += burst.bytes
            latest.ranks += burst.ranks
        else:
            whole.bursts.append(burst)
    return whole
