"""Takes all that is seen of a job on one host, and goes through it once the job has ended."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from iobench.base.units import counted
from iobench.profiler.host.activity import Activity
from iobench.profiler.host.ranks import Ranks, find_ranks
from iobench.profiler.host.streams import StreamBuilder
from iobench.profiler.host.survey import FileSurvey, Hashes, is_of
from iobench.profiler.network.connections import connections
from iobench.profiler.network.downloads import Downloads, downloads
from iobench.profiler.network.peers import Hints, Network, network
from iobench.profiler.network.sampler import Sampler
from iobench.profiler.network.untraced import find_sockets
from iobench.profiler.steps.ledger import Ledger
from iobench.profiler.steps.marks import StepMarks
from iobench.profiler.tracing import events
from iobench.profiler.tracing.events import EVENT, Event, Spool
from iobench.profiler.tracing.follower import Follower
from iobench.profiler.tracing.job_state import Sightings, Usage
from iobench.profiler.tracing.paths import Classifier
from iobench.profiler.tracing.tracer import Overhead
from iobench.profiler.watching.stacks import SampledThread
from iobench.profiler.watching.watch import Watch
from iobench.results.files.trace import TRACE_FILE

DOWNLOADS = "files filled from the network"
_STRAY = "look-ups far from any data"


@dataclass
class Recorded:
    seen: Sightings
    watch: Watch
    # None without strace.
    overhead: Overhead | None
    ranks: Ranks
    marks: StepMarks
    network: Network
    downloads: Downloads
    survey: FileSurvey
    activity: Activity
    # By thread.
    ledgers: dict[int, Ledger]
    # By process, where a running job was sampled.
    sampled: Mapping[int, SampledThread]
    # By process id: a worker of each of those.
    sampled_workers: Mapping[int, SampledThread] = field(default_factory=dict)
    # By process, the bytes that it read between its rank's first step and its last. By rank, the same after that.
    read_in_steps: Counter[int] = field(default_factory=Counter)
    read_since_step: dict[int, Counter[int]] = field(default_factory=dict)
    # How long the job would take if requests took no time.
    think_seconds: float = 0.0
    trace: Path | None = None

    def process_numbers(self) -> dict[int, int]:
        """By the kernel's id."""
        return {process.pid: number for number, process in self.seen.processes.items()}


