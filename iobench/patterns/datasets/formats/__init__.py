"""The formats of existing datasets. Each is a file in this folder, with one subclass of `Format`."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import ClassVar, NamedTuple

from iobench.base.errors import InputError
from iobench.base.registry import subclasses_in
from iobench.engine.io.connection import Connection
from iobench.engine.io.payload import Blob
from iobench.patterns.datasets.compression import plain_name
from iobench.patterns.datasets.left_out import LeftOut

GIVE_A_COUNT = "give dataset.samples_per_shard, or the bytes of a sample as dataset.sample_size"


class Chunk(NamedTuple):
    """A stretch of wanted columns in one row group."""

    first_row: int
    start: int
    stop: int


class Footer(NamedTuple):
    start: int
    chunks: list[Chunk]

    def group_sizes(self) -> Iterable[int]:
        sizes: Counter[int] = Counter()
        for chunk in self.chunks:
            sizes[chunk.first_row] += chunk.stop - chunk.start
        return sizes.values()


class Shard(NamedTuple):
    file: Blob
    samples: int
    # Files that are read whole with it, such as an image's caption.
    companions: Sequence[Blob] = ()
    footer: Footer | None = None


@dataclass
class Look:
    """One look at a dataset: what a format may use, and what it has to say."""

    connection: Connection
    left_out: LeftOut
    columns: list[str] | None = None
    # The folders that have a Delta log.
    delta_tables: set[str] = field(default_factory=set)
    # Files beside the data that may describe it.
    beside: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    is_estimate: bool = False
    # The mean bytes of a document, where an index of token files says so.
    document_size: int | None = None

    async def read(self, file: Blob, offset: int, length: int) -> bytes:
        return await self.connection.get_range(file.key, file.size, offset, min(length, file.size - offset))

    async def find(self, key: str) -> Blob | None:
        size = await self.connection.call(lambda: self.connection.target.size(key))
        return Blob(key, size) if size else None


class CannotCount(InputError):
    """The user's own count would do instead."""


def cannot_count(file: Blob, why: str) -> InputError:
    return CannotCount(f"cannot count the samples of {file.key}: {why}. To go on, {GIVE_A_COUNT}")


def cut_short(file: Blob) -> InputError:
    return InputError(f"{file.key} is cut short or damaged. Fetch it again, or leave it out of dataset.url")


class Format(ABC):
    name: ClassVar[str]
    # Matches the end of a shard's name.
    names: ClassVar[re.Pattern[str] | None] = None
    # False where the user's own count cannot stand in for `shards`.
    takes_a_given_count: ClassVar[bool] = True
    # True if a shard may be compressed as a whole.
    is_read_unpacked: ClassVar[bool] = False

    async def claims(self, look: Look, files: list[Blob]) -> list[Blob]:
        """Those of the files that are its shards, going by their names."""
        return [file for file in files if self.names and self.names.search(file.key)]

    def begins(self, head: bytes) -> bool:
        """Whether a file whose name tells nothing is a shard, going by its first bytes."""
        return False

    def unpacked_name(self, key: str) -> str:
        return plain_name(key)

    async def check(self, look: Look, files: list[Blob]) -> None:  # noqa: B027
        """Raise InputError for a file that is cheaply seen to be broken."""

    @abstractmethod
    async def shards(self, look: Look, files: list[Blob]) -> list[Shard]:
        """The files with their samples counted. Any that are dropped go into `look.left_out`."""

    def as_given(self, look: Look, files: list[Blob], per_shard: int | None, sample_size: int | None) -> list[Shard]:
        """The files with the user's own count."""
        if per_shard:
            return [Shard(file, min(per_shard, file.size)) for file in files]
        return [Shard(file, max(1, round(file.size / (sample_size or 1)))) for file in files]


@cache
def formats() -> dict[str, Format]:
    return {kind.name: kind() for kind in subclasses_in(__name__, Format)}
