"""On folders: all GPUs reach for one name or lock at the same moment, and exactly one may get it."""

import contextlib
import errno
import fcntl
import os
import struct
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from iobench.base.errors import StorageError
from iobench.engine.gpu import Gpu
from iobench.patterns.consistency.ledger import ConsistencyCheck, book_pass, book_refusal, book_violation

_TAKEN = (errno.EEXIST, errno.EAGAIN, errno.EACCES)
_NOT_OFFERED = (errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOLCK, errno.EPERM, errno.EINVAL)
# A struct flock that asks for all of a file.
_WHOLE_FILE = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
_MOST_NAMED = 4


class _Try(NamedTuple):
    has_won: bool
    refusal: str = ""


def _create(path: str, held: list[int]) -> None:
    held.append(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))


def _mkdir(path: str, held: list[int]) -> None:
    os.mkdir(path)


def _open_to_lock(path: str, held: list[int]) -> int:
    held.append(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666))
    return held[-1]


def _flock(path: str, held: list[int]) -> None:
    fcntl.flock(_open_to_lock(path, held), fcntl.LOCK_EX | fcntl.LOCK_NB)


def _fcntl(path: str, held: list[int]) -> None:
    # A plain F_SETLK is the process's, so two GPUs of one worker would both get it.
    fcntl.fcntl(_open_to_lock(path, held), fcntl.F_OFD_SETLK, _WHOLE_FILE)


_CONTESTS = {
    ConsistencyCheck.CREATE: _create,
    ConsistencyCheck.MKDIR: _mkdir,
    ConsistencyCheck.FLOCK: _flock,
    ConsistencyCheck.FCNTL: _fcntl,
}


def _attempt(reach: Callable[[str, list[int]], None], held: list[int], path: str) -> _Try:
    try:
        reach(path, held)
    except OSError as error:
        if error.errno in _TAKEN:
            return _Try(False)
        if error.errno in _NOT_OFFERED:
            return _Try(False, f"The storage answers: {error.strerror}.")
        raise StorageError(f"{path}: {error.strerror}. Check the storage") from error
    return _Try(True)


def _let_go(held: list[int], path: str) -> None:
    while held:
        os.close(held.pop())


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        (os.rmdir if os.path.isdir(path) else os.unlink)(path)


def _judge(gpu: Gpu, check: ConsistencyCheck, key: str, tries: dict[int, _Try]) -> None:
    winners = sorted(rank for rank, one in tries.items() if one.has_won)
    if refusal := next((one.refusal for one in tries.values() if one.refusal), None):
        book_refusal(gpu, check, refusal)
    elif len(winners) == 1:
        book_pass(gpu, check)
    else:
        named = " and ".join(f"GPU {rank}" for rank in winners[:_MOST_NAMED])
        outcome = f"{named} each got it" if winners else "none got it"
        book_violation(gpu, check, f"{len(tries):,} GPUs reached for {key} at once, and {outcome}.")


async def hold_contests(gpu: Gpu, number: int) -> None:
    storage = gpu.storage_for()
    for check, reach in _CONTESTS.items():
        key, held = f"{check.name.lower()}-{number}", list[int]()
        if check in (ConsistencyCheck.FLOCK, ConsistencyCheck.FCNTL) and gpu.rank == 0:
            # Making the file is another contest.
            await storage.commit(key, b"lock")
        await gpu.barrier()
        tries = await gpu.gather("contest", {gpu.rank: await storage.on_path(key, partial(_attempt, reach, held))})
        if held:
            await storage.on_path(key, partial(_let_go, held))
        if check in (ConsistencyCheck.CREATE, ConsistencyCheck.MKDIR) and tries[gpu.rank].has_won:
            # A host that lost may remember the name as missing, and then could not clean it up.
            await storage.on_path(key, _remove)
        if gpu.rank == 0:
            _judge(gpu, check, key, tries)
