"""The native client for folders: plain system calls, in threads, into reused buffers."""

import contextlib
import ctypes
import errno
import math
import mmap
import os
import shutil
import stat
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import Any

from iobench.base.errors import DirectRefused, StorageError
from iobench.base.open_files import file_limit
from iobench.base.page_cache import resident_bytes
from iobench.base.units import MIB
from iobench.engine.io.blocks import Descriptors, OnOpen
from iobench.engine.io.direct import USUAL_BLOCK, DirectIo, is_refusal
from iobench.engine.io.payload import Blob
from iobench.engine.io.target import Listing, Read, Target, Upload
from iobench.engine.io.target_spec import TargetSpec
from iobench.engine.runtime import Runtime
from iobench.engine.threads import allow_silence, show_progress
from iobench.targets.folder import mounts
from iobench.targets.folder.open_files import OpenFiles
from iobench.targets.folder.os_errors import explained, storage_error
from iobench.targets.folder.own_caches import own_cache
from iobench.targets.folder.writes import NO_RENAME, UNFINISHED, RenamingWrites, WritesInPlace, sync_folder

# Mounts of object stores claim more room than this, which means nothing.
_BOUNDLESS = 2**60
_MOUNTPOINT = "mountpoint-s3"
_PAGE = 1000
_MOST_OPEN_PER_READER = 1024
# fsync reports no progress. It may take as long as this rate needs for the file.
SLOWEST_FLUSH = 1e6
# Where a file system cannot reserve space, os.posix_fallocate would write the whole file instead.
_fallocate = ctypes.CDLL(None, use_errno=True).fallocate
_fallocate.argtypes = [ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_int64]


class FolderSpec(TargetSpec):
    applies_to = "folders"

    direct: bool = False
    rename: bool | None = None
    own_cache: bool | None = None

    @property
    def reads_through_page_cache(self) -> bool:
        return not self.direct


class NoRename(StorageError):
    """The mount cannot rename a file, and the user has not said that it can."""


