"""Whether the storage, the code's own CPU or the trial's host held the user's code back.

Its requests are not seen. The evidence is the kernel's counts for its processes, and a probe of the storage.
"""

import math
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.ceilings import capacity_of, setting_of
from iobench.analysis.diagnosis.finding import NOTABLE, WARNING
from iobench.analysis.diagnosis.probes import LIMITS
from iobench.analysis.run import Run
from iobench.base.units import KIB, MIB, counted, format_number, format_rate, format_share
from iobench.engine.load_test.limit_search import Demand
from iobench.results import code as sums
from iobench.results.limits import Limits
from iobench.results.measured.measurement import Role, Span
from iobench.results.parts import Probe

# From this share of a probe's limit on, the storage was full. Above the second, that limit was not in force.
_FULL, _BEYOND_THE_LIMIT = 0.8, 1.5
# A cause accounts for a wait from this share of its time on.
_MOST_OF_THE_TIME = 0.5
# Where the readers never rest, the bytes alone fill a link if they take this share of their time.
_FILLS_THE_LINK = 0.7
# A probe asks whether the storage could be this many times as fast.
_CLEARLY_FASTER = 1.5
# A probe's request takes about so many seconds, and has a size between these.
_PIECE_SECONDS, _SMALLEST_PIECE, _LARGEST_PIECE = 0.1, 16 * KIB, 8 * MIB
# In seconds. A probe would take far longer than work that took less.
_WORTH_A_PROBE = 1.0
_TITLES = {Role.MAIN: "Loader", Role.PART: "Load", Role.SAVE: "Save", Role.RESTORE: "Restore"}


class Cause(StrEnum):
    BANDWIDTH = "the storage's bandwidth"
    REQUEST_RATE = "the storage's request rate"
    LATENCY = "the wait for the storage"
    CPU = "your code's own CPU"
    HOST = "this host's cores"
    UNKNOWN = "not known"


_REMEDIES = {
    Cause.BANDWIDTH: "Get more bandwidth, or move fewer bytes.",
    Cause.REQUEST_RATE: "Move the data in fewer and larger requests, or get a higher limit.",
    Cause.LATENCY: "Have more requests in flight, as with more workers or threads, or make them larger.",
    Cause.CPU: "Spread that work over more processes, with a core for each, or do less of it.",
    Cause.HOST: "Try it on a host with as many cores for each GPU as the job has, or with fewer GPUs on each host.",
    Cause.UNKNOWN: "Look for sleeps, locks and other services in your code, as with `iobench profile`.",
}


class Verdict(NamedTuple):
    cause: Cause
    evidence: str

    @property
    def remedy(self) -> str:
        return _REMEDIES[self.cause]

    def __str__(self) -> str:
        return f"The limit is {self.cause}. {self.evidence}"


class OnCpu(NamedTuple):
    """Shares of the time in which GPUs waited."""

    running: float
    queued: float


def _probed_size(limits: Limits, demand: Demand) -> int:
    """A probe's request is no larger than the dataset's files."""
    alone = limits.last("stream")
    return alone.size if alone else demand.size


def limits_beside(demand: Demand, probe: Probe) -> Limits | None:
    """The probe's, unless the code got so much more that the storage must have been another then."""
    if probe.problem or probe.limits is None:
        return None
    capacity = capacity_of(probe.limits, _probed_size(probe.limits, demand))
    return probe.limits if demand.got <= _BEYOND_THE_LIMIT * capacity else None


