"""The workers' assignments before the measurement: writing a dataset, and pre-staging it in a cache."""

from iobench.engine.gpu import Gpu
from iobench.engine.io.buffers import resident_size
from iobench.engine.io.payload import Blob
from iobench.engine.io.target import Target
from iobench.engine.runtime import for_each
from iobench.patterns.pattern import ObjectSet

_OBJECTS_AT_ONCE = 4
# An fsync or a round trip for each small object takes longer than its bytes do.
_SMALL_OBJECTS_AT_ONCE, _SMALL = 16, 2**22


def _own_indexes(gpu: Gpu, data: ObjectSet, on_every_host: bool) -> range:
    """Here a "GPU" is one worker."""
    process_group = gpu.on_host if on_every_host else gpu.everyone
    return range(gpu.rank - process_group.start, data.count, len(process_group))


def _at_once(data: ObjectSet) -> int:
    return _SMALL_OBJECTS_AT_ONCE if data.total_bytes < _SMALL * data.count else _OBJECTS_AT_ONCE


def buffer_bytes(data: ObjectSet, target: Target) -> int:
    """Of one worker, while it writes a dataset."""
    size = data.total_bytes // data.count
    return _at_once(data) * resident_size(target.memory_of_write(min(size, target.part_size(size))))


async def write_dataset(data: ObjectSet, on_every_host: bool, gpu: Gpu) -> None:
    storage, own = gpu.storage_for(), _own_indexes(gpu, data, on_every_host)
    at_once = _at_once(data)

    async def write(blob: Blob) -> None:
        await storage.write(blob, writers=max(1, at_once // len(own)))

    await for_each(map(data.blob, own), write, at_once)


async def prestage(data: ObjectSet, on_every_host: bool, gpu: Gpu) -> None:
    storage = gpu.storage_for()

    async def stage(blob: Blob) -> None:
        await storage.prestage(blob)
        gpu.advance(1)

    await for_each(map(data.blob, _own_indexes(gpu, data, on_every_host)), stage, _OBJECTS_AT_ONCE)
