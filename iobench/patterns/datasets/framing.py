"""The bytes that tar and Parquet put around samples.

Every header has a fixed length, so any rank can work out any range of a shard without reading it. That is
why Parquet's few structures are encoded here, with padded integers, instead of by pyarrow.
"""

import struct
import tarfile
from collections.abc import Sequence

from iobench.base.units import ceil_div


class Framing:
    """Raw shards: samples end to end."""

    extension = "bin"
    # Sample sizes differ from their mean by multiples of this.
    granule = 1
    # Samples that can only be read together.
    group = 1

    def overhead_before(self, sample: int) -> int:
        """Bytes other than samples before this one's own header."""
        return 0

    def header_length(self, sample: int) -> int:
        return 0

    def header(self, sample: int, number: int, size: int, group_samples: int, group_bytes: int) -> bytes:
        return b""

    def trailer_length(self, samples: int) -> int:
        return 0

    def trailer(self, samples: int, group_starts: Sequence[int]) -> bytes:
        """`group_starts` has the offset of each group, then the end of the last."""
        return bytes(self.trailer_length(samples))


class Tar(Framing):
    extension = "tar"
    granule = tarfile.BLOCKSIZE

    def __init__(self, sample_size: int) -> None:
        self._overhead = tarfile.BLOCKSIZE + -sample_size % tarfile.BLOCKSIZE

    def overhead_before(self, sample: int) -> int:
        return sample * self._overhead

    def header_length(self, sample: int) -> int:
        return tarfile.BLOCKSIZE

    def header(self, sample: int, number: int, size: int, group_samples: int, group_bytes: int) -> bytes:
        member = tarfile.TarInfo(f"{number:013d}.bin")
        member.size = size
        return member.tobuf(tarfile.USTAR_FORMAT)

    def trailer_length(self, samples: int) -> int:
        return 2 * tarfile.BLOCKSIZE


# Thrift's compact protocol: a field starts with (its id minus the last one's) << 4 | its type.
_I32, _I64, _TEXT, _LIST, _STRUCT = 5, 6, 8, 9, 12
_Field = tuple[int, int, bytes]
_MAGIC = b"PAR1"
# Each sample begins with its length.
_LENGTH_BYTES = 4
_COLUMN = b"\x06sample"
_BYTE_ARRAY, _PLAIN, _RLE, _REQUIRED, _UNCOMPRESSED, _DATA_PAGE = 6, 0, 3, 0, 0, 0


def _varint(value: int, width: int) -> bytes:
    return bytes(((value >> (7 * place)) & 0x7F) | (0x80 if place < width - 1 else 0) for place in range(width))


def _i32(field: int, value: int) -> _Field:
    return field, _I32, _varint(value * 2, 5)


def _i64(field: int, value: int) -> _Field:
    return field, _I64, _varint(value * 2, 9)


def _list(field: int, kind: int, items: Sequence[bytes]) -> _Field:
    return field, _LIST, bytes([0xF0 | kind]) + _varint(len(items), 5) + b"".join(items)


def _struct(*fields: _Field) -> bytes:
    encoded, last = b"", 0
    for field, kind, value in fields:
        encoded, last = encoded + bytes([((field - last) << 4) | kind]) + value, field
    return encoded + b"\0"


def _page_header(samples: int, length: int) -> bytes:
    values = _struct(_i32(1, samples), _i32(2, _PLAIN), _i32(3, _RLE), _i32(4, _RLE))
    return _struct(_i32(1, _DATA_PAGE), _i32(2, length), _i32(3, length), (5, _STRUCT, values))


def _row_group(samples: int, start: int, length: int) -> bytes:
    column = _struct(
        _i32(1, _BYTE_ARRAY),
        _list(2, _I32, [bytes([_PLAIN])]),
        _list(3, _TEXT, [_COLUMN]),
        _i32(4, _UNCOMPRESSED),
        _i64(5, samples),
        _i64(6, length),
        _i64(7, length),
        _i64(9, start),
    )
    chunk = _struct(_i64(2, start), (3, _STRUCT, column))
    return _struct(_list(1, _STRUCT, [chunk]), _i64(2, length), _i64(3, samples))


def _footer(samples: int, row_groups: Sequence[bytes]) -> bytes:
    root = _struct((4, _TEXT, b"\x06schema"), _i32(5, 1))
    column = _struct(_i32(1, _BYTE_ARRAY), _i32(3, _REQUIRED), (4, _TEXT, _COLUMN))
    footer = _struct(_i32(1, 1), _list(2, _STRUCT, [root, column]), _i64(3, samples), _list(4, _STRUCT, row_groups))
    return footer + struct.pack("<I", len(footer)) + _MAGIC


class Parquet(Framing):
    """One binary column, plain and uncompressed, with one page in each row group."""

    extension = "parquet"
    _ROW_GROUP_BYTES = 8 * 2**20
    _PAGE_HEADER = len(_page_header(0, 0))
    _EMPTY_FOOTER, _PER_GROUP = len(_footer(0, [])), len(_row_group(0, 0, 0))

    def __init__(self, sample_size: int) -> None:
        self.group = max(1, self._ROW_GROUP_BYTES // sample_size)

    def overhead_before(self, sample: int) -> int:
        magic = len(_MAGIC) if sample else 0
        return magic + _LENGTH_BYTES * sample + ceil_div(sample, self.group) * self._PAGE_HEADER

    def header_length(self, sample: int) -> int:
        magic = 0 if sample else len(_MAGIC)
        page = 0 if sample % self.group else self._PAGE_HEADER
        return magic + page + _LENGTH_BYTES

    def header(self, sample: int, number: int, size: int, group_samples: int, group_bytes: int) -> bytes:
        page = b"" if sample % self.group else _page_header(group_samples, group_bytes + _LENGTH_BYTES * group_samples)
        magic = b"" if sample else _MAGIC
        return magic + page + struct.pack("<I", size)

    def trailer_length(self, samples: int) -> int:
        return self._EMPTY_FOOTER + ceil_div(samples, self.group) * self._PER_GROUP

    def trailer(self, samples: int, group_starts: Sequence[int]) -> bytes:
        starts = [len(_MAGIC), *group_starts[1:]]
        groups = [
            _row_group(min(self.group, samples - index * self.group), start, starts[index + 1] - start)
            for index, start in enumerate(starts[:-1])
        ]
        return _footer(samples, groups)