class FolderTarget(Target):
    spec_class = FolderSpec
    spec: FolderSpec
    blocking = True
    default_part_size = 4 * MIB
    needs_flushing = True
    # True on Mountpoint for S3.
    is_mountpoint = False

    def __init__(self, spec: FolderSpec, runtime: Runtime) -> None:
        super().__init__(spec, runtime)
        self._readers = 0
        self._direct = DirectIo(runtime.buffers) if spec.direct else None
        self._set_renaming(spec.rename is not False)
        self.page_cached = not spec.direct
        self.aligns_reads = spec.direct

    def _set_renaming(self, renames: bool) -> None:
        """A mount without rename is taken to accept nothing but whole files, written in order."""
        self._writes = (RenamingWrites if renames else WritesInPlace)(self.spec.url, self.open_file, self._direct)
        self.renames = self.writes_in_place = renames
        self.parts = "parallel" if renames else "in-order"

    def learnt(self) -> dict[str, Any]:
        return {} if self.renames else {"rename": False}

    def path(self, key: str) -> str:
        return f"{self.spec.url}/{key}"

    @cached_property
    def _file_limit(self) -> int:
        return file_limit()

    def _files_per_reader(self) -> int:
        return max(1, min(_MOST_OPEN_PER_READER, self._file_limit // 2 // max(1, self._readers)))

    def part_size(self, object_size: int, wanted: int | None = None) -> int:
        size = super().part_size(object_size, wanted)
        # All hosts must cut an object alike, so this cannot follow what one of them has found out.
        return size + -size % USUAL_BLOCK if self.spec.direct else size

    def open_file(self, key: str, flags: int, direct: bool = True) -> int:
        direct = direct and self.spec.direct
        try:
            descriptor = os.open(self.path(key), flags | (os.O_DIRECT if direct else 0), 0o666)
        except OSError as error:
            self._check_takes_direct(error, direct)
            raise
        if direct and self._direct:
            self._direct.ask(descriptor)
        return descriptor

    def _check_takes_direct(self, error: OSError, was_direct: bool) -> None:
        if was_direct and is_refusal(error):
            raise DirectRefused(f"{self.spec.url} refuses O_DIRECT. Set target.direct to false") from error

    def take_counts(self) -> dict[str, float]:
        return self._direct.take_counts() if self._direct else {}

    async def open(self) -> None:
        mount = mounts.mount_of(self.spec.data_url)
        self.in_memory, self.is_mountpoint = mount["kind"] == "RAM", mount.get("mount_source") == _MOUNTPOINT
        self.page_cached = self.in_memory or not self.spec.direct

    async def close(self) -> None:
        self._writes.close()

    async def describe(self) -> dict[str, Any]:
        with explained(self.spec.url):
            existing = mounts.nearest_existing(self.spec.data_url)
            mount = mounts.mount_of(existing)
            free = shutil.disk_usage(existing).free
            facts = {
                "direct": self.spec.direct,
                "free_bytes": free if 0 <= free < _BOUNDLESS else None,
                "device": os.stat(existing).st_dev,
                "hidden_cache": own_cache(mount.get("file_system", ""), self.spec.direct, self.spec.own_cache),
            }
            return mount | mounts.striping(mount["kind"], existing) | facts

    def start_session(self, random_access: bool) -> Any:
        self._readers += 1
        return self._open_files(random_access)

    def _open_files(self, random_access: bool) -> OpenFiles:
        return OpenFiles(self.open_file, self._files_per_reader, self.runtime.now, random_access, self._direct)

    async def end_session(self, session: Any) -> None:
        self._readers -= 1
        # NFS and quota errors of writes can first show here.
        with explained(self.spec.url, final=True):
            session.close()

    async def read(self, read: Read) -> None:
        files: OpenFiles = self._open_files(False) if read.session is None else read.session
        key = read.blob.key
        try:
            if failure := read.failed_with:
                read.failed_with = None
                raise failure
            if (descriptor := files.get(key)) is None:
                files.folder = read.key[: len(read.key) - len(key)]
                descriptor = files[key]
                read.opened = math.nan if files.on_open else self.runtime.now()
            if self._direct:
                read.start, read.received = self._direct.read(descriptor, read.offset, read.length, read.buffer)
                return
            into = read.into
            read.received = got = os.preadv(descriptor, [into], read.offset)
            while got and read.received < read.length:
                got = os.preadv(descriptor, [into[read.received :]], read.offset + read.received)
                read.received += got
        except OSError as error:
            # A stale handle must be opened anew.
            files.before_closing()
            files.close()
            self._check_takes_direct(error, self.spec.direct)
            raise storage_error(error, self.path(read.key)) from error
        finally:
            if read.session is None:
                files.close()

    def descriptors(self, session: Any, folder: str, on_open: OnOpen) -> Descriptors | None:
        files: OpenFiles = session
        files.folder, files.on_open = folder, on_open
        return files

    def local_path(self, key: str) -> str | None:
        return self.path(key)

    async def make_file(self, key: str, reserved: int) -> None:
        with explained(self.path(key)):
            descriptor = self.open_file(key, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, direct=False)
            try:
                _reserve(descriptor, reserved)
            finally:
                os.close(descriptor)

    async def write_at(self, key: str, offset: int, data: memoryview) -> None:
        with explained(self.path(key)):
            self._writes.write_at(key, offset, data)

    async def flush_file(self, session: Any, key: str, blob: Blob) -> None:
        allow_silence(blob.size / SLOWEST_FLUSH)
        # A second fsync would succeed without the lost pages, so this is never tried again.
        with explained(self.path(key), final=True):
            os.fsync(session[blob.key])

    async def flush_closed(self, key: str, size: int) -> None:
        allow_silence(size / SLOWEST_FLUSH)
        with explained(self.path(key), final=True), open(self.path(key), "rb", buffering=0) as file:
            os.fsync(file.fileno())

    async def put(self, key: str, data: memoryview) -> None:
        await self._put(Upload(key, len(data), max(1, len(data)), ""), data)

    async def put_unflushed(self, key: str, data: memoryview) -> None:
        await self._put(Upload(key, len(data), max(1, len(data)), "", is_durable=False), data)

    async def _put(self, upload: Upload, data: memoryview) -> None:
        if self.spec.direct and len(data) >= USUAL_BLOCK and not isinstance(data.obj, mmap.mmap):
            aligned = memoryview(mmap.mmap(-1, len(data)))
            aligned[:] = data
            data = aligned
        with explained(self.path(upload.key)):
            self._writes.begin_alone(upload)
        await self.put_part(upload, 0, data)
        await self.flush_upload(upload)
        try:
            await self.finish_upload(upload, [])
        except NoRename:
            await self._go_without_rename(upload.key)
            await self._put(upload, data)

    async def _go_without_rename(self, key: str) -> None:
        await self.delete([key + UNFINISHED])
        # The folder may have gone with its only file.
        with explained(self.path(key)):
            os.makedirs(os.path.dirname(self.path(key)), exist_ok=True)
        self._set_renaming(False)

    async def begin_upload(self, key: str, size: int) -> str:
        with explained(self.path(key)):
            self._writes.begin(key)
        return ""

    async def put_part(self, upload: Upload, index: int, data: memoryview) -> str:
        try:
            self._writes.write(upload, index * upload.part_size, data)
        except OSError as error:
            self._check_takes_direct(error, self.spec.direct)
            raise storage_error(error, self.path(upload.key)) from error
        return ""

    async def flush_upload(self, upload: Upload) -> None:
        allow_silence(upload.size / SLOWEST_FLUSH)
        # A second fsync would succeed without the lost pages, so this is never tried again.
        with explained(self.path(upload.key), final=True):
            self._writes.flush(upload)

    async def finish_upload(self, upload: Upload, receipts: Sequence[str]) -> None:
        path = self.path(upload.key)
        with explained(path):
            try:
                self._writes.rename(upload.key)
            except OSError as error:
                if error.errno in NO_RENAME and self.spec.rename is None:
                    raise NoRename(
                        f"{path} cannot be renamed. Set target.rename to false, with the native client"
                    ) from error
                raise
            if upload.is_durable:
                sync_folder(os.path.dirname(path))

    async def size(self, key: str) -> int | None:
        try:
            status = os.stat(self.path(key))
            return status.st_size if stat.S_ISREG(status.st_mode) else None
        except OSError as error:
            # The last is a link that leads to itself.
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                return None
            raise storage_error(error, self.path(key)) from error

    async def list(self, folder: str, starting_with: str = "", more: Any = None) -> Listing:
        """Links, and other file systems mounted inside, are never listed as folders: no walk can leave."""
        page = Listing()
        with explained(self.path(folder)):
            try:
                entries, device = more or (os.scandir(self.path(folder)), os.stat(self.path(folder)).st_dev)
            except (FileNotFoundError, NotADirectoryError):
                return page
            seen = 0
            for entry in islice(entries, _PAGE):
                seen += 1
                if not entry.name.startswith(starting_with):
                    continue
                if entry.is_dir(follow_symlinks=False) and _device_of(entry) == device:
                    page.folders.append(entry.name)
                    continue
                page.objects[entry.name] = None
                if entry.is_file(follow_symlinks=False):
                    continue
                with contextlib.suppress(OSError):
                    if entry.is_dir():
                        page.links.append(entry.name)
            if seen == _PAGE:
                page.more = (entries, device)
        return page

    async def delete(self, keys: Sequence[str]) -> None:
        failures = []
        for key in keys:
            show_progress()
            try:
                os.unlink(self.path(key))
            except FileNotFoundError:
                pass
            except OSError as error:
                failure = storage_error(error, self.path(key))
                if error.errno == errno.EPERM and self.is_mountpoint:
                    failure = StorageError(f"{self.path(key)} cannot be deleted. Mount the bucket with --allow-delete")
                failures.append(failure)
        if failures:
            raise failures[0]

    async def make_folder(self, name: str) -> int:
        missing, above = 0, self.spec.url
        while not os.path.lexists(above):
            missing, above = missing + 1, os.path.dirname(above)
        with explained(self.spec.url):
            if not missing and not os.path.isdir(above):
                raise StorageError(f"{above} is not a folder. Give a folder as the target")
            # Another run may remove the empty target between the two calls.
            for last_try in (False, False, True):
                os.makedirs(self.spec.url, exist_ok=True)
                try:
                    os.mkdir(self.path(name))
                    break
                except FileNotFoundError:
                    if last_try:
                        raise
        return missing

    async def remove_folder(self, folder: str, levels_above: int = 0) -> None:
        path = self.path(folder).rstrip("/")
        self._writes.forget_folder(path)
        with explained(path), contextlib.suppress(FileNotFoundError):
            try:
                os.rmdir(path)
            except PermissionError:
                # Mountpoint refuses this for a folder that has held files. In the bucket it went with the last of them.
                if not self.is_mountpoint or os.listdir(path):
                    raise
        with contextlib.suppress(OSError):
            for _ in range(levels_above):
                os.rmdir(path := os.path.dirname(path))

    async def page_cache(self, key: str, blob: Blob, evict: bool) -> int | None:
        if self.in_memory:
            return blob.size
        with explained(self.path(key)):
            return resident_bytes(self.path(key), evict)


def _reserve(descriptor: int, size: int) -> None:
    if size and _fallocate(descriptor, 0, 0, size):
        number = ctypes.get_errno()
        if number not in (errno.EOPNOTSUPP, errno.ENOSYS):
            raise OSError(number, os.strerror(number))


def _device_of(entry: os.DirEntry[str]) -> int | None:
    try:
        return entry.stat(follow_symlinks=False).st_dev
    except FileNotFoundError:
        return None
