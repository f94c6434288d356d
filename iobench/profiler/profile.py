"""From strace's lines to an analysed profile and its trace."""

import contextlib
import socket
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from iobench.analysis import metrics as measured
from iobench.analysis.run import Run
from iobench.core.measurement import merged
from iobench.core.pattern import Plan
from iobench.profiler.activity import Activity, Steps
from iobench.profiler.events import EVENT, Spool
from iobench.profiler.follower import Follower
from iobench.profiler.job_state import Sightings
from iobench.profiler.paths import Classifier
from iobench.profiler.streams import StreamBuilder
from iobench.profiler.survey import Survey
from iobench.profiler.tracer import Overhead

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
        return Run(self.activity.measurement, Plan(), [socket.gethostname()] * len(self.ranks))

    @cached_property
    def steps(self) -> dict[int, Steps]:
        """For each rank, the thread that made the most steps."""
        stepping = (steps for steps in self.activity.steps.values() if steps.times.seconds)
        return {steps.rank: steps for steps in sorted(stepping, key=lambda steps: steps.times.requests)}

    @cached_property
    def metrics(self) -> dict[str, float]:
        metrics = measured.measured_metrics(self.run) | _step_metrics(list(self.steps.values()))
        # botocore tells how often it tried again, but not why.
        del metrics["requests.throttled"]
        if bursts := self.activity.bursts:
            metrics["checkpoint.count"] = len(bursts)
            metrics["checkpoint.bytes"] = round(sum(burst.bytes for burst in bursts) / len(bursts))
        return metrics | {"elapsed": self.elapsed}

    def per_gpu(self) -> list[dict[str, object]]:
        rows = measured.per_gpu(self.run)
        for index, row in enumerate(rows):
            row["rank"] = self.ranks[index]
            row["metrics"] |= _step_metrics([self.steps[index]] if index in self.steps else [])
        return rows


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
