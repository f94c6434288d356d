"""The settings that would feed a starved loader, and the utilization that a full run with them will give."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.ceilings import Ceilings
from iobench.analysis.diagnosis.finding import NOTABLE, WARNING, Finding
from iobench.analysis.diagnosis.kinds import BandwidthLimit, LatencyBound, MetadataBound, RequestRateLimit, TailLatency
from iobench.analysis.diagnosis.probes import CONTROL, REMEDY, control_verdict, setting_text
from iobench.analysis.diagnosis.slowness import tail_of
from iobench.analysis.metrics.pace import LoaderPace
from iobench.base.units import GIB, ceil_div, format_rate
from iobench.engine.runtime import MOST_IN_FLIGHT
from iobench.patterns.training_read.analysis.findings import NEARLY_ALL_THE_TIME, DecodeBound, readers_to_decode
from iobench.patterns.training_read.analysis.forecast import Service, fed_share
from iobench.results.measured.histogram import value_of
from iobench.results.parts import Probe, SettingChange

# The findings that each key answers.
_ANSWERS: dict[str, tuple[type[Finding], ...]] = {
    "readers": (LatencyBound, MetadataBound),
    "prefetch": (LatencyBound, TailLatency),
    "request_size": (RequestRateLimit,),
}
_MODELLED: tuple[type[Finding], ...] = (BandwidthLimit, *(kind for kinds in _ANSWERS.values() for kind in kinds))
# Readers need this much room, since their requests do not all take the mean time.
_HEADROOM = 1.3
# A queue is made to outlast this many of the slowest requests, since they may come close together.
_SLOW_IN_A_ROW = 2
# No change may make one GPU's queue hold more bytes than this.
_LARGEST_QUEUE = 16 * GIB
# A change must win this many points of utilization in a long run.
_WORTH_IT = 0.03
# The model must give the run's own utilization, and a probe's, within this much. A few slow requests move both more.
_AGREES, _AGREES_WITH_A_TAIL = 0.07, 0.15
# A probe's own figure is promised if the full run's is modelled within this of it.
_SAME = 0.02


class _Remedy:
    def __init__(self, case: Case, pace: LoaderPace, request_size: int | None) -> None:
        self._case, self._pace, self._request_size = case, pace, request_size
        self.ceilings = Ceilings(case, case.steady)
        self._tail = tail_of(case, pace.reads)
        self.has_tail = case.has_named(TailLatency)
        self._size = pace.reads.mean_size
        self.loader, self.size = pace.loader, self._size
        self.settings: dict[str, int | str | bool] = {}
        self._choose()

    def _service(self, size: float) -> Service:
        ceilings, tail = self.ceilings, self._tail
        is_full = ceilings.capacity < math.inf
        times = tail.times if is_full else self._pace.reads.latency
        delays = np.array([value_of(bin_) for bin_ in times.counts])
        if is_full:
            # The run's own times include its queueing, so only the slow requests' extra is taken from them.
            delays = ceilings.wait + np.where(delays > tail.limit, delays - tail.typical, 0.0)
        if size != self._size and ceilings.limits and ceilings.limits.latency:
            delays = delays + max(0.0, ceilings.wait - ceilings.limits.latency.value) * (size / self._size - 1)
        odds = np.array(list(times.counts.values())) / times.count
        return Service(tuple(delays.tolist()), tuple(odds.tolist()), ceilings.bandwidth, ceilings.request_rate)

    @property
    def in_a_long_run(self) -> float:
        """The share of the demand that the storage can meet, at the new request size."""
        return min(1.0, min(self.ceilings.bandwidth, self.ceilings.request_rate * self.size) / self._pace.demand)

    def _choose(self) -> None:
        loader, ceilings = self.loader, self.ceilings
        reachable = min(self._pace.demand, ceilings.bandwidth)
        if self._request_size and ceilings.by_requests < reachable:
            wanted = math.ceil(_HEADROOM * reachable / ceilings.by_requests) * self._request_size
            # A request ends where its shard does, or its reader's part of the epoch.
            stretch = min(loader.shard_bytes, loader.batch_bytes * loader.steps_per_epoch / loader.readers)
            if (size := stretch / math.ceil(stretch / wanted)) > self._size * _HEADROOM:
                self.size, self.settings["request_size"] = size, wanted
        service = self._service(self.size)
        requests_a_batch, step_time = loader.batch_bytes / self.size, loader.step_time / self.in_a_long_run
        mean = float(np.dot(service.delays, service.odds)) + self.size / service.bandwidth
        most = min(MOST_IN_FLIGHT, loader.steps_per_epoch)
        readers = max(loader.readers, min(most, math.ceil(_HEADROOM * mean * requests_a_batch / step_time)))
        slowest = max(service.delays) * (_SLOW_IN_A_ROW if self.has_tail else 1)
        to_outlast = slowest + mean * max(0.0, requests_a_batch - 1) + self.size / service.bandwidth
        deep_enough = max(
            math.ceil(to_outlast / (readers * step_time)), ceil_div(round(self.size), round(loader.batch_bytes))
        )
        prefetch = max(loader.prefetch, min(deep_enough, int(_LARGEST_QUEUE / (readers * loader.batch_bytes))))
        self.loader = replace(loader, readers=readers, prefetch=prefetch)
        if readers > loader.readers:
            self.settings["readers"] = readers
        if prefetch > loader.prefetch:
            self.settings["prefetch"] = prefetch

    def fed(self, steps: int, restarts: bool) -> float | None:
        loader = replace(self.loader, restarts=restarts)
        service = self._service(self.size)._replace(in_turns=self._fit[1])
        return fed_share(loader, self._case.run.gpus, steps, self.size, service)

    @property
    def tolerance(self) -> float:
        return _AGREES_WITH_A_TAIL if self.has_tail else _AGREES

    @cached_property
    def _fit(self) -> tuple[float, bool]:
        """How far the model is from the run's own utilization, with the `in_turns` that brings it closest."""
        case, pace, service = self._case, self._pace, self._service(self._size)

        def error(in_turns: bool) -> float:
            shared = service._replace(in_turns=in_turns)
            modelled = fed_share(pace.loader, case.run.gpus, case.times.steps, self._size, shared)
            return math.inf if modelled is None else abs(modelled - pace.fed_share)

        return min((error(way), way) for way in ((False, True) if service.bandwidth < math.inf else (False,)))

    @property
    def is_sound(self) -> bool:
        return self._fit[0] <= self.tolerance


