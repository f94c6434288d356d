"""Libraries that deal whole shards to their readers, each of which goes through one shard after another."""

import contextlib
import math
import tarfile
from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from typing import ClassVar

from iobench.base.units import ceil_div, counted
from iobench.engine.io.reader import Range
from iobench.patterns.datasets.shards import Shards, in_order
from iobench.patterns.imitation.s3fs_file import Block, ReadAhead
from iobench.patterns.training_read.library import LoaderLibrary, Reader, some_shards
from iobench.patterns.training_read.prefetcher import Loading
from iobench.patterns.training_read.traffic import LoaderTraffic

# Returns once so many of the shard's samples are ready.
Fetch = Callable[[int], Awaitable[None]]


class WholeShards(LoaderLibrary):
    # True if it asks an object store for a shard's size before it reads that.
    looks_up: ClassVar[bool] = False

    @abstractmethod
    def opened(self, reader: Reader, shard: int) -> contextlib.AbstractAsyncContextManager[Fetch]: ...

    @abstractmethod
    def blocks(self, loading: Loading, shard: int) -> Iterable[Block]:
        """The reads of one whole shard."""

    def keeps_one_in(self, loading: Loading) -> int:
        """Above 1, every GPU reads all the shards and keeps only its own samples."""
        return 1

    def _shards_of(self, loading: Loading, gpu: int) -> range:
        every = range(loading.data.shards)
        return every if self.keeps_one_in(loading) > 1 else every[gpu :: loading.gpus]

    def _batches(self, loading: Loading, gpu: int) -> list[int]:
        """Each reader's number. Its last batch may be short."""
        shards, size = self._shards_of(loading, gpu), loading.batch_size * self.keeps_one_in(loading)
        own = (shards[reader :: loading.readers] for reader in range(loading.readers))
        return [ceil_div(loading.data.samples_of(some), size) for some in own]

    def problem(self, loading: Loading) -> str | None:
        if not self._shards_of(loading, loading.gpus - 1):
            has = counted(loading.data.shards, "shard")
            return f"{self.name} gives each GPU whole shards, and the dataset has {has}; use more, or fewer GPUs"
        return super().problem(loading)

    def steps_per_epoch(self, loading: Loading) -> int:
        """GPUs step together, so an epoch ends with the data of the one that has least."""
        are_alike = loading.data.has_even_shards or self.keeps_one_in(loading) > 1
        gpus = [loading.gpus - 1] if are_alike else range(loading.gpus)
        return min(sum(self._batches(loading, gpu)) for gpu in gpus)

    def turns(self, loading: Loading, gpu: int, reader: int) -> Iterator[int]:
        """A DataLoader goes round its workers, and passes over those that have run out."""
        batches = self._batches(loading, gpu)
        for batch in range(batches[reader]):
            in_earlier_rounds = sum(min(own, batch) for own in batches)
            turn = in_earlier_rounds + sum(own > batch for own in batches[:reader])
            if turn >= loading.steps_per_epoch:
                return
            yield turn

    async def read_epoch(self, reader: Reader) -> None:
        loading, data = reader.loading, reader.loading.data
        own = self._shards_of(loading, reader.gpu.rank)[reader.index :: loading.readers]
        total, per_batch = data.samples_of(own), loading.batch_size * self.keeps_one_in(loading)
        passed, is_wanted = 0, await reader.next_batch()
        for slot in in_order(loading.order_of(len(own), reader.epoch), 0, len(own)):
            if not is_wanted or reader.stopped:
                return
            end = passed + data.samples_in(own[slot])
            async with self.opened(reader, own[slot]) as fetch:
                position = passed
                while is_wanted and position < end:
                    batch_end = min(total, (reader.batch + 1) * per_batch)
                    position = min(batch_end, end)
                    await fetch(position - passed)
                    if position == batch_end:
                        is_wanted = await reader.next_batch()
            passed = end

    def traffic(self, loading: Loading, steps: int) -> LoaderTraffic:
        data, shards = loading.data, list(some_shards(loading))
        lengths = [length for shard in shards for _, length in self.blocks(loading, shard)]
        batches = sum(map(data.samples_in, shards)) / (loading.batch_size * self.keeps_one_in(loading))
        used = sum(data.wanted_bytes(shard) for shard in shards) / self.keeps_one_in(loading)
        batch_bytes = sum(lengths) / batches
        return LoaderTraffic(
            batch_bytes=batch_bytes,
            read_bytes=round(steps * loading.gpus * batch_bytes),
            requests=round(steps * loading.gpus * len(lengths) / batches),
            buffer_bytes=max(lengths),
            head_start=math.ceil(max(lengths) / batch_bytes),
            batches_a_request=max(lengths) / batch_bytes,
            amplification=sum(lengths) / used,
            cycle=batches / len(shards),
            look_ups=len(shards) / batches if self.looks_up and not loading.is_folder else 0.0,
            busy_readers=min(loading.readers, len(self._shards_of(loading, loading.gpus - 1))),
        )

    def assumptions(self, loading: Loading) -> list[str]:
        fewest = len(self._shards_of(loading, loading.gpus - 1))
        if fewest >= loading.readers:
            return []
        return [f"A GPU has {counted(fewest, 'shard')} for {loading.readers:,} readers, so some readers stay idle."]


def end_of(data: Shards, shard: int, samples: int) -> int:
    """The offset up to which a stream is read for so many samples. Only the next one's start shows a sample's end."""
    return data.start(shard, samples + 1) if samples + 1 < data.samples_in(shard) else data.blob(shard).size


@contextlib.asynccontextmanager
async def in_blocks(reader: Reader, shard: int, blocks: Iterable[Block]) -> AsyncIterator[Fetch]:
    """Each block is read whole, once a sample needs it."""
    data, remaining, fetched = reader.loading.data, iter(blocks), 0
    blob = data.blob(shard)

    def up_to(end: int) -> Iterator[Range]:
        nonlocal fetched
        while fetched < end and not reader.stopped:
            offset, length = next(remaining)
            fetched = offset + length
            yield blob, offset, length

    async def fetch(samples: int) -> None:
        if fetched < (end := end_of(data, shard, samples)):
            await reader.storage.read(up_to(end))

    async with reader.storage.reading():
        yield fetch


def read_through(size: int, block_size: int) -> Iterator[Block]:
    """What s3fs fetches while tarfile reads one header, and then one record after another."""
    cache, stop = ReadAhead(size, block_size), tarfile.BLOCKSIZE
    while cache.held.stop < size:
        yield from filter(None, [cache.miss(cache.held.stop, stop)])
        stop += ((cache.held.stop - stop) // tarfile.RECORDSIZE + 1) * tarfile.RECORDSIZE
