"""How a folder gets a new file: under another name that is then changed, or, on a mount without rename, in place."""

import contextlib
import errno
import fcntl
import os
from collections.abc import Callable

from iobench.base.units import GIB
from iobench.engine.io.buffers import ALIGNMENT
from iobench.engine.io.target import Upload

UNFINISHED = ".unfinished"
# What mounts of object stores answer to a rename.
NO_RENAME = (errno.ENOSYS, errno.EOPNOTSUPP, errno.EPERM, errno.EXDEV)
_WRITE = os.O_WRONLY | os.O_NOFOLLOW
_CREATE = _WRITE | os.O_CREAT | os.O_TRUNC
# Takes a key, flags, and whether O_DIRECT may be used.
OpenFile = Callable[[str, int, bool], int]


class RenamingWrites:
    """Its methods raise OSError."""

    def __init__(self, root: str, open_file: OpenFile, is_direct: bool) -> None:
        self._root, self._open_file, self._is_direct = root, open_file, is_direct
        # By key, writer and use of O_DIRECT.
        self._open: dict[tuple[str, int, bool], int] = {}
        self._folders: set[str] = set()

    def path(self, key: str) -> str:
        return f"{self._root}/{key}"

    def begin(self, key: str) -> None:
        self._make_parents(key)
        os.close(self._open_file(key + UNFINISHED, _CREATE, False))

    def begin_alone(self, upload: Upload) -> None:
        """Where this writer is the only one, which saves an open."""
        self._make_parents(upload.key)
        self._descriptor(upload, False, _CREATE)

    def write(self, upload: Upload, offset: int, data: memoryview) -> None:
        # O_DIRECT cannot write a file's last, short block, so that one goes through the page cache.
        aligned = len(data) - len(data) % ALIGNMENT if self._is_direct and offset % ALIGNMENT == 0 else 0
        written = 0
        while written < len(data):
            direct = written < aligned
            piece = data[written : min(written + GIB, aligned if direct else len(data))]
            written += os.pwrite(self._descriptor(upload, direct), piece, offset + written)

    def flush(self, upload: Upload) -> None:
        descriptors = [self._open.pop((upload.key, upload.writer, direct), None) for direct in (False, True)]
        for descriptor in descriptors:
            if descriptor is not None:
                try:
                    if upload.is_durable:
                        os.fsync(descriptor)
                finally:
                    # NFS and quota errors can first show here.
                    os.close(descriptor)

    def rename(self, key: str) -> None:
        os.rename(self.path(key) + UNFINISHED, self.path(key))

    def forget_folder(self, path: str) -> None:
        self._folders.discard(path)

    def close(self) -> None:
        while self._open:
            with contextlib.suppress(OSError):
                os.close(self._open.popitem()[1])

    def _descriptor(self, upload: Upload, direct: bool, flags: int = _WRITE) -> int:
        name = (upload.key, upload.writer, direct)
        if (descriptor := self._open.get(name)) is None:
            opened = self._open_file(upload.key + UNFINISHED, flags, direct)
            if (descriptor := self._open.setdefault(name, opened)) != opened:
                os.close(opened)
        return descriptor

    def _make_parents(self, key: str) -> None:
        """Make the folders between the run's own folder and a file. That one is never made again."""
        parts = key.split("/")
        for depth in range(2, len(parts)):
            folder = self.path("/".join(parts[:depth]))
            if folder not in self._folders:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(folder)
                    sync_folder(os.path.dirname(folder))
                self._folders.add(folder)


class WritesInPlace(RenamingWrites):
    """As Mountpoint for S3 takes them: a file is opened once, under its own name, and written from start to end."""

    def begin(self, key: str) -> None:
        # A folder of such a mount is gone with its last file.
        self._folders.clear()
        self._make_parents(key)

    def begin_alone(self, upload: Upload) -> None:
        self.begin(upload.key)
        self._descriptor(upload, False)

    def rename(self, key: str) -> None:
        """The file has had its name all along."""

    def _descriptor(self, upload: Upload, direct: bool, flags: int = _WRITE) -> int:
        name = (upload.key, upload.writer, False)
        if (descriptor := self._open.get(name)) is None:
            descriptor = self._open[name] = self._create(upload.key)
        if self._is_direct:
            fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_DIRECT if direct else 0)
        return descriptor

    def _create(self, key: str) -> int:
        try:
            return self._open_file(key, _CREATE, True)
        except PermissionError as error:
            if error.errno != errno.EPERM or not os.path.lexists(self.path(key)):
                raise
        # The mount overwrites nothing. The folder may go with the old file.
        os.unlink(self.path(key))
        os.makedirs(os.path.dirname(self.path(key)), exist_ok=True)
        return self._open_file(key, _CREATE, True)


def sync_folder(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some FUSE and SMB mounts cannot sync a folder. Their changes go straight to the server.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):
            raise
    finally:
        os.close(descriptor)
