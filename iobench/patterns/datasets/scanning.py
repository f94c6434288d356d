"""Looks inside existing Parquet and tar files to learn how many samples they hold, and where."""

import struct
import tarfile
from typing import Any, NamedTuple

from iobench.base.errors import InputError
from iobench.base.section import nearest
from iobench.base.units import GIB, KIB, MIB, ceil_div
from iobench.engine.connection import Connection
from iobench.engine.payload import Blob
from iobench.engine.runtime import for_each

_AT_ONCE = 16
_TAIL = 64 * KIB
# Up to this size every tar header is read. Beyond it, that would take as long as an epoch.
_EXACT_TAR_BYTES = GIB
_SAMPLED_TARS, _SAMPLED_MEMBERS = 8, 2000


class Footer(NamedTuple):
    start: int
    rows: int
    # First row, start and end of each stretch of wanted columns.
    chunks: list[tuple[int, int, int]]


async def read_footers(connection: Connection, files: list[Blob], columns: list[str] | None) -> dict[str, Footer]:
    import pyarrow
    import pyarrow.parquet

    footers = {}

    async def read_one(file: Blob) -> None:
        not_parquet = InputError(f"{file.key} is not a whole Parquet file; leave it out with a glob, or fix format")
        tail = await connection.get_range(file.key, file.size, max(0, file.size - _TAIL), min(_TAIL, file.size))
        length = struct.unpack("<I", tail[-8:-4])[0] + 8 if len(tail) >= 12 else 0
        if tail[-4:] != b"PAR1" or not 0 < length < file.size:
            raise not_parquet
        if length > len(tail):
            tail = await connection.get_range(file.key, file.size, file.size - length, length)
        try:
            metadata = pyarrow.parquet.read_metadata(pyarrow.BufferReader(b"PAR1" + tail[-length:]))
        except (OSError, pyarrow.ArrowException) as error:
            raise not_parquet from error
        footers[file.key] = Footer(file.size - length, metadata.num_rows, _chunks(file.key, metadata, columns))

    await for_each(files, read_one, _AT_ONCE)
    return footers


def _chunks(key: str, metadata: Any, columns: list[str] | None) -> list[tuple[int, int, int]]:
    paths = [metadata.schema.column(at).path for at in range(metadata.num_columns)]
    wanted = set() if columns else set(range(len(paths)))
    for column in columns or ():
        matches = {at for at, path in enumerate(paths) if path == column or path.startswith(f"{column}.")}
        if not matches:
            advice = nearest(column, {path.split(".")[0] for path in paths})
            raise InputError(f"dataset.columns: {key} has no column '{column}'; {advice}")
        wanted |= matches
    chunks: list[tuple[int, int, int]] = []
    first_row = 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        starts = {}
        for chunk in map(group.column, wanted if group.num_rows else ()):
            start = chunk.dictionary_page_offset or chunk.data_page_offset
            starts[start] = start + chunk.total_compressed_size
        for start, stop in sorted(starts.items()):
            if chunks and chunks[-1][::2] == (first_row, start):
                start = chunks.pop()[1]
            chunks.append((first_row, start, stop))
        first_row += group.num_rows
    return chunks


async def count_tar_samples(connection: Connection, files: list[Blob]) -> tuple[list[int], bool]:
    """Samples in each shard, and whether that is an estimate."""
    estimate = sum(file.size for file in files) > _EXACT_TAR_BYTES
    scanned: dict[str, tuple[int, int]] = {}

    async def scan(file: Blob) -> None:
        scanned[file.key] = await _scan_tar(connection, file, _SAMPLED_MEMBERS if estimate else file.size)

    await for_each(files[:: ceil_div(len(files), _SAMPLED_TARS)] if estimate else files, scan, _AT_ONCE)
    if not estimate:
        return [scanned[file.key][0] for file in files], False
    samples, size = map(sum, zip(*scanned.values(), strict=True))
    return [max(1, round(file.size * samples / max(1, size))) for file in files], True


async def _scan_tar(connection: Connection, file: Blob, most_members: int) -> tuple[int, int]:
    """Samples seen, and the bytes they take. WebDataset's sample is a run of members with one stem."""
    offset = window_start = samples = 0
    window, previous_stem, long_name = b"", None, None

    async def bytes_at(start: int, length: int) -> bytes:
        nonlocal window, window_start
        if start + length > window_start + len(window):
            wanted = min(max(MIB, length), file.size - start)
            window, window_start = await connection.get_range(file.key, file.size, start, wanted), start
        return window[start - window_start :][:length]

    for _ in range(most_members):
        if offset + tarfile.BLOCKSIZE > file.size or not any(block := await bytes_at(offset, tarfile.BLOCKSIZE)):
            break
        try:
            member = tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
        except tarfile.HeaderError as error:
            raise InputError(
                f"{file.key} is not a plain tar file; for compressed shards, give dataset.samples_per_shard"
            ) from error
        offset += tarfile.BLOCKSIZE
        if member.type in (tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE) and offset < file.size:
            text = (await bytes_at(offset, min(member.size, _TAIL))).decode(errors="replace")
            pax_path = text.partition(" path=")[2].partition("\n")[0]
            long_name = pax_path if member.type == tarfile.XHDTYPE else text.rstrip("\0")
        elif member.isreg():
            folder, _, name = (long_name or member.name).rpartition("/")
            stem = (folder, name.partition(".")[0])
            if stem != previous_stem:
                samples += 1
            previous_stem = stem
            long_name = None
        offset += member.size + -member.size % tarfile.BLOCKSIZE
    return samples, offset
