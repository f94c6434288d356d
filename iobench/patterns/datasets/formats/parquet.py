"""Parquet. A row is a sample, and the footer says where each row group's columns lie."""

import re
import struct
from typing import Any

from iobench.base.errors import InputError
from iobench.base.section import nearest
from iobench.base.units import KIB
from iobench.engine.io.payload import Blob
from iobench.engine.runtime import for_each
from iobench.patterns.datasets import delta
from iobench.patterns.datasets.formats import Chunk, Footer, Format, Look, Shard
from iobench.patterns.datasets.listing import AT_ONCE

_MAGIC = b"PAR1"
# A file ends with its footer's length and the magic.
_END = struct.Struct("<I4s")
_TAIL = 64 * KIB


class Parquet(Format):
    name = "parquet"
    names = re.compile(r"(?i)\.(parquet|parq|pq)$")
    takes_a_given_count = False

    def begins(self, head: bytes) -> bool:
        return head.startswith(_MAGIC)

    async def shards(self, look: Look, files: list[Blob]) -> list[Shard]:
        files, found = await delta.live_files(look, files), {}

        async def read(file: Blob) -> None:
            found[file.key] = await _shard(look, file)

        await for_each(files, read, AT_ONCE)
        return [found[file.key] for file in files]


async def _shard(look: Look, file: Blob) -> Shard:
    import pyarrow
    import pyarrow.parquet

    not_parquet = InputError(f"{file.key} is not a whole Parquet file; leave it out with a glob, or fix format")
    tail = await look.read(file, max(0, file.size - _TAIL), _TAIL)
    if len(tail) < _END.size or not tail.endswith(_MAGIC):
        raise not_parquet
    length = _END.unpack(tail[-_END.size :])[0] + _END.size
    if length >= file.size:
        raise not_parquet
    if length > len(tail):
        tail = await look.read(file, file.size - length, length)
    try:
        metadata = pyarrow.parquet.read_metadata(pyarrow.BufferReader(_MAGIC + tail[-length:]))
    except (OSError, pyarrow.ArrowException) as error:
        raise not_parquet from error
    return Shard(file, metadata.num_rows, footer=Footer(file.size - length, _chunks(file.key, metadata, look.columns)))


def _chunks(key: str, metadata: Any, columns: list[str] | None) -> list[Chunk]:
    paths = [metadata.schema.column(at).path for at in range(metadata.num_columns)]
    wanted = set() if columns else set(range(len(paths)))
    for column in columns or ():
        matches = {at for at, path in enumerate(paths) if path == column or path.startswith(f"{column}.")}
        if not matches:
            advice = nearest(column, {path.split(".")[0] for path in paths})
            raise InputError(f"dataset.columns: {key} has no column '{column}'; {advice}")
        wanted |= matches
    chunks: list[Chunk] = []
    first_row = 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        starts = {}
        for chunk in map(group.column, wanted if group.num_rows else ()):
            start = chunk.dictionary_page_offset or chunk.data_page_offset
            starts[start] = start + chunk.total_compressed_size
        for start, stop in sorted(starts.items()):
            if chunks and (chunks[-1].first_row, chunks[-1].stop) == (first_row, start):
                start = chunks.pop().start
            chunks.append(Chunk(first_row, start, stop))
        first_row += group.num_rows
    return chunks
