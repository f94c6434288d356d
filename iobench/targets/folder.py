"""The native client for folders: plain system calls, in threads, into reused buffers."""

import contextlib
import ctypes
import errno
import math
import mmap
import os
import resource
import shutil
import stat
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import Any

from iobench.base.errors import StorageError
from iobench.base.units import GIB, MIB
from iobench.engine.blocks import Descriptors, OnOpen
from iobench.engine.buffers import ALIGNMENT
from iobench.engine.payload import Blob
from iobench.engine.runtime import Runtime
from iobench.engine.target import Listing, Read, Target, Upload
from iobench.engine.target_spec import TargetSpec
from iobench.engine.threads import allow_silence, show_progress
from iobench.targets import mounts
from iobench.targets.open_files import OpenFiles
from iobench.targets.os_errors import explained, storage_error
from iobench.targets.page_cache import resident_bytes

UNFINISHED = ".unfinished"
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

    @property
    def reads_through_page_cache(self) -> bool:
        return not self.direct


class FolderTarget(Target):
    spec_class = FolderSpec
    spec: FolderSpec
    blocking = True
    parts = "parallel"
    default_part_size = 4 * MIB
    writes_in_place = True
    needs_flushing = True

    def __init__(self, spec: FolderSpec, runtime: Runtime) -> None:
        super().__init__(spec, runtime)
        self._readers = 0
        self._writing: dict[tuple[str, int, bool], int] = {}
        self._folders: set[str] = set()
        self.page_cached = not spec.direct
        self.aligns_reads = spec.direct

    def path(self, key: str) -> str:
        return f"{self.spec.url}/{key}"

    @cached_property
    def _file_limit(self) -> int:
        return resource.getrlimit(resource.RLIMIT_NOFILE)[0]

    def _files_per_reader(self) -> int:
        return max(1, min(_MOST_OPEN_PER_READER, self._file_limit // 2 // max(1, self._readers)))

    def part_size(self, object_size: int, wanted: int | None = None) -> int:
        size = super().part_size(object_size, wanted)
        return size + -size % ALIGNMENT if self.spec.direct else size

    def open_file(self, key: str, flags: int, direct: bool = True) -> int:
        direct = direct and self.spec.direct
        try:
            return os.open(self.path(key), flags | (os.O_DIRECT if direct else 0), 0o666)
        except OSError as error:
            if direct and error.errno == errno.EINVAL:
                raise StorageError(f"{self.spec.url} refuses O_DIRECT; set target.direct to false") from error
            raise

    async def open(self) -> None:
        self.in_memory = mounts.mount_of(self.spec.url)["kind"] == "RAM"
        self.page_cached = self.in_memory or not self.spec.direct

    async def close(self) -> None:
        while self._writing:
            with contextlib.suppress(OSError):
                os.close(self._writing.popitem()[1])

    async def describe(self) -> dict[str, Any]:
        with explained(self.spec.url):
            existing = mounts.nearest_existing(self.spec.url)
            mount = mounts.mount_of(existing)
            facts = {"direct": self.spec.direct, "free_bytes": shutil.disk_usage(existing).free}
            return mount | mounts.striping(mount["kind"], existing) | facts | {"device": os.stat(existing).st_dev}

    def start_session(self, random_access: bool) -> Any:
        self._readers += 1
        return self._open_files(random_access)

    def _open_files(self, random_access: bool) -> OpenFiles:
        return OpenFiles(self.open_file, self._files_per_reader, self.runtime.now, random_access)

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
            if self.spec.direct:
                self._read_direct(descriptor, read)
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
            raise storage_error(error, self.path(read.key)) from error
        finally:
            if read.session is None:
                files.close()

    def _read_direct(self, descriptor: int, read: Read) -> None:
        read.start = read.offset % ALIGNMENT
        wanted = read.start + read.length
        into = read.buffer[: wanted + -wanted % ALIGNMENT]
        filled = 0
        while filled < wanted and filled % ALIGNMENT == 0:
            if not (got := os.preadv(descriptor, [into[filled : filled + GIB]], read.offset - read.start + filled)):
                break
            filled += got
        read.received = max(0, min(filled, wanted) - read.start)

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
        # O_DIRECT takes whole blocks only.
        direct = offset % ALIGNMENT == 0 and len(data) % ALIGNMENT == 0
        with explained(self.path(key)):
            descriptor = self.open_file(key, os.O_WRONLY | os.O_NOFOLLOW, direct)
            try:
                written = 0
                while written < len(data):
                    written += os.pwrite(descriptor, data[written : written + GIB], offset + written)
            finally:
                os.close(descriptor)

    async def flush_file(self, session: Any, key: str, blob: Blob) -> None:
        allow_silence(blob.size / SLOWEST_FLUSH)
        # A second fsync would succeed without the lost pages, so this is never tried again.
        with explained(self.path(key), final=True):
            os.fsync(session[blob.key])

    async def put(self, key: str, data: memoryview) -> None:
        await self._put(Upload(key, len(data), max(1, len(data)), ""), data)

    async def put_unflushed(self, key: str, data: memoryview) -> None:
        await self._put(Upload(key, len(data), max(1, len(data)), "", is_durable=False), data)

    async def _put(self, upload: Upload, data: memoryview) -> None:
        key = upload.key
        if self.spec.direct and len(data) >= ALIGNMENT and not isinstance(data.obj, mmap.mmap):
            aligned = memoryview(mmap.mmap(-1, len(data)))
            aligned[:] = data
            data = aligned
        with explained(self.path(key)):
            self._make_parents(key)
            self._descriptor(upload, False, os.O_CREAT | os.O_TRUNC)
        await self.put_part(upload, 0, data)
        await self.flush_upload(upload)
        await self.finish_upload(upload, [])

    async def begin_upload(self, key: str, size: int) -> str:
        with explained(self.path(key)):
            self._make_parents(key)
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
            os.close(self.open_file(key + UNFINISHED, flags, direct=False))
        return ""

    async def put_part(self, upload: Upload, index: int, data: memoryview) -> str:
        offset = index * upload.part_size
        # O_DIRECT cannot write a file's last, short block, so that one goes through the page cache.
        aligned = len(data) - len(data) % ALIGNMENT if self.spec.direct and offset % ALIGNMENT == 0 else 0
        try:
            written = 0
            while written < len(data):
                direct = written < aligned
                piece = data[written : min(written + GIB, aligned if direct else len(data))]
                written += os.pwrite(self._descriptor(upload, direct), piece, offset + written)
        except OSError as error:
            raise storage_error(error, self.path(upload.key)) from error
        return ""

    async def flush_upload(self, upload: Upload) -> None:
        allow_silence(upload.size / SLOWEST_FLUSH)
        # A second fsync would succeed without the lost pages, so this is never tried again.
        with explained(self.path(upload.key), final=True):
            descriptors = [self._writing.pop((upload.key, upload.writer, direct), None) for direct in (False, True)]
            for descriptor in descriptors:
                if descriptor is not None:
                    try:
                        if upload.is_durable:
                            os.fsync(descriptor)
                    finally:
                        # NFS and quota errors can first show here.
                        os.close(descriptor)

    async def finish_upload(self, upload: Upload, receipts: Sequence[str]) -> None:
        path = self.path(upload.key)
        with explained(path):
            os.rename(path + UNFINISHED, path)
            if upload.is_durable:
                _sync_folder(os.path.dirname(path))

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
                failures.append(storage_error(error, self.path(key)))
        if failures:
            raise failures[0]

    async def make_folder(self, name: str) -> int:
        missing, above = 0, self.spec.url
        while not os.path.lexists(above):
            missing, above = missing + 1, os.path.dirname(above)
        with explained(self.spec.url):
            if not missing and not os.path.isdir(above):
                raise StorageError(f"{above} is not a folder; give a folder as the target")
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
        self._folders.discard(path)
        with explained(path), contextlib.suppress(FileNotFoundError):
            os.rmdir(path)
        with contextlib.suppress(OSError):
            for _ in range(levels_above):
                os.rmdir(path := os.path.dirname(path))

    async def page_cache(self, key: str, blob: Blob, evict: bool) -> int | None:
        if self.in_memory:
            return blob.size
        with explained(self.path(key)):
            return resident_bytes(self.path(key), evict)

    def _descriptor(self, upload: Upload, direct: bool, flags: int = 0) -> int:
        name = (upload.key, upload.writer, direct)
        if (descriptor := self._writing.get(name)) is None:
            opened = self.open_file(upload.key + UNFINISHED, flags | os.O_WRONLY | os.O_NOFOLLOW, direct)
            if (descriptor := self._writing.setdefault(name, opened)) != opened:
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
                    _sync_folder(os.path.dirname(folder))
                self._folders.add(folder)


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


def _sync_folder(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some FUSE and SMB mounts cannot sync a folder. Their renames go straight to the server.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)
