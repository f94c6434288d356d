"""Which blocks one stream requests, in which order. A lap is once through all of its blocks."""

import math
import random
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import count, islice

import numpy as np
from numpy.typing import NDArray

from iobench.engine.io.blocks import Blocks, Ints
from iobench.engine.io.payload import Blob, derive_seed
from iobench.engine.layout import portion
from iobench.patterns.datasets.shards import shuffled
from iobench.patterns.throughput.load import Load
from iobench.patterns.throughput.sizes import evenly

# Requests that are worked out together. More would let a queue run dry meanwhile, and fewer cost more CPU for each.
_BATCH, _BATCH_OF_RANGED = 2048, 256
_BLOBS_KEPT = 4096


def blobs_of(load: Load) -> Callable[[int], Blob]:
    return lru_cache(maxsize=_BLOBS_KEPT)(load.data.blob)


class Schedule:
    def __init__(self, load: Load, rank: int, stream: int, streams: int, blob_at: Callable[[int], Blob]) -> None:
        """For one of the `streams` that each GPU has."""
        self._load, self._blob_at = load, blob_at
        self._objects = load.objects_of(rank)
        self._total = len(self._objects) * load.blocks_an_object
        self._is_ranged = load.longest >= 2 * load.block
        self._is_split = load.keys.sharing == "split"
        self._order_seed = derive_seed(load.seed, "requests", *([] if self._is_split else [rank]))
        self._random = np.random.default_rng(derive_seed(load.seed, rank, stream))
        # Keeps the streams from all writing at the same moments.
        self._first_number = int(self._random.integers(_BATCH))
        self._position, self._all_streams = stream, streams
        if self._is_split:
            self._position = stream * len(load.gpus) + rank - load.gpus.start
            self._all_streams = streams * len(load.gpus)
        # Its blocks, by their places in the lap. Threads that stand in for one queue take turns.
        self._own = range(self._position, self._total, self._all_streams)
        if self._is_split or self._is_ranged:
            self._own = portion(self._total, self._position, self._all_streams)

    def between(self, first_lap: float, last_lap: float) -> Iterator[Blocks]:
        own = self._own
        if not own and last_lap == math.inf and self._load.keys.laps is None:
            # There are more streams than blocks, and no cache on this host that would serve the second of two.
            own = portion(self._total, self._position % self._total, self._total)
        if not own:
            return iter(())
        start = round(first_lap * len(own))
        stop = None if last_lap == math.inf else round(last_lap * len(own))
        return self._ranged(own, start, stop) if self._is_ranged else self._alike(own, start, stop)

    def _writes(self, numbers: Ints) -> NDArray[np.bool_]:
        return evenly(numbers + self._first_number) < self._load.shares.get("write", 0.0)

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
            yield self._blocks(places, 1, writes, in_turn=not self._is_split)

    def _blocks(self, places: Ints, blocks: Ints | int, writes: NDArray[np.bool_], in_turn: bool = False) -> Blocks:
        """With `in_turn`, places go round the objects, as fio's requests go round a job's files."""
        load = self._load
        if in_turn:
            within, indexes = np.divmod(places, len(self._objects))
        else:
            indexes, within = np.divmod(places, load.blocks_an_object)
        offsets = within * load.block
        lengths = np.minimum(blocks * load.block, load.object_size - offsets)
        distinct, which = np.unique(indexes + self._objects.start, return_inverse=True)
        return Blocks(list(map(self._blob_at, distinct.tolist())), which, offsets, lengths, writes)

    def _ranged(self, own: range, start: int, stop: int | None) -> Iterator[Blocks]:
        requests = self._draws(own, start, math.inf if stop is None else stop)
        while batch := list(islice(requests, _BATCH_OF_RANGED)):
            places, blocks, writes = np.array(batch).T
            yield self._blocks(places, blocks, writes.astype(bool))

    def _draws(self, own: range, start: int, stop: float) -> Iterator[tuple[int, int, bool]]:
        """Each request's first block, its number of blocks, and whether it is a write."""
        load, access, size = self._load, self._load.keys.access, len(own)
        draw = random.Random(int(self._random.integers(2**62)))
        most, per_object = load.longest // load.block, load.blocks_an_object
        cursors = {False: start % size, True: start % size}
        visited = bytearray(size if access == "random" else 0)
        done = start
        for first in count(0, _BATCH):
            for is_write in self._writes(np.arange(first, first + _BATCH)).tolist():
                if done >= stop:
                    return
                at = cursors[is_write] if access == "sequential" else draw.randrange(size)
                if visited:
                    at = _next_unvisited(visited, at)
                room = min(per_object - own[at] % per_object, size - at)
                blocks = draw.randint(1, min(most, room))
                if visited:
                    blocks = _visit(visited, at, blocks)
                cursors[is_write] = (at + blocks) % size
                done += blocks
                yield own[at], blocks, is_write


def _next_unvisited(visited: bytearray, at: int) -> int:
    """Once all have been visited, a new lap begins."""
    found = visited.find(0, at)
    if found < 0:
        found = visited.find(0)
    if found < 0:
        visited[:] = bytes(len(visited))
        return at
    return found


def _visit(visited: bytearray, at: int, blocks: int) -> int:
    """As in fio, a request ends before a block that the lap has had. So sizes shrink as a lap goes on."""
    had = visited.find(1, at, at + blocks)
    blocks = blocks if had < 0 else had - at
    visited[at : at + blocks] = b"\1" * blocks
    return blocks
