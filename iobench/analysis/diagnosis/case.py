"""What a rule is given."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from iobench.analysis.diagnosis.finding import NOTABLE, WARNING, Finding
from iobench.analysis.diagnosis.kinds import ClientBound, Outage, PageCache, TooShort, Unaligned, UnseenCache
from iobench.analysis.metrics.pace import LoaderPace
from iobench.analysis.run import Run
from iobench.engine.load_test.limit_search import Demand
from iobench.results.measured.histogram import Histogram
from iobench.results.measured.measurement import (
    LATE_ELSEWHERE,
    LATE_IN_REQUESTS,
    SHORTEST_OUTAGE,
    Flow,
    Request,
    Role,
    Span,
    Stretch,
    Tally,
    joined,
    length_of,
)

# From this share of the bytes read on, RAM visibly raises a read rate.
MUCH_IN_RAM = 0.2
# Footers, indexes and rounding stay below this many bytes fetched for each one used.
AMPLIFIED = 1.5
SAVE_ROLES = (Role.BLOCKED, Role.SAVE, Role.DRAIN, Role.RESTORE)
# A request that was held up took at least this many times as long as is usual.
_HELD = 4
_ONLY_DOUBTING = (ClientBound, PageCache, UnseenCache, TooShort, Unaligned)


class Loss(NamedTuple):
    """Shares of GPU time, as in a finding."""

    waiting: float
    saving: float


class Whereabouts(NamedTuple):
    """The shares of the waiting that the late GPUs spent in requests, in iobench's work around them, and elsewhere."""

    in_requests: float
    in_iobench: float
    elsewhere: float


