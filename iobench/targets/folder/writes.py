"""How a folder gets a new file: under another name that is then changed, or, on a mount without rename, in place."""

import contextlib
import ctypes
import errno
import fcntl
import os
from collections.abc import Callable
from functools import cache, partial

from iobench.base.units import GIB
from iobench.engine.io.direct import USUAL_BLOCK, DirectIo
from iobench.engine.io.target import Upload

UNFINISHED = ".unfinished"
# What mounts of object stores answer to a rename.
NO_RENAME = (errno.ENOSYS, errno.EOPNOTSUPP, errno.EPERM, errno.EXDEV)
_WRITE = os.O_WRONLY | os.O_NOFOLLOW
_CREATE = _WRITE | os.O_CREAT | os.O_TRUNC
# Takes a key, flags, and whether O_DIRECT may be used.
OpenFile = Callable[[str, int, bool], int]
# Waits for earlier writes of the pages, sends them, and waits for that. Unlike fsync, it commits nothing.
_WRITE_OUT_AND_WAIT = 7
_sync_file_range = ctypes.CDLL(None, use_errno=True).sync_file_range
_sync_file_range.argtypes = [ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_uint]


class RenamingWrites:
    """Its methods raise OSError."""

    def __init__(self, root: str, open_file: OpenFile, direct: DirectIo | None) -> None:
        self._root, self._open_file, self._direct = root, open_file, direct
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
        will_be_flushed = upload.is_durable and offset + len(data) >= upload.size
        self._write(partial(self._descriptor, upload), offset, data, will_be_flushed)

    def write_at(self, key: str, offset: int, data: memoryview) -> None:
        """Into a file that has its name."""
        with contextlib.ExitStack() as opened:

            @cache
            def descriptor(direct: bool) -> int:
                opened.callback(os.close, number := self._open_file(key, _WRITE, direct))
                return number

            self._write(descriptor, offset, data, will_be_flushed=False)

    def _write(self, descriptor: Callable[[bool], int], offset: int, data: memoryview, will_be_flushed: bool) -> None:
        """`descriptor` takes whether O_DIRECT is to be used. What is not whole blocks goes through the page cache."""
        if not self._direct:
            _write_all(descriptor(False), offset, data)
            return

        def whole_blocks(block: int) -> tuple[int, int]:
            length = 0 if offset % block else len(data) - len(data) % block
            if length:
                _write_all(descriptor(True), offset, data[:length])
            return block, length

        # A disk may take smaller ones, but the file system must then lock the file or fill in its own blocks.
        block, done = self._direct.attempt(whole_blocks, smallest=USUAL_BLOCK)
        if rest := data[done:]:
            _write_all(descriptor(False), offset + done, rest)
            if not will_be_flushed:
                _write_out(descriptor(False), offset + done, len(rest))
            self._direct.count_buffered(block, len(rest))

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
        if self._direct:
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


def _write_all(descriptor: int, offset: int, data: memoryview) -> None:
    written = 0
    while written < len(data):
        written += os.pwrite(descriptor, data[written : written + GIB], offset + written)


def _write_out(descriptor: int, offset: int, length: int) -> None:
    """What stands in for O_DIRECT must reach the storage too, or its time would be that of RAM."""
    if _sync_file_range(descriptor, offset, length, _WRITE_OUT_AND_WAIT):
        number = ctypes.get_errno()
        if number != errno.ENOSYS:
            raise OSError(number, os.strerror(number))
        os.fdatasync(descriptor)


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
