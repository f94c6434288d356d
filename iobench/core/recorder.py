"""Turns timed requests into a measurement.

The data path only appends to a queue, from any thread. `flush` does the arithmetic in bulk.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobench.core import measurement as limits
from iobench.core.histogram import Histogram, bins_of
from iobench.core.measurement import LAST_EPOCH, Channel, Measurement, Request, Tally
from iobench.core.payload import Blob
from iobench.core.timeline import Floats

Ints = NDArray[np.int64]
# GPU, epoch, start, first byte (NaN if unknown), end, bytes, key, offset.
Row = tuple[int, int, float, float, float, int, str, int]
# Requests of one size: GPU, epoch, blobs, offsets, that size, starts and ends.
Run = tuple[int, int, Sequence[Blob], Sequence[int], int, Floats, Floats]
_BIN_LIMIT = 4096


def _drain(queue: deque[Any]) -> list[Any]:
    return [queue.popleft() for _ in range(len(queue))]


class Recorder:
    def __init__(self, gpus: range, origin: float) -> None:
        """Times come in as clock readings, and are stored as seconds since `origin`."""
        self.origin = origin
        self.measurement = Measurement.empty(gpus)
        self.rows: defaultdict[Channel, deque[Row]] = defaultdict(deque)
        self.runs: defaultdict[Channel, deque[Run]] = defaultdict(deque)
        self._stretches: defaultdict[str, deque[tuple[int, float, float]]] = defaultdict(deque)
        self._lock = threading.Lock()
        self._random = np.random.default_rng()
        self.bytes_moved = self.events = 0

    def add(self, name: str, amount: float, epoch: int = 0) -> None:
        with self._lock:
            self.measurement.sums[name, min(epoch, LAST_EPOCH)] += amount

    def stretch(self, name: str, gpu: int, start: float, end: float) -> None:
        """Put the seconds from start to end on the timeline."""
        self._stretches[name].append((gpu, start, end))

    def retry(self, reason: str, seconds_lost: float) -> None:
        with self._lock:
            self.measurement.retries[reason] += 1
        self.add(f"retry_time.{reason}", seconds_lost)

    def error(self, channel: Channel, gpu: int, key: str, start: float, end: float, message: str) -> None:
        with self._lock:
            self.measurement.errors += 1
            if len(self.measurement.failed) < limits.FIRST_ERRORS:
                failed = Request(0.0, *channel, gpu, key, 0, 0, start - self.origin, end - start, message)
                self.measurement.failed.append(failed)

    def flush(self) -> None:
        for channel, rows in list(self.rows.items()):
            if rows:
                self._flush_rows(channel, _drain(rows))
        for channel, runs in list(self.runs.items()):
            if runs:
                self._flush_runs(channel, _drain(runs))
        for name, stretches in list(self._stretches.items()):
            if stretches:
                gpus, starts, ends = np.array(_drain(stretches)).T
                self.measurement.timeline.add(
                    name, gpus.astype(np.int64), starts - self.origin, ends - self.origin, ends - starts
                )

    def _flush_rows(self, channel: Channel, rows: list[Row]) -> None:
        gpus, epochs, starts, firsts, ends, sizes, keys, offsets = zip(*rows, strict=True)
        arrays = (np.array(column) for column in (gpus, epochs, starts, ends, sizes))
        self._count(channel, *arrays, firsts=np.array(firsts), name=lambda row: (keys[row], offsets[row]))

    def _flush_runs(self, channel: Channel, runs: list[Run]) -> None:
        counts = np.array([len(run[6]) for run in runs])
        gpus, epochs, sizes = (np.repeat([run[column] for run in runs], counts) for column in (0, 1, 4))
        first_rows = np.cumsum(counts) - counts

        def name(row: int) -> tuple[str, int]:
            index = int(np.searchsorted(first_rows, row, side="right")) - 1
            within = row - int(first_rows[index])
            return runs[index][2][within].key, runs[index][3][within]

        starts, ends = (np.concatenate([run[column] for run in runs]) for column in (5, 6))
        self._count(channel, gpus, epochs, starts, ends, sizes, firsts=None, name=name)

    def _count(
        self,
        channel: Channel,
        *columns: NDArray[Any],
        firsts: Floats | None,
        name: Callable[[int], tuple[str, int]],
    ) -> None:
        gpus, epochs, starts, ends, sizes = columns
        found = self.measurement
        self.events += len(gpus)
        latencies = ends - starts
        waits = None if firsts is None else firsts - starts
        traffic = found.traffic[channel]
        bins = bins_of(latencies)
        _tally(traffic.by_gpu, gpus, sizes, latencies, bins, waits)
        _tally(traffic.by_epoch, np.minimum(epochs, LAST_EPOCH), sizes, latencies, bins, waits)
        if channel.operation in DETAILS:
            return
        starts, ends = starts - self.origin, ends - self.origin
        if moved := int(sizes.sum()):
            found.timeline.add(channel.series, gpus, starts, ends, sizes)
            self.bytes_moved += moved

        lots = self._random.random(len(gpus))

        def kept(scores: Floats, bar: float, most: int) -> list[Request]:
            rows = np.flatnonzero(scores < bar)
            if len(rows) > most:
                rows = rows[np.argpartition(scores[rows], most)[:most]]
            return [
                Request(lots[row], *channel, int(gpus[row]), *name(row), int(sizes[row]), starts[row], latencies[row])
                for row in rows.tolist()
            ]

        sample_bar = found.sampled[-1].lot if len(found.sampled) == limits.SAMPLED_REQUESTS else 1.0
        slow_bar = -found.slowest[-1].latency if len(found.slowest) == limits.SLOWEST_REQUESTS else 1.0
        found.keep(kept(lots, sample_bar, limits.SAMPLED_REQUESTS), kept(-latencies, slow_bar, limits.SLOWEST_REQUESTS))


# These describe a part of a read, or a kind of read, that is also counted as a read.
DETAILS = frozenset({"open", "cache-hit", "cache-miss"})


def _tally(
    tallies: defaultdict[int, Tally], groups: Ints, sizes: Ints, latencies: Floats, bins: Ints, waits: Floats | None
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
    _bin(lambda group: tallies[lowest + group].latency, groups, latencies, bins)
    if waits is not None and (known := ~np.isnan(waits)).any():
        _bin(lambda group: tallies[lowest + group].first_byte, groups[known], waits[known], bins_of(waits[known]))


def _bin(histogram_of: Callable[[int], Histogram], groups: Ints, values: Floats, bins: Ints) -> None:
    maxima = np.zeros(int(groups.max()) + 1)
    np.maximum.at(maxima, groups, values)
    cells, counts = np.unique(groups * _BIN_LIMIT + bins, return_counts=True)
    current, histogram = -1, Histogram()
    for cell, count in zip(cells.tolist(), counts.tolist(), strict=True):
        group, bin_ = divmod(cell, _BIN_LIMIT)
        if group != current:
            current, histogram = group, histogram_of(group)
            histogram.maximum = max(histogram.maximum, float(maxima[group]))
        histogram.counts[bin_] = histogram.counts.get(bin_, 0) + count