class Case:
    """A run, and the shares of its GPU time that no rule has explained yet."""

    def __init__(self, run: Run) -> None:
        self.run, self.metrics = run, run.metrics
        self.times = run.step_times()
        loader = run.workload.loader
        # False where nothing computes, so that the run asks only how fast the storage can go.
        self.paced = self.times.compute > 0 or run.workload.saving is not None
        self.pace = LoaderPace(run, loader) if loader and loader.step_time else None
        self.all_waiting = self.waiting = self._all_waiting()
        self.saving_in_all = self.saving = run.metrics.get("gpu.checkpoint_stall", 0.0)
        self.job = run.job_model() if run.job else None
        self.job_stall = self.job.stall if self.job else None
        self.saving_in_job = self.job_stall.saves if self.job_stall else 0.0
        # The findings so far.
        self.named: list[Finding] = []
        # Set by a pattern's rule, where the probe of the limits should test another load than the run's steady one.
        self.wants_limits_of: Demand | None = None
        # The clauses on speed that the run does not meet.
        self.missed = [
            clause
            for clause in run.requirements
            if clause.is_of_speed and clause.name in run.metrics and not clause.holds(run.metrics[clause.name])
        ]

    def _all_waiting(self) -> float:
        workload = self.run.workload
        if workload.varies_load:
            return 0.0
        if not self.paced:
            # GPUs stand idle all the time. Of a recorded job, only that beyond its think time can be the storage's.
            elapsed = self.metrics["elapsed"]
            return max(0.0, 1 - (workload.think_time or 0.0) / elapsed) if elapsed else 0.0
        if workload.loader and not self.pace:
            # A loader that reads flat out between saves starves no one.
            return 0.0
        return self.metrics.get("gpu.data_stall", 0.0) + self.metrics.get("gpu.peer_wait", 0.0)

    def claim(self, finding: Finding) -> None:
        finding.waiting = max(0.0, min(finding.waiting, self.waiting))
        finding.saving = max(0.0, min(finding.saving, self.saving))
        # iobench's own time is no part of the job's.
        job_stall = None if isinstance(finding, ClientBound) else self.job_stall
        in_proportion = self.saving_in_job * finding.saving / self.saving if finding.saving else 0.0
        if job_stall and finding.saving and finding.saving_in_job is None:
            finding.saving_in_job = in_proportion
            # A fault such as one slow host is worth mending, however seldom the job saves.
            if finding.lost_in_run >= WARNING:
                finding.matters()
        if job_stall and finding.waiting:
            unpaused = self.all_waiting - self.metrics.get("client.paused_share", 0.0)
            finding.waiting_in_job = job_stall.stalls * finding.waiting / max(finding.waiting, unpaused)
        claimed = in_proportion if finding.saving_in_job is None else finding.saving_in_job
        self.saving_in_job = max(0.0, self.saving_in_job - claimed)
        self.waiting = 0.0 if finding.closes_case else self.waiting - finding.waiting
        self.saving -= finding.saving
        self.named.append(finding)

    def findings_of(self, *kinds: type[Finding]) -> list[Finding]:
        return [finding for finding in self.named if isinstance(finding, kinds)]

    def has_named(self, kind: type[Finding]) -> bool:
        return bool(self.findings_of(kind))

    def is_explained(self, request: Request) -> bool:
        return any(finding.explains(request) for finding in self.named if finding.explains)

    @cached_property
    def _sample_over_all_epochs(self) -> list[Request]:
        own = (request for request in self.run.measurement.sampled if request.flow in self.feed_flows)
        return sorted(own, key=lambda request: (request.start, request.latency))

    @cached_property
    def _sample(self) -> list[Request]:
        until = self.pace.cold_until if self.pace else math.inf
        return [request for request in self._sample_over_all_epochs if request.start < until]

    @property
    def sample(self) -> list[Request]:
        """A fair sample of the feed's requests that no finding has explained, in the order of their starts."""
        return [request for request in self._sample if not self.is_explained(request)]

    @property
    def sample_over_all_epochs(self) -> list[Request]:
        """`sample`, with the later epochs' requests even where only the first epoch is slow."""
        return self.sample_without(self.named)

    def sample_without(self, findings: Sequence[Finding]) -> list[Request]:
        """Over all epochs, without the requests that these explain."""
        tests = [finding.explains for finding in findings if finding.explains]
        return [request for request in self._sample_over_all_epochs if not any(test(request) for test in tests)]

    @property
    def steady(self) -> Tally:
        """The feed, without the requests that findings have explained."""
        slowest = (request for request in self.run.measurement.slowest if request.flow in self.feed_flows)
        sample = self.sample
        is_whole = len(sample) == len(self._sample) and not any(map(self.is_explained, slowest))
        return self.feed if is_whole or not sample else self.tally_of(sample)

    def tally_of(self, sample: list[Request]) -> Tally:
        """All the requests that a part of the sample stands for."""
        weight = self.feed.requests / len(self._sample)
        tally = Tally(round(weight * len(sample)), round(weight * sum(request.bytes for request in sample)))
        tally.seconds = weight * sum(request.latency for request in sample)
        tally.latency.add(np.array([request.latency for request in sample]))
        tally.latency.counts = {bin_: round(weight * count) for bin_, count in tally.latency.counts.items()}
        return tally

    def lost_to_standstills(self, standstills: Sequence[Stretch]) -> Loss:
        """One drains a loader's queue, which hides no slow request until it is full. None costs more than it lasted."""
        queue = self.pace.queue_seconds if self.pace else 0.0
        loss = self.lost_in([(start, end + min(end - start, queue)) for start, end in standstills])
        whole = self.times.total if self.paced else self.metrics["elapsed"]
        share = min(1.0, length_of(joined(standstills)) / (whole * sum(loss))) if whole and sum(loss) else 1.0
        return Loss(share * loss.waiting, share * loss.saving)

    def held_from(self, times: Histogram) -> float:
        """A request that took longer was held up by an outage or a pause, and says nothing of others like it."""
        standstills = [end - start for start, end in self.run.measurement.pauses]
        if self.has_named(Outage):
            standstills.append(SHORTEST_OUTAGE)
        return max(min(standstills, default=math.inf) / 2, _HELD * times.quantile(0.5))

    def lost_in(self, stretches: Sequence[Stretch]) -> Loss:
        """What these stretches cost, beyond what as much of the rest of the run did."""
        run = self.run
        if not self.paced:
            return Loss(self._moved_less_in(stretches), 0.0)
        # A queue that ran empty keeps the GPUs waiting until the first requests are back.
        linger = self.feed.latency.quantile(0.5) + run.measurement.timeline.width
        inside = run.seconds_inside((start, end + linger) for start, end in stretches)
        idle, blocked = run.measurement.timeline.total("waiting"), run.coverage(run.spans(Role.BLOCKED))
        idle_inside, blocked_inside = (float(np.minimum(series, inside).sum()) for series in (idle, blocked))
        stepping_inside = min(float(inside.sum()) - blocked_inside, self.times.total)
        stepping_outside = self.times.compute + self.times.waiting - stepping_inside
        usual = min(1.0, (float(idle.sum()) - idle_inside) / stepping_outside) if stepping_outside > 0 else 0.0
        total = self.times.total or math.inf
        return Loss(max(0.0, idle_inside - usual * stepping_inside) / total, blocked_inside / total)

    def _moved_less_in(self, stretches: Sequence[Stretch]) -> float:
        run = self.run
        active = run.coverage(run.active_spans(run.measurement.traffic))
        inside = np.minimum(run.seconds_inside(stretches), active)
        moved = run.series(run.measurement.traffic)
        moved_inside = float(moved @ inside) / run.measurement.timeline.width
        moved_outside, seconds_outside = float(moved.sum()) - moved_inside, float((active - inside).sum())
        needed = moved_inside * seconds_outside / moved_outside if moved_outside > 0 else 0.0
        return max(0.0, float(inside.sum()) - needed) / (self.metrics["elapsed"] or math.inf)

    @property
    def is_held_back(self) -> bool:
        """Whether the storage's speed is in question: steps waited for it, or a run without steps missed a clause."""
        if self.paced:
            return self.starved
        return bool(self.missed) and self.waiting > 0 and self.feed.bytes > 0 and not self.has_a_cause

    @property
    def has_time_to_explain(self) -> bool:
        """Unlike `is_held_back`, it asks for no missed clause of a run without steps."""
        return self.starved if self.paced else self.waiting > 0

    @property
    def is_closed(self) -> bool:
        return any(finding.closes_case for finding in self.named)

    @property
    def has_a_cause(self) -> bool:
        """Whether a finding accounts for the missed clauses. One that only doubts a good figure does not."""
        doubted = tuple(name for finding in self.findings_of(ClientBound) for name in finding.doubts)
        if self.missed and all(clause.name.startswith(doubted) for clause in self.missed):
            return True
        causes = (finding for finding in self.named if not isinstance(finding, _ONLY_DOUBTING))
        return any(finding.lost_in_run >= NOTABLE or finding.severity != "info" for finding in causes)

    @cached_property
    def whereabouts(self) -> Whereabouts:
        found = self.run.measurement
        in_handle, elsewhere = map(found.sum_of, (LATE_IN_REQUESTS, LATE_ELSEWHERE))
        whole = in_handle + elsewhere
        if not whole:
            return Whereabouts(1.0, 0.0, 0.0)
        # A call on `Gpu.storage` also makes or checks bytes, while its request's clock stands still.
        timed = min(in_handle, self.run.total(found.traffic).seconds) if found.visits else in_handle
        return Whereabouts(timed / whole, (in_handle - timed) / whole, elsewhere / whole)

    @property
    def all_waiting_for_storage(self) -> float:
        return self.all_waiting * self.whereabouts.in_requests

    @property
    def waiting_for_storage(self) -> float:
        """As much of the unexplained waiting as can be the storage's."""
        return min(self.waiting, self.all_waiting_for_storage)

    @property
    def waiting_for_feed(self) -> float:
        """Without steps, a run may have other phases too, whose time the feed's slowness cannot have cost."""
        if self.paced:
            return self.waiting_for_storage
        return self.waiting_for_storage * min(1.0, self.run.active_time(self.feed_flows) / self.metrics["elapsed"])

    def is_notable(self, waiting: float) -> bool:
        """In the run, or in a job that saves less often and so has more of its time to wait in."""
        in_job = self.job_stall.stalls * waiting / self.all_waiting if self.job_stall and waiting else 0.0
        return max(waiting, in_job) >= NOTABLE

    @property
    def starved(self) -> bool:
        """Whether steps waited for requests."""
        return self.paced and self.is_notable(self.waiting_for_storage) and bool(self.feed.requests or self.feed.bytes)

    @cached_property
    def feed_flows(self) -> list[Flow]:
        """What the GPUs wait for: a loader's reads, or else the reads or the writes, whichever took longer."""
        run = self.run
        reads = run.headline_flows("read")
        if self.pace:
            return reads
        saves = run.activities(*SAVE_ROLES) if self.paced else set()
        writes = [flow for flow in run.flows("write") if flow.activity not in saves]
        in_clauses = {clause.name.partition(".")[0] for clause in self.missed}
        asked_about = [flows for flows in (reads, writes) if flows and flows[0].operation in in_clauses]
        return max(asked_about or (reads, writes), key=self.seconds_in)

    @cached_property
    def feed(self) -> Tally:
        return self.pace.reads if self.pace else self.run.total(self.feed_flows)

    @property
    def feed_operation(self) -> str:
        return self.feed_flows[0].operation

    def seconds_in(self, flows: list[Flow]) -> float:
        """The time in these requests. A write is not done until it is committed."""
        commits = [flow._replace(operation="commit") for flow in flows if flow.operation == "write"]
        return self.run.total(flow for flow in flows + commits if flow in self.run.measurement.traffic).seconds

    @cached_property
    def reread_share(self) -> float:
        """The share of the bytes read that a host had read before, with no eviction in between."""
        found, read, again = self.run.measurement, 0.0, 0.0
        for flow in self.run.headline_flows("read"):
            for epoch, tally in found.traffic[flow].by_epoch.items():
                distinct = found.sums.get((f"page_cache.checked/{flow.activity}/{flow.place}", epoch)) or tally.bytes
                read += tally.bytes
                again += max(0.0, tally.bytes - distinct)
        return again / read if read else 0.0

    @cached_property
    def _spans_by_own_metric(self) -> dict[str, set[Span]]:
        catalogue, spans = self.run.catalogue, self.run.measurement.spans
        own = (name for name in self.metrics if catalogue.is_own(name))
        return {name: set(catalogue.spans_of(name, spans)) for name in own}

    def own_metrics_over(self, spans: Iterable[Span]) -> list[str]:
        """The pattern's metrics that are taken over any of these spans."""
        wanted = set(spans)
        return [name for name, own in self._spans_by_own_metric.items() if own & wanted]

    def own_metrics_beside_saves(self) -> list[str]:
        """The pattern's metrics that rest on its other requests, and the times of its named phases."""
        of_saves = self.own_metrics_over(self.run.spans(*SAVE_ROLES))
        return ["phase.", *(name for name in self._spans_by_own_metric if name not in of_saves)]
