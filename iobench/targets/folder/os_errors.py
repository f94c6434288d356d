"""Turns the system's errors on a folder into a cause and a fix."""

import contextlib
import errno
from collections.abc import Iterator

from iobench.base.errors import NotFoundError, StorageError, TransientError
from iobench.base.open_files import OUT_OF_FILES, too_many

_FIXES = {
    errno.ENOSPC: "the storage is full. Free some space, or make the pattern smaller",
    errno.EDQUOT: "the quota is used up. Raise it, or make the pattern smaller",
    errno.EFBIG: "the file is too large for this storage or for `ulimit -f`. Make the objects smaller",
    errno.EROFS: "the file system is read-only. Choose a folder that can be written",
    errno.EACCES: "permission denied. Choose a folder that this user may read and write",
    errno.EPERM: "not permitted. Choose a folder that this user may read and write",
    errno.ENOTDIR: "a part of the path is a file. Give a folder",
    errno.ENOTCONN: "the mount is disconnected. Mount it again",
}


def storage_error(error: OSError, path: str) -> StorageError:
    if error.errno == errno.ENOENT:
        return NotFoundError(f"{path} does not exist. Check the path, and that nothing else removes files there")
    if error.errno == errno.ESTALE:
        return TransientError(f"{path}: stale file handle. Check the file server", "stale handle")
    if error.errno in OUT_OF_FILES:
        return StorageError(f"{path}: {too_many()}")
    return StorageError(f"{path}: {_FIXES.get(error.errno or 0, f'{error.strerror}. Check the storage')}")


@contextlib.contextmanager
def explained(path: str, final: bool = False) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        failure = storage_error(error, path)
        raise (StorageError(str(failure)) if final else failure) from error
