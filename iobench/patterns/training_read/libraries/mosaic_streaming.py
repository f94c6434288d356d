"""MosaicML Streaming.

All readers of a host take their samples from the same shards. Each has a thread that looks ahead, and downloads the
next shard that no other has begun. Given only `local`, it downloads nothing, and reads each sample where it lies.
"""

import asyncio
import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Self

import numpy as np

from iobench.base.section import Count, Size
from iobench.base.units import MIB, ceil_div
from iobench.engine.gpu import Gpu
from iobench.engine.io.payload import derive_seed
from iobench.engine.io.reader import Range
from iobench.patterns.datasets.shards import in_order, shards_between, split
from iobench.patterns.training_read.costs import Measured
from iobench.patterns.training_read.host_cache import HostCache, cache_assumption
from iobench.patterns.training_read.library import CachingLibrary
from iobench.patterns.training_read.mark import Mark
from iobench.patterns.training_read.prefetcher import Loading
from iobench.patterns.training_read.reader import Reader
from iobench.patterns.training_read.traffic import LoaderTraffic

# boto3 downloads an object of this size or more in parts of it, and the library allows it no threads.
_PART = 8 * MIB
# How often a waiting reader looks again, in seconds.
_TICK = 0.007
_BATCHES_AHEAD = 8
# By default, the hosts share the first number of samples among their shuffle blocks, and each has at least the second.
_SHUFFLED_IN_ALL, _SHUFFLED_AT_LEAST = 4_000_000, 2**18


class MosaicStreaming(CachingLibrary):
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
    in_place: bool = False

    def measured(self, loading: Loading) -> Measured:
        if self.in_place:
            return Measured(112e-6, 0.0, 54e-3, 457e6)
        if loading.is_folder:
            return Measured(143e-6, 1.13e-3, 58.6e-3, 400e6, 544e6)
        return Measured(113e-6, 7.73e-3, 67.6e-3, 438e6, 284e6)

    def problem(self, loading: Loading) -> str | None:
        if self.in_place and not loading.is_folder:
            return f"{self.name} reads only a folder in place. Remove in_place, or give a folder"
        return super().problem(loading)

    def _samples_ahead(self, loading: Loading) -> int:
        return self.predownload or _BATCHES_AHEAD * loading.batch_size

    def in_a_long_epoch(self, loading: Loading, as_one: int) -> Self:
        """Once its first block has come, a shuffle needs one new shard at a time, as the plain order does."""
        if self.in_place:
            return self
        return self.model_copy(update={"predownload": as_one * self._samples_ahead(loading), "shuffle": False})

    async def host_cache(self, gpu: Gpu, loading: Loading) -> HostCache | None:
        return None if self.in_place else await HostCache.of(gpu, loading, self.cache_limit, self.cache_rate)

    def _positions(self, reader: Reader, batch: int) -> Sequence[int]:
        """Where a batch's samples are, with the shards laid end to end."""
        loading, process_group = reader.loading, reader.gpu.on_host
        per_gpu, per_step = loading.steps_per_epoch * loading.batch_size, len(process_group) * loading.batch_size
        of_host = range(process_group.start * per_gpu, process_group.stop * per_gpu)
        turn = reader.index + batch * loading.readers
        # The host's GPUs take a step's samples in turns.
        own = of_host[turn * per_step : (turn + 1) * per_step][
            reader.gpu.rank - process_group.start :: len(process_group)
        ]
        return self._scattered(reader, own, of_host) if self.shuffle else own

    def _needs(self, reader: Reader, batch: int) -> Iterator[tuple[int, int]]:
        """Each shard that a batch needs, after the number of the reader's first sample that does."""
        assert reader.cache
        loading, data, own = reader.loading, reader.loading.data, self._positions(reader, batch)
        order, first = loading.order_of(data.shards, reader.cache.order_epoch(reader.epoch)), batch * loading.batch_size
        if self.shuffle:
            for at, position in enumerate(own):
                yield from ((first + at, shard) for shard, _ in shards_between(data, order, position, position + 1))
            return
        for shard, before in shards_between(data, order, own[0], own[-1] + 1):
            yield first + ceil_div(before, len(reader.gpu.on_host)), shard

    def _samples(self, reader: Reader) -> Iterator[Range]:
        """The reads of the batch that is asked for. The library opens the shard anew for each."""
        data = reader.loading.data
        order = reader.loading.order_of(data.shards, reader.epoch)
        for position in self._positions(reader, reader.batch):
            slot, sample = data.locate(order, position)
            (shard,) = in_order(order, slot, slot + 1)
            blob, start = data.blob(shard), data.start(shard, sample)
            stop = data.start(shard, sample + 1) if sample + 1 < data.samples_in(shard) else blob.size
            if not reader.stopped:
                yield blob, start, stop - start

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
        if reader.cache is None:
            while await reader.next_batch():
                await reader.storage.read(self._samples(reader))
            return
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
                    if (left := reader.cache.usable_from(shard) - reader.gpu.now()) > 0 and not reader.stopped:
                        await reader.gpu.think(left)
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
                    await reader.open_a_shard()
                    written = reader.begin_fetch(loading.data.blob(shard).size)
                    await _download(reader, shard)
                    reader.cache.add(shard, reader.epoch, written)
                    await reader.hold_until(written)

    def traffic(self, loading: Loading, steps: int) -> LoaderTraffic:
        data = loading.data
        batch_bytes = loading.batch_size * data.total_bytes / data.samples
        if self.in_place:
            samples = steps * loading.gpus * loading.batch_size
            return LoaderTraffic(
                batch_bytes, round(steps * loading.gpus * batch_bytes), samples, data.largest_sample, 1
            )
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
        if self.in_place:
            return ["Each sample is an open and a read. The library also reads its offset, from the shard's start."]
        found = [cache_assumption("cache_limit", self.cache_limit, self.cache_rate)]
        if loading.is_folder:
            found.append(
                "The folder is the library's `remote`. If your job gives only `local`, set `library.in_place`."
            )
        return found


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