class Evidence:
    """On one of the code's activities."""

    def __init__(self, run: Run, span: Span) -> None:
        """`span` is any of that activity's."""
        self._run, self._activity, self._place, self.role = run, span.name, span.place, span.role
        self._operation = "write" if span.role is Role.SAVE else "read"
        self._gpus, self._flows = run.stepping_gpus, run.flows(self._operation, span.name, span.place)
        self.title, self._is_loader = _TITLES[span.role], span.role is Role.MAIN
        self.bytes = sum(tally.bytes for gpu, tally in run.by_gpu(self._flows).items() if gpu < self._gpus)
        self.cpu_time, self.in_calls = self._sum(sums.CPU_TIME), self._sum(sums.IN_CALLS)

    def _sum(self, name: str) -> float:
        return self._run.measurement.sum_of(sums.of_purpose(name, f"{self._activity}/{self._place}"))

    @property
    def holds_gpus_up(self) -> bool:
        times = self._run.step_times()
        return not (self._is_loader and times.compute) or times.waiting >= NOTABLE * times.total

    @cached_property
    def on_cpu(self) -> OnCpu:
        """The function's own thread, or for a loader whichever of its processes was busier than that."""
        stalled = self._sum(sums.IN_STALLS) or math.inf
        found = [OnCpu(self._sum(sums.RUNNING) / stalled, self._sum(sums.QUEUED) / stalled)]
        timeline = self._run.measurement.timeline
        stalls = timeline.series.get("data_stall")
        if self._is_loader and stalls is not None and sums.BUSIEST_RUNNING in timeline.series:
            series = (timeline.series[name] for name in (sums.BUSIEST_RUNNING, sums.BUSIEST_QUEUED))
            found.append(OnCpu(*(float((one * stalls).sum() / stalls.sum()) / timeline.width for one in series)))
        return max(found, key=sum)

    @cached_property
    def _seconds(self) -> float:
        return self._run.active_time(self._flows)

    @property
    def _reader_seconds(self) -> float:
        """The time that was there for requests: a loader's workers' lives, or else the calls."""
        return max(self.in_calls, self._sum(sums.READER_SECONDS) if self._is_loader else 0.0)

    @property
    def _readers(self) -> float:
        return max(self._gpus, self._reader_seconds / self._seconds)

    @property
    def _requests(self) -> float:
        """Estimated: a request to read fits in one packet."""
        return self._sum(sums.PACKETS_SENT) if self._operation == "read" else 0.0

    @property
    def _all_bytes(self) -> int:
        """With those of a crowd."""
        return self._run.total(self._flows).bytes

    @cached_property
    def _rate(self) -> float:
        """While GPUs waited."""
        timeline = self._run.measurement.timeline
        waiting = timeline.total("waiting")
        if not (self._is_loader and waiting.any()):
            return self._all_bytes / self._seconds
        return float(self._run.series(self._flows) @ waiting / waiting.sum()) / timeline.width

    @cached_property
    def demand(self) -> Demand | None:
        if not (self.bytes and self._seconds):
            return None
        in_flight, got = round(self._readers * self._run.gpus / self._gpus), self._all_bytes / self._seconds
        piece = min(_LARGEST_PIECE, max(_SMALLEST_PIECE, _PIECE_SECONDS * got / in_flight))
        size = min(piece, self.bytes / self._requests) if self._requests else piece
        paced = self._run.metrics.get("read.demand_per_gpu", 0.0) * self._run.gpus if self._is_loader else 0.0
        return Demand(self._place, self._operation, math.ceil(size), in_flight, got, max(paced, _CLEARLY_FASTER * got))

    @cached_property
    def _limits(self) -> Limits | None:
        probe, demand = self._run.probes.get(LIMITS), self.demand
        return limits_beside(demand, probe) if probe and demand and probe.setting == setting_of(demand) else None

    @property
    def _capacity(self) -> float:
        limits, demand = self._limits, self.demand
        return capacity_of(limits, _probed_size(limits, demand)) if limits and demand else math.inf

    @property
    def _in_storage(self) -> float | None:
        """The share of the readers' time that the storage took. None without evidence."""
        target, limits = self._run.targets.get(self._place), self._limits
        if target and target.mount_point:
            return self._sum(sums.IN_FILES) / self._reader_seconds
        if not (limits and limits.latency and (alone := limits.last("stream"))):
            return None
        wait = min(limits.latency.value, alone.latency)
        return (self._requests * wait + self.bytes * (alone.latency - wait) / alone.size) / self._reader_seconds

    def _full(self, rate: float) -> Verdict:
        limits = self._limits
        assert limits and self.demand
        if limits.bandwidth and limits.bandwidth.value == self._capacity:
            most = format_rate(self._capacity)
            return Verdict(Cause.BANDWIDTH, f"It moved {format_rate(rate)}, and a probe got at most {most}.")
        size = _probed_size(limits, self.demand)
        made, most = (format_number(round(one / size)) for one in (rate, self._capacity))
        return Verdict(Cause.REQUEST_RATE, f"It made about {made} requests a second, and a probe got at most {most}.")

    def _by_cpu(self) -> Verdict:
        running, queued = self.on_cpu
        text = f"Its busiest process was on a core for {format_share(running)} of the time that GPUs waited"
        if queued < WARNING:
            return Verdict(Cause.CPU, f"{text}.")
        cores = counted(min(worker.cores for worker in self._run.measurement.workers), "core")
        cause = Cause.HOST if self.share_of_host >= _MOST_OF_THE_TIME else Cause.CPU
        return Verdict(cause, f"{text}, and waited for one of the host's {cores} for {format_share(queued)}.")

    @property
    def share_of_host(self) -> float:
        """Of the waiting, that which would go if no process had to queue for a core."""
        (running, queued), times = self.on_cpu, self._run.step_times()
        if not (self._is_loader and times.compute and times.waiting and running):
            return queued / (running + queued)
        return min(1.0, queued / (running + queued) * (times.compute + times.waiting) / times.waiting)

    def verdict(self) -> Verdict:
        if self.bytes and self._rate >= _FULL * self._capacity:
            return self._full(self._rate)
        on_cpu, in_storage = sum(self.on_cpu), self._in_storage
        if on_cpu >= _MOST_OF_THE_TIME:
            return self._by_cpu()
        not_cpu = f"Its busiest process wanted a core for only {format_share(on_cpu)} of the time that GPUs waited."
        if not self.bytes:
            return Verdict(Cause.UNKNOWN, f"{not_cpu} No bytes were seen to move to or from the target.")
        if (busy_rate := self._all_bytes * self._readers / self._reader_seconds) >= _FILLS_THE_LINK * self._capacity:
            return self._full(busy_rate)
        if in_storage is None:
            return Verdict(Cause.UNKNOWN, f"{not_cpu} No probe tested the storage for this work.")
        waited = f"The storage accounts for about {min(1.0, in_storage):.0%} of its time."
        if in_storage < _MOST_OF_THE_TIME:
            return Verdict(Cause.UNKNOWN, f"{not_cpu} {waited}")
        if not (self._limits and (level := self._limits.last("bandwidth"))):
            return Verdict(Cause.UNKNOWN, f"{not_cpu} {waited} No probe tested whether that was full.")
        return Verdict(Cause.LATENCY, f"{waited} With more in flight, a probe got {format_rate(level.rate)}. {not_cpu}")


