"""Folders read through memory maps: each read takes the page faults that a job's own would."""

import math
import os
from typing import Any

from iobench.base.page_cache import read_ahead
from iobench.engine.io.payload import Blob
from iobench.engine.io.target import Read
from iobench.engine.runtime import Runtime
from iobench.results.measured import mapped
from iobench.targets.folder import mounts
from iobench.targets.folder.arrivals import Arrivals
from iobench.targets.folder.mapped_files import Faults, MappedFiles
from iobench.targets.folder.native import FolderSpec, FolderTarget
from iobench.targets.folder.os_errors import explained, storage_error


class MappedTarget(FolderTarget):
    client = "mmap"

    def __init__(self, spec: FolderSpec, runtime: Runtime) -> None:
        super().__init__(spec, runtime)
        self.maps_files = not spec.direct
        self._arrivals, self._faults = Arrivals(), Faults()

    async def describe(self) -> dict[str, Any]:
        facts = await super().describe()
        if not self.maps_files:
            note = "A mapping cannot use O_DIRECT, so plain system calls sent the reads."
            return facts | {"client": FolderTarget.client, "client_note": note}
        return facts | {"read_ahead": read_ahead(os.stat(mounts.nearest_existing(self.spec.data_url)).st_dev)}

    async def close(self) -> None:
        await super().close()
        self._arrivals.take()

    def start_session(self, random_access: bool) -> Any:
        files = super().start_session(random_access)
        return MappedFiles(self.spec.url, files, self._faults) if self.maps_files else files

    async def flush_file(self, session: Any, key: str, blob: Blob) -> None:
        await self.flush_closed(key, blob.size)

    async def page_cache(self, key: str, blob: Blob, evict: bool) -> int | None:
        self._arrivals.forget(self.path(key))
        resident = await super().page_cache(key, blob, evict)
        if self.maps_files and not self.in_memory:
            with explained(self.path(key)):
                self._arrivals.watch(self.path(key))
        return resident

    def take_counts(self) -> dict[str, float]:
        if not self.maps_files:
            return super().take_counts()
        arrived, unwatched = self._arrivals.take()
        # One worker may watch the files that only others read.
        return self._faults.take() | {mapped.ARRIVED: arrived, mapped.UNWATCHED: unwatched}

    async def read(self, read: Read) -> None:
        if not self.maps_files:
            await super().read(read)
        elif read.is_unmapped:
            await self._read_plainly(read)
        else:
            self._read_mapped(read)

    async def _read_plainly(self, read: Read) -> None:
        session = read.session
        read.session = None if session is None else session.unmapped
        self._faults.before_a_read()
        try:
            await super().read(read)
        finally:
            read.session = session

    def _read_mapped(self, read: Read) -> None:
        files: MappedFiles = read.session
        if files is None:
            files = MappedFiles(self.spec.url, self._open_files(False), self._faults)
        key = read.blob.key
        try:
            if failure := read.failed_with:
                read.failed_with = None
                raise failure
            files.forget_if_short(key, read.end)
            if (number := files.get(key)) is None:
                files.folder, files.is_sequential = read.key.removesuffix(key), read.is_sequential
                number = files[key]
                read.opened = math.nan if files.on_open else self.runtime.now()
            if read.row:
                read.received = files.read_rows(number, read.into, read.offset, read.end, read.row, read.stride)
            else:
                read.received = files.preadv(number, [read.into], read.offset)
        except OSError as error:
            raise storage_error(error, self.path(read.key)) from error
        finally:
            if read.session is None:
                files.close()
