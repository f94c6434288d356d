"""safetensors maps a file, and each GPU copies its slices of the tensors from it, one after another."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from pydantic import Field

from iobench.base.section import CountOrZero, Rate, TimeOrZero
from iobench.base.units import MIB
from iobench.engine.io.payload import Blob
from iobench.engine.layout import portion
from iobench.patterns.datasets.shards import split
from iobench.patterns.imitation.reads import Fetch, Overlap, Round
from iobench.patterns.model_load.library import LoadContext, WeightsLibrary
from iobench.patterns.model_load.slices import Slice, slices_of
from iobench.patterns.transfers import stretch_of
from iobench.patterns.weight_files import WeightsFile

# A copy is counted in reads of this size. The kernel's read-ahead decides what the storage is asked for.
_PIECE = 4 * MIB
_MOST_THREADS = 256


class Safetensors(WeightsLibrary):
    release = "safetensors 0.8.0"
    maps_files = True
    against_waiting = "safetensors reads one stream. Set `library.prefetch`, or choose `library: runai-streamer`."

    name: str = "safetensors"
    prefetch: Annotated[CountOrZero, Field(le=_MOST_THREADS)] = 0
    start_time: TimeOrZero = 0.0
    load_rate: Rate = 4.8e9

    def _copies(self, blob: Blob, start: int, own: Slice) -> Iterator[Fetch]:
        if own.rows > 1 and own.length < _PIECE:
            for first, rows in split(0, own.rows, max(1, _PIECE // own.stride)):
                length = rows * own.length
                yield Fetch(blob, start + first * own.stride, length, length / self.load_rate, own.length, own.stride)
            return
        for row in range(own.rows):
            first = start + row * own.stride
            for offset, length in split(first, first + own.length, _PIECE):
                yield Fetch(blob, offset, length, length / self.load_rate)

    def _load(self, file: WeightsFile, place: LoadContext) -> Iterator[Fetch]:
        """The library lists a file's tensors by name, and loaders take them so."""
        for tensor, start in sorted(zip(file.header.tensors, file.header.edges, strict=False)):
            for own in slices_of(tensor, place.split):
                yield from self._copies(file.blob, start + own.start, own)

    def _read_through(self, files: Sequence[WeightsFile], place: LoadContext, thread: int) -> Iterator[Fetch]:
        """A node's GPUs share the work, and each of their threads has a stretch of every file."""
        for blob, header in files:
            own = portion(header.edges[-1], place.on_node, place.gpus_on_node)
            for offset, length in stretch_of(thread, self.prefetch, own, _PIECE):
                yield Fetch(blob, offset, length, is_unmapped=True)

    def rounds(self, files: Sequence[WeightsFile], place: LoadContext) -> list[Round]:
        threads = [list(self._read_through(files, place, thread)) for thread in range(self.prefetch)]
        found = [Round(threads, self.prefetch)] if threads else []
        for file in files:
            found.append(Round([[Fetch(file.blob, 0, file.header.size)]]))
            # PyTorch then maps the file again, and says that it is read in order.
            found.append(Round([list(self._load(file, place))], 1, Overlap.AS_BYTES_ARRIVE, is_sequential=True))
        return found

    def assumptions(self, place: LoadContext, is_direct: bool) -> list[str]:
        if place.split.gpus == 1:
            return []
        whole = ", and whole experts" if place.split.experts else ""
        return [f"The GPUs of a replica read the same files. Each takes its tensor-parallel slices{whole}."]
