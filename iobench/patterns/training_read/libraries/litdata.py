"""litdata's StreamingDataset.

Each reader has a stretch of the chunks, and a thread that downloads them in groups while its window has room. That
thread frees one used chunk's place in each round, so once the window has filled, the groups shrink to one or two.
"""

import asyncio
import math
from collections.abc import Iterator
from functools import partial
from itertools import islice, tee

from iobench.base.section import Count, Size
from iobench.base.units import GIB, MIB, ceil_div
from iobench.engine.gpu import Gpu
from iobench.engine.layout import portion
from iobench.engine.runtime import together
from iobench.patterns.datasets.shards import shards_between, split
from iobench.patterns.training_read.costs import Measured
from iobench.patterns.training_read.host_cache import HostCache, cache_assumption
from iobench.patterns.training_read.library import FILE_PIECE, CachingLibrary
from iobench.patterns.training_read.mark import Mark
from iobench.patterns.training_read.prefetcher import Loading
from iobench.patterns.training_read.reader import Reader
from iobench.patterns.training_read.traffic import LoaderTraffic

# The window, in chunks: its floor, its ceiling, and the floor where the cache is small. It widens to hold the bytes.
_NARROWEST, _WIDEST, _NARROWEST_IN_A_SMALL_CACHE, _WINDOW_BYTES = 4, 32, 2, 3 * GIB
_AT_ONCE = 16
# From this size on, the GET has a range. The library asks for several, which its client joins into one.
_RANGED = 16 * MIB
# In seconds: a round of the thread whose window is full, and how often a waiting reader looks for the file itself.
_IDLE_ROUND, _LOOK_AGAIN = 0.1, 1.0


class _Downloader:
    def __init__(self, reader: Reader, shards: Iterator[int], window: int) -> None:
        self._reader, self._shards, self._window = reader, shards, window
        # Counts the chunks of the groups that have ended.
        self.announced = Mark(0)
        # Counts those that the reader is done with, and is infinite once it wants no more.
        self.used = Mark(0)
        self._begun = self._freed = 0

    def has(self, shard: int) -> bool:
        return self._reader.cache is not None and self._reader.cache.has(shard, self._reader.epoch)

    def _free_one(self) -> None:
        if self._freed < self.used.value:
            self._freed += 1

    async def _idle(self) -> None:
        """Rounds with a full window, up to the first in which a chunk has been used."""
        gpu, began = self._reader.gpu, self._reader.gpu.now()
        self._free_one()
        if self._freed == self._begun - self._window:
            await self.used.reach(self._freed + 1)
        await gpu.think(_IDLE_ROUND - (gpu.now() - began) % _IDLE_ROUND)

    async def run(self) -> None:
        while not (self.used.value == math.inf or self._reader.stopped):
            if room := self._window - (self._begun - self._freed):
                if not (group := list(islice(self._shards, min(room, _AT_ONCE)))):
                    break
                await together(self._download(shard) for shard in group if not self.has(shard))
                self._begun += len(group)
                self.announced.rise_to(self._begun)
            else:
                await self._idle()
            self._free_one()
        self.announced.rise_to(math.inf)

    async def _download(self, shard: int) -> None:
        reader, storage = self._reader, self._reader.new_storage()
        blob = reader.loading.data.blob(shard)
        await reader.open_a_shard()
        if reader.cache:
            written = reader.begin_fetch(blob.size)
            await storage.download(blob, ranged=blob.size >= _RANGED)
            await reader.hold_until(written)
            reader.cache.add(shard, reader.epoch)
            return
        async with storage.reading():
            await storage.read((blob, *piece) for piece in split(0, blob.size, FILE_PIECE) if not reader.stopped)

    async def wait_for(self, number: int, shard: int) -> None:
        if self.announced.value > number or self.has(shard):
            return
        ways = (self.announced.reach(number + 1), self._reader.gpu.poll(partial(self.has, shard), _LOOK_AGAIN))
        async with asyncio.TaskGroup() as group:
            _, slower = await asyncio.wait(list(map(group.create_task, ways)), return_when=asyncio.FIRST_COMPLETED)
            for task in slower:
                task.cancel()


