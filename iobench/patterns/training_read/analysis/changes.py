"""The settings that would feed a starved loader, and the utilization that a full run with them will give."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.ceilings import Ceilings
from iobench.analysis.diagnosis.finding import NOTABLE, WARNING, Finding
from iobench.analysis.diagnosis.fitting import fitted_storage
from iobench.analysis.diagnosis.kinds import (
    BandwidthLimit,
    DecodeBound,
    LatencyBound,
    MetadataBound,
    RequestRateLimit,
    TailLatency,
)
from iobench.analysis.diagnosis.probes import CONTROL, LIMITS, REMEDY, control_verdict, setting_text
from iobench.analysis.metrics.pace import LoaderPace
from iobench.base.units import GIB, ceil_div, format_rate
from iobench.engine.runtime import MOST_IN_FLIGHT
from iobench.patterns.training_read.analysis.findings import NEARLY_ALL_THE_TIME, readers_to_decode
from iobench.patterns.training_read.simulation import fed_in_a_run
from iobench.results.parts import Probe, SettingChange
from iobench.results.storage_model import StorageModel

if TYPE_CHECKING:
    from iobench.patterns.training_read.pattern import TrainingRead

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
_NOT_SHOWN = "What that gives is not known, since no probe has shown that the storage can serve it."


class _Remedy:
    def __init__(self, case: Case, pace: LoaderPace, pattern: "TrainingRead") -> None:
        self._case, self._pace, self._pattern = case, pace, pattern
        self.ceilings = Ceilings(case, case.steady)
        self._storage = fitted_storage(case, self.ceilings, pace.reads)
        self.has_tail = case.has_named(TailLatency)
        self.size = pace.reads.mean_size
        self.settings: dict[str, int | str | bool] = {}

    @property
    def in_a_long_run(self) -> float:
        """The share of the demand that the storage can meet, at the new request size."""
        return min(1.0, min(self.ceilings.bandwidth, self.ceilings.request_rate * self.size) / self._pace.demand)

    def choose(self, request_size: int | None) -> None:
        loader, ceilings, storage = self._pace.loader, self.ceilings, self._storage
        reachable = min(self._pace.demand, ceilings.bandwidth)
        if request_size and ceilings.by_requests < reachable:
            wanted = math.ceil(_HEADROOM * reachable / ceilings.by_requests) * request_size
            # A request ends where its shard does, or its reader's part of the epoch.
            stretch = min(loader.shard_bytes, loader.batch_bytes * loader.steps_per_epoch / loader.readers)
            if (size := stretch / math.ceil(stretch / wanted)) > self.size * _HEADROOM:
                self.size, self.settings["request_size"] = size, wanted
        requests_a_batch, step_time = loader.batch_bytes / self.size, loader.step_time / self.in_a_long_run
        transfer = storage.transfer_time(self.size)
        mean = storage.mean_wait + transfer
        most = min(MOST_IN_FLIGHT, loader.steps_per_epoch)
        readers = max(loader.readers, min(most, math.ceil(_HEADROOM * mean * requests_a_batch / step_time)))
        slowest = max(wait for wait, _ in storage.waits) * (_SLOW_IN_A_ROW if self.has_tail else 1)
        to_outlast = slowest + mean * max(0.0, requests_a_batch - 1) + transfer
        deep_enough = max(
            math.ceil(to_outlast / (readers * step_time)), ceil_div(round(self.size), round(loader.batch_bytes))
        )
        prefetch = max(loader.prefetch, min(deep_enough, int(_LARGEST_QUEUE / (readers * loader.batch_bytes))))
        if readers > loader.readers:
            self.settings["readers"] = readers
        if prefetch > loader.prefetch:
            self.settings["prefetch"] = prefetch

    def fed(self, steps: int, is_the_whole_run: bool = True) -> float | None:
        length = {} if is_the_whole_run else {"epochs": None, "duration": None, "steps": steps}
        return fed_in_a_run(self._pattern.changed(self.settings | length), self._fitted, steps)

    @property
    def tolerance(self) -> float:
        return _AGREES_WITH_A_TAIL if self.has_tail else _AGREES

    def _error(self, storage: StorageModel) -> float:
        """How far the simulator is from the run's own utilization."""
        simulated = fed_in_a_run(self._pattern, storage, self._case.times.steps)
        return math.inf if simulated is None else abs(simulated - self._pace.fed_share)

    @cached_property
    def _fitted(self) -> StorageModel:
        """With the way of sharing the link that explains the run best."""
        ways = (False, True) if self._storage.bandwidth else (False,)
        return min((replace(self._storage, in_turns=way) for way in ways), key=self._error)

    @property
    def is_sound(self) -> bool:
        return self._error(self._fitted) <= self.tolerance

    @property
    def is_within_the_limits(self) -> bool:
        """Whether a probe has got as much from the storage as a long run with the remedy would take."""
        probe = self.ceilings.probe
        # A slow request can spoil the control, but only a storage that had become quicker flatters the probe.
        if not (probe and probe.limits) or self.ceilings.control_verdict not in ("alike", "slower"):
            return False
        shown = probe.limits.bandwidth
        return shown is not None and shown.value >= (1 - _SAME) * self.in_a_long_run * self._pace.demand


