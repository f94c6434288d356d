"""Hugging Face datasets with `streaming=True`.

pyarrow fetches an open Parquet file's row groups in the background, and the next file is opened only when this one is
used up. On an object store every read goes through s3fs's read-ahead, whichever columns are wanted.
"""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Iterable, Iterator

from iobench.base.section import Size
from iobench.base.units import GIB, KIB, counted
from iobench.patterns.datasets.shards import Piece, split
from iobench.patterns.imitation.s3fs_file import S3FS_BLOCK, Block, ReadAhead
from iobench.patterns.training_read.library import FILE_PIECE, Reader
from iobench.patterns.training_read.mark import Mark
from iobench.patterns.training_read.prefetcher import Loading
from iobench.patterns.training_read.whole_shards import Fetch, WholeShards, in_blocks, read_through
from iobench.results.workload import Loader

# What pyarrow reads of a file's end, in the hope that it holds the footer.
_TAIL = 64 * KIB
_LARGEST_READ = GIB


def _reads_of_pyarrow(loading: Loading, shard: int) -> Iterator[Piece]:
    data = loading.data
    (footer, _, _), *columns = data.pieces(shard, range(data.samples_in(shard)), _LARGEST_READ)
    size = data.blob(shard).size
    tail = max(0, size - _TAIL)
    yield tail, size - tail, 0
    if footer < tail:
        yield footer, size - footer, 0
    yield from columns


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

    def keeps_one_in(self, loading: Loading) -> int:
        """`split_dataset_by_node` deals out files only where they divide evenly."""
        return loading.gpus if loading.data.shards % loading.gpus else 1

    def _pieces(self, loading: Loading, shard: int) -> Iterator[Piece]:
        cache = ReadAhead(loading.data.blob(shard).size, self.block_size)
        for offset, length, row in _reads_of_pyarrow(loading, shard):
            if block := (offset, length) if loading.is_folder else cache.miss(offset, offset + length):
                yield *block, row

    def blocks(self, loading: Loading, shard: int) -> Iterable[Block]:
        if loading.data.groups:
            return ((offset, length) for offset, length, _ in self._pieces(loading, shard))
        size = loading.data.blob(shard).size
        return split(0, size, FILE_PIECE) if loading.is_folder else read_through(size, self.block_size)

    @contextlib.asynccontextmanager
    async def opened(self, reader: Reader, shard: int) -> AsyncIterator[Fetch]:
        loading, rows = reader.loading, Mark(0)
        if not loading.is_folder:
            await reader.storage.size(loading.data.blob(shard).key)
        if not loading.data.groups:
            async with in_blocks(reader, shard, self.blocks(loading, shard)) as fetch:
                yield fetch
            return
        async with asyncio.TaskGroup() as background:
            background.create_task(self._scan(reader, shard, rows))
            yield rows.reach

    async def _scan(self, reader: Reader, shard: int, rows: Mark) -> None:
        """`rows` rises to the number of rows that have come."""
        blob = reader.loading.data.blob(shard)
        async with reader.storage.reading():
            for offset, length, first_row in self._pieces(reader.loading, shard):
                rows.rise_to(first_row)
                if not reader.stopped:
                    await reader.storage.read([(blob, offset, length)])
        rows.rise_to(math.inf)

    def assumptions(self, loading: Loading) -> list[str]:
        found = super().assumptions(loading)
        if self.keeps_one_in(loading) > 1:
            found.append(
                f"{counted(loading.data.shards, 'file')} cannot be dealt evenly to {loading.gpus:,} GPUs, so each GPU "
                "reads them all and keeps its own rows, as `split_dataset_by_node` does."
            )
        if not loading.data.groups:
            found.append("The imitation follows the library's reader of Parquet. These files are read from end to end.")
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