class Litdata(CachingLibrary):
    release = "litdata 0.2.76"
    against_waiting = (
        "In litdata, each of the DataLoader's `num_workers` has its own downloads. It widens `max_pre_download` "
        "(`library.max_pre_download`) by itself, to at most 32 chunks."
    )

    name: str = "litdata"
    max_pre_download: Count = 2
    max_cache_size: Size | None = None

    def measured(self, loading: Loading) -> Measured:
        if loading.is_folder:
            return Measured(6.84e-6, 545e-6, 39.6e-3, 760e6)
        return Measured(4.46e-6, 1.69e-3, 69.2e-3, 1.75e9, 505e6)

    def _window(self, loading: Loading, keeps_all: bool = True) -> int:
        data, least = loading.data, max(_NARROWEST, self.max_pre_download)
        if loading.is_folder:
            return least
        chunk_bytes = data.total_bytes / data.shards
        window = min(data.shards, _WIDEST, max(least, int(_WINDOW_BYTES / chunk_bytes)))
        if keeps_all or self.max_cache_size is None:
            return window
        return min(window, max(_NARROWEST_IN_A_SMALL_CACHE, int(self.max_cache_size / chunk_bytes) // loading.readers))

    async def host_cache(self, gpu: Gpu, loading: Loading) -> HostCache | None:
        return None if loading.is_folder else await HostCache.of(gpu, loading, self.max_cache_size, self.cache_rate)

    async def read_epoch(self, reader: Reader) -> None:
        loading, cache = reader.loading, reader.cache
        own = portion(loading.steps_per_epoch, reader.index, loading.readers)
        first = (reader.gpu.rank * loading.steps_per_epoch + own.start) * loading.batch_size
        order = loading.order_of(loading.data.shards, cache.order_epoch(reader.epoch) if cache else reader.epoch)
        to_use, to_fetch = tee(shards_between(loading.data, order, first, first + len(own) * loading.batch_size))
        window = self._window(loading, cache is None or cache.keeps_all)
        downloader = _Downloader(reader, (shard for shard, _ in to_fetch), window)
        if not await reader.next_batch():
            return
        async with asyncio.TaskGroup() as background:
            background.create_task(downloader.run())
            await _use(reader, to_use, downloader)
            downloader.used.rise_to(math.inf)

    def traffic(self, loading: Loading, steps: int) -> LoaderTraffic:
        data = loading.data
        batch_bytes, chunk_bytes = loading.batch_size * data.total_bytes / data.samples, data.total_bytes / data.shards
        reads_once = not (loading.is_folder or self.max_cache_size)
        read_bytes = (min(steps, loading.steps_per_epoch) if reads_once else steps) * loading.gpus * batch_bytes
        of_reader, window = ceil_div(data.shards, loading.gpus * loading.readers), self._window(loading)
        at_once = min(of_reader, window, _AT_ONCE)
        ahead = math.ceil(min(of_reader, window) * chunk_bytes / batch_bytes)
        groups = ceil_div(min(of_reader, window), _AT_ONCE) + max(0, of_reader - window)
        pieces = math.ceil(chunk_bytes / FILE_PIECE) if loading.is_folder else 1
        return LoaderTraffic(
            batch_bytes=batch_bytes,
            read_bytes=round(read_bytes),
            requests=round(read_bytes / chunk_bytes * pieces),
            buffer_bytes=at_once * (min(data.largest_shard, FILE_PIECE) if loading.is_folder else data.largest_shard),
            head_start=ahead,
            requests_at_once=at_once,
            mean_at_once=of_reader / groups,
            fetches_ahead=ahead,
            cycle=chunk_bytes / batch_bytes,
            amplification=data.total_bytes / (data.samples * data.streamed_bytes),
        )

    def assumptions(self, loading: Loading) -> list[str]:
        if loading.is_folder:
            return ["On a folder, litdata maps each chunk in place and has it read ahead. Here it is read whole."]
        by_default = " By default, litdata takes at most 75% of its disk's free space."
        return [cache_assumption("max_cache_size", self.max_cache_size, self.cache_rate, by_default)]


async def _use(reader: Reader, chunks: Iterator[tuple[int, int]], downloader: _Downloader) -> None:
    for number, (shard, samples_before) in enumerate(chunks):
        while reader.batch < samples_before // reader.loading.batch_size:
            if not await reader.next_batch():
                return
        await downloader.wait_for(number, shard)
        downloader.used.rise_to(number)
    while await reader.next_batch():
        pass