def all_evidence(run: Run) -> list[Evidence]:
    """For each activity in which the code was called."""
    if run.workload.code is None:
        return []
    works = {(span.name, span.place): span for span in run.measurement.spans if span.role in _TITLES}
    in_order = sorted(works.values(), key=lambda span: list(_TITLES).index(span.role))
    return [evidence for span in in_order if (evidence := Evidence(run, span)).in_calls]


def demand_of_code(case: Case) -> Demand | None:
    """That of the activity which cost most, if it is worth a probe."""
    run = case.run
    saving = sum(span.seconds for span in run.spans(Role.SAVE))
    lost = {Role.SAVE: case.saving_in_all if saving >= _WORTH_A_PROBE else 0.0}
    if case.paced:
        lost[Role.MAIN] = case.all_waiting
    elif case.metrics["elapsed"] >= _WORTH_A_PROBE:
        lost |= {Role.MAIN: 1.0, Role.PART: 1.0}
    costliest = max(all_evidence(run), key=lambda evidence: lost.get(evidence.role, 0.0), default=None)
    if costliest is None or lost.get(costliest.role, 0.0) < WARNING or run.does_no_io:
        return None
    # A loader of iobench's own has its own probe.
    return costliest.demand if run.workload.hides_requests or case.saving_in_all > case.all_waiting else None
