"""Puts a fixed load on the storage for a few seconds, with bytes that no one has read, and measures what it gives."""

import math
import mmap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from statistics import median
from typing import NamedTuple, Self

import numpy as np

from iobench.base.units import MIB, ceil_div
from iobench.engine.gpu import Gpu
from iobench.engine.io.direct import USUAL_BLOCK
from iobench.engine.io.payload import Blob, derive_seed
from iobench.engine.io.reader import Range
from iobench.engine.io.storage import Storage
from iobench.engine.permutation import Permutation
from iobench.engine.runtime import for_each, together
from iobench.results.limits import Level, LevelKind
from iobench.results.measured.measurement import Stretch
from iobench.results.measured.timeline import Floats

# The name of the phases that write what a level will read.
FILLING = "fill"
# Small enough for one request, so that a load test that is stopped leaves no unfinished upload.
_OBJECT_SIZE = 16 * MIB
_OBJECTS_AT_ONCE = 4
# For one lane. They are listed before the level begins, which takes time and memory.
_MOST_REQUESTS = 100_000
# Each stream gets at least so many requests, since its first one also opens a connection.
FEWEST_WAVES = 3
# This share of a level is left out. Connections open in it, and a limiter's saved-up credit is spent.
_WARM_UP = 0.25
# In seconds. It keeps a rate finite where requests take no time.
_INSTANT = 1e-9


class FixedLoad(NamedTuple):
    size: int
    # Over all lanes.
    in_flight: int
    seconds: float
    # The level ends early once it has made this many.
    requests: float
    # The streams start spread over this many seconds, so that they do not move in waves.
    stagger: float = 0.0
    # Seconds between a stream's requests.
    pause: float = 0.0


def _quantiles(latencies: Floats) -> tuple[float, float]:
    typical, quick = np.quantile(latencies, [0.5, 0.25])
    return float(typical), float(quick)


@dataclass
class _Timings:
    start: float
    # No request begins after this.
    stop: float
    requests: list[Stretch] = field(default_factory=list)
    ran_out: bool = False

    def figures(self, in_flight: int) -> tuple[float, float, float]:
        """Requests a second, and the median and lower quartile of their times."""
        starts, ends = np.array(self.requests).T
        latencies = np.maximum(ends - starts, _INSTANT)
        if in_flight == 1:
            return float(1 / latencies.mean()), *_quantiles(latencies)
        if self.ran_out and self.stop <= ends.min():
            # The data ran out before any request ended, so there was no steady stretch.
            return len(ends) / max(float(ends.max()) - self.start, _INSTANT), *_quantiles(latencies)
        opens = self.start + _WARM_UP * (self.stop - self.start)
        inside = (ends > opens) & (ends <= self.stop)
        typical, quick = _quantiles(latencies[inside] if inside.any() else latencies)
        # A request counts for the share of it that lies in the window. The last ones sped up as the others ended.
        whole = np.where(ends > self.stop, np.maximum(latencies, typical), latencies)
        done = (np.clip(starts + latencies, opens, self.stop) - np.clip(starts, opens, self.stop)) / whole
        return max(1.0, float(done.sum())) / max(self.stop - opens, _INSTANT), typical, quick


