"""Tensorizer: one file, cut between tensors into a stretch for each reader. On S3 a stretch is one long GET.

The library's first reader asks for the whole file and hangs up after its share. The imitation asks for the share alone.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

from iobench.analysis.models.headers import Header
from iobench.analysis.models.tensor_groups import ModelTensor
from iobench.base.section import Rate, TimeOrZero
from iobench.patterns.datasets.shards import split
from iobench.patterns.imitation.reads import FILE_PIECE, Fetch, Overlap, Round
from iobench.patterns.model_load.library import LoadContext, WeightsLibrary
from iobench.patterns.model_load.weights import flat
from iobench.patterns.pattern import InFlight
from iobench.patterns.weight_files import WeightsFile

_READERS_ON_S3, _READERS_ON_A_FOLDER = 2, 8
# A file begins with a table of at least this many bytes, and each tensor has a header with its checksums.
_TABLE_BYTES, _HEADER_BYTES = 256 * 1024, 100


def _cuts(edges: list[int], readers: int) -> list[int]:
    """The edges of tensors that are nearest to equal shares."""
    cuts = {0, edges[-1]}
    for reader in range(1, readers):
        even = edges[0] + (edges[-1] - edges[0]) * reader // readers
        after = max(1, bisect_left(edges, even))
        cuts.add(min(edges[after - 1 : after + 1], key=lambda edge: abs(edge - even)))
    return sorted(cuts - {edges[0]})


class Tensorizer(WeightsLibrary):
    release = "Tensorizer 2.12.1"
    reads_safetensors = False
    against_waiting = "Each of Tensorizer's readers is one stream, so raise `num_readers` (`library.num_readers`)."

    name: str = "tensorizer"
    num_readers: InFlight | None = None
    start_time: TimeOrZero = 0.11
    load_rate: Rate = 7.8e9

    def own_files(self, tensors: Sequence[ModelTensor]) -> list[Header]:
        return [Header(_TABLE_BYTES, [flat(tensor.name, _HEADER_BYTES + tensor.size) for tensor in tensors])]

    def rounds(self, files: Sequence[WeightsFile], place: LoadContext) -> list[Round]:
        ((blob, header),) = files
        readers = self.num_readers or (_READERS_ON_A_FOLDER if place.is_folder else _READERS_ON_S3)
        piece = FILE_PIECE if place.is_folder else blob.size
        streams = [
            [Fetch(blob, offset, length, length / self.load_rate) for offset, length in split(start, stop, piece)]
            for start, stop in pairwise(_cuts(header.edges, readers))
        ]
        return [Round(streams, readers, Overlap.AS_BYTES_ARRIVE)]
