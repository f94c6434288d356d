"""safetensors maps a file, and the model's tensors are copied from it one after another."""

from collections.abc import Sequence

from iobench.base.section import Rate, TimeOrZero
from iobench.base.units import MIB
from iobench.engine.io.payload import Blob
from iobench.patterns.datasets.shards import split
from iobench.patterns.imitation.reads import Fetch, Overlap, Round
from iobench.patterns.imitation.tensors import Tensor
from iobench.patterns.model_load.library import LoadContext, WeightsFile, WeightsLibrary, safetensors_files

# The kernel's read-ahead decides what the storage is asked for, as it does for the faults of a mapping.
_PIECE = 4 * MIB


class Safetensors(WeightsLibrary):
    release = "safetensors 0.8.0"
    reads_s3 = False
    against_waiting = "safetensors reads one stream. Raise the mount's read-ahead, or choose `library: runai-streamer`."

    name: str = "safetensors"
    start_time: TimeOrZero = 0.0
    load_rate: Rate = 4.8e9

    def files(self, tensors: Sequence[Tensor]) -> list[WeightsFile]:
        return safetensors_files(tensors)

    def rounds(self, files: Sequence[tuple[WeightsFile, Blob]], place: LoadContext) -> list[Round]:
        pieces = ((blob, *piece) for _, blob in files for piece in split(0, blob.size, _PIECE))
        stream = [Fetch(blob, offset, length, length / self.load_rate) for blob, offset, length in pieces]
        return [Round([stream], 1, Overlap.WITH_LATER_REQUESTS)]

    def assumptions(self, place: LoadContext, is_direct: bool) -> list[str]:
        notes = ["Reads in the order of the file stand for the page faults of its mapping."]
        return [*notes, "A mapping cannot use O_DIRECT, as this target does."] if is_direct else notes
