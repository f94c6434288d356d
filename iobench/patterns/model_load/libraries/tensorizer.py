"""Tensorizer: one file, cut between tensors into a stretch for each reader. On S3 a stretch is one long GET."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

from iobench.base.section import Rate, TimeOrZero
from iobench.engine.io.payload import Blob
from iobench.patterns.datasets.shards import split
from iobench.patterns.imitation.reads import FILE_PIECE, Fetch, Overlap, Round
from iobench.patterns.imitation.tensors import Tensor
from iobench.patterns.model_load.library import LoadContext, WeightsFile, WeightsLibrary
from iobench.patterns.pattern import InFlight

_READERS_ON_S3, _READERS_ON_A_FOLDER = 2, 8
# A file begins with a table of at least this many bytes, and each tensor has a header with its checksums.
_TABLE_BYTES, _HEADER_BYTES = 256 * 1024, 100


def _cuts(file: WeightsFile, readers: int) -> list[int]:
    """The edges of tensors that are nearest to equal shares."""
    cuts = {0, file.size}
    for reader in range(1, readers):
        even = file.header + (file.size - file.header) * reader // readers
        after = max(1, bisect_left(file.edges, even))
        cuts.add(min(file.edges[after - 1 : after + 1], key=lambda edge: abs(edge - even)))
    return sorted(cuts - {file.header})


class Tensorizer(WeightsLibrary):
    release = "Tensorizer 2.12.1"
    against_waiting = "Each of Tensorizer's readers is one stream, so raise `num_readers` (`library.num_readers`)."

    name: str = "tensorizer"
    num_readers: InFlight | None = None
    start_time: TimeOrZero = 0.11
    load_rate: Rate = 7.8e9

    def files(self, tensors: Sequence[Tensor]) -> list[WeightsFile]:
        return [WeightsFile.of(_TABLE_BYTES, [_HEADER_BYTES + tensor.size for tensor in tensors])]

    def rounds(self, files: Sequence[tuple[WeightsFile, Blob]], place: LoadContext) -> list[Round]:
        ((file, blob),) = files
        readers = self.num_readers or (_READERS_ON_A_FOLDER if place.is_folder else _READERS_ON_S3)
        piece = FILE_PIECE if place.is_folder else file.size
        streams = [
            [Fetch(blob, offset, length, length / self.load_rate) for offset, length in split(start, stop, piece)]
            for start, stop in pairwise(_cuts(file, readers))
        ]
        return [Round(streams, readers, Overlap.AS_BYTES_ARRIVE)]