class Recording:
    def __init__(
        self,
        folder: Path,
        overhead: Overhead | None,
        include: Sequence[str] = (),
        standard_streams: Iterable[str] = (),
        live: bool = False,
        hints: Hints | None = None,
    ) -> None:
        """`overhead` is strace's. Without it, `feed` takes the hook's notes in place of strace's lines."""
        self._folder, self._overhead, self._hints = folder, overhead, hints or Hints()
        self._classifier = Classifier(include, standard_streams)
        self._spool = Spool(folder, EVENT)
        self._follower = Follower(self._classifier, self._spool.add, live)
        self.feed = self._follower.feed if overhead else self._follower.feed_note
        self._watch = Watch(0, self._classifier, None)
        self.sampler = Sampler(folder, lambda: self._watch.tree.finished_looks)

    def begin(self, moment: float) -> None:
        """Where strace does not show the job's start."""
        self._follower.seen.first = moment

    @contextlib.contextmanager
    def watching(self, pid: int, is_training: Callable[[int], bool] | None = None) -> Iterator[None]:
        """By default the hook says which processes train."""
        is_training = None if self._overhead else is_training or self._follower.is_training
        self._watch = Watch(pid, self._classifier, is_training)
        self._watch.start()
        try:
            yield
        finally:
            self._watch.finish()

    def analyse(self, task: int | None = None, sampled: Mapping[int, SampledThread] | None = None) -> Recorded | None:
        """Also writes the trace, if any request is known. None if no process was seen. `sampled` is by process id."""
        with contextlib.closing(self._spool), contextlib.closing(self.sampler.samples):
            seen = self._follower.finish()
            if not self._overhead:
                self._adopt_what_was_watched(seen)
            if not seen.processes:
                return None
            workers = {pid: thread for pid, thread in (sampled or {}).items() if thread.is_a_worker}
            found = self._survey(seen, task, {pid: one for pid, one in (sampled or {}).items() if pid not in workers})
            found.sampled_workers = workers
            overhead = found.overhead or Overhead(0.0, 0.0)
            builder = StreamBuilder(self._folder, found.ranks.places, overhead, found.ledgers.keys())
            with contextlib.closing(builder):
                _go_through(found, builder, self._set_apart(found.downloads))
                found.activity.finish(max(0.0, seen.last - seen.first))
                found.think_seconds = builder.think_seconds
                if any(found.activity.by_process.values()):
                    found.trace = self._folder / TRACE_FILE
                    builder.write(found.trace, found.survey.sizes, found.activity.measurement.elapsed)
        found.activity.measurement.retries, found.activity.measurement.errors = seen.retries, seen.errors
        return found

    def _adopt_what_was_watched(self, seen: Sightings) -> None:
        tree, numbers = self._watch.tree, dict[int, int]()
        for pid, watched in tree.processes.items():
            process = self._follower.process(pid, watched.parent)
            process.parent = process.parent or seen.processes.get(numbers.get(watched.parent, -1))
            process.program, numbers[pid] = watched.program, process.number
            process.variables = watched.variables | process.variables
            seen.last = max(seen.last, watched.last_seen)
        held = {inode: numbers[pid] for inode, pid in tree.sockets.items()}
        find_sockets(self.sampler, held, self._hints, seen)

    def _set_apart(self, copies: Downloads) -> Hashes:
        """What --include names stays data."""
        return copies.names[:0] if self._classifier.is_limited else copies.names

    def _survey(self, seen: Sightings, task: int | None, sampled: Mapping[int, SampledThread]) -> Recorded:
        marks, traffic = StepMarks(self._spool), self._network(seen)
        stacks = {number: sampled[one.pid] for number, one in seen.processes.items() if one.pid in sampled}
        stepping = [*(mark.process for mark in marks.by_thread.values()), *stacks]
        ranks = find_ranks(seen.processes.values(), stepping, task)
        ledgers = {
            thread: Ledger(mark.process, self._blocked(seen, mark.process, thread))
            for thread, mark in marks.by_thread.items()
        }
        copies = downloads(self._spool, traffic.outside, seen.mapped)
        survey = FileSurvey(self._spool, self._classifier.is_limited, self._set_apart(copies))
        overhead = self._overhead and self._overhead.as_in_job(seen.seeks, seen.seek_seconds)
        activity = Activity(ranks.places)
        return Recorded(seen, self._watch, overhead, ranks, marks, traffic, copies, survey, activity, ledgers, stacks)

    def _blocked(self, seen: Sightings, process: int, thread: int) -> Callable[[float], float]:
        name, blocked = (seen.processes[process].pid, seen.thread_ids[thread]), self._watch.blocked
        series = [waits[name] for waits in (blocked.in_faults, blocked.in_calls) if name in waits]
        return lambda moment: sum(waits.until(seen.first + moment) for waits in series)

    def _network(self, seen: Sightings) -> Network:
        found = connections(self.sampler.samples, seen)
        traffic = network(found, self._hints, self._classifier.admits_stores)
        if self.sampler.problem and (found.expected or not self._overhead):
            traffic.problem = self.sampler.problem
        elif found.missed:
            missed = counted(found.missed, "connection")
            traffic.problem = f"the kernel gave no counts for {missed}, as happens in another network namespace"
        return traffic


def _go_through(found: Recorded, builder: StreamBuilder, set_apart: Hashes) -> None:
    survey, read_since_step = found.survey, found.read_since_step

    def follow(event: Event, number: int) -> None:
        builder.add(event, number)
        found.activity.follow(event)
        if ledger := found.ledgers.get(event[2]):
            ledger.follow(event, builder.joined)
        if event[0] == events.READ and (rank := found.ranks.places[event[3]]) in read_since_step:
            read_since_step[rank][event[3]] += event[9]
        elif event[0] == events.STEP:
            rank = found.ranks.places[event[3]]
            found.read_in_steps.update(read_since_step.get(rank, ()))
            read_since_step[rank] = Counter()

    for chunk, stray in survey.chunks():
        numbers, apart = survey.numbers(chunk), is_of(chunk, set_apart)
        columns = (chunk, numbers, stray | apart, is_of(chunk, found.downloads.names))
        for event, number, is_skipped, is_of_copy in zip(*(column.tolist() for column in columns), strict=True):
            if is_skipped:
                builder.skip(event[2], event[10])
            elif is_of_copy:
                builder.add(event, number)
            else:
                for one in found.marks.with_steps(event) if event[0] >= events.STEP else (event,):
                    follow(one, number)
            if is_of_copy and (ledger := found.ledgers.get(event[2])):
                # Filling a download is as much a wait for data as reading it.
                ledger.wait_for_data(event[5])
        data = ~(stray | apart)
        found.activity.count(chunk[data], numbers[data])
        for kind, rows in (
            (_STRAY, chunk[stray & ~apart]),
            (DOWNLOADS, chunk[apart & (chunk["kind"] < events.STORED)]),
        ):
            if len(rows):
                _add(found.seen.set_apart[kind], rows)


def _add(usage: Usage, rows: NDArray[Any]) -> None:
    usage.calls += len(rows)
    usage.read += int(rows["length"][rows["kind"] == events.READ].sum())
    usage.written += int(rows["length"][rows["kind"] == events.WRITE].sum())
    usage.seconds += float(rows["seconds"].sum())
