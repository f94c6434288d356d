"""Hugging Face datasets with `streaming=True`.

pyarrow fetches an open Parquet file's row groups in the background, and the next file is opened only when this one is
used up. On an object store every read goes through s3fs's read-ahead, whichever columns are wanted.

The library differs in two ways. It reads the columns of a row group of over 32 MiB in no fixed order, and can then
fetch more. It waits for a whole record batch of Arrow, where the imitation waits only for the rows that are due.
"""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import replace

from iobench.base.section import Size
from iobench.base.units import GIB, KIB, MIB, ceil_div, counted, format_time
from iobench.patterns.datasets.compression import is_named_as_packed
from iobench.patterns.datasets.shards import Piece, in_order, split
from iobench.patterns.imitation.s3fs_file import S3FS_BLOCK, Block, ReadAhead
from iobench.patterns.training_read.costs import Measured
from iobench.patterns.training_read.interleaving import interleaved
from iobench.patterns.training_read.library import FILE_PIECE, READ_AHEAD
from iobench.patterns.training_read.mark import Mark
from iobench.patterns.training_read.prefetcher import Loading
from iobench.patterns.training_read.reader import Reader
from iobench.patterns.training_read.traffic import LoaderTraffic
from iobench.patterns.training_read.whole_shards import (
    Deal,
    Fetch,
    Needed,
    ShardStream,
    Supply,
    WholeShards,
    as_they_come,
    in_blocks,
    read_through,
)
from iobench.results.workload import Loader

# What pyarrow reads of a file's end, in the hope that it holds the footer.
_TAIL = 64 * KIB
_LARGEST_READ = GIB
# JSON Lines is parsed in chunks of this size, each with the rest of its last line.
_CHUNK = 10 * MIB
# A shuffle reads so many shards at once.
_AT_ONCE = 10
# In seconds. After a shuffle's last Parquet file, the library sleeps for so long, to let pyarrow's threads end.
_LAST_SLEEP = 5.0
# By format, and by whether the files are in a folder.
_MEASURED = {
    ("parquet", False): Measured(28.5e-6, 5.65e-3, 169e-3, 2.86e9, 299e6),
    ("parquet", True): Measured(21.2e-6, 1.49e-3, 47e-3, 2.17e9, 576e6),
    ("jsonl", False): Measured(20.7e-6, 7.41e-3, 171e-3, 1.04e9, 525e6),
    ("jsonl", True): Measured(26.9e-6, 463e-6, 52.1e-3, 620e6, 651e6),
    ("arrow", False): Measured(18.2e-6, 5.67e-3, 173e-3, 2.3e9, 1.03e9),
    ("arrow", True): Measured(14.3e-6, 497e-6, 48.8e-3, 1.17e9),
    ("tar", True): Measured(150e-6, 130e-6, 41.5e-3, 596e6),
}


def _stretch(shards: int, lane: int, lanes: int) -> range:
    """The first lanes get one shard more, where they cannot all have as many."""
    each, rest = divmod(shards, lanes)
    return range(lane * each + min(lane, rest), (lane + 1) * each + min(lane + 1, rest))


def _reads_of_pyarrow(loading: Loading, shard: int) -> Iterator[Piece]:
    data = loading.data
    (footer, _, _), *columns = data.pieces(shard, range(data.samples_in(shard)), _LARGEST_READ)
    size = data.blob(shard).size
    tail = max(0, size - _TAIL)
    yield tail, size - tail, 0
    if footer < tail:
        yield footer, size - footer, 0
    yield from columns


