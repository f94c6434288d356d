"""WebDataset on files that s3fs opens: a look-up, then large blocks. No sample is ready before its whole block."""

import contextlib
from collections.abc import AsyncIterator, Iterable

from iobench.base.section import Size
from iobench.patterns.imitation.s3fs_file import S3FS_BLOCK, Block
from iobench.patterns.training_read.costs import Measured
from iobench.patterns.training_read.libraries import webdataset
from iobench.patterns.training_read.prefetcher import Loading
from iobench.patterns.training_read.reader import Reader
from iobench.patterns.training_read.traffic import LoaderTraffic
from iobench.patterns.training_read.whole_shards import Fetch, WholeShards, as_they_come, in_blocks, read_through


class WebDatasetOnS3fs(webdataset.WebDataset):
    release = "WebDataset 1.0.2 over s3fs 2026.9.0"
    looks_up = True
    reads_folders = False
    against_waiting = "With a smaller `default_block_size` in s3fs (`library.block_size`), samples come sooner."

    name: str = "webdataset-s3fs"
    block_size: Size = S3FS_BLOCK

    def measured(self, loading: Loading) -> Measured:
        return Measured(108e-6, 4.5e-3, 153e-3, 1.03e9, 353e6)

    def blocks(self, loading: Loading, shard: int) -> Iterable[Block]:
        return read_through(loading.data.blob(shard).size, self.block_size)

    @contextlib.asynccontextmanager
    async def opened(self, reader: Reader, shard: int) -> AsyncIterator[Fetch]:
        await reader.storage.size(reader.loading.data.blob(shard).key)
        async with in_blocks(reader, shard, as_they_come(self.blocks(reader.loading, shard))) as fetch:
            yield fetch

    def traffic(self, loading: Loading, steps: int) -> LoaderTraffic:
        return WholeShards.traffic(self, loading, steps)
