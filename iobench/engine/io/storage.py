"""A pattern's handle on a target: its reads, and all other requests, each timed and counted."""

import contextlib
import math
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar
from urllib.parse import quote

from iobench.base.errors import NotFoundError, RunError, StorageError
from iobench.base.units import ceil_div
from iobench.engine.io.connection import Attempt
from iobench.engine.io.payload import Blob, Unmade, derive_seed
from iobench.engine.io.reader import LARGEST_INLINE, Reader
from iobench.engine.io.target import Listing, Read, Upload
from iobench.engine.permutation import Permutation
from iobench.engine.runtime import together

T = TypeVar("T")
UPLOAD_NOTES = "uploads/"
# The token of an upload that takes no request to begin, and the receipt of a last part that leaves none to finish it.
NO_REQUEST = "no request"


def upload_note(key: str) -> str:
    """The name of the empty object that says that this key may have an unfinished upload."""
    return UPLOAD_NOTES + quote(key, safe="").replace("~", "%7E").replace("%2F", "~")


class Storage(Reader):
    """One GPU's requests to one place, for one purpose."""

    # False leaves out the wait for durability in `write` and `commit`.
    is_durable = True

    async def make_file(self, blob: Blob, reserve: bool) -> None:
        key = self.own_key(blob.key)
        await self._request("commit", key, partial(self.target.make_file, key, blob.size if reserve else 0))

    async def write_at(self, blob: Blob, offset: int, length: int) -> None:
        """Write a part of an object in place. It is durable after `flush_file`."""
        key = self.own_key(blob.key)
        async with self._bytes_of(blob, offset, length, None) as data:
            await self._request("write", key, partial(self.target.write_at, key, offset, data), length, offset)

    async def flush_file(self, blob: Blob) -> None:
        key = self.own_key(blob.key)
        await self._request("commit", key, partial(self.target.flush_file, self._session, key, blob))

    async def write(
        self,
        blob: Blob,
        writers: int = 1,
        part_size: int | None = None,
        source: "Storage | None" = None,
        shuffle: bool = False,
    ) -> None:
        """Store an object durably. With `source`, its bytes are read from there instead of being made."""
        part_size = self.target.part_size(blob.size, part_size)
        if blob.size <= part_size:
            work = self._put(blob, source)
            await (work if source else self._connection.run(work))
            return
        upload = await self.begin(blob, part_size)
        parts: Sequence[int] = range(ceil_div(blob.size, part_size))
        if shuffle and self.target.parts == "parallel":
            parts = Permutation(len(parts), derive_seed(blob.key)).between(0, len(parts)).tolist()
        await self.finish(upload, await self.write_parts(blob, upload, parts, writers, source))

    async def begin(self, blob: Blob, part_size: int) -> Upload:
        key = self.own_key(blob.key)
        if self.target.hides_uploads:
            await self.note_upload(blob.key)
        token = await self._request("commit", key, partial(self.target.begin_upload, key, blob.size))
        return Upload(key, blob.size, part_size, token, is_durable=self.is_durable)

    async def note_upload(self, key: str) -> None:
        """Some stores list unfinished uploads only by exact key, so clean-up needs the key in writing first.

        A key that ends in `/` stands for all under it.
        """
        if (whole := self._place.folder + key) not in self._place.noted_uploads:
            note = self.own_key(upload_note(key))
            await self._request("commit", note, partial(self.target.put, note, memoryview(b"")))
            self._place.noted_uploads.add(whole)

    async def write_parts(
        self, blob: Blob, upload: Upload, parts: Sequence[int], writers: int, source: "Storage | None" = None
    ) -> dict[int, str]:
        """Write and flush some parts of an upload, and return their receipts."""
        receipts: dict[int, str] = {}
        remaining = iter(parts)

        async def writer() -> None:
            for index in remaining:
                offset = index * upload.part_size
                length = min(upload.part_size, blob.size - offset)
                receipts[index] = await self.write_part(blob, upload, index, offset, length, source)

        at_once = min(len(parts), writers if self.target.parts == "parallel" else 1)
        await together(writer() if source else self._connection.run(writer()) for _ in range(at_once))
        if parts:
            await self.flush(upload)
        return receipts

    async def write_part(
        self, blob: Blob, upload: Upload, index: int, offset: int, length: int, source: "Storage | None" = None
    ) -> str:
        """Returns its receipt. Only on S3 may parts be of other sizes than the upload's `part_size`."""
        if unmade := self._unmade(blob, offset, length, source):
            send = partial(self.target.put_unmade, upload.key, unmade, (upload, index))
            return await self._request("write", upload.key, send, length, offset)
        async with self._bytes_of(blob, offset, length, source) as data:
            send = partial(self.target.put_part, upload._replace(writer=self._gpu), index, data)
            return await self._request("write", upload.key, send, length, offset)

    async def flush(self, upload: Upload) -> None:
        """Make durable the parts that this GPU wrote."""
        if not self.target.is_object_store:
            await self._request(
                "commit", upload.key, partial(self.target.flush_upload, upload._replace(writer=self._gpu))
            )

    async def finish(self, upload: Upload, receipts: dict[int, str]) -> None:
        await self.complete(upload, [receipts[index] for index in range(ceil_div(upload.size, upload.part_size))])

    async def complete(self, upload: Upload, receipts: Sequence[str]) -> None:
        if NO_REQUEST not in receipts:
            await self._request("commit", upload.key, partial(self.target.finish_upload, upload, receipts))

    async def commit(self, key: str, note: bytes) -> None:
        """Store a small marker. It is not counted among the bytes written."""
        key = self.own_key(key)
        put = self.target.put if self.is_durable else self.target.put_unflushed
        await self._request("commit", key, partial(put, key, memoryview(note)))

    async def size(self, key: str, expect_missing: bool = False) -> int | None:
        key = self._place.folder + key
        return await self._request("miss" if expect_missing else "stat", key, partial(self.target.size, key))

    async def count(self, folder: str) -> int:
        """List a folder, whose name ends in `/`, and return how many objects it holds."""
        return sum([len(page.objects) async for page in self.pages(folder)])

    async def pages(self, folder: str) -> AsyncIterator[Listing]:
        folder, more = self._place.folder + folder, None
        while True:
            page = await self._request("list", folder, partial(self.target.list, folder, "", more))
            yield page
            if (more := page.more) is None:
                return

    async def peek(self, blob: Blob) -> bytes | None:
        """As much of an object as there is now, unchecked. None if it is missing, which is no error here."""
        key, buffer = self._place.folder + blob.key, self._runtime.buffers.take(blob.size)

        async def attempt() -> bytes | None:
            read = Read(key, blob, 0, blob.size, buffer)
            try:
                await self.target.read(read)
            except NotFoundError:
                return None
            return bytes(read.into[: read.received])

        found = await self._request("read", key, attempt, size_of=lambda data: len(data or b""))
        self._runtime.buffers.give(buffer)
        return found

    async def on_path(self, key: str, call: Callable[[str], T]) -> T:
        """Make a blocking system call on an object's path, on a target that has paths."""
        key = self.own_key(key)
        path, spec = self.target.local_path(key), self.target.spec
        assert path
        in_thread = partial(self._runtime.threads.run, partial(call, path), spec.longest_silence, spec.label)
        return await self._request("commit", key, in_thread)

    async def flush_closed(self, blob: Blob) -> None:
        """Make durable an object that was written without that, on a target that has paths."""
        key = self.own_key(blob.key)
        await self._request("commit", key, partial(self.target.flush_closed, key, blob.size))

    async def delete(self, key: str) -> None:
        key = self.own_key(key)
        self._place.noted_uploads.discard(key)
        await self._request("delete", key, partial(self.target.delete, [key]))

    async def page_cache(self, blobs: Iterable[Blob], evict: bool) -> None:
        """Record how much of these objects this host's page cache holds, after evicting them if asked."""

        async def look() -> None:
            for blob in blobs:
                ask = partial(self.target.page_cache, self._place.folder + blob.key, blob, evict)
                resident = await self._connection.persist(ask)
                kind = "unknown" if resident is None else "checked"
                self._recorder.add(f"page_cache.{kind}/{self.purpose}", blob.size, self.epoch)
                self._recorder.add(f"page_cache.resident/{self.purpose}", resident or 0, self.epoch)

        await self._connection.run(look())

    async def prestage(self, blob: Blob) -> None:
        await self._connection.call(partial(self.target.prestage, self._place.folder + blob.key, blob))

    def url_of(self, key: str = "") -> str:
        """As another client would name it: a path on a folder."""
        return f"{self.target.spec.url}/{self._place.folder}{key}".rstrip("/")

    def count_bytes(self, operation: str, start: float, end: float, size: int) -> None:
        """Those that another client has moved."""
        self._recorder.count_bytes(self._flow(operation), self._gpu, self.epoch, start, end, size)

    def check_is_writable(self, what: str = "files") -> None:
        if not self._place.writable:
            raise RunError(f"the pattern tried to change {what} in {self._place.name}, which is read-only")

    def own_key(self, key: str) -> str:
        """The full key for a write or delete, which can only be inside the run's marked folder."""
        self.check_is_writable(f"'{key}'")
        if {"", ".", ".."} & set(key.split("/")) or key.startswith(".iobench"):
            raise RunError(f"the pattern tried to change '{key}'. Keys must be plain relative paths")
        return self._place.folder + key

    async def _request(
        self,
        operation: str,
        key: str,
        attempt: Attempt[T],
        size: int = 0,
        offset: int = 0,
        size_of: Callable[[T], int] | None = None,
    ) -> T:
        async def timed() -> T:
            start = self._runtime.now()
            try:
                result = await self._connection.persist(attempt, self._retried)
            except StorageError as error:
                self._failed(operation, key, start, error)
                raise
            self.finished = end = self._runtime.now()
            row = (self._gpu, self.epoch, start, math.nan, end, size_of(result) if size_of else size, key, offset, 0.0)
            if operation != "commit" or result != NO_REQUEST:
                self._recorder.rows[self._flow(operation)].append(row)
            return result

        return await self._connection.run(timed())

    async def _put(self, blob: Blob, source: "Storage | None") -> None:
        key = self.own_key(blob.key)
        if unmade := self._unmade(blob, 0, blob.size, source):
            await self._request("write", key, partial(self.target.put_unmade, key, unmade), blob.size)
            return
        async with self._bytes_of(blob, 0, blob.size, source) as data:
            put = self.target.put if self.is_durable else self.target.put_unflushed
            await self._request("write", key, partial(put, key, data), blob.size)

    def _unmade(self, blob: Blob, offset: int, length: int, source: "Storage | None") -> Unmade | None:
        """Where the target can make the bytes as it sends them."""
        return Unmade(blob.content, offset, length) if self.target.makes_bytes and blob.content and not source else None

    @contextlib.asynccontextmanager
    async def _bytes_of(
        self, blob: Blob, offset: int, length: int, source: "Storage | None"
    ) -> AsyncIterator[memoryview]:
        buffer = self._runtime.buffers.take(length)
        data = buffer[:length]
        if source and length:
            data = await source.run(source._read_to_keep(blob, offset, length, buffer))
        if blob.content and self.target.stores_bytes and not (source and source.target.stores_bytes):
            fill = partial(blob.content.fill, offset, data)
            if length > LARGEST_INLINE:
                await self._runtime.threads.run(fill)
            else:
                fill()
        yield data
        # After a failure the buffer is dropped instead: a stuck thread or socket may still use it.
        self._runtime.buffers.give(buffer)
