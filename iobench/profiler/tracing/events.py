"""What the job did, as rows of numbers in a nameless file. Paths are kept only as hashes."""

import errno
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobench.base.units import MIB

# Requests to the storage, in the order of OPERATIONS.
READ, WRITE, OPEN, STAT, MISS, LIST, DELETE, COMMIT = range(8)
OPERATIONS = ("read", "write", "open", "stat", "miss", "list", "delete", "commit")
# STORED sums up the writes to a file, once it is closed or synced. RENAME has the new name in `offset`.
STORED, RENAME = 8, 9
# SEND and RECEIVE have a pipe in `file`. SPAWN and REAP have a thread in `offset`.
# WAITED is a stepping thread's wait on a lock, and WAKES comes from the thread that ends such a wait.
# Its `offset` is the thread that had woken that one meanwhile, or else the same.
SEND, RECEIVE, SPAWN, REAP, EXIT, STEP, WAITED, WAKES = range(10, 18)
# A thread enters PyTorch's DataLoader, or a save, and comes back from it. A loader has its dataset in `offset`.
ENTERS_LOADER, LEAVES_LOADER, ENTERS_SAVE, LEAVES_SAVE = range(18, 22)
# The GPU's time and the host's differ by `offset` microseconds over an interval, whose middle was `seconds` ago.
GPU_SHIFT = 22
# TAKES: a stepping thread took something from another, in a way whose waits would be seen.
OPTIMIZER_STEP, TAKES = 23, 24

# The flags of a request.
FIRST_AFTER_OPEN, SEQUENTIAL, ON_S3 = 1, 2, 4
# That of an open: the file is only written, so the call belongs to a save.
FOR_WRITING = 2
# Those of a stretch in a loader: it asks for a batch, and does not start an epoch; it returned; it raised an error.
FOR_A_BATCH, RETURNED, FAILED = 1, 2, 4
# That of WAITED: the thread waited for another to end.
FOR_AN_END = 1
# Those of GPU_SHIFT: where the thread spent the interval, and which way the times differ.
IN_LOADER, IN_SAVE, GPU_WAS_QUICKER = 1, 2, 4

EVENT = np.dtype(
    [
        ("kind", "u1"),
        ("flags", "u1"),
        # Numbered as they appear, because the kernel uses its ids again. A process is its first thread.
        ("thread", "<i4"),
        ("process", "<i4"),
        ("start", "<f8"),
        ("seconds", "<f8"),
        ("file", "<i8"),
        ("folder", "<i8"),
        ("offset", "<i8"),
        ("length", "<i8"),
        # How often the tracer stopped the thread since its previous event.
        ("stops", "<i8"),
        # Seconds of an S3 request that the job's client spent computing. They are think time.
        ("computing", "<f4"),
    ]
)
Event = tuple[int, int, int, int, float, float, int, int, int, int, int, float]
_ROWS_AT_ONCE = 32_768
# The job may write to the same disk, and must not find it full because of the profiler.
_SPACE_LEFT_FOR_THE_JOB = 256 * MIB


class Spool:
    """Rows of one type, written once and then read in chunks."""

    def __init__(self, folder: Path, row: np.dtype[Any]) -> None:
        self._folder, self._row = folder, row
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._rows: list[tuple[Any, ...]] = []
        self._saved = 0

    def add(self, row: tuple[Any, ...]) -> None:
        self._rows.append(row)
        if len(self._rows) >= _ROWS_AT_ONCE:
            self._save()

    def _save(self) -> None:
        rows, self._rows = np.array(self._rows, self._row), []
        has_room = shutil.disk_usage(self._folder).free >= _SPACE_LEFT_FOR_THE_JOB
        if not has_room or self._file.write(rows.tobytes()) != rows.nbytes:
            raise OSError(errno.ENOSPC, "the result folder's disk is nearly full")
        self._saved += 1

    def chunks(self) -> Iterator[NDArray[Any]]:
        self._file.seek(0)
        for _ in range(self._saved):
            yield np.fromfile(self._file, self._row, _ROWS_AT_ONCE)
        if self._rows:
            yield np.array(self._rows, self._row)

    def close(self) -> None:
        self._file.close()
