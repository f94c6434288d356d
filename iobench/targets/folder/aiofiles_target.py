"""Folders through aiofiles, as an ordinary asynchronous Python loader would use them."""

import asyncio
import os
from collections.abc import Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import aiofiles
from pydantic import field_validator

from iobench.base.errors import StorageError
from iobench.engine.io.connection import Connection
from iobench.engine.io.payload import Blob
from iobench.engine.io.target import Listing, Read, Target, Upload
from iobench.engine.runtime import MOST_IN_FLIGHT, Runtime
from iobench.engine.threads import no_answer
from iobench.targets.folder.native import SLOWEST_FLUSH, FolderSpec, FolderTarget
from iobench.targets.folder.os_errors import explained
from iobench.targets.folder.writes import UNFINISHED

T = TypeVar("T")


class AiofilesSpec(FolderSpec):
    @field_validator("direct")
    @classmethod
    def _refuse_direct(cls, direct: bool) -> bool:
        if direct:
            raise ValueError("O_DIRECT needs a folder and the native client. Remove one of the two")
        return direct

    @field_validator("rename")
    @classmethod
    def _need_rename(cls, rename: bool | None) -> bool | None:
        if rename is False:
            raise ValueError("aiofiles opens a file once for each part, which needs rename. Use the native client")
        return rename


class AiofilesTarget(Target):
    """Bytes move through aiofiles. Names, folders and durability are the native client's."""

    client = "aiofiles"
    spec_class = AiofilesSpec
    parts = "parallel"
    page_cached = True
    renames = True
    needs_flushing = True
    default_part_size = FolderTarget.default_part_size

    def __init__(self, spec: AiofilesSpec, runtime: Runtime) -> None:
        super().__init__(spec, runtime)
        self._folder = FolderTarget(spec, runtime)
        self._in_thread = Connection(self._folder).run
        # The default executor's few threads would queue requests, and that would look like latency.
        self._executor = ThreadPoolExecutor(MOST_IN_FLIGHT)

    async def _within_timeout(self, key: str, work: Coroutine[Any, Any, T], flushed: int | None = None) -> T:
        seconds = self.spec.longest_silence + (flushed or 0) / SLOWEST_FLUSH
        with explained(self._folder.path(key), final=flushed is not None):
            try:
                async with asyncio.timeout(seconds):
                    return await work
            except TimeoutError:
                raise no_answer(self.spec.url, seconds) from None

    async def open(self) -> None:
        await self._in_thread(self._folder.open())
        self.in_memory = self._folder.in_memory

    async def close(self) -> None:
        self._executor.shutdown(wait=False)

    def start_session(self, random_access: bool) -> Any:
        return {}

    async def end_session(self, session: Any) -> None:
        while session:
            key, file = session.popitem()
            await self._within_timeout(key, file.close())

    async def read(self, read: Read) -> None:
        await self._within_timeout(read.key, self._read(read))

    async def _read(self, read: Read) -> None:
        files = {} if read.session is None else read.session
        try:
            if read.key not in files:
                await self.end_session(files)
                path = self._folder.path(read.key)
                files[read.key] = await aiofiles.open(path, "rb", buffering=0, executor=self._executor)
                read.opened = self.runtime.now()
            await files[read.key].seek(read.offset)
            while read.received < read.length and (got := await files[read.key].readinto(read.into[read.received :])):
                read.received += got
        finally:
            if read.session is None:
                await self.end_session(files)

    async def put(self, key: str, data: memoryview) -> None:
        await self._put(key, data, is_durable=True)

    async def put_unflushed(self, key: str, data: memoryview) -> None:
        await self._put(key, data, is_durable=False)

    async def _put(self, key: str, data: memoryview, is_durable: bool) -> None:
        upload = Upload(key, len(data), len(data), await self.begin_upload(key, len(data)), is_durable=is_durable)
        await self.put_part(upload, 0, data)
        await self.flush_upload(upload)
        await self.finish_upload(upload, [])

    async def put_part(self, upload: Upload, index: int, data: memoryview) -> str:
        async def write() -> None:
            path = self._folder.path(upload.key) + UNFINISHED
            async with aiofiles.open(path, "r+b", executor=self._executor) as file:
                await file.seek(index * upload.part_size)
                await file.write(data)

        await self._within_timeout(upload.key, write())
        return ""

    async def flush_upload(self, upload: Upload) -> None:
        async def flush() -> None:
            path = self._folder.path(upload.key) + UNFINISHED
            async with aiofiles.open(path, "r+b", executor=self._executor) as file:
                await self.runtime.threads.run(lambda: os.fsync(file.fileno()))

        if upload.is_durable:
            await self._within_timeout(upload.key, flush(), upload.size)

    async def flush_closed(self, key: str, size: int) -> None:
        await self._in_thread(self._folder.flush_closed(key, size))

    def local_path(self, key: str) -> str | None:
        return self._folder.path(key)

    async def begin_upload(self, key: str, size: int) -> str:
        if self._folder.is_mountpoint:
            raise StorageError(f"{self.spec.url} lets a file be opened only once for writing. Use the native client")
        return await self._in_thread(self._folder.begin_upload(key, size))

    async def finish_upload(self, upload: Upload, receipts: Sequence[str]) -> None:
        await self._in_thread(self._folder.finish_upload(upload, receipts))

    async def size(self, key: str) -> int | None:
        return await self._in_thread(self._folder.size(key))

    async def list(self, folder: str, starting_with: str = "", more: Any = None) -> Listing:
        return await self._in_thread(self._folder.list(folder, starting_with, more))

    async def delete(self, keys: Sequence[str]) -> None:
        await self._in_thread(self._folder.delete(keys))

    async def describe(self) -> dict[str, Any]:
        return await self._in_thread(self._folder.describe())

    async def make_folder(self, name: str) -> int:
        return await self._in_thread(self._folder.make_folder(name))

    async def remove_folder(self, folder: str, levels_above: int = 0) -> None:
        await self._in_thread(self._folder.remove_folder(folder, levels_above))

    async def page_cache(self, key: str, blob: Blob, evict: bool) -> int | None:
        return await self._in_thread(self._folder.page_cache(key, blob, evict))
