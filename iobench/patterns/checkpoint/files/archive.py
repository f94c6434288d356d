"""The zip archive that `torch.save` writes, and the reads with which `torch.load` goes through it."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from iobench.analysis.models.spec import Held
from iobench.patterns.imitation.s3fs_file import Block
from iobench.patterns.imitation.tensors import Tensor

# All in bytes, as PyTorch 2.13 writes them. The pickle comes first, and then three small records.
_PICKLE_OF_A_BARE_TENSOR, _PICKLE_PER_TENSOR = 160, 110
_BEFORE_THE_DATA, _TO_THE_FIRST_RECORD = 544, 80
# A tensor's data begins on a multiple of this, after its own header.
_ALIGNMENT, _HEADER = 64, 30
# After the data: two small records, the directory, and the directory's address.
_LAST_RECORDS, _DIRECTORY, _DIRECTORY_PER_TENSOR, _ADDRESS = 312, 401, 62, 98
_BACK_TO_THE_LAST_RECORDS = (166, 296)
# A reader looks for the address in this many of the last bytes.
TAIL = 4096
_MAGIC = 4


class Stored(NamedTuple):
    """A tensor, and the offset of its data."""

    tensor: Tensor
    offset: int


class Archive:
    """One archive, `start` bytes into a file."""

    def __init__(self, tensors: Sequence[Tensor], start: int = 0, position: int | None = None) -> None:
        """One with a `position` holds only that tensor of a state, and not a dictionary of them."""
        self.start, self.position = start, position or 0
        is_bare = position is not None
        self._pickle = _PICKLE_OF_A_BARE_TENSOR if is_bare else _PICKLE_PER_TENSOR * len(tensors)
        strides = (tensor.size - tensor.size % _ALIGNMENT + _ALIGNMENT for tensor in tensors)
        *offsets, end = accumulate(strides, initial=start + self._pickle + _BEFORE_THE_DATA)
        self.stored = list(map(Stored, tensors, offsets))
        self._directory = end - _ALIGNMENT + _LAST_RECORDS
        self.stop = self._directory + _DIRECTORY + _DIRECTORY_PER_TENSOR * len(tensors) + _ADDRESS

    @property
    def held(self) -> Held:
        return self.stored[0].tensor.held

    def opening_reads(self) -> Iterator[Block]:
        """They jump to the end, and then go backwards, which defeats a cache that reads ahead."""
        yield self.start, _MAGIC
        tail = max(self.start, self.stop - TAIL)
        yield tail, self.stop - tail
        yield self._directory, self.stop - _ADDRESS - self._directory
        for back in _BACK_TO_THE_LAST_RECORDS:
            yield self._directory - back, _HEADER
        yield self.start + self._pickle + _TO_THE_FIRST_RECORD, _HEADER
        yield self.start, _HEADER

    @staticmethod
    def reads_of(stored: Stored) -> tuple[Block, Block]:
        return (stored.offset - _ALIGNMENT, _HEADER), (stored.offset, stored.tensor.size)
