"""The base of the libraries that load weights. Each says which files it expects, and with which requests it reads."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import attrgetter
from typing import ClassVar, NamedTuple

from iobench.base.section import Rate, Section, TimeOrZero
from iobench.engine.io.payload import Blob
from iobench.patterns.imitation.reads import Round
from iobench.patterns.imitation.tensors import Tensor

# Hugging Face's models come in files of up to this many bytes.
_LARGEST_SAFETENSORS = 5_000_000_000
# The header's length comes first, and then about this many bytes of JSON for each tensor.
LENGTH_BYTES, _HEADER_BYTES_PER_TENSOR = 8, 90


class WeightsFile(NamedTuple):
    # Where each tensor begins, and then where the file ends.
    edges: list[int]

    @classmethod
    def of(cls, header: int, sizes: Sequence[int]) -> "WeightsFile":
        return cls(list(accumulate(sizes, initial=header)))

    @property
    def header(self) -> int:
        return self.edges[0]

    @property
    def size(self) -> int:
        return self.edges[-1]


class LoadContext(NamedTuple):
    """Where one GPU loads."""

    is_folder: bool
    gpus_on_host: int


class WeightsLibrary(Section):
    """Its fields are the library's own settings with the library's defaults, and its measured CPU time."""

    # The release whose source and requests the imitation follows.
    release: ClassVar[str]
    reads_s3: ClassVar[bool] = True
    # How to have more requests in flight, in the library's own terms.
    against_waiting: ClassVar[str]

    name: str
    start_time: TimeOrZero
    load_rate: Rate

    @abstractmethod
    def files(self, tensors: Sequence[Tensor]) -> list[WeightsFile]: ...

    @abstractmethod
    def rounds(self, files: Sequence[tuple[WeightsFile, Blob]], place: LoadContext) -> list[Round]: ...

    def assumptions(self, place: LoadContext, is_direct: bool) -> list[str]:
        return []


def in_files(tensors: Sequence[Tensor]) -> Iterator[list[Tensor]]:
    own: list[Tensor] = []
    size = 0
    for tensor in tensors:
        if own and size + tensor.size > _LARGEST_SAFETENSORS:
            yield own
            own, size = [], 0
        own.append(tensor)
        size += tensor.size
    yield own


def safetensors_files(tensors: Sequence[Tensor]) -> list[WeightsFile]:
    """Each holds its tensors in the order of their names."""
    return [
        WeightsFile.of(
            LENGTH_BYTES + _HEADER_BYTES_PER_TENSOR * len(own),
            [tensor.size for tensor in sorted(own, key=attrgetter("name"))],
        )
        for own in in_files(tensors)
    ]