def _trial(case: Case, pace: LoaderPace, setting: str) -> tuple[Probe | None, bool]:
    """The probe that tried a setting, if one proves anything, and whether its control met another storage."""
    tried, control = case.run.probes.get(REMEDY), case.run.probes.get(CONTROL)
    if not (tried and control) or tried.problem or control.problem or "read.latency_p50" not in control.metrics:
        return None, False
    if tried.setting != setting or "gpu.utilization" not in tried.metrics:
        return None, False
    # Readers that decode leave the storage idle in between, in the control as in the run.
    rate = case.metrics["read.throughput"] if pace.decode_load >= NOTABLE else pace.delivered
    run = (pace.reads.latency.quantile(0.5), rate)
    if control_verdict(*run, control.metrics["read.latency_p50"], control.metrics["read.throughput"]) != "alike":
        return None, True
    return tried, False


def _promise(case: Case, pace: LoaderPace, remedy: _Remedy, simulated: float) -> tuple[float, bool] | None:
    """The share of the time without saves in which GPUs will be fed, and whether a probe measured that."""
    tried, has_changed = _trial(case, pace, setting_text(remedy.settings))
    if has_changed and pace.load(reads=case.steady) >= 1:
        return None
    if tried is None:
        return (simulated, False) if remedy.is_within_the_limits else None
    got, tried_steps = tried.metrics["gpu.utilization"], int(tried.metrics["steps"])
    # With a tail, a few slow requests decide one run, and the median of several simulated ones is the better promise.
    if (tried_steps == _steps(case) and not remedy.has_tail) or abs(got - simulated) <= _SAME:
        return got, bool(tried.fresh)
    expected = remedy.fed(tried_steps, is_the_whole_run=False)
    return (simulated, False) if expected is not None and abs(got - expected) <= remedy.tolerance else None


def _steps(case: Case) -> int:
    return int(case.run.planned.get("steps", case.times.steps))


def _caveat(pace: LoaderPace, remedy: _Remedy) -> str:
    caveat = ""
    if remedy.in_a_long_run < 1 - WARNING:
        allowed = format_rate(remedy.in_a_long_run * pace.demand)
        caveat = f" The storage still gives at most {allowed}, so a long run would reach {remedy.in_a_long_run:.0%}."
    if remedy.has_tail:
        caveat += " One short run may differ from its figure, as slow requests come early or late."
    return caveat


def _change(case: Case, settings: Mapping[str, int | str | bool], fed: float, measured: bool) -> SettingChange:
    times = case.times
    utilization = times.compute / (times.compute / fed + times.saving)
    return SettingChange(set=dict(settings), utilization=utilization, measured=measured and not times.saving)


def _offer(answered: list[Finding], case: Case, pace: LoaderPace, remedy: _Remedy) -> None:
    ceilings, settings = remedy.ceilings, remedy.settings
    has_changed = ceilings.control_verdict not in (None, "alike") and pace.load(reads=case.steady) >= 1
    has_unknown_ceiling = ceilings.may_be_full or (case.has_named(BandwidthLimit) and ceilings.limits is None)
    if not answered or has_changed or has_unknown_ceiling or remedy.in_a_long_run - pace.fed_share < _WORTH_IT:
        return
    simulated = remedy.fed(_steps(case)) if remedy.is_sound else None
    if simulated is None or simulated - pace.fed_share < _WORTH_IT:
        return
    promise = _promise(case, pace, remedy, simulated)
    if promise and promise[0] - pace.fed_share < _WORTH_IT:
        return
    for finding in answered:
        finding.settings, finding.probes = settings, [*finding.probes, LIMITS, REMEDY]
        if promise:
            finding.change = _change(case, settings, *promise)
            finding.remedy = f"Set {setting_text(settings)}.{_caveat(pace, remedy)} {finding.remedy}"
        else:
            finding.remedy = f"Try {setting_text(settings)}. {_NOT_SHOWN} {finding.remedy}"


def _warm_from_the_start(case: Case) -> None:
    """Behind a node-local cache, a slow first epoch ends with pre-staging, and all epochs are then like the warm."""
    target, warm = case.run.main_target, case.metrics.get("warm.gpu.utilization")
    if not (target and target.cache and warm):
        return
    for finding in case.findings_of(*_MODELLED):
        if finding.lost:
            finding.change = SettingChange(set={"target.cache.prestage": True}, utilization=warm, measured=False)


def _more_decoders(case: Case, pace: LoaderPace, pattern: "TrainingRead") -> None:
    """Only where requests hardly count."""
    readers, most = readers_to_decode(case), min(MOST_IN_FLIGHT, pace.loader.steps_per_epoch)
    if pace.decode_load >= NEARLY_ALL_THE_TIME * pace.load() and readers <= most:
        remedy = _Remedy(case, pace, pattern)
        remedy.settings = {"readers": readers}
        _offer(case.findings_of(DecodeBound), case, pace, remedy)


def offer_changes(case: Case, pattern: "TrainingRead", request_size: int | None) -> None:
    """`request_size` is None where it does not decide the size of the requests."""
    pace = case.pace
    # A library has settings of its own, which its findings name.
    if pace is None or pace.loader.library:
        return
    if case.has_named(DecodeBound):
        _more_decoders(case, pace, pattern)
    findings = case.findings_of(*_MODELLED)
    if not findings or pace.decode_load >= NOTABLE or not (case.steady.bytes and case.steady.seconds):
        return
    if pace.is_slow_only_while_cold:
        _warm_from_the_start(case)
    # The model knows no other cause, and could not say what is left of one.
    elif sum(finding.waiting for finding in case.named if not isinstance(finding, _MODELLED)) < NOTABLE:
        remedy = _Remedy(case, pace, pattern)
        remedy.choose(request_size)
        answered = [one for one in findings if any(isinstance(one, _ANSWERS[key]) for key in remedy.settings)]
        _offer(answered, case, pace, remedy)
