"""Turns timed requests into a measurement.

The data path only appends to a queue, from any thread. `flush` does the arithmetic in bulk.
"""

import threading
from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobench.engine.first_reads import FirstReads
from iobench.engine.io.blocks import Ints
from iobench.engine.runtime import EndpointAttempt
from iobench.results.live import LiveFigures
from iobench.results.measured import measurement as limits
from iobench.results.measured.histogram import Histogram, bins_of
from iobench.results.measured.measurement import (
    FAILED_ATTEMPTS,
    LAST_EPOCH,
    SHORTEST_OUTAGE,
    UNMEASURED,
    UNMEASURED_BYTES,
    UNMEASURED_REQUESTS,
    Answers,
    Flow,
    Measurement,
    Request,
    Tally,
    Visit,
)
from iobench.results.measured.timeline import Floats

# GPU, epoch, start, first byte (NaN if unknown), end, bytes, key, offset, seconds for a new connection.
Row = tuple[int, int, float, float, float, int, str, int, float]
# More bins than any histogram uses, so that a group and a bin fit in one number.
_BIN_LIMIT = 4096
# These describe a part of a read, or a kind of read, that is also counted as a read.
_DETAILS = frozenset({"open", "cache-hit", "cache-miss"})
# Columns this long stay in the processor's cache. Longer ones also get new pages from the kernel at each step.
_COUNTED_TOGETHER = 16384


class RequestBatch(NamedTuple):
    """Requests of one operation that a thread timed by itself."""

    # Gives a request's key and offset, from its place in the columns.
    name: Callable[[int], tuple[str, int]]
    sizes: Ints
    starts: Floats
    ends: Floats


# With its GPU, its epoch, and the folder that its keys are in.
Booked = tuple[int, int, str, RequestBatch]


def _drain(queue: deque[Any]) -> list[Any]:
    return [queue.popleft() for _ in range(len(queue))]


def _in_portions(booked: list[Booked]) -> Iterator[list[Booked]]:
    first = requests = 0
    for stop, (*_, request_batch) in enumerate(booked, 1):
        requests += len(request_batch.ends)
        if requests >= _COUNTED_TOGETHER or stop == len(booked):
            yield booked[first:stop]
            first, requests = stop, 0