def _trial(case: Case, pace: LoaderPace, setting: str) -> tuple[Probe | None, bool]:
    """The probe that tried a setting, if one proves anything, and whether its control met another storage."""
    tried, control = case.run.probes.get(REMEDY), case.run.probes.get(CONTROL)
    if not (tried and control) or tried.problem or control.problem or "read.latency_p50" not in control.metrics:
        return None, False
    if tried.setting != setting or "gpu.utilization" not in tried.metrics:
        return None, False
    run = (pace.reads.latency.quantile(0.5), pace.delivered)
    if control_verdict(*run, control.metrics["read.latency_p50"], control.metrics["read.throughput"]) != "alike":
        return None, True
    return tried, False


def _promise(case: Case, pace: LoaderPace, remedy: _Remedy) -> tuple[float, bool] | None:
    """The share of the time without saves in which GPUs will be fed, and whether a probe measured that."""
    steps = int(case.run.planned.get("steps", case.times.steps))
    modelled = remedy.fed(steps, pace.loader.restarts)
    tried, has_changed = _trial(case, pace, setting_text(remedy.settings))
    if modelled is None or (has_changed and pace.load(reads=case.steady) >= 1):
        return None
    if tried is None:
        return modelled, False
    got, tried_steps = tried.metrics["gpu.utilization"], int(tried.metrics["steps"])
    # With a tail, a few slow requests decide one run, and the model's median of many is the better promise.
    if (tried_steps == steps and not remedy.has_tail) or abs(got - modelled) <= _SAME:
        return got, bool(tried.fresh)
    expected = remedy.fed(tried_steps, restarts=False)
    return (modelled, False) if expected is not None and abs(got - expected) <= remedy.tolerance else None


