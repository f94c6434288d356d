"""Plays one rank of a trace: a task for each of its streams.

Each stream keeps its own clock, which moves by think time and by how long requests really took. A timer
that fires late leaves that clock behind the real one, so the next pause is shorter by as much.

Where the trace has steps, the think time that was a step's compute is left out, and all GPUs take the step together.
"""

import asyncio
import contextlib
import heapq
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from iobench.base.units import MIB
from iobench.engine.gpu import Gpu
from iobench.engine.io.payload import Blob, Payload, derive_seed
from iobench.engine.io.reader import Range
from iobench.engine.io.storage import Storage
from iobench.engine.runtime import together
from iobench.patterns.datasets.shards import split
from iobench.patterns.pattern import GeneratedData
from iobench.results.files import trace as traces
from iobench.results.files.trace import Record, Trace
from iobench.results.measured.measurement import LATE_ELSEWHERE, LATE_IN_REQUESTS

LARGEST_READ = 64 * MIB
WRITERS = 1
_FILES_PER_FOLDER = 1000
# Timers cannot keep shorter pauses, so these add up until they are worth one.
_SHORTEST_PAUSE = 0.001
_READS_AT_ONCE = 64


class TracedFiles(GeneratedData):
    """A stand-in for each file that the job read, as long as the furthest byte it reached."""

    def __init__(self, trace: Trace, copies: int, seed: int) -> None:
        self._trace, self._copies, self._seed = trace, copies, seed
        self.per_copy = len(trace.sizes)
        self.count = copies * self.per_copy
        self.total_bytes = copies * int(trace.sizes.sum())

    @property
    def identity(self) -> dict[str, Any]:
        return {"kind": "replay", "trace": self._trace.checksum, "copies": self._copies, "seed": self._seed}

    def folder(self, index: int) -> str:
        return f"files-{index // _FILES_PER_FOLDER:06d}/"

    def blob(self, index: int) -> Blob:
        size = int(self._trace.sizes[index % self.per_copy])
        return Blob(f"{self.folder(index)}{index:09d}", size, Payload(derive_seed(self._seed, "replay", index)))


class _Progress:
    """How far a stream has come, and who waits for it."""

    def __init__(self, clock: float) -> None:
        self.clock = clock
        self._done = 0
        self._reached = clock
        self._waiters: list[tuple[int, int, asyncio.Future[float]]] = []
        self._tickets = count()
        self.is_stepping = False
        # Seconds of its clock, since its last step if it takes any: in requests, in other work, and in a save.
        self.in_requests = self.elsewhere = self.saving = 0.0

    def spend(self, seconds: float, share_in_requests: float, is_saving: bool) -> None:
        self.clock += seconds
        if is_saving:
            self.saving += seconds
        else:
            self.in_requests += seconds * share_in_requests
            self.elsewhere += seconds * (1 - share_in_requests)

    @property
    def share_in_requests(self) -> float:
        return self.in_requests / (self.in_requests + self.elsewhere or 1.0)

    def advance(self, records: int) -> None:
        self._done += records
        self._reached = self.clock
        while self._waiters and self._waiters[0][0] <= self._done:
            if not (waiter := heapq.heappop(self._waiters)[2]).done():
                waiter.set_result(self.clock)

    async def reached(self, records: int) -> float:
        """The stream's clock when it had done this many records, or 0 if it has since gone further."""
        if self._done >= records:
            return self._reached if self._done == records else 0.0
        waiter: asyncio.Future[float] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiters, (records, next(self._tickets), waiter))
        return await waiter


def _batches(records: Iterator[Record]) -> Iterator[list[Record]]:
    """Reads that follow each other at once go together, to share one hop to a thread."""
    batch: list[Record] = []
    think = 0.0
    for record in records:
        think += record[1]
        operation = record[0] & traces.OPERATION
        if batch and (operation != traces.READ or think >= _SHORTEST_PAUSE or len(batch) == _READS_AT_ONCE):
            yield batch
            batch, think = [], 0.0
        if operation in (traces.READ, traces.OPEN_AND_READ):
            batch.append(record)
        else:
            yield [record]
    if batch:
        yield batch


