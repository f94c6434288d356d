"""Turns the system's errors on a folder into a cause and a fix."""

import contextlib
import errno
from collections.abc import Iterator

from iobench.base.errors import NotFoundError, StorageError, TransientError
from iobench.base.open_files import OUT_OF_FILES, too_many

_FIXES = {
    errno.ENOSPC: "the storage is full; free some space, or make the pattern smaller",
    errno.EDQUOT: "the quota is used up; raise it, or make the pattern smaller",
    errno.EFBIG: "the file is too large for this storage or for `ulimit -f`; make the objects smaller",
    errno.EROFS: "the file system is read-only; choose a folder that can be written",
    errno.EACCES: "permission denied; choose a folder that this user may read and write",
    errno.EPERM: "not permitted; choose a folder that this user may read and write",
    errno.ENOTDIR: "a part of the path is a file; give a folder",
    errno.ENOTCONN: "the mount is disconnected; mount it again",
}


def storage_error(error: OSError, path: str) -> StorageError:
    if error.errno == errno.ENOENT:
        return NotFoundError(f"{path} does not exist; check the path, and that nothing else removes files there")
    if error.errno == errno.ESTALE:
        return TransientError(f"{path}: stale file handle; check the file server", "stale handle")
    if error.errno in OUT_OF_FILES:
        return StorageError(f"{path}: {too_many()}")
    return StorageError(f"{path}: {_FIXES.get(error.errno or 0, f'{error.strerror}; check the storage')}")


@contextlib.contextmanager
def explained(path: str, final: bool = False) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        failure = storage_error(error, path)
        raise (StorageError(str(failure)) if final else failure) from error
