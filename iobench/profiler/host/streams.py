"""Turns events into the trace's streams: requests, think time between them, and who waits for whom.

Time that a thread spent waiting for another must not be replayed as think time, or faster storage would
change nothing. It becomes a WAIT record where the job shows the cause: a message through a pipe, a new
thread or process, or the end of one.
"""

from collections import defaultdict, deque
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobench.profiler.tracing import events
from iobench.profiler.tracing.events import Event, Spool
from iobench.profiler.tracing.tracer import Overhead
from iobench.results.files import trace

_ROW = np.dtype([("stream", "<i4"), ("record", trace.RECORD)])
_PLAIN = {events.STAT: trace.LOOK_UP, events.MISS: trace.MISS}
_ENTERS, _LEAVES = (events.ENTERS_LOADER, events.ENTERS_SAVE), (events.LEAVES_LOADER, events.LEAVES_SAVE)
_EDGES = (events.STEP, *_ENTERS, *_LEAVES)
# A thread that goes on this soon after another's request ended is taken to have waited for it.
_PROMPTLY = 0.005
_MOST_UNREAD_MESSAGES, _MOST_PIPES, _MOST_SIBLINGS, _MOST_FILES_WRITTEN, _HISTORY = 4096, 4096, 256, 100_000, 64


class _Point(NamedTuple):
    """A stream after some of its records: when that was, and when it would be if requests took no time."""

    stream: "_Stream"
    records: int
    moment: float
    ideal: float


@dataclass(slots=True, eq=False)
class _Stream:
    number: int
    rank: int
    process: int
    thread: int
    born: float
    # Time up to here is accounted for.
    cursor: float
    think: float = 0.0
    ideal: float = 0.0
    records: int = 0
    reads: int = 0
    read_bytes: int = 0
    write_bytes: int = 0
    largest_read: int = 0
    request_end: float = 0.0
    # When it last did anything but start threads, and its process's time in requests by then.
    active: float = 0.0
    busy_mark: float = 0.0
    ended: bool = False
    # True from its first step on. It may then be inside a loader or a save.
    is_stepping: bool = False
    inside: int | None = None
    history: deque[_Point] | None = None
    awaited: _Point | None = None

    @property
    def point(self) -> _Point:
        return _Point(self, self.records, self.cursor, self.ideal)


@dataclass(slots=True)
class _Pipe:
    sent: int = 0
    received: int = 0
    messages: deque[tuple[int, _Point]] = field(default_factory=lambda: deque(maxlen=_MOST_UNREAD_MESSAGES))