def _caveat(pace: LoaderPace, ceilings: Ceilings, remedy: _Remedy) -> str:
    caveat = ""
    if ceilings.limits is None:
        caveat = " Its figure assumes that the storage can serve more at once, which no probe has shown."
    elif remedy.in_a_long_run < 1 - WARNING:
        allowed = format_rate(remedy.in_a_long_run * pace.demand)
        caveat = f" The storage still gives at most {allowed}, so a long run would reach {remedy.in_a_long_run:.0%}."
    if remedy.has_tail:
        caveat += " One short run may differ from its figure, as slow requests come early or late."
    return caveat


def _offer(findings: list[Finding], case: Case, pace: LoaderPace, request_size: int | None) -> None:
    remedy = _Remedy(case, pace, request_size)
    ceilings, settings = remedy.ceilings, remedy.settings
    answered = [one for one in findings if any(isinstance(one, _ANSWERS[key]) for key in settings)]
    has_changed = ceilings.control_verdict not in (None, "alike") and pace.load(reads=case.steady) >= 1
    has_unknown_ceiling = ceilings.may_be_full or (case.has_named(BandwidthLimit) and ceilings.limits is None)
    if not answered or has_changed or has_unknown_ceiling or remedy.in_a_long_run - pace.fed_share < _WORTH_IT:
        return
    promise = _promise(case, pace, remedy) if remedy.is_sound else None
    if promise is None or promise[0] - pace.fed_share < _WORTH_IT:
        return
    (fed, measured), times = promise, case.times
    utilization = times.compute / (times.compute / fed + times.saving)
    for finding in answered:
        finding.change = SettingChange(set=settings, utilization=utilization, measured=measured and not times.saving)
        finding.remedy = f"Set {setting_text(settings)}.{_caveat(pace, ceilings, remedy)} {finding.remedy}"
        finding.probes = [*finding.probes, REMEDY]


def _warm_from_the_start(case: Case) -> None:
    """Behind a node-local cache, a slow first epoch ends with pre-staging, and all epochs are then like the warm."""
    target, warm = case.run.main_target, case.metrics.get("warm.gpu.utilization")
    if not (target and target.cache and warm):
        return
    for finding in case.findings_of(*_MODELLED):
        if finding.lost:
            finding.change = SettingChange(set={"target.cache.prestage": True}, utilization=warm, measured=False)


def _more_decoders(finding: Finding, case: Case, pace: LoaderPace) -> None:
    """The forecast knows no decoding, so this is offered only where requests hardly count."""
    readers = readers_to_decode(case)
    if pace.decode_load < NEARLY_ALL_THE_TIME * pace.load() or readers > min(
        MOST_IN_FLIGHT, pace.loader.steps_per_epoch
    ):
        return
    settings: dict[str, int | str | bool] = {"readers": readers}
    tried, _ = _trial(case, pace, setting_text(settings))
    fed, times = tried.metrics["gpu.utilization"] if tried else 1.0, case.times
    measured = bool(tried and tried.fresh and not times.saving)
    utilization = times.compute / (times.compute / fed + times.saving)
    finding.change = SettingChange(set=settings, utilization=utilization, measured=measured)
    finding.probes = [REMEDY]
    if tried is None:
        finding.remedy += " Its figure assumes that the storage can serve more at once, which no probe has shown."


def offer_changes(case: Case, request_size: int | None) -> None:
    """`request_size` is None where it does not decide the size of the requests."""
    pace = case.pace
    # The forecast plays the plain loader only.
    if pace is None or pace.loader.library:
        return
    for decoding in case.findings_of(DecodeBound):
        _more_decoders(decoding, case, pace)
    findings = case.findings_of(*_MODELLED)
    if not findings or pace.decode_load >= NOTABLE or not (case.steady.bytes and case.steady.seconds):
        return
    if pace.is_slow_only_while_cold:
        _warm_from_the_start(case)
    # The model knows no other cause, and could not say what is left of one.
    elif sum(finding.waiting for finding in case.named if not isinstance(finding, _MODELLED)) < NOTABLE:
        _offer(findings, case, pace, request_size)
