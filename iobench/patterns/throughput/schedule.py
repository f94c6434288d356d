"""Which blocks one stream requests, in which order. A lap is once through all of its blocks."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain, count, islice

import numpy as np
from numpy.typing import NDArray

from iobench.engine.io.blocks import Blocks, Ints, distinct
from iobench.engine.io.payload import Blob, derive_seed
from iobench.engine.layout import portion
from iobench.patterns.datasets.shards import shuffled
from iobench.patterns.throughput.distributions import Skew
from iobench.patterns.throughput.load import Load
from iobench.patterns.throughput.sizes import evenly
from iobench.patterns.throughput.walk import Extent, Step, Walk

# Requests that are worked out together. More would let a queue run dry meanwhile, and fewer cost more CPU for each.
_BATCH, _BATCH_OF_A_WALK = 2048, 256
_BLOBS_KEPT = 4096


def blobs_of(load: Load) -> Callable[[int], Blob]:
    return lru_cache(maxsize=_BLOBS_KEPT)(load.data.blob)


def read_back(batches: Iterator[Blocks]) -> Iterator[Blocks]:
    """A read for each write."""
    for blocks in batches:
        if (rows := blocks.writes).any():
            yield Blocks(blocks.blobs, blocks.which[rows], blocks.offsets[rows], blocks.lengths[rows], ~rows[rows])


class Schedule:
    def __init__(self, load: Load, rank: int, stream: int, streams: int, blob_at: Callable[[int], Blob]) -> None:
        """For one of the `streams` that each GPU has."""
        self._load, self._blob_at = load, blob_at
        self._objects, self._offset = load.objects_of(rank), load.offset_of(rank)
        self._total = len(self._objects) * load.blocks_an_object
        self._is_split = load.keys.sharing == "split"
        self._order_seed = derive_seed(load.seed, "requests", *([] if self._is_split else [rank]))
        self._seed = derive_seed(load.seed, rank, stream)
        self._random = np.random.default_rng(self._seed)
        # Keeps the streams from all writing at the same moments.
        self._first_number = int(self._random.integers(_BATCH))
        self._position, self._all_streams = stream, streams
        if self._is_split:
            self._position = stream * len(load.gpus) + rank - load.gpus.start
            self._all_streams = streams * len(load.gpus)
        skew = load.keys.random_distribution
        self._skew = Skew(skew, load.blocks_an_object, self._order_seed) if skew else None

    def between(self, first_lap: float, last_lap: float) -> Iterator[Blocks]:
        own = self._own_portion()
        if not own and last_lap == math.inf and self._load.keys.laps is None and not self._load.keys.open_files:
            # There are more streams than blocks, and no cache on this host that would serve the second of two.
            own = portion(self._total, self._position % self._total, self._total)
        if not own:
            return iter(())

        def blocks_by(laps: float) -> int:
            """Rounded so that the streams' parts of a lap add up."""
            return round(laps * own.stop) - round(laps * own.start)

        start, stop = blocks_by(first_lap), None if last_lap == math.inf else blocks_by(last_lap)
        if self._load.is_walked:
            return self._walked(own, start, stop, is_the_end=last_lap == self._load.keys.laps and not self._position)
        if not self._is_split and self._position < self._total:
            # Threads that stand in for one queue take turns.
            own = range(self._position, self._total, self._all_streams)
        return self._alike(own, start, stop)

    def _own_portion(self) -> range:
        """Of the blocks of a lap."""
        if not self._load.keys.open_files:
            return portion(self._total, self._position, self._all_streams)
        of_a_file, files = self._part_of_a_file(), len(self._objects)
        return range(of_a_file.start * files, of_a_file.stop * files)

    def _part_of_a_file(self) -> range:
        return portion(self._load.blocks_an_object, self._position, self._all_streams)

    def _writes(self, numbers: Ints) -> NDArray[np.bool_]:
        if len(self._load.shares) == 1:
            return np.full(len(numbers), self._load.writes)
        return evenly(numbers + self._first_number) < self._load.shares["write"]

    def _alike(self, own: range, start: int, stop: int | None) -> Iterator[Blocks]:
        access, writes_before = self._load.keys.access, 0
        for first in count(start, _BATCH) if stop is None else range(start, stop, _BATCH):
            numbers = np.arange(first, first + _BATCH if stop is None else min(first + _BATCH, stop))
            writes = self._writes(numbers)
            if access == "sequential":
                # As in fio, the reads and the writes of a mix each go on from where they were.
                earlier_writes = writes_before + np.cumsum(writes) - writes
                numbers = np.where(writes, start + earlier_writes, numbers - earlier_writes)
                writes_before += int(writes.sum())
            places = own.start + numbers % len(own) * own.step
            if access == "random":
                places = shuffled(self._total, self._order_seed).at(places)
            elif access == "uniform":
                places = self._random.integers(self._total, size=len(places))
            if self._is_split:
                indexes, within = np.divmod(places, self._load.blocks_an_object)
            else:
                # fio's requests go round a job's files.
                within, indexes = np.divmod(places, len(self._objects))
            if self._skew:
                within = self._skew.draw(self._random, len(places))
            yield self._blocks(indexes, within, 1, writes)

    def _blocks(self, indexes: Ints, within: Ints, blocks: Ints | int, writes: NDArray[np.bool_]) -> Blocks:
        load = self._load
        offsets = within * load.block
        lengths = np.minimum(blocks * load.block, load.object_size - offsets)
        used, which = distinct(indexes)
        blobs = [self._blob_at(self._objects.start + index) for index in used]
        return Blocks(blobs, which, offsets + self._offset, lengths, writes)

    def _extents(self, own: range) -> list[Extent]:
        load, size = self._load, self._load.blocks_an_object
        if load.keys.open_files:
            # Threads that stand in for one queue share each file.
            return [Extent(number, self._part_of_a_file()) for number in range(len(self._objects))]
        if load.repeats_blocks and not self._is_split:
            own = range(self._total)
        return [
            Extent(number, range(max(0, own.start - number * size), min(size, own.stop - number * size)))
            for number in range(own.start // size, own[-1] // size + 1)
        ]

    def _walked(self, own: range, start: int, stop: int | None, is_the_end: bool) -> Iterator[Blocks]:
        """The same laps give the same requests, so that they can be read back."""
        load, extents, service = self._load, self._extents(own), self._load.file_service
        skewed_blocks = self._skew.draws(self._random) if self._skew else None
        skewed_files = (
            Skew(service.order, len(extents), self._order_seed).draws(self._random) if service.is_skewed else None
        )
        walk = Walk(load, extents, derive_seed(self._seed, start), skewed_blocks, skewed_files)
        numbers = (np.arange(first, first + _BATCH) for first in count(start, _BATCH))
        writes = chain.from_iterable(self._writes(batch).tolist() for batch in numbers)
        steps = walk.steps(writes, start % len(own) / len(own))
        if stop is not None:
            steps = _until(steps, stop - start, is_the_end)
        while batch := list(islice(steps, _BATCH_OF_A_WALK)):
            indexes, within, blocks, is_write, in_flight = np.array(batch).T
            found = self._blocks(indexes, within, blocks, is_write.astype(bool))
            yield found._replace(drain_to=np.append(in_flight[1:], in_flight[-1])) if load.keys.open_files else found


def _until(steps: Iterator[Step], blocks: int, is_the_end: bool) -> Iterator[Step]:
    """As in fio, only a job's very last request may go beyond the amount."""
    while blocks > 0:
        number, first, length, is_write, in_flight = next(steps)
        yield number, first, length if is_the_end else min(length, blocks), is_write, in_flight
        blocks -= length
