"""The base of the checkpoint libraries. Each says which files it makes of a GPU's tensors, and with which requests."""

from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Annotated, ClassVar, NamedTuple

from pydantic import AfterValidator

from iobench.base.section import Rate, Section, Size, TimeOrZero
from iobench.base.units import MIB, format_size
from iobench.engine.io.buffers import resident_sizes
from iobench.engine.io.payload import Blob
from iobench.engine.io.storage import Storage
from iobench.patterns.checkpoint.files.archive import TAIL, Archive
from iobench.patterns.checkpoint.files.flat_buffers import Flat
from iobench.patterns.datasets.shards import split
from iobench.patterns.imitation.reads import FILE_PIECE, LARGEST_REQUEST, Fetch, LookUp, Round, bounded
from iobench.patterns.imitation.s3fs_file import Block, ReadAhead, parts_of
from iobench.patterns.imitation.tensors import Tensor

# Keys as `--set` takes them, from the checkpoint's own keys on.
Change = dict[str, int | str]
_SMALLEST_PART = 5 * MIB


def _check_part_size(size: int) -> int:
    if size < _SMALLEST_PART:
        raise ValueError(f"S3 takes no part below {format_size(_SMALLEST_PART)}. Raise it")
    return size


PartSize = Annotated[Size, AfterValidator(_check_part_size)]


class SavedFile:
    def __init__(self, archives: list[Archive]) -> None:
        self.archives, self.size = archives, archives[-1].stop

    @cached_property
    def data_ends(self) -> list[int]:
        return [offset + tensor.size for archive in self.archives for tensor, offset in archive.stored]

    def tensors_in(self, offset: int, length: int) -> int:
        return bisect_left(self.data_ends, offset + length + 1) - bisect_left(self.data_ends, offset + 1)


class Work(NamedTuple):
    """A library's CPU time."""

    per_tensor: float
    rate: float

    def seconds(self, tensors: int, size: int) -> float:
        return tensors * self.per_tensor + size / self.rate


class Rates(NamedTuple):
    """The bytes that a library's own work gets through in a second."""

    save: float
    restore: float


class Planned(NamedTuple):
    """What a library's planning grows with, over all GPUs."""

    # Of tensors, as they are saved.
    pieces: int
    # Of replicated tensors, counted on every GPU that has one.
    copies: int


class Upload(NamedTuple):
    """How one file goes to S3."""

    parts: list[Block]
    at_once: int = 1
    is_multipart: bool = True
    # Of its parts on a store that wants them equal, where they would not be.
    fixed_size: int = LARGEST_REQUEST

    @property
    def has_equal_parts(self) -> bool:
        """As R2 wants them: only the last may differ, and be shorter."""
        *others, last = (length for _, length in self.parts)
        return len(set(others)) <= 1 and last <= min(others, default=last)

    @property
    def memory(self) -> int:
        return resident_sizes((length for _, length in self.parts), self.at_once)


