"""WebDataset, which streams each shard in one GET and uses samples as they arrive."""

import contextlib
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace

from iobench.base.units import KIB
from iobench.patterns.datasets.shards import split
from iobench.patterns.imitation.s3fs_file import Block
from iobench.patterns.training_read.library import FILE_PIECE, Reader
from iobench.patterns.training_read.prefetcher import Loading
from iobench.patterns.training_read.traffic import LoaderTraffic
from iobench.patterns.training_read.whole_shards import Fetch, WholeShards, end_of, in_blocks

# It reads a file in far smaller calls, which Linux's read-ahead joins into this much by default.
_FILE_READ = 128 * KIB


class WebDataset(WholeShards):
    release = "WebDataset 1.0.2"
    generated_format = "tar"
    against_waiting = "In WebDataset, each of the DataLoader's `num_workers` is one stream, and needs its own shard."

    name: str = "webdataset"

    def problem(self, loading: Loading) -> str | None:
        if loading.data.format not in ("tar", "raw"):
            return f"{self.name} reads tar shards, and these are {loading.data.format}; choose another library"
        return super().problem(loading)

    def blocks(self, loading: Loading, shard: int) -> Iterable[Block]:
        size = loading.data.blob(shard).size
        return split(0, size, _FILE_READ) if loading.is_folder else [(0, size)]

    @contextlib.asynccontextmanager
    async def opened(self, reader: Reader, shard: int) -> AsyncIterator[Fetch]:
        data, blob = reader.loading.data, reader.loading.data.blob(shard)
        if reader.storage.target.streams:
            async with reader.storage.stream(blob) as streamed_body:
                yield lambda samples: streamed_body.take(end_of(data, shard, samples))
        else:
            blocks = split(0, blob.size, _FILE_READ if reader.loading.is_folder else FILE_PIECE)
            async with in_blocks(reader, shard, blocks) as fetch:
                yield fetch

    def traffic(self, loading: Loading, steps: int) -> LoaderTraffic:
        traffic = super().traffic(loading, steps)
        if loading.is_folder:
            return replace(traffic, cycle=traffic.batches_a_request)
        return replace(traffic, head_start=0, batches_a_request=1.0, streams=True)
