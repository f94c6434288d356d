"""A schedule of reads, and the one way in which any is carried out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from iobench.base.units import GIB, MIB, ceil_div
from iobench.engine.io.payload import Blob
from iobench.engine.io.storage import Storage
from iobench.engine.layout import portion
from iobench.engine.runtime import for_each
from iobench.patterns.imitation.cpu import Cpu
from iobench.patterns.imitation.s3fs_file import Block

# A longer request is sent as several, so that memory stays bounded. One more round trip adds little to so many bytes.
LARGEST_REQUEST = 128 * MIB
# A client that keeps only the bytes that it checks needs address space for the rest, but no memory.
_LARGEST_DROPPED = 2 * GIB
# On a folder, a library reads a whole tensor in one call, which the kernel cuts up anyway.
FILE_PIECE = 16 * MIB


class Fetch(NamedTuple):
    blob: Blob
    offset: int
    length: int
    # The seconds of the library's own work that these bytes allow.
    cpu: float = 0.0
    # With these, the bytes are rows of the first length, which lie the second apart.
    row: int = 0
    stride: int = 0
    # True for a plain read by a library that otherwise maps its files.
    is_unmapped: bool = False


class LookUp(NamedTuple):
    """A request for an object's size."""

    blob: Blob


class Overlap(Enum):
    """What goes on while a library works on the bytes of a request."""

    NONE = auto()
    WITH_LATER_REQUESTS = auto()
    AS_BYTES_ARRIVE = auto()


class Round(NamedTuple):
    """Streams of requests. It ends, with the work on their bytes, before the next round begins."""

    streams: Sequence[Sequence[Fetch | LookUp]]
    at_once: int = 1
    work: Overlap = Overlap.NONE
    # Seconds of work on an earlier round's bytes, which go on while this one's come.
    earlier_work: float = 0.0
    # True if the library tells the kernel that it reads its mappings in order.
    is_sequential: bool = False


def bounded(offset: int, length: int, largest: int = LARGEST_REQUEST) -> Iterator[Block]:
    """In equal pieces, so that none is too short for a part of an upload."""
    count = ceil_div(length, largest)
    for index in range(count):
        piece = portion(length, index, count)
        yield offset + piece.start, len(piece)


def fetches(rounds: Iterable[Round]) -> Iterator[Fetch]:
    return (step for one in rounds for stream in one.streams for step in stream if isinstance(step, Fetch))


def cpu_time(rounds: Iterable[Round]) -> float:
    return sum(one.earlier_work + sum(fetch.cpu for fetch in fetches([one])) for one in rounds)


def memory_for(rounds: Iterable[Round], drops_bytes: bool) -> int:
    def of_round(one: Round) -> int:
        largest = max((fetch.length for fetch in fetches([one])), default=0)
        # Buffers come in sizes that double, so those of shorter reads add up to one more.
        return (min(one.at_once, len(one.streams)) + 1) * min(largest, LARGEST_REQUEST)

    return 0 if drops_bytes else max(map(of_round, rounds), default=0)


async def _read(storage: Storage, fetch: Fetch) -> None:
    if fetch.row:
        await storage.read_rows(fetch.blob, fetch.offset, fetch.length, fetch.row, fetch.stride)
        return
    read = storage.read_unmapped if fetch.is_unmapped else storage.read_long
    largest = _LARGEST_DROPPED if storage.drops_bytes else LARGEST_REQUEST
    for offset, length in bounded(fetch.offset, fetch.length, largest):
        await read(fetch.blob, offset, length)


async def _carry_out(one: Round, new_storage: Callable[[], Storage], cpu: Cpu) -> None:
    async def follow(stream: Sequence[Fetch | LookUp]) -> None:
        storage = new_storage()
        storage.is_sequential = one.is_sequential
        async with storage.reading():
            for step in stream:
                if isinstance(step, LookUp):
                    await storage.size(step.blob.key)
                    continue
                if one.work is Overlap.AS_BYTES_ARRIVE:
                    cpu.add(step.cpu)
                await _read(storage, step)
                if one.work is Overlap.WITH_LATER_REQUESTS:
                    cpu.add(step.cpu)
                elif one.work is Overlap.NONE:
                    await cpu.work(step.cpu)

    cpu.add(one.earlier_work)
    await for_each(one.streams, follow, min(one.at_once, len(one.streams)))
    await cpu.finish()


async def carry_out(rounds: Iterable[Round], new_storage: Callable[[], Storage], cpu: Cpu) -> None:
    for one in rounds:
        await _carry_out(one, new_storage, cpu)
