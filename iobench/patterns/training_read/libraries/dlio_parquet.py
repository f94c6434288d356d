"""The Parquet reader of MLPerf Storage v3's DLIO. It decodes nothing, and keeps a window of row groups in flight."""

import asyncio
import contextlib
import math
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import replace
from itertools import islice

from iobench.base.section import Count, Number
from iobench.base.units import ceil_div
from iobench.engine.io.reader import Range
from iobench.patterns.imitation.s3fs_file import Block
from iobench.patterns.pattern import InFlight
from iobench.patterns.training_read.costs import Measured
from iobench.patterns.training_read.prefetcher import Loading
from iobench.patterns.training_read.reader import Reader
from iobench.patterns.training_read.traffic import LoaderTraffic
from iobench.patterns.training_read.whole_shards import Deal, DealtShards, Supply


class DlioParquet(DealtShards):
    release = "the Parquet reader of MLPerf Storage v3"
    against_waiting = (
        "Each reader keeps `library.prefetch_window` row groups ahead, in `library.prefetch_workers` threads."
    )

    name: str = "dlio-parquet"
    cpu_scale: Number = 0.0
    row_group_size: Count = 1024
    prefetch_window: InFlight = 64
    prefetch_workers: InFlight = 64

    def measured(self, loading: Loading) -> Measured:
        return Measured(0.0, 0.0, 0.0, math.inf)

    def problem(self, loading: Loading) -> str | None:
        if self.cpu_scale:
            return f"the CPU time of {self.name} is not known. Remove cpu_scale, and give it as decode_time"
        if loading.data.format != "raw":
            return f"{self.name} reads generated raw samples, as a DLIO workload has. Choose hf-datasets for others"
        return super().problem(loading)

    def _groups(self, loading: Loading, shard: int) -> Iterator[tuple[Range, int]]:
        """Each with its rows."""
        data = loading.data
        blob, rows = data.blob(shard), data.samples_in(shard)
        for first in range(0, rows, self.row_group_size):
            stop = min(rows, first + self.row_group_size)
            offset, end = data.start(shard, first), data.start(shard, stop) if stop < rows else blob.size
            yield (blob, offset, end - offset), stop - first

    def blocks(self, loading: Loading, shard: int) -> Iterable[Block]:
        return ((offset, length) for (_, offset, length), _ in self._groups(loading, shard))

    @contextlib.asynccontextmanager
    async def supplied(self, reader: Reader, deal: Deal, shards: int) -> AsyncIterator[Supply]:
        groups = (group for shard in deal(range(shards)) for group in self._groups(reader.loading, shard))
        workers = asyncio.Semaphore(self.prefetch_workers)
        window: deque[tuple[asyncio.Task[None], int]] = deque()
        ready = 0

        async def fetch(request: Range) -> None:
            async with workers:
                if not reader.stopped:
                    await reader.storage.read_long(*request)

        def ask_for(count: int) -> None:
            window.extend((background.create_task(fetch(request)), rows) for request, rows in islice(groups, count))

        async def supply(samples: int) -> int:
            nonlocal ready
            while ready < samples and window:
                ask_for(1)
                task, rows = window.popleft()
                await asyncio.wait([task])
                ready += rows
            return samples

        async with asyncio.TaskGroup() as background:
            ask_for(self.prefetch_window)
            yield supply

    def traffic(self, loading: Loading, steps: int) -> LoaderTraffic:
        plain = super().traffic(loading, steps)
        rows = min(self.row_group_size, ceil_div(loading.data.samples, loading.data.shards))
        a_reader = ceil_div(loading.data.samples, rows * loading.gpus * plain.busy_readers)
        window = min(self.prefetch_window, a_reader)
        at_once, ahead = min(window, self.prefetch_workers), ceil_div(window * rows, loading.batch_size)
        return replace(
            plain,
            buffer_bytes=at_once * plain.buffer_bytes,
            head_start=ahead,
            requests_at_once=at_once,
            fetches_ahead=ahead,
        )
