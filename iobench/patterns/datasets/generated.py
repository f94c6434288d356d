"""Generated shards. Names, sizes, offsets and bytes all follow from the seed, so nothing is listed or stored."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from iobench.base.units import ceil_div
from iobench.engine.io.blocks import Blocks, Ints
from iobench.engine.io.payload import Blob, Payload, derive_seed
from iobench.engine.permutation import Permutation, mix, normal
from iobench.patterns.datasets.framing import Framing, Parquet, Tar
from iobench.patterns.datasets.shards import Piece, Shards, split
from iobench.patterns.datasets.spec import DatasetSpec
from iobench.patterns.pattern import GeneratedData

_SHARDS_PER_FOLDER = 10_000


class GeneratedShards(Shards, GeneratedData):
    """Samples come in pairs, as far above the mean size as below. So an offset needs no running sum."""

    def __init__(self, spec: DatasetSpec, seed: int, prefix: str = "") -> None:
        assert spec.shards and spec.sample_size
        self._prefix = prefix
        self.count, self.per_shard = spec.shards, spec.samples_per_shard or 1
        self.shards, self.samples = self.count, self.count * self.per_shard
        self.sample_bytes = self._mean = spec.sample_size
        self._stdev, self.format, self._user_seed = spec.sample_size_stdev, spec.format or "raw", seed
        self.framing = {"raw": Framing(), "tar": Tar(self._mean), "parquet": Parquet(self._mean)}[self.format]
        self._seed = derive_seed(*self.identity.values())
        self._trailer = self.framing.trailer_length(self.per_shard)
        overhead = self.framing.overhead_before(self.per_shard) + self._trailer
        self.total_bytes = self.samples * self._mean + self.count * overhead
        self.largest_sample = min(2 * self._mean, self._mean + 4 * self._stdev)
        # Only the samples at a shard's two ends can lack their partner.
        self.largest_shard = self.total_bytes // self.count + 2 * (self.largest_sample - self._mean)
        if self.format == "parquet":
            self.groups = self.count * ceil_div(self.per_shard, self.framing.group)
            self.largest_group = min(self.per_shard, self.framing.group) * self._mean

    @property
    def streamed_bytes(self) -> float:
        return self.total_bytes / self.samples

    @property
    def identity(self) -> dict[str, Any]:
        return {
            "shards": self.count,
            "samples_per_shard": self.per_shard,
            "sample_size": self._mean,
            "sample_size_stdev": self._stdev,
            "format": self.format,
            "seed": self._user_seed,
        }

    def bytes_before(self, index: int) -> int:
        """The total size of all samples before this one, over the whole dataset."""
        if not self._stdev or index % 2 == 0 or index == self.samples:
            return index * self._mean
        most = (self._mean - 1) // self.framing.granule
        granules = round(normal(self._seed, index) * self._stdev / self.framing.granule)
        return index * self._mean + max(-most, min(most, granules)) * self.framing.granule

    def start(self, shard: int, sample: int) -> int:
        """Where in its shard a sample begins, header included."""
        first = shard * self.per_shard
        return self.bytes_before(first + sample) - self.bytes_before(first) + self.framing.overhead_before(sample)

    def body(self, shard: int, sample: int) -> tuple[int, int]:
        index = shard * self.per_shard + sample
        offset = self.start(shard, sample) + self.framing.header_length(sample)
        return offset, self.bytes_before(index + 1) - self.bytes_before(index)

    def sample_at(self, shard: int, offset: int) -> int:
        """The sample that holds an offset; the last one for an offset in the trailer."""
        if self.format == "raw" and not self._stdev:
            return min(offset // self._mean, self.per_shard - 1)
        return bisect_right(range(self.per_shard), offset, key=partial(self.start, shard)) - 1

    def blob(self, index: int) -> Blob:
        folder = f"{index // _SHARDS_PER_FOLDER:05d}/" if self.count > _SHARDS_PER_FOLDER else ""
        seed = mix((self._seed + index) % 2**64)
        content = Payload(seed) if self.format == "raw" else FramedPayload(seed, self, index)
        size = self.start(index, self.per_shard) + self._trailer
        return Blob(f"{self._prefix}{folder}shard-{index:09d}.{self.framing.extension}", size, content)

    def samples_in(self, shard: int) -> int:
        return self.per_shard

    def samples_of(self, shards: range) -> int:
        return self.per_shard * len(shards)

    def locate(self, order: Permutation | None, position: int) -> tuple[int, int]:
        return divmod(position, self.per_shard)

    def place_of(self, index: int) -> tuple[int, int, int]:
        shard, sample = divmod(index, self.per_shard)
        return shard, *self.body(shard, sample)

    def samples_at(self, indexes: Ints) -> Blocks:
        if self._stdev or self.format != "raw":
            return super().samples_at(indexes)
        shards, samples = np.divmod(indexes, self.per_shard)
        return self._blocks(shards, samples * self._mean, np.full(len(indexes), self._mean))

    def samples_lie_on(self, granule: int) -> bool:
        is_even = not self._stdev and self.format == "raw"
        return granule == 1 or (is_even and self._mean % granule == 0)

    @property
    def longest_sample(self) -> int:
        return 2 * self._mean if self._stdev else self._mean

    def pieces(self, shard: int, samples: range, request_size: int) -> Iterator[Piece]:
        end = self.start(shard, self.per_shard)
        if self.format == "parquet":
            yield end, self._trailer, samples.start
            # A row group belongs to the reader that has its first row, so none is fetched twice.
            group = self.framing.group
            for first in range(samples.start + -samples.start % group, samples.stop, group):
                stop = self.start(shard, min(first + group, self.per_shard))
                for offset, length in split(self.start(shard, first), stop, request_size):
                    yield offset, length, first
            return
        stop = end + self._trailer if samples.stop == self.per_shard else self.start(shard, samples.stop)
        for offset, length in split(self.start(shard, samples.start), stop, request_size):
            yield offset, length, self.sample_at(shard, offset)


class FramedPayload(Payload):
    """A shard's payload, with its format's headers, padding and trailer laid over it."""

    __slots__ = ("_data", "_shard")

    def __init__(self, seed: int, data: GeneratedShards, shard: int) -> None:
        super().__init__(seed)
        self._data, self._shard = data, shard

    def fill(self, offset: int, out: memoryview) -> None:
        super().fill(offset, out)
        for at, patch in self._patches(offset, offset + len(out)):
            start, stop = max(at, offset), min(at + len(patch), offset + len(out))
            if start < stop:
                out[start - offset : stop - offset] = patch[start - at : stop - at]

    def _checked(self, offset: int, length: int) -> tuple[int, int]:
        """The start and end of what a range holds of the sample in its middle."""
        at, size = self._data.body(self._shard, self._data.sample_at(self._shard, offset + length // 2))
        return max(at, offset), min(at + size, offset + length)

    def spots(self, offset: int, length: int) -> tuple[int, ...] | None:
        start, stop = self._checked(offset, length)
        return super().spots(start, stop - start)

    def _patches(self, start: int, stop: int) -> Iterator[tuple[int, bytes]]:
        data, shard, framing = self._data, self._shard, self._data.framing
        for sample in range(data.sample_at(shard, start), data.sample_at(shard, stop - 1) + 1):
            index = shard * data.per_shard + sample
            at, size = data.body(shard, sample)
            in_group = min(framing.group, data.per_shard - sample)
            group_bytes = data.bytes_before(index + in_group) - data.bytes_before(index)
            yield data.start(shard, sample), framing.header(sample, index, size, in_group, group_bytes)
            yield at + size, bytes(data.start(shard, sample + 1) - at - size)
        if stop > (end := data.start(shard, data.per_shard)):
            starts = [data.start(shard, first) for first in range(0, data.per_shard, framing.group)]
            yield end, framing.trailer(data.per_shard, [*starts, end])
