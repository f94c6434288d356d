"""A pattern's handle on a target. Every request is timed, counted and checked here, or by a sender for it."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

from iobench.base.errors import CorruptionError, NotFoundError, RunError, StorageError
from iobench.base.units import MIB, ceil_div
from iobench.engine.blocks import Descriptors, Manner
from iobench.engine.buffers import ALIGNMENT
from iobench.engine.connection import Attempt, Connection
from iobench.engine.payload import Blob, Payload, derive_seed
from iobench.engine.permutation import Permutation
from iobench.engine.recorder import Recorder, Volley
from iobench.engine.runtime import together
from iobench.engine.tap import Tap
from iobench.engine.target import Listing, Read, Upload
from iobench.results.measurement import HELD_BACK, RETRYING, Flow

T = TypeVar("T")
Range = tuple[Blob, int, int]
UPLOAD_NOTES = "uploads/"
# Above this, making or checking bytes would hold up the other requests on the loop.
_LARGEST_INLINE = MIB
_NO_BYTES: tuple[int, ...] = ()


@dataclass
class Place:
    """A folder in a target that a run uses."""

    name: str
    connection: Connection
    # Empty, or ending in "/".
    folder: str
    writable: bool
    noted_uploads: set[str] = field(default_factory=set)


class Storage:
    """One GPU's requests to one place, for one purpose."""

    def __init__(self, place: Place, recorder: Recorder, gpu: int, activity: str, verify: str) -> None:
        self._place = place
        self._connection = place.connection
        self._recorder = recorder
        self._runtime = place.connection.runtime
        self._gpu = gpu
        self._activity = activity
        self.purpose = f"{activity}/{place.name}"
        self.target = place.connection.target
        self.verify = verify if self.target.stores_bytes else "none"
        self._reads = recorder.rows[self._flow("read")]
        self._session: Any = None
        self.epoch = 0
        # False leaves out the wait for durability in `write`.
        self.is_durable = True
        # When the latest request ended. Steps are accounted from this, not from a wake-up.
        self.finished = 0.0

    @contextlib.asynccontextmanager
    async def reading(self, random_access: bool = False) -> AsyncIterator[None]:
        """Keep files open from one read to the next. One task at a time may read inside."""
        self._session = self.target.start_session(random_access)
        try:
            yield
        finally:
            session, self._session = self._session, None
        if session is not None:
            await self._connection.run(self.target.end_session(session))

    async def read(self, ranges: Iterable[Range]) -> None:
        """Read each (blob, offset, length) in turn, and check its bytes."""
        await self._connection.run(self._read_each(ranges))

    @property
    def drops_bytes(self) -> bool:
        """Whether a read keeps only the bytes that are checked."""
        return self.target.drops_bytes(self.verify)

    async def read_long(self, blob: Blob, offset: int, length: int, ranged: bool = True) -> None:
        """Like `read`, but where bytes are dropped it takes no memory for them."""
        buffers = self._runtime.buffers
        buffer = buffers.take_sparse(length) if self.drops_bytes else buffers.take(length)
        await self._connection.run(self._read_one(blob, offset, length, buffer, ranged=ranged))
        if not self.drops_bytes:
            buffers.give(buffer)

    async def download(self, blob: Blob, ranged: bool = False, tap: Tap | None = None) -> None:
        """Read a whole object in one request. Its buffer is not reused, so only the pages that it touches count."""
        buffer = self._runtime.buffers.take_once(blob.size)
        await self._connection.run(self._read_one(blob, 0, blob.size, buffer, ranged=ranged, tap=tap))

    @contextlib.asynccontextmanager
    async def stream(self, blob: Blob) -> AsyncIterator[Tap]:
        """Download an object no faster than the tap is drawn on. What is left at the end is still received."""
        tap, start = Tap(self._runtime.now), self._runtime.now()

        async def receive() -> None:
            await self.download(blob, tap=tap)
            tap.note(blob.size)

        async with asyncio.TaskGroup() as request:
            request.create_task(receive())
            yield tap
            tap.open_fully()
        self._recorder.add(HELD_BACK, max(0.0, self.finished - start - tap.waited), self.epoch)

    def run(self, work: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        """Run many requests where the target's methods may be called, so that each need not be handed there."""
        return self._connection.run(work)

    def descriptors(self, manner: Manner) -> Descriptors | None:
        """Inside `reading`: the open files, for a sender."""
        if manner.writes:
            self.own_key("blocks")
        return self.target.descriptors(self._session, self._place.folder, manner)

    def book(self, operation: str, volley: Volley) -> None:
        """Count requests that a sender has timed."""
        self.finished = float(volley.ends[-1])
        self._recorder.volleys[self._flow(operation)].append((self._gpu, self.epoch, volley))

    def check(self, blob: Blob, offset: int, data: memoryview, start: float) -> None:
        """Raises if the bytes of a read that began at `start` are wrong."""
        if blob.content and (self.verify == "full" or not blob.content.looks_right(offset, data)):
            self._refuse_if_wrong(blob, blob.content.first_difference(offset, data), start)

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
        if self.target.hides_uploads and key not in self._place.noted_uploads:
            # Some stores list unfinished uploads only by exact key, so clean-up needs the key in writing first.
            note = self.own_key(UPLOAD_NOTES + quote(blob.key, safe="").replace("~", "%7E").replace("%2F", "~"))
            await self._request("commit", note, partial(self.target.put, note, memoryview(b"")))
            self._place.noted_uploads.add(key)
        token = await self._request("commit", key, partial(self.target.begin_upload, key, blob.size))
        return Upload(key, blob.size, part_size, token, is_durable=self.is_durable)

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
        async with self._bytes_of(blob, offset, length, source) as data:
            send = partial(self.target.put_part, upload._replace(writer=self._gpu), index, data)
            return await self._request("write", upload.key, send, length, offset)

    async def flush(self, upload: Upload) -> None:
        """Make durable the parts that this GPU wrote."""
        if not self.target.hides_uploads:
            await self._request(
                "commit", upload.key, partial(self.target.flush_upload, upload._replace(writer=self._gpu))
            )

    async def finish(self, upload: Upload, receipts: dict[int, str]) -> None:
        await self.complete(upload, [receipts[index] for index in range(ceil_div(upload.size, upload.part_size))])

    async def complete(self, upload: Upload, receipts: Sequence[str]) -> None:
        await self._request("commit", upload.key, partial(self.target.finish_upload, upload, receipts))

    async def commit(self, key: str, note: bytes) -> None:
        """Store a small marker. It is not counted among the bytes written."""
        key = self.own_key(key)
        await self._request("commit", key, partial(self.target.put, key, memoryview(note)))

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

    def own_key(self, key: str) -> str:
        """The full key for a write or delete, which can only be inside the run's marked folder."""
        if not self._place.writable:
            raise RunError(f"the pattern tried to change '{key}' in {self._place.name}, which is read-only")
        if {"", ".", ".."} & set(key.split("/")) or key.startswith(".iobench"):
            raise RunError(f"the pattern tried to change '{key}'; keys must be plain relative paths")
        return self._place.folder + key

    def _flow(self, operation: str) -> Flow:
        return Flow(operation, self._activity, self._place.name)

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
            row = (self._gpu, self.epoch, start, math.nan, end, size_of(result) if size_of else size, key, offset)
            self._recorder.rows[self._flow(operation)].append(row)
            return result

        return await self._connection.run(timed())

    def _retried(self, reason: str, seconds_lost: float) -> None:
        now = self._runtime.now()
        self._recorder.retry(reason, seconds_lost)
        self._recorder.stretch(RETRYING, self._gpu, now - seconds_lost, now)

    def _failed(self, operation: str, key: str, start: float, error: StorageError) -> None:
        self._recorder.error(self._flow(operation), self._gpu, key, start, self._runtime.now(), str(error))

    async def _put(self, blob: Blob, source: "Storage | None") -> None:
        key = self.own_key(blob.key)
        async with self._bytes_of(blob, 0, blob.size, source) as data:
            put = self.target.put if self.is_durable else self.target.put_unflushed
            await self._request("write", key, partial(put, key, data), blob.size)

    @contextlib.asynccontextmanager
    async def _bytes_of(
        self, blob: Blob, offset: int, length: int, source: "Storage | None"
    ) -> AsyncIterator[memoryview]:
        buffer = self._runtime.buffers.take(length)
        data = buffer[:length]
        if source and length:
            data = await source._connection.run(source._read_one(blob, offset, length, buffer, keep=True))
            if source.target.aligns_reads and offset % ALIGNMENT:
                buffer[:length] = data
                data = buffer[:length]
        if blob.content and self.target.stores_bytes and not (source and source.target.stores_bytes):
            fill = partial(blob.content.fill, offset, data)
            if length > _LARGEST_INLINE:
                await self._runtime.threads.run(fill)
            else:
                fill()
        yield data
        # After a failure the buffer is dropped instead: a stuck thread or socket may still use it.
        self._runtime.buffers.give(buffer)

    async def _read_each(self, ranges: Iterable[Range]) -> None:
        buffers = self._runtime.buffers
        for blob, offset, length in ranges:
            buffer = buffers.take(length)
            await self._read_one(blob, offset, length, buffer)
            buffers.give(buffer)

    async def _read_one(
        self,
        blob: Blob,
        offset: int,
        length: int,
        buffer: memoryview,
        keep: bool = False,
        ranged: bool = True,
        tap: Tap | None = None,
    ) -> memoryview:
        key = self._place.folder + blob.key
        content = None if self.verify == "none" else blob.content
        spots = None if keep else self._spots_to_check(content, offset, length)
        read = Read(key, blob, offset, length, buffer, self._session, spots, ranged=ranged, tap=tap)
        start = self._runtime.now()
        try:
            data = await self._connection.fetch(read, self._retried)
        except StorageError as error:
            self._failed("read", key, start, error)
            raise
        self.finished = end = self._runtime.now()
        if content and (self.verify == "full" or not content.looks_right(offset, data)):
            if spots:
                self._refuse_if_wrong(blob, offset, start, "in the read from")
            check = partial(content.first_difference, offset, data)
            wrong = await self._runtime.threads.run(check) if length > _LARGEST_INLINE else check()
            self._refuse_if_wrong(blob, wrong, start)
        row = (self._gpu, self.epoch, start, read.first_byte, end, length, key, offset)
        self._reads.append(row)
        if read.opened > 0:
            opening = (self._gpu, self.epoch, start, math.nan, read.opened, 0, key, 0)
            self._recorder.rows[self._flow("open")].append(opening)
        if read.cache_hit is not None:
            self._recorder.rows[self._flow("cache-hit" if read.cache_hit else "cache-miss")].append(row)
            self._recorder.add(f"cache.origin_bytes/{self._activity}", read.origin_bytes, self.epoch)
        return data

    def _spots_to_check(self, content: Payload | None, offset: int, length: int) -> tuple[int, ...] | None:
        """As `Read.spots` takes them: None asks for all the bytes."""
        if content is None:
            return _NO_BYTES
        if self.verify == "full":
            return None
        return content.spots(offset, length)

    def _refuse_if_wrong(self, blob: Blob, wrong_offset: int | None, start: float, where: str = "at") -> None:
        if wrong_offset is not None:
            key = self._place.folder + blob.key
            error = CorruptionError.at(f"{self._connection.spec.label}/{key}, {where} offset {wrong_offset:,}")
            self._failed("read", key, start, error)
            raise error
