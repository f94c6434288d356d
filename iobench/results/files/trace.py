"""The trace that `iobench profile` writes and the `replay` pattern reads. It holds numbers only.

The file is a magic line, a line of JSON, the size of each file that was read, a table of streams, a table of
steps, and then each stream's records in turn. Format 1 has no steps.
A stream is what one thread did, in order.
"""

import json
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from iobench.base.errors import InputError
from iobench.base.units import MIB

FORMAT = 2
TRACE_FILE = "trace.bin"
_MAGIC = b"iobench trace\n"
_HEADER_SIZE = 1024
# A trace up to this size travels inside the pattern, so other hosts need no copy of the file.
_LARGEST_CARRIED = 32 * MIB
_RECORDS_AT_ONCE = 1024

# READ:    `item` is a file. OPEN_AND_READ is the first read after the job opened it.
# WRITE:   `item` numbers a new object of `length` bytes, and DELETE removes it.
# LOOK_UP: `item` is a file; MISS looks for one that is not there. LIST lists the folder of file `item`.
# WAIT:    go on once stream `item` has done `offset` records. MARK does nothing but think.
# STEP:    one of the rank's steps ends.
READ, OPEN_AND_READ, WRITE, DELETE, LOOK_UP, MISS, LIST, WAIT, MARK, STEP = range(10)
# Added to the operation in a stream that takes steps: its think time is a step's compute; the rest is a save's.
COMPUTES, SAVES = 128, 64
OPERATION = SAVES - 1

# `think` is the seconds between the end of the stream's previous record and the start of this one.
RECORD = np.dtype([("operation", "u1"), ("think", "<f4"), ("item", "<u4"), ("offset", "<i8"), ("length", "<i8")])
STREAM = np.dtype(
    [(name, "<i8") for name in ("rank", "process", "records", "reads", "read_bytes", "write_bytes", "largest_read")]
)
# What a step computes on every rank, and whether any saved in it.
STEP_TIME = np.dtype([("seconds", "<f4"), ("saves", "?")])
_NO_STEPS = np.zeros(0, STEP_TIME)
Record = tuple[int, float, int, int, int]


def _checksum(file: BinaryIO) -> int:
    file.seek(len(_MAGIC) + _HEADER_SIZE)
    checksum = 0
    while block := file.read(MIB):
        checksum = zlib.crc32(block, checksum)
    return checksum


def write_trace(
    path: Path,
    facts: dict[str, float],
    sizes: NDArray[np.int64],
    streams: NDArray[Any],
    chunks: Iterable[tuple[NDArray[Any], NDArray[Any]]],
    steps: NDArray[Any] = _NO_STEPS,
) -> None:
    """`chunks` gives records in the order they happened, as (the stream of each, the records)."""
    with path.open("w+b") as file:
        file.write(_MAGIC + bytes(_HEADER_SIZE) + sizes.astype("<i8").tobytes() + streams.tobytes() + steps.tobytes())
        places = file.tell() + (np.cumsum(streams["records"]) - streams["records"]) * RECORD.itemsize
        for owners, records in chunks:
            order = np.argsort(owners, kind="stable")
            present, firsts = np.unique(owners[order], return_index=True)
            for stream, own in zip(present, np.split(records[order], firsts[1:]), strict=True):
                file.seek(places[stream])
                places[stream] += file.write(own.tobytes())
        counts = {"files": len(sizes), "streams": len(streams), "steps": len(steps)}
        header = {"format": FORMAT, **counts, "checksum": _checksum(file), **facts}
        file.seek(len(_MAGIC))
        file.write(json.dumps(header).encode().ljust(_HEADER_SIZE - 1) + b"\n")


class Trace:
    """A checked trace. Records are read a few at a time."""

    def __init__(self, path: Path) -> None:
        """Raises ValueError, with the cause and the fix."""
        self.path = path
        try:
            with path.open("rb") as file:
                self._load(file)
        except OSError as error:
            raise ValueError(f"cannot read {path}: {error.strerror}. Keep the trace beside its pattern.yaml") from None

    def _load(self, file: BinaryIO) -> None:
        damaged = ValueError(f"{self.path} is damaged or cut short. Copy it again")
        if file.read(len(_MAGIC)) != _MAGIC:
            raise ValueError(f"{self.path} is not a trace. Give the file that `iobench profile` wrote")
        try:
            header = json.loads(file.read(_HEADER_SIZE))
            is_newer = header["format"] > FORMAT
        except (ValueError, KeyError, TypeError):
            raise damaged from None
        if is_newer:
            raise ValueError(f"{self.path} has format {header['format']}, newer than this iobench. Upgrade iobench")
        try:
            self.ranks: int = max(1, header["ranks"])
            # How long the job took under the profiler, and how long it would take if requests took no time.
            self.seconds = float(header["seconds"])
            self.think_seconds = float(header["think_seconds"])
            self.sizes = np.frombuffer(file.read(8 * header["files"]), "<i8")
            self.streams = np.frombuffer(file.read(STREAM.itemsize * header["streams"]), STREAM)
            self.steps = np.frombuffer(file.read(STEP_TIME.itemsize * header.get("steps", 0)), STEP_TIME)
        except (ValueError, KeyError, TypeError, MemoryError, OverflowError):
            raise damaged from None
        counts, first = self.streams["records"], file.tell()
        self._places = first + (np.cumsum(counts) - counts) * RECORD.itemsize
        size = first + int(counts.sum()) * RECORD.itemsize
        if _checksum(file) != header.get("checksum") or file.tell() != size:
            raise damaged
        self.checksum: int = header["checksum"]
        file.seek(0)
        self._content = file.read() if size <= _LARGEST_CARRIED else None

    def blocks(self, stream: int) -> Iterator[NDArray[Any]]:
        count, place = int(self.streams["records"][stream]), int(self._places[stream])
        # Most streams begin with a long wait, and there may be thousands: they hold one record until then.
        done, wanted = 0, 1
        while done < count:
            wanted = min(wanted, count - done)
            yield np.frombuffer(self._read(place + done * RECORD.itemsize, wanted * RECORD.itemsize), RECORD)
            done, wanted = done + wanted, min(_RECORDS_AT_ONCE, wanted * 4)

    def records(self, stream: int) -> Iterator[Record]:
        for block in self.blocks(stream):
            yield from block.tolist()

    def _read(self, place: int, length: int) -> bytes:
        if self._content is not None:
            return self._content[place : place + length]
        try:
            with self.path.open("rb") as file:
                file.seek(place)
                return file.read(length)
        except OSError as error:
            raise InputError(
                f"cannot read {self.path}: {error.strerror}. A trace this large must be at that path on every host"
            ) from None
