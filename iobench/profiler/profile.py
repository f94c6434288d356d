"""An analysed profile, and its metrics."""

import socket
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

import numpy as np

from iobench.analysis.findings.metadata import LOOK_UPS
from iobench.analysis.metrics import general
from iobench.analysis.run import Run
from iobench.profiler.activity import Activity, Steps
from iobench.profiler.network.downloads import Downloads
from iobench.profiler.network.peers import Network
from iobench.profiler.network.unattributed import add_moves
from iobench.profiler.survey import FileSurvey
from iobench.profiler.tracing.job_state import Sightings
from iobench.profiler.tracing.notes import S3FS
from iobench.profiler.tracing.tracer import Overhead
from iobench.profiler.waits import Unseen, unseen_waits
from iobench.results.measured.measurement import LATE_ELSEWHERE, LATE_IN_REQUESTS, StepTimes, merged
from iobench.results.parts import GpuFigures
from iobench.results.workload import Workload

TRACE_FILE = "trace.bin"
# Below this coverage, the known requests cannot stand for the job.
WELL_COVERED = 0.9


@dataclass
class Profile:
    seen: Sightings
    survey: FileSurvey
    activity: Activity
    overhead: Overhead
    # The job's own number for each rank. Here they are counted from 0.
    ranks: list[int]
    # If requests took no time: how long the job would take, and how much of that follows its first read.
    think_seconds: float
    think_seconds_reading: float
    network: Network
    downloads: Downloads

    @property
    def elapsed(self) -> float:
        return self.activity.measurement.elapsed

    @cached_property
    def run(self) -> Run:
        """The job as the general metrics take it."""
        workload = Workload(recorded_time=self.elapsed, think_time=self.think_seconds, opens_inside_reads=False)
        run = Run(self.activity.measurement, [socket.gethostname()] * len(self.ranks), workload)
        run.metrics = general.general_metrics(run) | _step_metrics(list(self.steps.values()), self.unseen)
        if (coverage := self._coverage(run.metrics)) is not None:
            run.metrics["profile.coverage"] = coverage
        for operation, known in self.activity.by_process.items():
            add_moves(run.metrics, operation, known.values(), self.network.unattributed)
            if throughput := run.metrics.get(f"{operation}.throughput"):
                run.metrics[f"{operation}.throughput_per_gpu"] = throughput / len(self.ranks)
        # botocore tells how often it tried again, but not why.
        del run.metrics["requests.throttled"]
        if bursts := self.activity.bursts:
            run.metrics["checkpoint.count"] = len(bursts)
            run.metrics["checkpoint.bytes"] = round(fmean(burst.bytes for burst in bursts))
        run.metrics["elapsed"] = self.elapsed
        return run

    @cached_property
    def mapped_bytes(self) -> int:
        """The most that the job can have read through memory maps, leaving out its downloads."""
        downloads = set(self.downloads.names.tolist())
        return sum(size for file, size in self.seen.mapped.items() if file not in downloads)

    def _coverage(self, known: Mapping[str, float]) -> float | None:
        attributed = known["read.bytes"] + known["write.bytes"]
        in_all = attributed + self.network.total("read") + self.network.total("write") + self.mapped_bytes
        return attributed / in_all if in_all and not self.network.problem else None

    @property
    def library(self) -> str | None:
        """The loader library that last made a dataset."""
        name = next((name for name in reversed(self.seen.libraries) if name != S3FS), None)
        return "webdataset-s3fs" if name == "webdataset" and S3FS in self.seen.libraries else name

    @cached_property
    def unseen(self) -> Unseen:
        """What any rank's steps waited for without a trace."""
        moves = self.network.unattributed
        found = [unseen_waits(steps, moves, self.seen, self.activity) for steps in self.steps.values()]
        return Unseen(*(next(filter(None, reasons), None) for reasons in zip(*found, strict=True)))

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
            row.metrics |= _step_metrics([self.steps[index]] if index in self.steps else [], self.unseen)
            processes, moves = np.flatnonzero(self.activity.rank_of == index), self.network.unattributed
            for operation, known in self.activity.by_process.items():
                own = [known[process] for process in processes.tolist() if process in known]
                add_moves(row.metrics, operation, own, moves[np.isin(moves["by"], processes)])
        return rows

    def run_with_steps(self) -> Run:
        """The job as the rules take it: with the mean rank's steps where a run's ledger would have booked them."""
        ranks, found = self.steps.values(), self.run.measurement
        if not ranks or self.unseen.reading:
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


def _step_metrics(ranks: list[Steps], unseen: Unseen) -> dict[str, float]:
    if not ranks:
        return {}
    total = merged(steps.times for steps in ranks).seconds
    data = sum(steps.data_stall for steps in ranks) / total
    saving = sum(steps.checkpoint_stall for steps in ranks) / total
    shares = {
        "gpu.utilization": None if any(unseen) else max(0.0, 1 - data - saving),
        "gpu.data_stall": None if unseen.reading else data,
        "gpu.checkpoint_stall": None if unseen.writing else saving,
        "steps": max(steps.count for steps in ranks),
    }
    return {name: value for name, value in shares.items() if value is not None}
