"""MosaicML Streaming.

All readers of a host take their samples from the same shards. Each has a thread that looks ahead, and downloads the
next shard that no other has begun.
"""

import asyncio
import math
from collections.abc import Iterator
from functools import partial
from typing import Self

import numpy as np

from iobench.base.section import Count, Size
from iobench.base.units import MIB, ceil_div
from iobench.engine.gpu import Gpu
from iobench.engine.io.payload import derive_seed
from iobench.patterns.datasets.shards import shards_between, split
from iobench.patterns.training_read.host_cache import HostCache, cache_assumption
from iobench.patterns.training_read.library import LoaderLibrary, Reader
from iobench.patterns.training_read.mark import Mark
from iobench.patterns.training_read.prefetcher import Loading
from iobench.patterns.training_read.traffic import LoaderTraffic

# boto3 downloads an object of this size or more in parts of it, and the library allows it no threads.
_PART = 8 * MIB
# How often a waiting reader looks again, in seconds.
_TICK = 0.007
_BATCHES_AHEAD = 8
# By default, the hosts share the first number of samples among their shuffle blocks, and each has at least the second.
_SHUFFLED_IN_ALL, _SHUFFLED_AT_LEAST = 4_000_000, 2**18


class MosaicStreaming(LoaderLibrary):
    release = "MosaicML Streaming 0.13.0"
    against_waiting = (
        "In MosaicML Streaming, a larger `predownload` (`library.predownload`) starts downloads sooner, and each of "
        "the DataLoader's `num_workers` downloads one shard at a time."
    )

    name: str = "mosaic-streaming"
    # In samples, for each reader.
    predownload: Count | None = None
    cache_limit: Size | None = None
    shuffle: bool = False
    shuffle_block_size: Count | None = None

    def _samples_ahead(self, loading: Loading) -> int:
        return self.predownload or _BATCHES_AHEAD * loading.batch_size

    def in_a_long_epoch(self, loading: Loading, as_one: int) -> Self:
        """Once its first block has come, a shuffle needs one new shard at a time, as the plain order does."""
        return self.model_copy(update={"predownload": as_one * self._samples_ahead(loading), "shuffle": False})

    async def host_cache(self, gpu: Gpu, loading: Loading) -> HostCache:
        return await HostCache.of(gpu, loading, self.cache_limit)

    def _needs(self, reader: Reader, batch: int) -> Iterator[tuple[int, int]]:
        """Each shard that a batch needs, after the number of the reader's first sample that does."""
        assert reader.cache
        loading, data, process_group = reader.loading, reader.loading.data, reader.gpu.on_host
        per_gpu, per_step = loading.steps_per_epoch * loading.batch_size, len(process_group) * loading.batch_size
        of_host = range(process_group.start * per_gpu, process_group.stop * per_gpu)
        turn = reader.index + batch * loading.readers
        # The host's GPUs take a step's samples in turns.
        own = of_host[turn * per_step : (turn + 1) * per_step][
            reader.gpu.rank - process_group.start :: len(process_group)
        ]
        order, first = loading.order_of(data.shards, reader.cache.order_epoch(reader.epoch)), batch * loading.batch_size
        if self.shuffle:
            for at, position in enumerate(self._scattered(reader, own, of_host)):
                yield from ((first + at, shard) for shard, _ in shards_between(data, order, position, position + 1))
            return
        for shard, before in shards_between(data, order, own[0], own[-1] + 1):
            yield first + ceil_div(before, len(process_group)), shard

    def _scattered(self, reader: Reader, own: range, of_host: range) -> list[int]:
        """Where the samples at these positions come from. The shuffle spreads each shard over a block around it."""
        loading = reader.loading
        hosts = ceil_div(loading.gpus, len(reader.gpu.on_host))
        block = self.shuffle_block_size or max(_SHUFFLED_IN_ALL // hosts, _SHUFFLED_AT_LEAST)
        reach = max(0, block - loading.data.samples // loading.data.shards) // 2
        positions = np.array(own)
        lowest, highest = np.maximum(of_host[0], positions - reach), np.minimum(of_host[-1], positions + reach)
        draw = np.random.default_rng(derive_seed(loading.seed, reader.epoch, own.start))
        return list(map(int, draw.integers(lowest, highest, endpoint=True)))

    async def read_epoch(self, reader: Reader) -> None:
        assert reader.cache
        taken = Mark(0)
        if not await reader.next_batch():
            return
        async with asyncio.TaskGroup() as background:
            background.create_task(self._look_ahead(reader, taken))
            is_wanted = True
            while is_wanted:
                for sample, shard in self._needs(reader, reader.batch):
                    taken.rise_to(sample)
                    await reader.gpu.poll(partial(_may_go_on, reader, shard), _TICK)
                # The library counts a sample as taken only once the next is asked for.
                taken.rise_to((reader.batch + 1) * reader.loading.batch_size - 1)
                is_wanted = await reader.next_batch()
            taken.rise_to(math.inf)

    async def _look_ahead(self, reader: Reader, taken: Mark) -> None:
        assert reader.cache
        loading, ahead = reader.loading, self._samples_ahead(reader.loading)
        for batch in range(len(range(reader.index, loading.steps_per_epoch, loading.readers))):
            for sample, shard in self._needs(reader, batch):
                await taken.reach(sample - ahead)
                if reader.stopped or taken.value == math.inf:
                    return
                if reader.cache.claim(shard, reader.epoch):
                    await _download(reader, shard)
                    reader.cache.add(shard, reader.epoch)

    def traffic(self, loading: Loading, steps: int) -> LoaderTraffic:
        data = loading.data
        batch_bytes = loading.batch_size * data.total_bytes / data.samples
        reading_steps = steps if self.cache_limit else min(steps, loading.steps_per_epoch)
        read_bytes, shard_bytes = reading_steps * loading.gpus * batch_bytes, data.total_bytes / data.shards
        ahead = self._samples_ahead(loading) // loading.batch_size
        return LoaderTraffic(
            batch_bytes=batch_bytes,
            read_bytes=round(read_bytes),
            requests=round(read_bytes / shard_bytes * math.ceil(shard_bytes / _PART)),
            buffer_bytes=min(data.largest_shard, _PART),
            head_start=ahead,
            fetches_ahead=ahead,
            shares_shards=not self.shuffle,
            look_ups=0.0 if loading.is_folder else batch_bytes / shard_bytes,
            cycle=shard_bytes / batch_bytes / (loading.gpus * loading.readers),
            amplification=data.total_bytes / (data.samples * data.streamed_bytes),
        )

    def assumptions(self, loading: Loading) -> list[str]:
        return [cache_assumption("cache_limit", self.cache_limit)]


def _may_go_on(reader: Reader, shard: int) -> bool:
    assert reader.cache
    return reader.cache.has(shard, reader.epoch) or reader.stopped


async def _download(reader: Reader, shard: int) -> None:
    blob, storage = reader.loading.data.blob(shard), reader.storage
    if not reader.loading.is_folder:
        await storage.size(blob.key)
        if blob.size < _PART:
            await storage.download(blob)
            return
    async with storage.reading():
        await storage.read((blob, *part) for part in split(0, blob.size, _PART) if not reader.stopped)