class Player:
    def __init__(self, gpu: Gpu, trace: Trace, files: TracedFiles, output: str, think_scale: float) -> None:
        self._think_scale = think_scale
        self._gpu, self._trace, self._files = gpu, trace, files
        copy, self._rank = divmod(gpu.rank, trace.ranks)
        self._first_file = copy * files.per_copy
        self._output = gpu.storage_for("replay", output)
        self._runtime = self._output.target.runtime
        self._streams: dict[int, _Progress] = {}
        self._steps, self._step = trace.steps if think_scale else trace.steps[:0], 0

    async def play(self, start: float) -> None:
        own = np.flatnonzero(self._trace.streams["rank"] == self._rank).tolist()
        self._streams = {stream: _Progress(start) for stream in own}
        await together(self._play_stream(stream) for stream in own)

    async def _play_stream(self, stream: int) -> None:
        progress, storage, now = self._streams[stream], self._gpu.storage_for("replay"), self._runtime.now
        async with contextlib.AsyncExitStack() as open_files:
            has_open_files = False
            for batch in _batches(self._trace.records(stream)):
                flagged, _, item, offset, _ = batch[0]
                operation, is_saving = flagged & traces.OPERATION, bool(flagged & traces.SAVES)
                progress.spend(self._think(batch), 0.0, is_saving)
                if progress.clock - now() >= _SHORTEST_PAUSE:
                    await self._runtime.sleep_until(progress.clock)
                if operation == traces.WAIT:
                    await self._wait(progress, self._streams[item], offset, is_saving)
                elif operation == traces.STEP:
                    await self._take_step(progress)
                elif operation != traces.MARK:
                    if operation == traces.OPEN_AND_READ or (operation == traces.READ and not has_open_files):
                        await open_files.aclose()
                        await open_files.enter_async_context(storage.reading())
                        has_open_files = True
                    began = now()
                    progress.spend(await self._request(storage, batch) - began, 1.0, is_saving)
                progress.advance(len(batch))
        await self._runtime.sleep_until(progress.clock)

    def _think(self, batch: list[Record]) -> float:
        left_out = traces.COMPUTES if self._step < len(self._steps) else 0
        return sum(record[1] for record in batch if not record[0] & left_out) * self._think_scale

    async def _wait(self, progress: _Progress, other: _Progress, records: int, is_saving: bool) -> None:
        seconds = max(0.0, await other.reached(records) - progress.clock)
        if other.is_stepping or not other.in_requests + other.elsewhere:
            # A worker that waits for its next task holds no one up.
            progress.clock += seconds
        else:
            progress.spend(seconds, other.share_in_requests, is_saving)

    async def _take_step(self, progress: _Progress) -> None:
        if self._step == len(self._steps):
            return
        gpu, (seconds, saves) = self._gpu, self._steps[self._step].tolist()
        if self._step:
            gpu.book(LATE_IN_REQUESTS, progress.in_requests)
            gpu.book(LATE_ELSEWHERE, progress.elsewhere)
        if saves:
            await gpu.lose_to_a_save(progress.saving, goes_on=False)
        gpu.batch_arrived(self._step, progress.clock)
        await gpu.compute_prefetched(seconds * self._think_scale)
        progress.clock, progress.is_stepping = max(progress.clock, gpu.step_ended), True
        progress.in_requests = progress.elsewhere = progress.saving = 0.0
        self._step += 1

    async def _request(self, storage: Storage, batch: list[Record]) -> float:
        """Returns when the request ended, which is earlier than this task's wake-up."""
        flagged, _, item, _, length = batch[0]
        operation = flagged & traces.OPERATION
        if operation in (traces.WRITE, traces.DELETE):
            key = f"gpu-{self._gpu.rank:06d}/{item:09d}"
            output = self._output
            await (output.write(self._gpu.blob(key, length), WRITERS) if length else output.delete(key))
            return self._runtime.now()
        index = self._first_file + item
        if operation == traces.LIST:
            await storage.count(self._files.folder(index))
        elif operation == traces.LOOK_UP and self._files.count:
            await storage.size(self._files.blob(index).key)
        elif operation in (traces.LOOK_UP, traces.MISS):
            await storage.size(f"{self._files.folder(index)}missing-{index}", expect_missing=True)
        else:
            await storage.read(self._ranges(batch))
        return storage.finished

    def _ranges(self, batch: list[Record]) -> list[Range]:
        blobs = {item: self._files.blob(self._first_file + item) for item in {record[2] for record in batch}}
        return [
            (blobs[item], *piece)
            for _, _, item, offset, length in batch
            for piece in split(offset, offset + length, LARGEST_READ)
        ]