class LoadTest:
    """Every lane has one, and all make the same calls. They all get the same figures."""

    def __init__(self, gpu: Gpu, lanes: list[tuple[int, int]], place: str, operation: str, room: int) -> None:
        self._gpu, self._place, self._operation = gpu, place, operation
        self._lane, self.lanes = lanes.index((gpu.rank, gpu.part)), len(lanes)
        # The bytes that one lane may have on the storage at once.
        self.room = room * gpu.count // len(lanes)
        # Where nothing may be written, the objects to read instead.
        self.existing: Sequence[Blob] = ()
        self._now = gpu.storage_for(FILLING, place).target.runtime.now
        self._number = 0

    @classmethod
    async def open(cls, gpu: Gpu, place: str, operation: str, room_per_gpu: int) -> Self:
        lanes = sorted(await gpu.gather("lanes", {(gpu.rank, gpu.part): None}))
        return cls(gpu, lanes, place, operation, room_per_gpu)

    async def measure(self, kind: LevelKind, load: FixedLoad) -> Level:
        """The caller passes each level to `keep` before it measures the next."""
        gpu = self._gpu
        streams = range(*(ceil_div(lane * load.in_flight, self.lanes) for lane in (self._lane, self._lane + 1)))
        wanted = math.ceil(max(FEWEST_WAVES, load.requests / load.in_flight) * len(streams))
        reads, made = await self._supply(kind, load.size, wanted) if self._operation == "read" else ([], [])
        async with gpu.span(kind, place=self._place, number=self._number) as phase:
            timings = _Timings(phase.start, phase.start + load.seconds)
            requests = iter(reads if self._operation == "read" else self._writes(load.size, wanted, len(streams)))
            await together(self._stream(kind, load, stream, requests, timings) for stream in streams)
        await for_each((blob.key for blob in made), gpu.storage_for(FILLING, self._place).delete, _OBJECTS_AT_ONCE)
        size = round(np.mean([length for _, _, length in reads])) if reads else load.size
        own = {self._lane: (*timings.figures(load.in_flight), size)} if timings.requests else {}
        rates, latencies, quick, sizes = zip(*(await gpu.gather("level", own)).values(), strict=True)
        return Level(kind, round(median(sizes)), load.in_flight, math.fsum(rates), median(latencies), median(quick))

    def keep(self, level: Level) -> Level:
        self._gpu.book_level(level)
        self._number += 1
        return level

    async def _supply(self, kind: LevelKind, size: int, wanted: int) -> tuple[list[Range], list[Blob]]:
        """Reads that share no page, in an order that no read-ahead can follow, and the objects made for them."""
        gpu, reader = self._gpu, self._gpu.storage_for(kind, self._place)
        page = mmap.PAGESIZE if reader.target.page_cached else USUAL_BLOCK
        stride = ceil_div(size, page) * page
        wanted = min(wanted, _MOST_REQUESTS, max(1, self.room // stride))
        made = [] if self.existing else self._new_objects(stride, wanted)
        async with gpu.span(FILLING, place=self._place, number=self._number):
            writer = gpu.storage_for(FILLING, self._place)
            # Larger objects go fewer at a time, so that their buffers take no more memory.
            at_once = max(1, _OBJECTS_AT_ONCE * _OBJECT_SIZE // max(_OBJECT_SIZE, stride))
            await for_each(made, lambda blob: writer.write(blob, part_size=blob.size), at_once)
        if not wanted:
            return [], []
        blobs = made or self.existing
        if reader.target.page_cached:
            await reader.page_cache(blobs, gpu.evicts)
        firsts = np.cumsum([0, *(max(1, blob.size // stride) for blob in blobs)])
        order = Permutation(int(firsts[-1]), derive_seed(self._lane, self._number))
        slots = order.between(0, min(wanted, int(firsts[-1]))).astype(np.int64)
        if not (made or reader.target.page_cached):
            # A small dataset would end the level before anything queued. On a folder, RAM would serve it again.
            slots = np.resize(slots, wanted)
        indexes = np.searchsorted(firsts, slots, side="right") - 1
        places = zip(indexes.tolist(), ((slots - firsts[indexes]) * stride).tolist(), strict=True)
        return [(blobs[index], offset, min(size, blobs[index].size)) for index, offset in places], made

    def _new_objects(self, stride: int, requests: int) -> list[Blob]:
        each = max(1, _OBJECT_SIZE // stride)
        return [
            self._gpu.blob(f"gauge-{self._number}-{self._lane}-{first}", stride * min(each, requests - first))
            for first in range(0, requests, each)
        ]

    def _writes(self, size: int, wanted: int, streams: int) -> list[Range]:
        """Names come round again once the room is used up. The run's clean-up removes them."""
        names = max(streams, self.room // size)
        blobs = (self._gpu.blob(f"gauge-{self._lane}-{index % names}", size, self._number) for index in count())
        return [(next(blobs), 0, size) for _ in range(min(wanted, _MOST_REQUESTS))]

    async def _stream(
        self, kind: str, load: FixedLoad, stream: int, requests: Iterator[Range], timings: _Timings
    ) -> None:
        storage = self._gpu.storage_for(kind, self._place)
        await self._gpu.think(load.stagger * stream / load.in_flight)
        timed = self._timed(requests, storage, timings)
        async with storage.reading(random_access=True):
            if self._operation == "read" and not load.pause:
                await storage.read(timed)
                return
            for request in timed:
                if self._operation == "read":
                    await storage.read([request])
                else:
                    await storage.write(request[0], part_size=load.size)
                await self._gpu.think(load.pause)

    def _timed(self, requests: Iterator[Range], storage: Storage, timings: _Timings) -> Iterator[Range]:
        for request in requests:
            began = self._now()
            if began >= timings.stop and timings.requests:
                return
            yield request
            timings.requests.append((began, storage.finished))
        timings.stop, timings.ran_out = min(timings.stop, self._now()), True
