"""Libraries that deal whole shards to their readers, each of which goes through one shard after another."""

import contextlib
import math
import tarfile
from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from itertools import takewhile
from types import TracebackType
from typing import ClassVar, Self

from iobench.base.section import CountOrZero
from iobench.base.units import ceil_div, counted
from iobench.patterns.datasets.shards import Shards, in_order
from iobench.patterns.imitation.s3fs_file import Block, ReadAhead
from iobench.patterns.training_read.library import LoaderLibrary, some_shards
from iobench.patterns.training_read.prefetcher import Loading
from iobench.patterns.training_read.reader import Reader
from iobench.patterns.training_read.traffic import LoaderTraffic

# Returns once so many of the shard's samples are ready.
Fetch = Callable[[int], Awaitable[None]]
# Returns once so many of the reader's samples can be handed out, with the number that the library has worked on.
Supply = Callable[[int], Awaitable[int]]
# A block's offset and length, and the offset beyond which a sample has to wait for it.
Needed = tuple[int, int, int]
# Gives the shards at these places in a reader's order.
Deal = Callable[[range], Iterator[int]]


class ShardStream:
    """The samples of some shards, of which one is open at a time."""

    def __init__(self, library: "WholeShards", reader: Reader, shards: Iterator[int]) -> None:
        self._library, self._reader, self._shards = library, reader, shards
        self._open = contextlib.AsyncExitStack()
        self._fetch: Fetch | None = None
        # Counted from the first shard's start: the samples that have been read, and those of the open shard.
        self.samples, self._in_shard = 0, range(0)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self._open.__aexit__(kind, error, traceback)

    async def reach(self, samples: int) -> int:
        """The number that have been read. It is less only after the last shard, or once the run has stopped."""
        reader = self._reader
        while self.samples < samples and not reader.stopped:
            if self._fetch is None or self.samples == self._in_shard.stop:
                await self._open.aclose()
                if (shard := next(self._shards, None)) is None:
                    break
                await reader.open_a_shard()
                self._fetch = await self._open.enter_async_context(self._library.opened(reader, shard))
                self._in_shard = range(self.samples, self.samples + reader.loading.data.samples_in(shard))
            wanted = min(samples, self._in_shard.stop)
            await self._fetch(wanted - self._in_shard.start)
            self.samples = wanted
        return self.samples


class DealtShards(LoaderLibrary):
    # True if it asks an object store for a shard's size before it reads that.
    looks_up: ClassVar[bool] = False

    @abstractmethod
    def supplied(self, reader: Reader, deal: Deal, shards: int) -> contextlib.AbstractAsyncContextManager[Supply]:
        """How a reader's shards become its samples."""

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
            return f"{self.name} gives each GPU whole shards, and the dataset has {has}. Use more, or fewer GPUs"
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

    def deal(self, reader: Reader, own: range) -> Deal:
        """A reader has the same shards in every epoch, in a new order."""
        order = reader.loading.order_of(len(own), reader.epoch)
        return lambda places: (own[slot] for slot in in_order(order, places.start, places.stop))

    async def read_epoch(self, reader: Reader) -> None:
        loading, keeps_one_in = reader.loading, self.keeps_one_in(reader.loading)
        own = self._shards_of(loading, reader.gpu.rank)[reader.index :: loading.readers]
        total, worked_on = loading.data.samples_of(own), 0
        if not await reader.next_batch():
            return
        async with self.supplied(reader, self.deal(reader, own), len(own)) as supply:
            while True:
                before = worked_on
                worked_on = await supply(min(total, (reader.batch + 1) * loading.batch_size * keeps_one_in))
                if not await reader.next_batch((worked_on - before) / keeps_one_in):
                    break

    def fewest_shards(self, loading: Loading) -> int:
        """Of any GPU."""
        return len(self._shards_of(loading, loading.gpus - 1))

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
            busy_readers=min(loading.readers, self.fewest_shards(loading)),
        )

    def assumptions(self, loading: Loading) -> list[str]:
        fewest = self.fewest_shards(loading)
        if fewest >= loading.readers:
            return []
        return [f"A GPU has {counted(fewest, 'shard')} for {loading.readers:,} readers, so some readers stay idle."]


class WholeShards(DealtShards):
    """It opens a shard only once it needs its samples."""

    shuffle_buffer: CountOrZero = 0

    @abstractmethod
    def opened(self, reader: Reader, shard: int) -> contextlib.AbstractAsyncContextManager[Fetch]: ...


def end_of(data: Shards, shard: int, samples: int) -> int:
    """The offset up to which a stream is read for so many samples. Only the next one's start shows a sample's end."""
    return data.start(shard, samples + 1) if samples + 1 < data.samples_in(shard) else data.blob(shard).size


def as_they_come(blocks: Iterable[Block]) -> Iterator[Needed]:
    return ((offset, length, offset) for offset, length in blocks)


@contextlib.asynccontextmanager
async def in_blocks(reader: Reader, shard: int, blocks: Iterable[Needed]) -> AsyncIterator[Fetch]:
    """Each block is read whole, once a sample needs it."""
    data, remaining = reader.loading.data, iter(blocks)
    blob, upcoming, storage = data.blob(shard), next(remaining, None), reader.new_storage()

    async def fetch(samples: int) -> None:
        nonlocal upcoming
        end, due = end_of(data, shard, samples), []
        while upcoming and upcoming[2] < end:
            due.append((blob, upcoming[0], upcoming[1]))
            upcoming = next(remaining, None)
        if due:
            received = reader.begin_fetch(sum(length for _, _, length in due))
            await storage.read(takewhile(lambda _: not reader.stopped, due))
            await reader.hold_until(received)

    async with storage.reading():
        yield fetch


def read_through(size: int, block_size: int) -> Iterator[Block]:
    """What s3fs fetches while tarfile reads one header, and then one record after another."""
    cache, stop = ReadAhead(size, block_size), tarfile.BLOCKSIZE
    while cache.held.stop < size:
        yield from filter(None, [cache.miss(cache.held.stop, stop)])
        stop += ((cache.held.stop - stop) // tarfile.RECORDSIZE + 1) * tarfile.RECORDSIZE