class CheckpointLibrary(Section):
    """Its fields are the library's own settings with the library's defaults, and its measured CPU time."""

    # The release whose source and requests the imitation follows.
    release: ClassVar[str]
    saves_to_folders: ClassVar[bool] = True
    saves_to_s3: ClassVar[bool] = True
    # False if it closes a file in a folder without waiting for the disk.
    calls_fsync: ClassVar[bool] = True
    # False if a blocking save waits for each tensor's copy from the GPU, with no write under way.
    hides_gpu_copy: ClassVar[bool] = True
    # True if one GPU can save the state of all.
    may_gather: ClassVar[bool] = False
    # The look-ups and the listings that `look_before_saving` makes on S3.
    looks_before_saving: ClassVar[tuple[int, int]] = (0, 0)
    # These, and the defaults of the keys for CPU time, are what `benchmarks/library_costs.py` measured.
    on_s3: ClassVar[Rates]
    on_a_folder: ClassVar[Rates]

    name: str
    save_tensor_time: TimeOrZero
    save_rate: Rate | None = None
    restore_tensor_time: TimeOrZero
    restore_rate: Rate | None = None
    staging_tensor_time: TimeOrZero
    host_copy_rate: Rate

    @property
    def spreads_replicas(self) -> bool:
        """True if the replicas share the writing of the state that they all have."""
        return False

    @property
    def spreads_restores(self) -> bool:
        """True if they share the reading of it."""
        return False

    @property
    def flat_optimizer(self) -> Flat | None:
        """None if each GPU has a slice of every tensor of a sharded optimizer."""
        return None

    @abstractmethod
    def files(self, tensors: Sequence[Tensor]) -> list[SavedFile]:
        """They are written at the same time."""

    @abstractmethod
    def upload(self, file: SavedFile) -> Upload: ...

    @abstractmethod
    def download(self, blob: Blob, wanted: list[Archive], work: Work) -> list[Round]:
        """From S3. `wanted` is in the order of the file."""

    @abstractmethod
    def remedies(self, is_folder: bool) -> list[Change]:
        """What might make a save quicker, the most promising first."""

    def rates(self, is_folder: bool) -> Rates:
        usual = self.on_a_folder if is_folder else self.on_s3
        return Rates(self.save_rate or usual.save, self.restore_rate or usual.restore)

    def read_from_folder(self, blob: Blob, wanted: list[Archive], work: Work) -> list[Round]:
        return [Round([[fetch for archive in wanted for fetch in _through_the_kernel(blob, archive, work)]])]

    def index_size(self, names: int, pieces: int) -> int:
        """Of the file that says where each piece is. 0 if there is none."""
        return 0

    def planning_times(self, planned: Planned) -> tuple[float, float]:
        """The seconds in which a save, and a restore, work out where so many pieces are."""
        return 0.0, 0.0

    def planning_that_blocks(self, planned: Planned) -> float:
        """The seconds of it for which a save in the background stops training."""
        return 0.0

    async def look_before_saving(self, storage: Storage, index: Blob, is_folder: bool) -> None:
        """Every GPU does this."""

    async def write_index(self, storage: Storage, index: Blob, is_folder: bool) -> None:
        """One GPU does this, just before it writes the commit marker."""

    def index_reads(self, index: Blob, is_folder: bool) -> list[Round]:
        return []

    def assumptions(self) -> list[str]:
        return []

    @abstractmethod
    def against_amplification(self) -> str: ...


def _through_the_kernel(blob: Blob, archive: Archive, work: Work) -> Iterator[Fetch]:
    """The first block and the last, and then all between."""
    head, tail = archive.start + TAIL, archive.stop - TAIL
    blocks: Iterable[Block] = [(archive.start, archive.stop - archive.start)]
    if head < tail:
        blocks = [(archive.start, TAIL), (tail, TAIL), *split(head, tail, FILE_PIECE)]
    seconds_a_byte = work.seconds(len(archive.stored), archive.stop - archive.start) / (archive.stop - archive.start)
    for offset, length in blocks:
        yield Fetch(blob, offset, length, seconds_a_byte * length)


def upload_through_s3fs(file: SavedFile, block_size: int) -> Upload:
    parts = [piece for part in parts_of(file.data_ends, file.size, block_size) for piece in bounded(*part)]
    is_multipart = file.size >= block_size or len(parts) > 1
    return Upload(parts, is_multipart=is_multipart, fixed_size=min(block_size, LARGEST_REQUEST))


def download_through_s3fs(blob: Blob, wanted: list[Archive], work: Work, block_size: int) -> list[Round]:
    cache = ReadAhead(blob.size, block_size)
    found: list[Fetch] = []

    def read(blocks: Iterable[Block]) -> None:
        for offset, length in blocks:
            if missing := cache.miss(offset, offset + length):
                found.append(Fetch(blob, *missing))

    for archive in wanted:
        read(archive.opening_reads())
        for stored in archive.stored:
            read(archive.reads_of(stored))
            found[-1] = found[-1]._replace(cpu=found[-1].cpu + work.seconds(1, stored.tensor.size))
    return [Round([[LookUp(blob), *found]])]
