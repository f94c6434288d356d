"""Run:ai Model Streamer: safetensors files, read in very many chunks at once."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Annotated

from pydantic import Field

from iobench.analysis.models.headers import LENGTH, Header
from iobench.analysis.models.tensor_groups import ModelTensor
from iobench.base.section import Count, Rate, Size, TimeOrZero
from iobench.base.units import MIB
from iobench.engine.io.payload import Blob
from iobench.engine.layout import portion
from iobench.patterns.imitation.reads import Fetch, Overlap, Round
from iobench.patterns.model_load.library import LoadContext, WeightsLibrary
from iobench.patterns.model_load.slices import Split
from iobench.patterns.model_load.weights import in_files
from iobench.patterns.pattern import InFlight
from iobench.patterns.weight_files import WeightsFile

# The tensors are dealt into this many buffers, which take up to the second number of bytes together.
_BUFFERS, _MEMORY_LIMIT = 18, 40_000_000_000
# Each of its S3 clients has this many bytes in flight.
_WINDOW = 187_500_000
_SMALLEST_CHUNK, _MOST_CLIENTS = 2 * MIB, 64
# A header has about this many bytes of JSON for each tensor.
_HEADER_BYTES_PER_TENSOR = 90


def _buffer_edges(edges: list[int], size: int) -> list[int]:
    """Each buffer takes as many whole tensors as fit."""
    found = edges[:1]
    while found[-1] < edges[-1]:
        found.append(edges[bisect_right(edges, found[-1] + size) - 1])
    return found


def _buffer_size(edges: list[int]) -> int:
    """The least with which the buffers hold all the tensors, if the memory limit allows."""
    largest = max(stop - start for start, stop in pairwise(edges))
    sizes = range(largest, max(largest, _MEMORY_LIMIT // _BUFFERS))
    return largest + bisect_left(sizes, True, key=lambda size: len(_buffer_edges(edges, size)) <= _BUFFERS + 1)


def _share_of(files: Sequence[WeightsFile], split: Split) -> Iterator[WeightsFile]:
    """In distributed streaming, a replica's GPUs each read some of the tensors, and pass them on to the others."""
    own, before = portion(sum(blob.size - header.size for blob, header in files), split.rank, split.gpus), 0
    for blob, header in files:
        edges = header.edges
        first, stop = (bisect_left(edges, bound - before + header.size) for bound in (own.start, own.stop))
        if any(tensor.size for tensor in header.tensors[first:stop]):
            yield WeightsFile(blob, Header(edges[first], header.tensors[first:stop]))
        before += blob.size - header.size


def _stretches(files: Sequence[WeightsFile]) -> Iterator[tuple[Blob, int, int]]:
    """What each buffer takes of each file."""
    sizes = [tensor.size for file in files for tensor in file.header.tensors]
    edges = [0, *accumulate(sizes)]
    buffers, before = _buffer_edges(edges, _buffer_size(edges)), 0
    for blob, header in files:
        inside = (edge - before + header.size for edge in buffers)
        end = header.edges[-1]
        cuts = [header.size, *(cut for cut in inside if header.size < cut < end), end]
        yield from ((blob, start, stop) for start, stop in pairwise(cuts))
        before += end - header.size


class RunaiStreamer(WeightsLibrary):
    release = "Run:ai Model Streamer 0.18.0"
    prefers_direct = True
    against_waiting = (
        "Raise RUNAI_STREAMER_CONCURRENCY (`library.concurrency`) on S3, or RUNAI_STREAMER_FS_QUEUE_DEPTH "
        "(`library.queue_depth`) on a folder."
    )

    name: str = "runai-streamer"
    concurrency: Annotated[Count, Field(le=_MOST_CLIENTS)] = 8
    chunk_size: Annotated[Size, Field(ge=_SMALLEST_CHUNK)] = 8 * MIB
    queue_depth: InFlight = 64
    start_time: TimeOrZero = 0.36
    load_rate: Rate = 10e9

    def own_files(self, tensors: Sequence[ModelTensor]) -> list[Header]:
        return [Header(LENGTH.size + _HEADER_BYTES_PER_TENSOR * len(own), own) for own in in_files(tensors)]

    def _chunks(self, blob: Blob, start: int, stop: int, workers: int) -> Iterator[Fetch]:
        """Workers take whole chunks' worth, and the first also what is over. Each cuts at multiples of a chunk."""
        chunk = self.chunk_size
        whole_chunks = (stop - start) // chunk
        workers = max(1, min(workers, whole_chunks))
        each = whole_chunks // workers * chunk
        cuts = {start, *(stop - worker * each for worker in range(workers))}
        cuts |= set(range(start - start % chunk + chunk, stop, chunk))
        for first, last in pairwise(sorted(cuts)):
            yield Fetch(blob, first, last - first, (last - first) / self.load_rate)

    def rounds(self, files: Sequence[WeightsFile], place: LoadContext) -> list[Round]:
        if place.is_folder:
            workers, at_once = 1, max(1, self.queue_depth // place.gpus_on_node)
        else:
            workers, at_once = self.concurrency, self.concurrency * max(1, round(_WINDOW / self.chunk_size))
        lengths = [[Fetch(blob, 0, LENGTH.size)] for blob, _ in files]
        headers = [[Fetch(blob, LENGTH.size, header.size - LENGTH.size)] for blob, header in files]
        own = list(_share_of(files, place.split))
        chunks = [[chunk] for stretch in (_stretches(own) if own else ()) for chunk in self._chunks(*stretch, workers)]
        return [Round(lengths, at_once), Round(headers, at_once), Round(chunks, at_once, Overlap.WITH_LATER_REQUESTS)]

    def assumptions(self, place: LoadContext, is_direct: bool) -> list[str]:
        notes = []
        if place.split.gpus > 1:
            notes.append("Each GPU of a replica streams some of the tensors. Passing them on takes no time.")
        if place.is_folder and not is_direct:
            notes.append("The library reads with O_DIRECT where the mount allows it. This run does not use it.")
        return notes