class StreamBuilder:
    def __init__(self, folder: Path, ranks: Mapping[int, int], overhead: Overhead, stepping: Container[int]) -> None:
        """`ranks` gives each process's rank, counted from 0, and `stepping` has the threads that take steps."""
        self._stepping = stepping
        self._rows = Spool(folder, _ROW)
        self._ranks, self._overhead = ranks, overhead
        self._streams: list[_Stream] = []
        # A thread has several streams if it has several requests in flight, as under asyncio.
        self._lanes: dict[int, list[_Stream]] = {}
        self._siblings: defaultdict[int, deque[_Stream]] = defaultdict(lambda: deque(maxlen=_MOST_SIBLINGS))
        self._busy: defaultdict[int, float] = defaultdict(float)
        self._skipped_stops: defaultdict[int, int] = defaultdict(int)
        self._origins: dict[int, _Point] = {}
        self._exits: dict[int, _Point] = {}
        self._pipes: dict[int, _Pipe] = {}
        # For each process, the threads that last ended its stepping thread's wait, and who last took a message for it.
        self._wakers: dict[int, tuple[int, int]] = {}
        self._receivers: dict[int, int] = {}
        self._objects: dict[int, list[int]] = {}
        self._object_count = 0
        # Seconds that the latest event's thread had just waited for threads that read, and that wrote.
        self.joined = (0.0, 0.0)

    @property
    def think_seconds(self) -> float:
        return max((stream.ideal for stream in self._streams), default=0.0)

    def skip(self, thread: int, stops: int) -> None:
        """An event that is not replayed. Its time is think time, less the tracer's share."""
        self._skipped_stops[thread] += stops

    def add(self, event: Event, item: int) -> None:
        """`item` is the number of the event's file."""
        kind, flags, thread, process, start, seconds, file, _, offset, length, stops, computing = event
        self.joined = (0.0, 0.0)
        if kind == events.EXIT:
            self._exit(thread, process, start, stops)
        elif kind == events.RECEIVE:
            self._receive(event)
        elif kind == events.RENAME:
            self.skip(thread, stops)
            self._objects[offset] = self._objects.pop(file, [])
        elif kind in _EDGES and thread in self._stepping:
            self._edge(self._lane(thread, process), kind, start, stops)
        elif kind in _EDGES or kind > events.LEAVES_SAVE:
            self.skip(thread, stops)
        elif kind == events.WAKES:
            self.skip(thread, stops)
            self._wakers[process] = (thread, offset)
        elif kind == events.WAITED:
            self._waited(self._lane(thread, process), start, start + seconds, stops, bool(flags))
        elif kind > events.RENAME:
            self._signal(event)
        else:
            stream = self._free_lane(thread, process, start) if flags & events.ON_S3 else self._lane(thread, process)
            self._arrive(stream, start, stops)
            if computing and stream.is_stepping:
                # The client's own work is no part of a step's compute.
                self._record(stream, trace.MARK)
            stream.think += computing
            self._request(stream, kind, flags, item, file, offset, length, bool(computing))
            stream.cursor = stream.request_end = stream.active = max(stream.cursor, start + seconds)
            self._busy[process] += seconds
            stream.busy_mark = self._busy[process]
            if stream.history is not None:
                stream.history.append(stream.point)

    def write(self, path: Path, sizes: NDArray[np.int64], seconds: float) -> None:
        table = np.array(
            [tuple(getattr(s, name) for name in trace.STREAM.names or ()) for s in self._streams], trace.STREAM
        )
        facts = {"ranks": max(self._ranks.values()) + 1, "seconds": seconds, "think_seconds": self.think_seconds}
        trace.write_trace(path, facts, sizes, table, ((rows["stream"], rows["record"]) for rows in self._rows.chunks()))

    def close(self) -> None:
        self._rows.close()

    def _record(
        self, stream: _Stream, operation: int, item: int = 0, offset: int = 0, length: int = 0, computes: bool = True
    ) -> None:
        # The tracer's cost is an estimate. What exceeds one pause is dropped, not taken from the next.
        think, stream.think = max(0.0, stream.think), 0.0
        if stream.is_stepping:
            saves = stream.inside == events.ENTERS_SAVE or (operation == trace.WRITE and not stream.inside)
            operation |= trace.SAVES * saves | trace.COMPUTES * (computes and not stream.inside)
        self._rows.add((stream.number, (operation, think, item, offset, length)))
        stream.records += 1
        stream.ideal += think

    def _edge(self, stream: _Stream, kind: int, moment: float, stops: int) -> None:
        """The think time so far is written down, since what follows is of another kind."""
        # Compute would be taken for a wait if another thread's request happened to end just now.
        self._arrive(stream, moment, stops, may_join=kind in _LEAVES)
        self._record(stream, trace.STEP if kind == events.STEP else trace.MARK)
        if kind == events.STEP:
            stream.is_stepping, stream.active = True, moment
        else:
            stream.inside = kind if kind in _ENTERS else None

    def _wait(self, stream: _Stream, point: _Point) -> None:
        if point.stream.rank == stream.rank and point.stream is not stream:
            self._record(stream, trace.WAIT, point.stream.number, point.records)
            stream.ideal = max(stream.ideal, point.ideal)

    def _new_stream(self, thread: int, process: int, origin: _Point | None) -> _Stream:
        rank = self._ranks[process]
        # Ranks are replayed apart, so one that another rank started counts from the job's start.
        origin = origin if origin and origin.stream.rank == rank else None
        born = origin.moment if origin else 0.0
        stream = _Stream(len(self._streams), rank, process, thread, born, born, active=born)
        stream.busy_mark = self._busy[process]
        self._streams.append(stream)
        self._siblings[process].append(stream)
        self._lanes.setdefault(thread, []).append(stream)
        if origin:
            self._wait(stream, origin)
        return stream

    def _lane(self, thread: int, process: int) -> _Stream:
        if lanes := self._lanes.get(thread):
            return lanes[0]
        stream = self._new_stream(thread, process, self._origins.pop(thread, None))
        stream.history = deque([stream.point], _HISTORY)
        return stream

    def _free_lane(self, thread: int, process: int, start: float) -> _Stream:
        first = self._lane(thread, process)
        if free := [lane for lane in self._lanes[thread] if lane.request_end <= start]:
            return max(free, key=lambda lane: lane.request_end)
        history = first.history or [first.point]
        before = next((point for point in reversed(history) if point.moment <= start), history[0])
        return self._new_stream(thread, process, before)

    def _arrive(
        self, stream: _Stream, moment: float, stops: int, join_all: bool = False, may_join: bool = True
    ) -> None:
        """Account for the time up to `moment`, as waits and as think time."""
        stops += self._skipped_stops.pop(stream.thread, 0)
        if may_join and len(self._siblings[stream.process]) > 1 and (join_all or moment - stream.cursor > _PROMPTLY):
            self._join(stream, moment, join_all)
        tracing = max(0.0, stops * self._overhead.per_call - self._overhead.in_latency)
        stream.think += max(0.0, moment - stream.cursor - tracing)
        stream.cursor = max(stream.cursor, moment)
        if stream.awaited:
            self._wait(stream, stream.awaited)
            stream.awaited = None

    def _join(self, stream: _Stream, moment: float, join_all: bool) -> None:
        """Most locks are not traced, so without `join_all` a wait for other threads is told from its timing."""
        worked = [other for other in self._siblings[stream.process] if stream.cursor < other.request_end <= moment]
        if not join_all:
            gap = moment - stream.cursor
            mostly_busy = self._busy[stream.process] - stream.busy_mark >= gap / 2
            leads = [other for other in worked if stream.thread in (stream.process, other.thread)]
            if mostly_busy and any(moment - other.request_end < min(_PROMPTLY, gap / 4) for other in leads):
                worked = leads
            else:
                worked = [other for other in worked if other.ended and other.born >= stream.active]
        if worked:
            for other in worked:
                self._wait(stream, other.point)
            end = max(other.request_end for other in worked)
            wrote = sum(other.write_bytes for other in worked) >= max(1, sum(other.read_bytes for other in worked) // 2)
            (reading, writing), waited = self.joined, end - stream.cursor
            self.joined = (reading, writing + waited) if wrote else (reading + waited, writing)
            stream.cursor = stream.active = end

    def _waited(self, stream: _Stream, start: float, end: float, stops: int, is_for_an_end: bool) -> None:
        """A wait on a lock is one for data only if the thread that ended it, or that woke this one, just got some."""
        message, wakers = stream.awaited, self._wakers.pop(stream.process, ())
        self._arrive(stream, start, stops)
        if message and message.moment > stream.cursor and self._receivers.get(stream.process) in wakers:
            self.joined = (self.joined[0] + end - stream.cursor, self.joined[1])
            stream.cursor = stream.active = end
        elif is_for_an_end or any(
            lane.request_end > stream.cursor for waker in wakers for lane in self._lanes.get(waker, ())
        ):
            self._join(stream, end, join_all=True)

    def _request(
        self,
        stream: _Stream,
        kind: int,
        flags: int,
        item: int,
        file: int,
        offset: int,
        length: int,
        is_clients_time: bool,
    ) -> None:
        if kind == events.READ and length:
            opens = flags & events.FIRST_AFTER_OPEN
            self._record(
                stream, trace.OPEN_AND_READ if opens else trace.READ, item, offset, length, not is_clients_time
            )
            stream.reads += 1
            stream.read_bytes += length
            stream.largest_read = max(stream.largest_read, length)
        elif length and (kind == events.STORED or (kind == events.WRITE and flags & events.ON_S3)):
            self._record(stream, trace.WRITE, self._object_count, 0, length)
            stream.write_bytes += length
            self._objects.setdefault(file, []).append(self._object_count)
            self._object_count += 1
            if len(self._objects) > _MOST_FILES_WRITTEN:
                self._objects = dict(list(self._objects.items())[_MOST_FILES_WRITTEN // 2 :])
        elif kind == events.DELETE:
            for number in self._objects.pop(file, []):
                self._record(stream, trace.DELETE, number)
        elif kind in _PLAIN:
            self._record(stream, _PLAIN[kind], item, computes=not is_clients_time)
        elif kind == events.LIST and flags:
            self._record(stream, trace.LIST, item)

    def _signal(self, event: Event) -> None:
        kind, _, thread, process, start, seconds, file, _, other, length, stops, _ = event
        stream = self._lane(thread, process)
        if kind == events.REAP:
            if (ending := self._exits.pop(other, None)) is None:
                self.skip(thread, stops)
                return
            if not self._busy[process] and ending.moment > stream.cursor and seconds < _PROMPTLY:
                # A launcher that sleeps and polls was waiting all along.
                stream.cursor = ending.moment
            self._arrive(stream, start, stops)
            self._wait(stream, ending)
            stream.cursor = stream.active = max(stream.cursor, start + seconds)
            return
        self._arrive(stream, start, stops)
        self._record(stream, trace.MARK)
        if kind == events.SPAWN:
            self._origins[other] = stream.point
            return
        pipe = self._pipes[file] = self._pipes.pop(file) if file in self._pipes else _Pipe()
        pipe.sent += length
        pipe.messages.append((pipe.sent, stream.point))
        if len(self._pipes) > _MOST_PIPES:
            del self._pipes[next(iter(self._pipes))]

    def _receive(self, event: Event) -> None:
        _, _, thread, process, start, seconds, file, _, _, length, stops, _ = event
        sender = None
        if length and (pipe := self._pipes.get(file)):
            pipe.received += length
            while pipe.messages and pipe.messages[0][0] < pipe.received:
                pipe.messages.popleft()
            sender = pipe.messages[0][1] if pipe.messages else None
        if length and (sender is None or sender.stream.process == process):
            self.skip(thread, stops)
        elif thread != process:
            # A helper, such as PyTorch's pinning thread, receives for the main thread.
            if sender and process in self._lanes:
                self._lanes[process][0].awaited = sender
                self._receivers[process] = thread
        else:
            stream = self._lane(thread, process)
            self._arrive(stream, start, stops)
            if sender:
                self._wait(stream, sender)
            stream.cursor = stream.active = max(stream.cursor, start + seconds)

    def _exit(self, thread: int, process: int, moment: float, stops: int) -> None:
        if thread == process:
            stream = self._lane(thread, process)
            self._arrive(stream, moment, stops, join_all=True)
            self._record(stream, trace.MARK)
            self._exits[thread] = stream.point
            del self._siblings[process]
        self._origins.pop(thread, None)
        self._skipped_stops.pop(thread, None)
        for lane in self._lanes.pop(thread, []):
            lane.ended, lane.history = True, None
