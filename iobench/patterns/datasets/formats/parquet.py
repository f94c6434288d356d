"""Parquet. A row is a sample, and the footer says where each row group's columns lie."""

import re
import struct
from typing import Any

from iobench.base.errors import InputError
from iobench.base.section import nearest
from iobench.base.units import KIB, MIB, format_size
from iobench.engine.io.payload import Blob
from iobench.engine.runtime import for_each
from iobench.patterns.datasets import delta
from iobench.patterns.datasets.formats import Chunk, Footer, Format, Look, Shard, cut_short
from iobench.patterns.datasets.listing import AT_ONCE

_MAGIC, _ENCRYPTED = b"PAR1", b"PARE"
# A file ends with its footer's length and the magic.
_END = struct.Struct("<I4s")
_TAIL = 64 * KIB
# A damaged length must not make iobench hold a whole shard.
_LONGEST_FOOTER = 128 * MIB


class Parquet(Format):
    name = "parquet"
    names = re.compile(r"(?i)\.(parquet|parq|pq)$")
    takes_a_given_count = False

    def begins(self, head: bytes) -> bool:
        return head.startswith((_MAGIC, _ENCRYPTED))

    async def shards(self, look: Look, files: list[Blob]) -> list[Shard]:
        files, found = await delta.live_files(look, files), {}

        async def read(file: Blob) -> None:
            found[file.key] = await _shard(look, file)

        await for_each(files, read, AT_ONCE)
        return [found[file.key] for file in files]


def _unreadable(file: Blob, why: str) -> InputError:
    return InputError(
        f"cannot read the Parquet footer of {file.key}: {why}. Leave the file out of dataset.url, or to read it as "
        "plain bytes, set dataset.format: other and dataset.samples_per_shard"
    )


async def _footer(look: Look, file: Blob) -> bytes:
    tail = await look.read(file, max(0, file.size - _TAIL), _TAIL)
    if tail.endswith(_ENCRYPTED):
        raise _unreadable(file, "it is encrypted")
    if len(tail) < _END.size or not tail.endswith(_MAGIC):
        if await look.read(file, 0, len(_MAGIC)) == _MAGIC:
            raise cut_short(file)
        raise _unreadable(file, "the file neither begins nor ends as Parquet does")
    length = _END.unpack(tail[-_END.size :])[0] + _END.size
    if length >= file.size:
        raise cut_short(file)
    if length > _LONGEST_FOOTER:
        raise _unreadable(file, f"it claims {format_size(length)}, and iobench reads {format_size(_LONGEST_FOOTER)}")
    return tail[-length:] if length <= len(tail) else await look.read(file, file.size - length, length)


async def _shard(look: Look, file: Blob) -> Shard:
    import pyarrow
    import pyarrow.parquet

    footer = await _footer(look, file)
    try:
        metadata = pyarrow.parquet.read_metadata(pyarrow.BufferReader(_MAGIC + footer))
        chunks = _chunks(file.key, metadata, look.columns)
    except (OSError, ValueError, pyarrow.ArrowException) as error:
        why = f"it is damaged, or too new for pyarrow {pyarrow.__version__} ({str(error).strip()!r})"
        raise _unreadable(file, why) from None
    start = file.size - len(footer)
    rows = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    is_inside = all(0 <= chunk.start <= chunk.stop <= start for chunk in chunks)
    if sum(rows) != metadata.num_rows or min(rows, default=0) < 0 or not is_inside:
        raise cut_short(file)
    return Shard(file, metadata.num_rows, footer=Footer(start, chunks))


def _chunks(key: str, metadata: Any, columns: list[str] | None) -> list[Chunk]:
    paths = [metadata.schema.column(at).path for at in range(metadata.num_columns)]
    wanted = set() if columns else set(range(len(paths)))
    for column in columns or ():
        matches = {at for at, path in enumerate(paths) if path == column or path.startswith(f"{column}.")}
        if not matches:
            advice = nearest(column, {path.split(".")[0] for path in paths})
            raise InputError(f"dataset.columns: {key} has no column '{column}'. {advice}")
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
