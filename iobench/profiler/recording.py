"""From strace's lines and the sockets' counts to an analysed profile and its trace."""

import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from iobench.base.units import counted
from iobench.profiler.activity import Activity
from iobench.profiler.network.connections import connections
from iobench.profiler.network.downloads import Downloads, downloads
from iobench.profiler.network.peers import Hints, Network, network
from iobench.profiler.network.sampler import Sampler
from iobench.profiler.profile import TRACE_FILE, Profile
from iobench.profiler.streams import StreamBuilder
from iobench.profiler.survey import FileSurvey, Hashes, is_of
from iobench.profiler.tracing import events
from iobench.profiler.tracing.events import EVENT, Spool
from iobench.profiler.tracing.follower import Follower
from iobench.profiler.tracing.job_state import Sightings, Usage
from iobench.profiler.tracing.paths import Classifier
from iobench.profiler.tracing.tracer import Overhead

DOWNLOADS = "files filled from the network"
_STRAY = "look-ups far from any data"


class Recording:
    """Takes lines while the job runs, and does the rest of the work after it has ended."""

    def __init__(
        self,
        folder: Path,
        overhead: Overhead,
        include: Sequence[str] = (),
        standard_streams: Iterable[str] = (),
        live: bool = False,
        hints: Hints | None = None,
    ) -> None:
        self._folder, self._overhead, self._hints = folder, overhead, hints or Hints()
        self._classifier = Classifier(include, standard_streams)
        self._spool = Spool(folder, EVENT)
        self._follower = Follower(self._classifier, self._spool.add, live)
        self.feed = self._follower.feed
        self.sampler = Sampler(folder)

    def analyse(self) -> Profile | None:
        """Also writes the trace, if any request is known. None if not one call was seen."""
        with contextlib.closing(self._spool), contextlib.closing(self.sampler.samples):
            seen = self._follower.finish()
            if not seen.processes:
                return None
            ranks = sorted({process.rank for process in seen.processes.values() if process.rank is not None}) or [0]
            places: dict[int | None, int] = {rank: index for index, rank in enumerate(ranks)}
            rank_of = {number: places.get(process.rank, 0) for number, process in seen.processes.items()}
            overhead, traffic = self._overhead.as_in_job(seen.seeks, seen.seek_seconds), self._network(seen)
            copies, is_limited = downloads(self._spool, traffic.outside, seen.mapped), self._classifier.is_limited
            # What --include names stays data.
            set_apart = copies.names[:0] if is_limited else copies.names
            survey, activity = FileSurvey(self._spool, is_limited, set_apart), Activity(rank_of)
            with contextlib.closing(StreamBuilder(self._folder, rank_of, overhead)) as builder:
                _go_through(survey, activity, builder, seen, copies, set_apart)
                activity.finish(max(0.0, seen.last - seen.first))
                if any(activity.by_process.values()):
                    builder.write(self._folder / TRACE_FILE, survey.sizes, activity.measurement.elapsed)
        activity.measurement.retries, activity.measurement.errors = seen.retries, seen.errors
        reading = builder.think_seconds - (builder.ideal_first_read or 0.0)
        return Profile(seen, survey, activity, overhead, ranks, builder.think_seconds, reading, traffic, copies)

    def _network(self, seen: Sightings) -> Network:
        found = connections(self.sampler.samples, seen)
        traffic = network(found, self._hints, self._classifier.admits_stores)
        if found.expected and self.sampler.problem:
            traffic.problem = self.sampler.problem
        elif found.missed:
            missed = counted(found.missed, "connection")
            traffic.problem = f"the kernel gave no counts for {missed}, as happens in another network namespace"
        return traffic


def _go_through(
    survey: FileSurvey,
    activity: Activity,
    builder: StreamBuilder,
    seen: Sightings,
    copies: Downloads,
    set_apart: Hashes,
) -> None:
    for chunk, stray in survey.chunks():
        numbers, of_copy, apart = survey.numbers(chunk), is_of(chunk, copies.names), is_of(chunk, set_apart)
        columns = (chunk, numbers, stray | apart, of_copy)
        for event, number, is_skipped, is_of_copy in zip(*(column.tolist() for column in columns), strict=True):
            if is_skipped:
                builder.skip(event[2], event[10])
            else:
                builder.add(event, number)
            if is_of_copy:
                activity.follow_download(event)
            elif not is_skipped:
                activity.follow(event, builder.joined)
        data = ~(stray | apart)
        activity.count(chunk[data], numbers[data])
        for kind, rows in (
            (_STRAY, chunk[stray & ~apart]),
            (DOWNLOADS, chunk[apart & (chunk["kind"] < events.STORED)]),
        ):
            if len(rows):
                _add(seen.set_apart[kind], rows)


def _add(usage: Usage, rows: NDArray[Any]) -> None:
    usage.calls += len(rows)
    usage.read += int(rows["length"][rows["kind"] == events.READ].sum())
    usage.written += int(rows["length"][rows["kind"] == events.WRITE].sum())
    usage.seconds += float(rows["seconds"].sum())
