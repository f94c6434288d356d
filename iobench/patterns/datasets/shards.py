"""What the loader needs to know of any dataset, and the reads that make up each batch."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice

import numpy as np

from iobench.engine.io.blocks import Blocks, Ints, distinct
from iobench.engine.io.payload import Blob
from iobench.engine.io.reader import Range
from iobench.engine.permutation import Permutation
from iobench.patterns.pattern import ObjectSet

# Offset, length, and the first sample that needs these bytes.
Piece = tuple[int, int, int]
_LOOKAHEAD = 256


class Shards(ObjectSet):
    format: str
    # The first so many objects. Any others are companions.
    shards: int
    samples: int
    # Bytes that a loader must fetch for one sample, on average.
    sample_bytes: float
    largest_sample: int
    largest_shard: int
    # Parquet's row groups, which a stream fetches whole: how many there are, and the bytes of the largest.
    groups = largest_group = 0
    assumptions: Sequence[str] = ()
    # The mean bytes of a document, where samples are windows that cross them.
    document_size: int | None = None
    # True if every shard has as many samples as the next.
    has_even_shards = True

    @property
    def streamed_bytes(self) -> float:
        """What a stream fetches for one sample, its share of the format's headers included."""
        return self.sample_bytes

    @abstractmethod
    def samples_in(self, shard: int) -> int: ...

    @abstractmethod
    def samples_of(self, shards: range) -> int: ...

    @abstractmethod
    def start(self, shard: int, sample: int) -> int:
        """Where in its shard a sample begins."""

    def wanted_bytes(self, shard: int) -> int:
        """All of it, unless columns were chosen."""
        size = self.blob(shard).size
        return sum(length for _, length, _ in self.pieces(shard, range(self.samples_in(shard)), size))

    def companions(self, shard: int) -> list[Range]:
        """The other files of a sample that has several."""
        return []

    @abstractmethod
    def locate(self, order: Permutation | None, position: int) -> tuple[int, int]:
        """With the shards laid end to end in `order`: which of them holds a position, and where."""

    @abstractmethod
    def pieces(self, shard: int, samples: range, request_size: int) -> Iterator[Piece]:
        """The requests that stream these samples of a shard."""

    @abstractmethod
    def place_of(self, index: int) -> tuple[int, int, int]:
        """A sample's shard, its offset there and its length."""

    def sample(self, index: int) -> Range:
        """The one request that fetches a sample."""
        shard, offset, length = self.place_of(index)
        return _blob_of(self, shard), offset, length

    def samples_at(self, indexes: Ints) -> Blocks:
        """`sample` for many at once."""
        shards, offsets, lengths = np.array(list(map(self.place_of, indexes.tolist()))).T.copy()
        return self._blocks(shards, offsets, lengths)

    def samples_lie_on(self, granule: int) -> bool:
        """Whether every sample's offset and length are sure to be multiples of this."""
        return granule == 1

    @property
    def longest_sample(self) -> int:
        """No sample is longer. `largest_sample` may leave out rare ones."""
        return self.largest_sample

    def _blocks(self, shards: Ints, offsets: Ints, lengths: Ints) -> Blocks:
        used, which = distinct(shards)
        blobs = [_blob_of(self, shard) for shard in used]
        return Blocks(blobs, which, offsets, lengths, np.zeros(len(shards), bool))


@lru_cache(maxsize=4096)
def _blob_of(data: Shards, shard: int) -> Blob:
    return data.blob(shard)


@lru_cache(maxsize=4)
def shuffled(size: int, seed: int) -> Permutation:
    return Permutation(size, seed)


def in_order(order: Permutation | None, start: int, stop: int) -> Iterator[int]:
    if order is None:
        yield from range(start, stop)
        return
    for first in range(start, stop, _LOOKAHEAD):
        yield from order.between(first, min(stop, first + _LOOKAHEAD)).tolist()


def random_batches(data: Shards, order: Permutation, positions: range, batch_size: int) -> Iterator[list[Range]]:
    samples = in_order(order, positions.start, positions.stop)
    while batch := list(islice(samples, batch_size)):
        requests = list(map(data.sample, batch))
        if data.count > data.shards:
            requests += [request for sample in batch for request in data.companions(sample)]
        yield requests


def streamed_batches(
    data: Shards, order: Permutation | None, positions: range, batch_size: int, request_size: int
) -> Iterator[list[Range]]:
    """A batch's list is empty when an earlier request already brought its samples."""
    batch: list[Range] = []
    batch_end = batch_size
    for needed_by, request in _stream(data, order, positions, request_size):
        while needed_by >= batch_end:
            yield batch
            batch, batch_end = [], batch_end + batch_size
        batch.append(request)
    while batch_end <= len(positions):
        yield batch
        batch, batch_end = [], batch_end + batch_size


def _stream(
    data: Shards, order: Permutation | None, positions: range, request_size: int
) -> Iterator[tuple[int, Range]]:
    slot, first = data.locate(order, positions.start)
    done = 0
    for shard in in_order(order, slot, data.shards):
        samples = range(first, min(data.samples_in(shard), first + len(positions) - done))
        blob = data.blob(shard)
        for offset, length, sample in data.pieces(shard, samples, request_size):
            yield done + sample - first, (blob, offset, length)
        for request in data.companions(shard):
            yield done, request
        done, first = done + len(samples), 0
        if done == len(positions):
            return


def shards_between(data: Shards, order: Permutation | None, start: int, stop: int) -> Iterator[tuple[int, int]]:
    """The shards that hold these positions, each with the number of the positions that come before it."""
    slot, skipped = data.locate(order, start)
    passed = -skipped
    for shard in in_order(order, slot, min(data.shards, slot + stop - start)):
        if passed >= stop - start:
            return
        yield shard, max(0, passed)
        passed += data.samples_in(shard)


def split(start: int, stop: int, request_size: int) -> Iterator[tuple[int, int]]:
    for offset in range(start, stop, request_size):
        yield offset, min(request_size, stop - offset)
