"""Large transfers that several patterns share: one object that many GPUs write, and a stretch read in parallel."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate

from iobench.base.units import ceil_div
from iobench.engine.gpu import Gpu
from iobench.engine.io.payload import Blob
from iobench.engine.io.reader import Range
from iobench.engine.io.storage import Storage
from iobench.engine.layout import portion
from iobench.engine.runtime import together
from iobench.patterns.datasets.shards import split


async def write_together(
    gpu: Gpu,
    storage: Storage,
    blob: Blob,
    own: range,
    process_group: range,
    writers: int,
    source: Storage | None = None,
) -> None:
    """Every lane of the process group calls this. A GPU writes the parts that begin inside its `own` bytes."""
    leads = gpu.rank == process_group.start and gpu.part == 0
    part_size = storage.target.part_size(blob.size)
    if blob.size <= part_size or storage.target.parts != "parallel" or len(process_group) == gpu.parts == 1:
        if leads:
            await storage.write(blob, writers, source=source)
        return
    collective = f"upload/{storage.purpose}"
    begun = {"upload": await storage.begin(blob, part_size)} if leads else {}
    upload = (await gpu.gather(collective, begun, process_group))["upload"]
    parts = range(ceil_div(own.start, part_size), ceil_div(own.stop, part_size))
    lanes = min(writers, gpu.parts)
    mine = portion(len(parts), gpu.part, lanes) if gpu.part < lanes else range(0)
    own_writers = len(portion(writers, gpu.part, lanes))
    receipts = await storage.write_parts(blob, upload, parts[mine.start : mine.stop], own_writers, source)
    receipts = await gpu.gather(collective, receipts, process_group)
    if leads:
        await storage.finish(upload, receipts)


async def read_in_parallel(
    gpu: Gpu, new_storage: Callable[[], Storage], readers: int, requests_of: Callable[[int], Iterable[Range]]
) -> None:
    """Run this lane's share of a GPU's readers. `requests_of` gives one reader's requests."""

    async def read(reader: int) -> None:
        storage = new_storage()
        async with storage.reading():
            await storage.read(requests_of(reader))

    await together(read(reader) for reader in range(gpu.part, readers, gpu.parts))


def stretch_of(reader: int, readers: int, wanted: range, request_size: int) -> Iterable[tuple[int, int]]:
    """One reader's consecutive requests, where several split a range of bytes between them."""
    own = portion(ceil_div(len(wanted), request_size), reader, readers)
    start = wanted.start + own.start * request_size
    return split(start, min(wanted.stop, wanted.start + own.stop * request_size), request_size)


def across(blobs: Sequence[Blob], stretches: Iterable[tuple[int, int]]) -> Iterator[Range]:
    """The requests for these offsets and lengths, in objects that are laid end to end."""
    starts = [0, *accumulate(blob.size for blob in blobs)]
    for offset, length in stretches:
        for at in range(bisect_right(starts, offset) - 1, bisect_right(starts, offset + length - 1)):
            first, stop = max(offset, starts[at]), min(offset + length, starts[at + 1])
            yield blobs[at], first - starts[at], stop - first