def _reads_of_json_lines(loading: Loading, shard: int, block_size: int) -> Iterator[Needed]:
    """To end a chunk's last line, s3fs reads a whole block. If that moves its cache on, the next chunk misses it."""
    data, size = loading.data, loading.data.blob(shard).size
    cache, start = ReadAhead(size, block_size), 0
    while start < size:
        stop = min(size, start + _CHUNK)
        line_end = size if stop == size else data.start(shard, stop * data.samples_in(shard) // size + 1)
        if loading.is_folder:
            yield start, line_end - start, start
        else:
            reads = [(start, stop), (stop, stop + block_size)] if stop < size else [(start, stop)]
            yield from ((*block, start) for read in reads if (block := cache.miss(*read)))
        start = line_end


class HfDatasets(WholeShards):
    release = "Hugging Face datasets 5.2.0, streaming through s3fs 2026.9.0 and pyarrow 27"
    looks_up = True
    generated_format = "parquet"
    against_waiting = (
        "With a smaller `default_block_size` in `storage_options` (`library.block_size`), a file's first rows come "
        "sooner. Each of the DataLoader's `num_workers` reads one file at a time."
    )

    name: str = "hf-datasets"
    block_size: Size = S3FS_BLOCK

    def measured(self, loading: Loading) -> Measured:
        """Any other file costs what Arrow does, which needs no parsing."""
        return _MEASURED.get((loading.data.format, loading.is_folder)) or _MEASURED["arrow", loading.is_folder]

    def deal(self, reader: Reader, own: range) -> Deal:
        """All shards are shuffled before they are dealt. Uneven ones would give each epoch another length."""
        data = reader.loading.data
        order = reader.loading.order_of(data.shards, reader.epoch)
        if not data.has_even_shards:
            return super().deal(reader, own)
        return lambda places: (shard for at in places for shard in in_order(order, own[at], own[at] + 1))

    def _last_sleep(self, loading: Loading) -> float:
        return _LAST_SLEEP if self.shuffle_buffer and loading.data.groups else 0.0

    def _piece(self, loading: Loading) -> int:
        """The rows that a shuffle takes from one shard before it turns to the next."""
        return 1 if loading.data.format == "tar" else max(1, self.shuffle_buffer // _AT_ONCE)

    @contextlib.asynccontextmanager
    async def supplied(self, reader: Reader, deal: Deal, shards: int) -> AsyncIterator[Supply]:
        if not self.shuffle_buffer:
            async with ShardStream(self, reader, deal(range(shards))) as stream:
                yield stream.reach
            return
        loading, lanes = reader.loading, min(shards, _AT_ONCE)
        streams = [ShardStream(self, reader, deal(_stretch(shards, lane, lanes))) for lane in range(lanes)]
        piece, sleep = self._piece(loading), self._last_sleep(loading)
        async with interleaved(reader, streams, piece, self.shuffle_buffer, sleep) as supply:
            yield supply

    def keeps_one_in(self, loading: Loading) -> int:
        """`split_dataset_by_node` deals out files only where they divide evenly."""
        return loading.gpus if loading.data.shards % loading.gpus else 1

    def _pieces(self, loading: Loading, shard: int) -> Iterator[Piece]:
        cache = ReadAhead(loading.data.blob(shard).size, self.block_size)
        for offset, length, row in _reads_of_pyarrow(loading, shard):
            if block := (offset, length) if loading.is_folder else cache.miss(offset, offset + length):
                yield *block, row

    def _needed(self, loading: Loading, shard: int) -> Iterator[Needed]:
        """Of any file but Parquet."""
        blob, format_ = loading.data.blob(shard), loading.data.format
        if format_ == "jsonl" and not is_named_as_packed(blob):
            return _reads_of_json_lines(loading, shard, self.block_size)
        if loading.is_folder:
            return as_they_come(split(0, blob.size, READ_AHEAD if format_ in ("tar", "jsonl") else FILE_PIECE))
        return as_they_come(read_through(blob.size, self.block_size))

    def blocks(self, loading: Loading, shard: int) -> Iterable[Block]:
        reads = self._pieces(loading, shard) if loading.data.groups else self._needed(loading, shard)
        return ((offset, length) for offset, length, _ in reads)

    def _look_ups(self, loading: Loading) -> int:
        """For each file. The reader of JSON first asks whether it is one."""
        return 0 if loading.is_folder else 2 if loading.data.format == "jsonl" else 1

    @contextlib.asynccontextmanager
    async def opened(self, reader: Reader, shard: int) -> AsyncIterator[Fetch]:
        loading, rows, storage = reader.loading, Mark(0), reader.new_storage()
        for _ in range(self._look_ups(loading)):
            await storage.size(loading.data.blob(shard).key)
        if not loading.data.groups:
            async with in_blocks(reader, shard, self._needed(loading, shard)) as fetch:
                yield fetch
            return
        async with asyncio.TaskGroup() as background:
            background.create_task(self._scan(reader, shard, rows))
            yield rows.reach

    async def _scan(self, reader: Reader, shard: int, rows: Mark) -> None:
        """`rows` rises to the number of rows that have come."""
        blob, storage = reader.loading.data.blob(shard), reader.new_storage()
        async with storage.reading():
            for offset, length, first_row in self._pieces(reader.loading, shard):
                rows.rise_to(first_row)
                if not reader.stopped:
                    received = reader.begin_fetch(length)
                    await storage.read([(blob, offset, length)])
                    await reader.hold_until(received)
        rows.rise_to(math.inf)

    def traffic(self, loading: Loading, steps: int) -> LoaderTraffic:
        plain = super().traffic(loading, steps)
        plain = replace(plain, look_ups=plain.look_ups * self._look_ups(loading))
        if not self.shuffle_buffer:
            return plain
        lanes = min(_AT_ONCE, ceil_div(self.fewest_shards(loading), loading.readers))
        # Each lane has one piece in hand and fetches the next.
        ahead = ceil_div(2 * lanes * self._piece(loading), loading.batch_size * self.keeps_one_in(loading))
        return replace(
            plain,
            buffer_bytes=lanes * plain.buffer_bytes,
            head_start=max(lanes * plain.head_start, ahead + self.shuffle_buffer // loading.batch_size),
            requests_at_once=lanes,
            fetches_ahead=ahead,
            cycle=lanes * plain.cycle,
            sleep_time=self._last_sleep(loading),
        )

    def assumptions(self, loading: Loading) -> list[str]:
        found = super().assumptions(loading)
        if self.keeps_one_in(loading) > 1:
            found.append(
                f"{counted(loading.data.shards, 'file')} cannot be dealt evenly to {loading.gpus:,} GPUs, so each GPU "
                "reads them all and keeps its own rows, as `split_dataset_by_node` does."
            )
        if sleep := self._last_sleep(loading):
            found.append(
                f"In each epoch, a reader sleeps for {format_time(sleep)} after its last Parquet file and before it "
                "empties its shuffle buffer, as the library does."
            )
        if loading.data.format == "tar" and not loading.is_folder:
            found.append("This release cannot open a tar file through s3fs. Here each is read from end to end.")
        elif (loading.data.format, loading.is_folder) not in _MEASURED:
            found.append("The imitation follows no reader of this format. These files are read from end to end.")
        return found

    def against_amplification(self, gpus: int, loader: Loader, is_folder: bool) -> str:
        ways = []
        if loader.shards % gpus:
            ways.append(
                f"Store the dataset in a multiple of {gpus:,} files, or give `split_dataset_by_node` "
                '`strategy="shards"`.'
            )
        if not is_folder and self.block_size > _TAIL and not ways:
            ways.append(
                f'Stop s3fs from reading ahead into unwanted columns: pass `storage_options={{"default_block_size": '
                f"{_TAIL}}}` to `load_dataset`, which here is `library.block_size: {_TAIL}`."
            )
        return " ".join(ways) or "Write larger files and row groups, so that each read brings more that is wanted."