class Recorder:
    def __init__(self, gpus: range, origin: float, endpoint_attempts: deque[EndpointAttempt] | None = None) -> None:
        """Times come in as clock readings, and are stored as seconds since `origin`."""
        self.origin = origin
        self.measurement = Measurement.empty(gpus)
        self.rows: defaultdict[Flow, deque[Row]] = defaultdict(deque)
        self.request_batches: defaultdict[Flow, deque[Booked]] = defaultdict(deque)
        # By series of the timeline: a GPU, a start and an end, both since the origin.
        self.stretches: defaultdict[str, deque[tuple[int, float, float]]] = defaultdict(deque)
        self.times: defaultdict[str, deque[float]] = defaultdict(deque)
        self._endpoint_attempts = deque() if endpoint_attempts is None else endpoint_attempts
        self._first_reads = FirstReads()
        self._lock = threading.Lock()
        self._random = np.random.default_rng()
        self.events = 0
        self._requests: Counter[str] = Counter()
        self._bytes: Counter[str] = Counter()

    @property
    def bytes_moved(self) -> int:
        return self._bytes.total()

    def live_figures(self, with_steps: bool) -> LiveFigures:
        """Every worker sees the same steps, so only one should give them."""
        found, requests, sizes = self.measurement, self._requests, self._bytes
        with self._lock:
            retries = found.retries.total()
        epochs = list(found.steps.values()) if with_steps else []
        return LiveFigures(
            sizes["read"],
            sizes["write"],
            requests["read"],
            requests["write"],
            retries,
            found.errors,
            sum(times.steps for times in epochs),
            sum(times.compute for times in epochs),
            sum(times.waiting for times in epochs),
            sum(times.saving for times in epochs),
        )

    def add(self, name: str, amount: float, epoch: int = 0) -> None:
        with self._lock:
            self.measurement.sums[name, min(epoch, LAST_EPOCH)] += amount

    def stretch(self, name: str, gpu: int, start: float, end: float) -> None:
        """Put the seconds from start to end on the timeline."""
        self.stretches[name].append((gpu, start - self.origin, end - self.origin))

    def count_bytes(self, flow: Flow, gpu: int, epoch: int, start: float, end: float, size: int) -> None:
        """Bytes whose requests were not seen. Only the loop may call it."""
        traffic = self.measurement.traffic[flow]
        traffic.by_gpu[gpu].bytes += size
        traffic.by_epoch[min(epoch, LAST_EPOCH)].bytes += size
        self._bytes[flow.operation] += size
        self.spread(flow.series, gpu, start, end, size)

    def spread(self, name: str, gpu: int, start: float, end: float, amount: float) -> None:
        columns = (gpu, start - self.origin, end - self.origin, amount)
        self.measurement.timeline.add(name, *(np.array([value]) for value in columns))

    def visit(self, visit: Visit, start: float, end: float) -> None:
        self.measurement.widen(visit, start - self.origin, end - self.origin)

    def retry(self, reason: str, seconds_lost: float) -> None:
        with self._lock:
            self.measurement.retries[reason] += 1
        self.add(f"retry_time.{reason}", seconds_lost)

    def error(self, flow: Flow, gpu: int, key: str, start: float, end: float, message: str) -> None:
        with self._lock:
            self.measurement.errors += 1
            if len(self.measurement.failed) < limits.FIRST_ERRORS:
                failed = Request(0.0, *flow, gpu, key, 0, 0, start - self.origin, end - start, message)
                self.measurement.failed.append(failed)

    def forget_endpoints(self) -> None:
        self._endpoint_attempts.clear()
        self.measurement.endpoints.clear()

    def _flush_endpoints(self) -> None:
        alike = defaultdict(list)
        for attempt in _drain(self._endpoint_attempts):
            operation = FAILED_ATTEMPTS if attempt.bytes is None else attempt.operation
            alike[attempt.endpoint, operation].append(attempt)
        for name, attempts in alike.items():
            sizes = np.array([attempt.bytes or 0 for attempt in attempts])
            seconds = np.array([attempt.seconds for attempt in attempts])
            self.measurement.endpoints[name].merge(_tally_of(sizes, seconds, None))

    def flush(self) -> None:
        self._flush_endpoints()
        for flow, rows in list(self.rows.items()):
            if rows:
                self._flush_rows(flow, _drain(rows))
        for flow, request_batches in list(self.request_batches.items()):
            for booked in _in_portions(_drain(request_batches)):
                self._flush_request_batches(flow, booked)
        for name, times in list(self.times.items()):
            self.measurement.times[name].add(np.array(_drain(times)))
        for name, stretches in list(self.stretches.items()):
            if stretches:
                gpus, starts, ends = np.array(_drain(stretches)).T
                self.measurement.timeline.add(name, gpus.astype(np.int64), starts, ends, ends - starts)

    def _flush_rows(self, flow: Flow, rows: list[Row]) -> None:
        gpus, epochs, starts, firsts, ends, sizes, keys, offsets, connect_times = zip(*rows, strict=True)
        # A batch does not name its reads one by one, but a file's first read has its open inside it.
        if flow.operation in ("read", "open"):
            self._first_reads.note(keys, ends)
        columns = ((gpus, np.int64), (epochs, np.int64), (starts, float), (ends, float), (sizes, np.int64))
        self._count(
            flow,
            *(np.fromiter(column, kind, len(rows)) for column, kind in columns),
            firsts=np.fromiter(firsts, float, len(rows)),
            name=lambda row: (keys[row], offsets[row], connect_times[row]),
        )

    def _flush_request_batches(self, flow: Flow, booked: list[Booked]) -> None:
        gpus, epochs, folders, request_batches = zip(*booked, strict=True)
        counts = np.array([len(request_batch.ends) for request_batch in request_batches])
        first_rows: list[int] = (np.cumsum(counts) - counts).tolist()

        def name(row: int) -> tuple[str, int, float]:
            index = bisect_right(first_rows, row) - 1
            request_batch: RequestBatch = request_batches[index]
            key, offset = request_batch.name(row - first_rows[index])
            return folders[index] + key, offset, 0.0

        sizes = np.concatenate([request_batch.sizes for request_batch in request_batches])
        starts = np.concatenate([request_batch.starts for request_batch in request_batches])
        ends = np.concatenate([request_batch.ends for request_batch in request_batches])
        self._count(
            flow, np.repeat(gpus, counts), np.repeat(epochs, counts), starts, ends, sizes, firsts=None, name=name
        )

    def _leave_out(self, flow: Flow, sizes: Ints) -> None:
        if flow.operation in ("read", "write"):
            self.add(UNMEASURED_REQUESTS, len(sizes))
            self.add(UNMEASURED_BYTES, int(sizes.sum()))

    def _count(
        self,
        flow: Flow,
        *columns: NDArray[Any],
        firsts: Floats | None,
        name: Callable[[int], tuple[str, int, float]],
    ) -> None:
        gpus, epochs, starts, ends, sizes = columns
        found = self.measurement
        self.events += len(gpus)
        if flow.activity == UNMEASURED:
            self._leave_out(flow, sizes)
            return
        latencies = ends - starts
        waits = None if firsts is None else firsts - starts
        traffic = found.traffic[flow]
        total = _tally_of(sizes, latencies, waits)
        for tallies, groups in ((traffic.by_gpu, gpus), (traffic.by_epoch, np.minimum(epochs, LAST_EPOCH))):
            if (groups == groups[0]).all():
                tallies[int(groups[0])].merge(total)
            else:
                _tally_by_group(tallies, groups, sizes, latencies, waits)
        if flow.operation in _DETAILS:
            return
        clock_starts, starts, ends = starts, starts - self.origin, ends - self.origin
        self._requests[flow.operation] += len(gpus)
        if total.bytes:
            self._bytes[flow.operation] += total.bytes
            found.timeline.add(flow.series, gpus, starts, ends, sizes)
        found.add_answers(flow.place, _answers(starts, ends))

        lots = self._random.random(len(gpus))

        def request(row: int, lot: float, gpu: int, size: int, start: float, latency: float) -> Request:
            key, offset, connect_time = name(row)
            is_first = self._first_reads.is_first(key, float(clock_starts[row])) if flow.operation == "read" else None
            return Request(lot, *flow, gpu, key, offset, size, start, latency, "", is_first, connect_time)

        def kept(scores: Floats, bar: float, most: int) -> list[Request]:
            rows = np.flatnonzero(scores < bar)
            if len(rows) > most:
                rows = rows[np.argpartition(scores[rows], most)[:most]]
            chosen = zip(
                rows.tolist(),
                *(of_all[rows].tolist() for of_all in (lots, gpus, sizes, starts, latencies)),
                strict=True,
            )
            return list(starmap(request, chosen))

        sample_bar = found.sampled[-1].lot if len(found.sampled) == limits.SAMPLED_REQUESTS else 1.0
        slow_bar = -found.slowest[-1].latency if len(found.slowest) == limits.SLOWEST_REQUESTS else 1.0
        found.keep(kept(lots, sample_bar, limits.SAMPLED_REQUESTS), kept(-latencies, slow_bar, limits.SLOWEST_REQUESTS))


