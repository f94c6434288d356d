"""A pattern's handle on a target. Every request is timed, counted and checked here, and nowhere else."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import repeat, takewhile
from typing import Any, TypeVar
from urllib.parse import quote

import numpy as np

from iobench.base.errors import CorruptionError, RunError, StorageError
from iobench.base.units import MIB, ceil_div
from iobench.engine.buffers import ALIGNMENT
from iobench.engine.connection import Attempt, Connection
from iobench.engine.payload import Blob, Payload, derive_seed
from iobench.engine.permutation import Permutation
from iobench.engine.recorder import Recorder, Volley
from iobench.engine.runtime import together
from iobench.engine.tap import Tap
from iobench.engine.target import Read, Upload
from iobench.engine.threads import current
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
        self._verify = verify if self.target.stores_bytes else "none"
        self._reads = recorder.rows[self._flow("read")]
        self._session: Any = None
        self.epoch = 0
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
        return self.target.drops_bytes(self._verify)

    async def read_long(self, blob: Blob, offset: int, length: int) -> None:
        """Like `read`, but where bytes are dropped it takes no memory for them."""
        if self.drops_bytes:
            await self._connection.run(self._read_one(blob, offset, length, self._runtime.buffers.take_sparse(length)))
        else:
            await self.read([(blob, offset, length)])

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

    async def read_alike(self, blobs: Sequence[Blob], offsets: Sequence[int], length: int, deadline: float) -> None:
        """Like `read` for ranges of one length, at the least cost for each. It stops at `deadline`."""
        await self._connection.run(self._read_alike(blobs, offsets, length, deadline))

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
        key = self._own(blob.key)
        if self.target.hides_uploads and key not in self._place.noted_uploads:
            # Some stores list unfinished uploads only by exact key, so clean-up needs the key in writing first.
            note = self._own(UPLOAD_NOTES + quote(blob.key, safe="").replace("~", "%7E").replace("%2F", "~"))
            await self._request("commit", note, partial(self.target.put, note, memoryview(b"")))
            self._place.noted_uploads.add(key)
        token = await self._request("commit", key, partial(self.target.begin_upload, key, blob.size))
        return Upload(key, blob.size, part_size, token)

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
        key = self._own(key)
        await self._request("commit", key, partial(self.target.put, key, memoryview(note)))

    async def size(self, key: str, expect_missing: bool = False) -> int | None:
        key = self._place.folder + key
        return await self._request("miss" if expect_missing else "stat", key, partial(self.target.size, key))

    async def count(self, folder: str) -> int:
        """List a folder, whose name ends in `/`, and return how many objects it holds."""
        folder = self._place.folder + folder
        found, more = 0, None
        while True:
            page = await self._request("list", folder, partial(self.target.list, folder, "", more))
            found += len(page.objects)
            if (more := page.more) is None:
                return found

    async def delete(self, key: str) -> None:
        key = self._own(key)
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

    def _own(self, key: str) -> str:
        """The full key for a write or delete, which can only be inside the run's marked folder."""
        if not self._place.writable:
            raise RunError(f"the pattern tried to change '{key}' in {self._place.name}, which is read-only")
        if {"", ".", ".."} & set(key.split("/")) or key.startswith(".iobench"):
            raise RunError(f"the pattern tried to change '{key}'; keys must be plain relative paths")
        return self._place.folder + key

    def _flow(self, operation: str) -> Flow:
        return Flow(operation, self._activity, self._place.name)

    async def _request(self, operation: str, key: str, attempt: Attempt[T], size: int = 0, offset: int = 0) -> T:
        async def timed() -> T:
            start = self._runtime.now()
            try:
                result = await self._connection.persist(attempt, self._retried)
            except StorageError as error:
                self._failed(operation, key, start, error)
                raise
            self.finished = end = self._runtime.now()
            row = (self._gpu, self.epoch, start, math.nan, end, size, key, offset)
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
        key = self._own(blob.key)
        async with self._bytes_of(blob, 0, blob.size, source) as data:
            await self._request("write", key, partial(self.target.put, key, data), blob.size)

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
        content = None if self._verify == "none" else blob.content
        spots = None if keep else self._spots_to_check(content, offset, length)
        read = Read(key, blob, offset, length, buffer, self._session, spots, ranged=ranged, tap=tap)
        start = self._runtime.now()
        try:
            data = await self._connection.fetch(read, self._retried)
        except StorageError as error:
            self._failed("read", key, start, error)
            raise
        self.finished = end = self._runtime.now()
        if content and (self._verify == "full" or not content.looks_right(offset, data)):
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
        if self._verify == "full":
            return None
        return content.spots(offset, length)

    async def _read_alike(self, blobs: Sequence[Blob], offsets: Sequence[int], length: int, deadline: float) -> None:
        done = self._read_quickly(blobs, offsets, length, deadline) if self._verify != "full" else 0
        rest = zip(blobs[done:], offsets[done:], repeat(length))
        await self._read_each(takewhile(lambda _: self._runtime.now() < deadline, rest))

    def _refuse_if_wrong(self, blob: Blob, wrong_offset: int | None, start: float, where: str = "at") -> None:
        if wrong_offset is not None:
            key = self._place.folder + blob.key
            error = CorruptionError.at(f"{self._connection.spec.label}/{key}, {where} offset {wrong_offset:,}")
            self._failed("read", key, start, error)
            raise error

    def _read_quickly(self, blobs: Sequence[Blob], offsets: Sequence[int], length: int, deadline: float) -> int:
        """Returns how many were read. It stops at anything unusual, which the ordinary path then explains."""
        errand, now, buffer = current.errand, self._runtime.now, self._runtime.buffers.take(length)
        data = buffer[:length]
        volley = self.target.read_volley(self._session, self._place.folder, blobs, offsets, data) if errand else None
        starts: list[float] = []
        ends: list[float] = []
        start = now()
        if errand and volley is not None:
            errand.progress = ends.__len__
            self._runtime.requests += 1
            with contextlib.suppress(OSError):
                if self._verify == "none":
                    for received in volley:
                        if received != length:
                            break
                        ends.append(end := now())
                        if end >= deadline or errand.cancelled:
                            break
                else:
                    for received, blob, offset in zip(volley, blobs, offsets, strict=True):
                        end = now()
                        if received != length:
                            break
                        if blob.content and not blob.content.looks_right(offset, data):
                            self._refuse_if_wrong(blob, blob.content.first_difference(offset, data), start)
                        starts.append(start)
                        ends.append(end)
                        if (start := now()) >= deadline or errand.cancelled:
                            break
            self._runtime.requests -= 1
        if ends:
            self.finished, ended = ends[-1], np.fromiter(ends, float, len(ends))
            # Where nothing is checked in between, each request starts as the one before it ends.
            began = np.fromiter(starts, float, len(starts)) if starts else np.concatenate(([start], ended[:-1]))
            timed = Volley(self._gpu, self.epoch, blobs, offsets, length, began, ended)
            self._recorder.volleys[self._flow("read")].append(timed)
        self._runtime.buffers.give(buffer)
        return len(ends)
