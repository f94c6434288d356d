"""From strace's lines to an analysed profile and its trace."""

import contextlib
import socket
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean

from iobench.analysis import metrics as general
from iobench.analysis.findings.metadata import LOOK_UPS
from iobench.analysis.run import Run
from iobench.profiler.activity import Activity, Steps
from iobench.profiler.events import EVENT, Spool
from iobench.profiler.follower import Follower
from iobench.profiler.job_state import Sightings
from iobench.profiler.paths import Classifier
from iobench.profiler.streams import StreamBuilder
from iobench.profiler.survey import Survey
from iobench.profiler.tracer import Overhead
from iobench.results.measurement import LATE_ELSEWHERE, LATE_IN_REQUESTS, StepTimes, merged
from iobench.results.parts import GpuFigures
from iobench.results.workload import Workload

TRACE_FILE = "trace.bin"
_STRAY = "look-ups far from any data"


@dataclass
class Profile:
    seen: Sightings
    survey: Survey
    activity: Activity
    overhead: Overhead
    # The job's own number for each rank. Here they are counted from 0.
    ranks: list[int]
    # If requests took no time: how long the job would take, and how much of that follows its first read.
    think_seconds: float
    think_seconds_reading: float

    @property
    def elapsed(self) -> float:
        return self.activity.measurement.elapsed

    @cached_property
    def run(self) -> Run:
        """The job as the general metrics take it."""
        workload = Workload(recorded_time=self.elapsed, think_time=self.think_seconds, opens_inside_reads=False)
        run = Run(self.activity.measurement, [socket.gethostname()] * len(self.ranks), workload)
        run.metrics = general.general_metrics(run) | _step_metrics(list(self.steps.values()))
        # botocore tells how often it tried again, but not why.
        del run.metrics["requests.throttled"]
        if bursts := self.activity.bursts:
            run.metrics["checkpoint.count"] = len(bursts)
            run.metrics["checkpoint.bytes"] = round(fmean(burst.bytes for burst in bursts))
        run.metrics["elapsed"] = self.elapsed
        return run

    @cached_property
    def steps(self) -> dict[int, Steps]:
        """For each rank, the thread that made the most steps."""
        stepping = (steps for steps in self.activity.steps.values() if steps.times.seconds)
        return {steps.rank: steps for steps in sorted(stepping, key=lambda steps: steps.times.requests)}

    @property
    def metrics(self) -> dict[str, float]:
        return self.run.metrics

    def per_gpu(self) -> list[GpuFigures]:
        """Ranks need not step together, so each has shares of its own."""
        rows = general.per_gpu(self.run)
        for index, row in enumerate(rows):
            row.rank = self.ranks[index]
            row.metrics |= _step_metrics([self.steps[index]] if index in self.steps else [])
        return rows

    def run_with_steps(self) -> Run:
        """The job as the rules take it: with the mean rank's steps where a run's ledger would have booked them."""
        ranks, found = self.steps.values(), self.run.measurement
        if not ranks:
            return self.run
        waiting, saving = fmean(rank.data_stall for rank in ranks), fmean(rank.checkpoint_stall for rank in ranks)
        compute = max(0.0, fmean(rank.times.seconds for rank in ranks) - waiting - saving)
        times = StepTimes(steps=int(self.metrics["steps"]), compute=compute, waiting=waiting, saving=saving)
        # A loader that spends its time decoding stalls the GPU through no fault of the storage.
        for_readers = waiting - fmean(rank.in_own_requests for rank in ranks)
        elsewhere = for_readers * (1 - self._readers_share_in_requests())
        booked = replace(
            found,
            steps=defaultdict(StepTimes, {0: times}),
            data_stall=defaultdict(float, {rank.rank: rank.data_stall for rank in ranks}),
            sums=defaultdict(float, {(LATE_IN_REQUESTS, 0): waiting - elsewhere, (LATE_ELSEWHERE, 0): elsewhere}),
        )
        return replace(self.run, measurement=booked)

    def _readers_share_in_requests(self) -> float:
        """The share of its time that the busiest reader spent in reads, and in the look-ups that go with them."""
        run = self.run
        reads, span = run.requests("read"), run.active_time(run.flows("read"))
        if not (reads.seconds and span):
            return 0.0
        busiest = max(reader.tally.seconds for reader in self.activity.by_process["read"].values())
        with_look_ups = 1 + merged(map(run.requests, LOOK_UPS)).seconds / reads.seconds
        return min(1.0, busiest * with_look_ups / span)


def _step_metrics(ranks: list[Steps]) -> dict[str, float]:
    if not ranks:
        return {}
    total = merged(steps.times for steps in ranks).seconds
    data = sum(steps.data_stall for steps in ranks) / total
    saving = sum(steps.checkpoint_stall for steps in ranks) / total
    shares = {"gpu.utilization": max(0.0, 1 - data - saving), "gpu.data_stall": data, "gpu.checkpoint_stall": saving}
    return shares | {"steps": max(steps.count for steps in ranks)}


class Recording:
    """Takes lines while the job runs, and does the rest of the work after it has ended."""

    def __init__(
        self,
        folder: Path,
        overhead: Overhead,
        include: Sequence[str] = (),
        standard_streams: Iterable[str] = (),
        live: bool = False,
    ) -> None:
        self._folder, self._overhead = folder, overhead
        self._classifier = Classifier(include, standard_streams)
        self._spool = Spool(folder, EVENT)
        self._follower = Follower(self._classifier, self._spool.add, live)
        self.feed = self._follower.feed

    def analyse(self) -> Profile | None:
        """Also writes the trace, if the job moved any data. None if not one call was seen."""
        with contextlib.closing(self._spool):
            seen = self._follower.finish()
            if not seen.processes:
                return None
            ranks = sorted({process.rank for process in seen.processes.values() if process.rank is not None}) or [0]
            places: dict[int | None, int] = {rank: index for index, rank in enumerate(ranks)}
            rank_of = {number: places.get(process.rank, 0) for number, process in seen.processes.items()}
            overhead = self._overhead.as_in_job(seen.seeks, seen.seek_seconds)
            survey, activity = Survey(self._spool, self._classifier.is_limited), Activity(rank_of)
            with contextlib.closing(StreamBuilder(self._folder, rank_of, overhead)) as builder:
                _go_through(survey, activity, builder, seen)
                activity.finish(max(0.0, seen.last - seen.first))
                if any(activity.by_process.values()):
                    builder.write(self._folder / TRACE_FILE, survey.sizes, activity.measurement.elapsed)
        activity.measurement.retries, activity.measurement.errors = seen.retries, seen.errors
        reading = builder.think_seconds - (builder.ideal_first_read or 0.0)
        return Profile(seen, survey, activity, overhead, ranks, builder.think_seconds, reading)


def _go_through(survey: Survey, activity: Activity, builder: StreamBuilder, seen: Sightings) -> None:
    for chunk, stray in survey.chunks():
        numbers = survey.numbers(chunk)
        for event, number, is_stray in zip(chunk.tolist(), numbers.tolist(), stray.tolist(), strict=True):
            if is_stray:
                builder.skip(event[2], event[10])
            else:
                builder.add(event, number)
                activity.follow(event, builder.joined)
        activity.count(chunk[~stray], numbers[~stray])
        if stray.any():
            seen.set_apart[_STRAY].calls += int(stray.sum())
            seen.set_apart[_STRAY].seconds += float(chunk["seconds"][stray].sum())