def _answers(starts: Floats, ends: Floats) -> list[Answers]:
    first_end, last_end = float(ends.min()), float(ends.max())
    if last_end - first_end < SHORTEST_OUTAGE:
        return [Answers(first_end, last_end, float(starts.min()))]
    order = np.argsort(ends)
    groups = np.split(order, np.flatnonzero(np.diff(ends[order]) >= SHORTEST_OUTAGE) + 1)
    return [Answers(float(ends[rows[0]]), float(ends[rows[-1]]), float(starts[rows].min())) for rows in groups]


def _tally_of(sizes: Ints, latencies: Floats, waits: Floats | None) -> Tally:
    tally = Tally(len(sizes), int(sizes.sum()), float(latencies.sum()))
    tally.latency.add(latencies)
    if waits is not None:
        tally.first_byte.add(waits[~np.isnan(waits)])
    return tally


def _tally_by_group(
    tallies: defaultdict[int, Tally], groups: Ints, sizes: Ints, latencies: Floats, waits: Floats | None
) -> None:
    lowest = int(groups.min())
    groups = groups - lowest
    requests = np.bincount(groups)
    volumes, seconds = np.bincount(groups, sizes), np.bincount(groups, latencies)
    for group in np.flatnonzero(requests).tolist():
        tally = tallies[lowest + group]
        tally.requests += int(requests[group])
        tally.bytes += int(volumes[group])
        tally.seconds += float(seconds[group])
    _bin(lambda group: tallies[lowest + group].latency, groups, latencies)
    if waits is not None and (known := ~np.isnan(waits)).any():
        _bin(lambda group: tallies[lowest + group].first_byte, groups[known], waits[known])


def _bin(histogram_of: Callable[[int], Histogram], groups: Ints, values: Floats) -> None:
    maxima = np.zeros(int(groups.max()) + 1)
    np.maximum.at(maxima, groups, values)
    cells, counts = np.unique(groups * _BIN_LIMIT + bins_of(values), return_counts=True)
    current, histogram = -1, Histogram()
    for cell, count in zip(cells.tolist(), counts.tolist(), strict=True):
        group, bin_ = divmod(cell, _BIN_LIMIT)
        if group != current:
            current, histogram = group, histogram_of(group)
            histogram.maximum = max(histogram.maximum, float(maxima[group]))
        histogram.counts[bin_] = histogram.counts.get(bin_, 0) + count
