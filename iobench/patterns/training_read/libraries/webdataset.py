"""WebDataset, which streams each shard in one GET and uses samples as they arrive."""

import contextlib
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from typing import Self

from iobench.patterns.datasets.shards import split
from iobench.patterns.imitation.s3fs_file import Block
from iobench.patterns.training_read.costs import Measured
from iobench.patterns.training_read.library import FILE_PIECE, READ_AHEAD
from iobench.patterns.training_read.prefetcher import Loading
from iobench.patterns.training_read.reader import Reader
from iobench.patterns.training_read.traffic import LoaderTraffic
from iobench.patterns.training_read.whole_shards import (
    Deal,
    Fetch,
    ShardStream,
    Supply,
    WholeShards,
    as_they_come,
    end_of,
    in_blocks,
)

# A shuffle buffer hands out its first sample once it has so many.
_FIRST_FILLING = 100


class WebDataset(WholeShards):
    release = "WebDataset 1.0.2"
    generated_format = "tar"
    against_waiting = "In WebDataset, each of the DataLoader's `num_workers` is one stream, and needs its own shard."

    name: str = "webdataset"

    def measured(self, loading: Loading) -> Measured:
        if loading.is_folder:
            return Measured(127e-6, 0.0, 40e-3, 1.82e9)
        return Measured(143e-6, 9.26e-3, 71.8e-3, 906e6, 2.45e9)

    def in_a_long_epoch(self, loading: Loading, as_one: int) -> Self:
        """A full buffer reads one sample for each that it hands out."""
        return self.model_copy(update={"shuffle_buffer": 0})

    def _read_for(self, samples: int) -> int:
        """Until its buffer is full, the library reads two samples for each that it hands out."""
        if not self.shuffle_buffer:
            return samples
        return min(_FIRST_FILLING + 2 * (samples - 1), self.shuffle_buffer + samples - 1)

    @contextlib.asynccontextmanager
    async def supplied(self, reader: Reader, deal: Deal, shards: int) -> AsyncIterator[Supply]:
        async with ShardStream(self, reader, deal(range(shards))) as stream:
            yield lambda samples: stream.reach(self._read_for(samples))

    def assumptions(self, loading: Loading) -> list[str]:
        found = super().assumptions(loading)
        if self.shuffle_buffer > _FIRST_FILLING:
            found.append(
                f"In each epoch, a reader fetches two samples for each of its first "
                f"{self.shuffle_buffer - _FIRST_FILLING:,}, to fill its shuffle buffer. A long epoch hides that."
            )
        return found

    def problem(self, loading: Loading) -> str | None:
        if loading.data.format not in ("tar", "raw"):
            return f"{self.name} reads tar shards, and these are {loading.data.format}. Choose another library"
        return super().problem(loading)

    def blocks(self, loading: Loading, shard: int) -> Iterable[Block]:
        size = loading.data.blob(shard).size
        return split(0, size, READ_AHEAD) if loading.is_folder else [(0, size)]

    @contextlib.asynccontextmanager
    async def opened(self, reader: Reader, shard: int) -> AsyncIterator[Fetch]:
        data, blob = reader.loading.data, reader.loading.data.blob(shard)
        if reader.storage.target.streams:
            async with reader.storage.stream(blob) as streamed_body:
                yield lambda samples: streamed_body.take(end_of(data, shard, samples))
        else:
            blocks = split(0, blob.size, READ_AHEAD if reader.loading.is_folder else FILE_PIECE)
            async with in_blocks(reader, shard, as_they_come(blocks)) as fetch:
                yield fetch

    def traffic(self, loading: Loading, steps: int) -> LoaderTraffic:
        traffic = super().traffic(loading, steps)
        if loading.is_folder:
            return replace(traffic, cycle=traffic.batches_a_request)
        return replace(traffic, head_start=0, batches_a_request=1.0, streams=True)
