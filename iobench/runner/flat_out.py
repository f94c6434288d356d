"""The workers' assignment in `iobench check`: writes, large reads and small reads, each flat out for a moment."""

import contextlib
import os
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from itertools import count, cycle

import numpy as np

from iobench.base.units import KIB, MIB, ceil_div
from iobench.engine.gpu import Gpu
from iobench.engine.io.blocks import Blocks, IoOptions
from iobench.engine.io.payload import Blob
from iobench.engine.io.senders import open_sender
from iobench.engine.io.storage import Storage
from iobench.engine.io.target import Target
from iobench.engine.runtime import together
from iobench.host.idle_cores import IdleCores
from iobench.host.resources import core_limit
from iobench.results.measured.measurement import UNMEASURED

WRITES, LARGE_READS, SMALL_READS = "writes", "large_reads", "small_reads"
# The names of the measurement's sums. A slash and the load follow each.
SECONDS, OWN, BUSY, IDLE = "flat_out.seconds", "flat_out.own", "flat_out.busy", "flat_out.idle"
# In seconds: each load, and the look at what the host uses at rest.
_LOAD_TIME, _REST_TIME = 1 / 3, 0.1
# The usual size of a large read, and the least that most storages move.
_READ_SIZES = {LARGE_READS: 8 * MIB, SMALL_READS: 4 * KIB}
# Each stream first writes a small object, unmeasured. Large ones follow, unless the storage is too slow for them.
_SMALL_OBJECT, _LARGE_OBJECT = 2 * MIB, 16 * MIB
# For each worker. More threads would wait for the interpreter, and fewer connections for the store.
_THREADS, _CONNECTIONS = 2, 8
# As a plain test of throughput has by default.
_FEWEST_IN_ALL = 4
# What a worker must be able to write.
LEAST_ROOM = _CONNECTIONS * 2 * _SMALL_OBJECT
_BATCH = 2048


def _streams(gpu: Gpu, target: Target) -> int:
    return max(_THREADS if target.blocking else _CONNECTIONS, _FEWEST_IN_ALL // gpu.count)


class _Meter:
    """A "GPU" is one worker here. The first one looks at the cores of all."""

    def __init__(self, gpu: Gpu, cores: set[int], busy_at_rest: float) -> None:
        self._gpu, self._cores, self._busy_at_rest = gpu, cores, busy_at_rest

    @classmethod
    async def at_rest(cls, gpu: Gpu) -> "_Meter":
        cores = set(await gpu.gather("cores", dict.fromkeys(os.sched_getaffinity(0))))
        watch = IdleCores(cores)
        await gpu.think(_REST_TIME)
        seconds, idle = watch.so_far()
        return cls(gpu, cores, max(0.0, len(cores) - idle / seconds))

    @contextlib.asynccontextmanager
    async def load(self, name: str) -> AsyncIterator[float]:
        """Gives the deadline."""
        gpu = self._gpu
        await gpu.barrier(name)
        watch, began = IdleCores(self._cores) if gpu.rank == 0 else None, time.process_time()
        yield gpu.now() + _LOAD_TIME
        own = sum((await gpu.gather(name, {gpu.rank: time.process_time() - began})).values())
        if watch:
            seconds, idle = watch.so_far()
            busy = (len(self._cores) - self._busy_at_rest) * seconds - idle
            allowed = core_limit() * seconds - own
            for sum_name, amount in ((SECONDS, seconds), (OWN, own), (BUSY, busy), (IDLE, min(idle, allowed))):
                gpu.book(f"{sum_name}/{name}", amount)


async def _write(gpu: Gpu, meter: _Meter, room: int) -> list[Blob]:
    storage, written, numbers = gpu.storage_for(WRITES), list[Blob](), count()
    target, streams = storage.target, _streams(gpu, storage.target)

    async def write(through: Storage, size: int) -> None:
        # An upload in parts could be left unfinished.
        size = min(size, target.part_size(size)) if target.hides_uploads else size
        written.append(blob := gpu.blob(f"flat-out-{gpu.rank}-{next(numbers)}", size))
        await through.write(blob)

    async def stream(size: int, objects: int, deadline: float) -> None:
        for _ in range(objects):
            await write(storage, size)
            if gpu.is_past(deadline):
                return

    began = gpu.now()
    await together(write(gpu.storage_for(UNMEASURED), _SMALL_OBJECT) for _ in range(streams))
    is_quick = (gpu.now() - began) * _LARGE_OBJECT / _SMALL_OBJECT < 2 * _LOAD_TIME
    left = room // streams - _SMALL_OBJECT
    size = min(left, _LARGE_OBJECT if is_quick else _SMALL_OBJECT)
    async with meter.load(WRITES) as deadline:
        await together(stream(size, left // size, deadline) for _ in range(streams))
    return written


def _lap(gpu: Gpu, blobs: Sequence[Blob], request_size: int) -> Blocks:
    """All their bytes, in a random order."""
    sizes = np.array([blob.size for blob in blobs])
    counts = [ceil_div(blob.size, request_size) for blob in blobs]
    order = gpu.random.permutation(sum(counts))
    which = np.repeat(np.arange(len(blobs)), counts)[order]
    offsets = np.concatenate([np.arange(requests) for requests in counts])[order] * request_size
    return Blocks(blobs, which, offsets, np.minimum(request_size, sizes[which] - offsets), np.zeros(len(order), bool))


def _batches(lap: Blocks, stream: int, streams: int) -> Iterator[Blocks]:
    columns = [np.ascontiguousarray(column[stream::streams]) for column in (lap.which, lap.offsets, lap.lengths)]
    for first in range(0, len(columns[0]), _BATCH):
        which, offsets, lengths = (column[first : first + _BATCH] for column in columns)
        yield Blocks(lap.blobs, which, offsets, lengths, lap.writes[: len(which)])


async def _read(gpu: Gpu, meter: _Meter, name: str, blobs: Sequence[Blob]) -> None:
    unmeasured, size = gpu.storage_for(UNMEASURED), _READ_SIZES[name]
    target, lap = unmeasured.target, _lap(gpu, blobs, size)
    streams, io_options = _streams(gpu, target), IoOptions(size, advice="random" if name == SMALL_READS else "none")
    # The buffers get their pages here.
    largest = max(blobs, key=lambda blob: blob.size)
    await together(unmeasured.read_long(largest, 0, min(size, largest.size)) for _ in range(streams))
    # A second lap would come from the page cache, which costs the cores less than the storage does.
    has_one_lap = target.page_cached and not target.in_memory
    if has_one_lap:
        await unmeasured.page_cache(blobs, evict=True)
    async with contextlib.AsyncExitStack() as stack:
        senders = [
            await stack.enter_async_context(open_sender(gpu.storage_for(name), io_options)) for _ in range(streams)
        ]
        batches = [list(_batches(lap, stream, streams)) for stream in range(streams)]
        async with meter.load(name) as deadline:
            await together(
                sender.send(own if has_one_lap else cycle(own), deadline)
                for sender, own in zip(senders, batches, strict=True)
            )


async def drive(room: int, gpu: Gpu) -> None:
    """`room` is the bytes that each worker may write."""
    meter = await _Meter.at_rest(gpu)
    blobs = await _write(gpu, meter, room)
    for name in (LARGE_READS, SMALL_READS):
        await _read(gpu, meter, name, blobs)
