"""The reading half of `Storage`: each read is timed, checked and counted here, or by a sender for it."""

import asyncio
import contextlib
import math
import mmap
from collections.abc import AsyncIterator, Coroutine, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from iobench.base.errors import CorruptionError, NotFoundError, StorageError
from iobench.base.units import MIB
from iobench.engine.io.blocks import Descriptors
from iobench.engine.io.buffers import capacity_of
from iobench.engine.io.connection import Connection
from iobench.engine.io.direct import DirectIo, is_refusal
from iobench.engine.io.payload import Blob, Payload
from iobench.engine.io.streamed_body import StreamedBody
from iobench.engine.io.target import LARGEST_KEPT, SMALL_READ, Read
from iobench.engine.recorder import Recorder, RequestBatch
from iobench.engine.threads import current
from iobench.results.measured.alignment import AT_RANDOM, with_size
from iobench.results.measured.measurement import HELD_BACK, RETRYING, Flow

T = TypeVar("T")
Range = tuple[Blob, int, int]
# What a system call gave for a read: fewer bytes than were asked for, or an error.
Setback = int | OSError | StorageError
# Above this, making or checking bytes would hold up the other requests on the loop.
LARGEST_INLINE = MIB
_NO_BYTES: tuple[int, ...] = ()


@dataclass
class OpenTarget:
    """A folder in a target that a run uses."""

    name: str
    connection: Connection
    # Empty, or ending in "/".
    folder: str
    writable: bool
    noted_uploads: set[str] = field(default_factory=set)


class Reader:
    """One GPU's reads from one place, for one purpose."""

    def __init__(self, place: OpenTarget, recorder: Recorder, gpu: int, activity: str, verify: str) -> None:
        self._place = place
        self._connection = place.connection
        self._recorder = recorder
        self._runtime = place.connection.runtime
        self._gpu = gpu
        self._activity = activity
        self.target = place.connection.target
        self.verify = verify if self.target.stores_bytes else "none"
        # Whether a read keeps only the bytes that are checked.
        self.drops_bytes = self.target.drops_bytes(self.verify)
        self._reads = recorder.rows[self._flow("read")]
        self._session: Any = None
        # Inside `reading`, where the target has them.
        self.files: Descriptors | None = None
        # Set once O_DIRECT has refused a read as it was. The quick paths then widen theirs through it.
        self.widening: DirectIo | None = None
        self.epoch = 0
        # As `Read.is_sequential`, for the files that it maps.
        self.is_sequential = False
        # When the latest request ended. Steps are accounted from this, not from a wake-up.
        self.finished = 0.0

    @property
    def purpose(self) -> str:
        return f"{self._activity}/{self._place.name}"

    @contextlib.asynccontextmanager
    async def reading(self, random_access: bool = False) -> AsyncIterator[None]:
        """Keep files open from one read to the next. One task at a time may read inside."""
        self._session = self.target.start_session(random_access)
        self.files = self.target.descriptors(self._session, self._place.folder, self._opened)
        try:
            yield
        finally:
            session, self._session, self.files = self._session, None, None
        if session is not None:
            await self._connection.run(self.target.end_session(session))

    def note_random_order(self) -> None:
        """Its reads may share pages, so that one fetches the bytes of others that come much later."""
        if self.target.page_cached and not self.target.maps_files:
            self._recorder.add(f"{with_size(AT_RANDOM, mmap.PAGESIZE)}/{self.purpose}", 1)

    async def read(self, ranges: Iterable[Range]) -> None:
        """Read each (blob, offset, length) in turn, and check its bytes."""
        work = self._read_each(ranges) if self.files is None else self._read_files(ranges, self.files)
        await self._connection.run(work)

    async def read_long(self, blob: Blob, offset: int, length: int, ranged: bool = True) -> None:
        """One read, which names no range if it is of a whole object and `ranged` is false."""
        buffers, is_sparse = self._runtime.buffers, self._is_sparse(length)
        buffer = buffers.take_sparse(length) if is_sparse else buffers.take(length)
        await self._connection.run(self._read_one(blob, offset, length, buffer, ranged=ranged))
        if not is_sparse:
            buffers.give(buffer)

    async def read_unmapped(self, blob: Blob, offset: int, length: int) -> None:
        """A plain read, even where the target maps files."""
        buffer = self._runtime.buffers.take(length)
        read = self._new_read(blob, offset, length, buffer)
        read.is_unmapped = True
        await self._connection.run(self._carry_out(read, self._runtime.now()))
        self._runtime.buffers.give(buffer)

    async def read_rows(self, blob: Blob, offset: int, length: int, row: int, stride: int) -> None:
        """So many bytes, in rows that lie `stride` apart. Only a mapping can skip those between."""
        buffer = self._runtime.buffers.take(length)
        read = Read(self._place.folder + blob.key, blob, offset, length, buffer, self._session, row=row, stride=stride)
        read.is_sequential = self.is_sequential
        if self.target.maps_files:
            await self._connection.run(self._carry_out(read, self._runtime.now()))
        else:
            await self.read_long(blob, offset, read.end - offset)
        self._runtime.buffers.give(buffer)

    async def read_if_there(self, blob: Blob) -> bool:
        """Read a whole object. One that is missing counts as a `miss`, and is no error."""
        buffer, start = self._runtime.buffers.take(blob.size), self._runtime.now()
        read = self._new_read(blob, 0, blob.size, buffer)
        read.ranged, is_there = False, True
        try:
            await self._connection.run(self._carry_out(read, start, may_be_missing=True))
        except NotFoundError:
            self.finished, is_there = self._runtime.now(), False
            row = (self._gpu, self.epoch, start, math.nan, self.finished, 0, read.key, 0, 0.0)
            self._recorder.rows[self._flow("miss")].append(row)
        self._runtime.buffers.give(buffer)
        return is_there

    async def download(self, blob: Blob, ranged: bool = False, streamed_body: StreamedBody | None = None) -> None:
        """Read a whole object in one request. Its buffer is not reused."""
        buffers = self._runtime.buffers
        buffer = buffers.take_sparse(blob.size) if self._is_sparse(blob.size) else buffers.take_once(blob.size)
        await self._connection.run(
            self._read_one(blob, 0, blob.size, buffer, ranged=ranged, streamed_body=streamed_body)
        )

    def _is_sparse(self, length: int) -> bool:
        return self.drops_bytes and length > LARGEST_KEPT

    @contextlib.asynccontextmanager
    async def stream(self, blob: Blob) -> AsyncIterator[StreamedBody]:
        """Download an object no faster than its body is consumed. What is left at the end is still received."""
        streamed_body, start = StreamedBody(self._runtime.now), self._runtime.now()

        async def receive() -> None:
            await self.download(blob, streamed_body=streamed_body)
            streamed_body.note(blob.size)

        async with asyncio.TaskGroup() as request:
            request.create_task(receive())
            yield streamed_body
            streamed_body.open_fully()
        self._recorder.add(HELD_BACK, max(0.0, self.finished - start - streamed_body.waited), self.epoch)

    def run(self, work: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        """Run many requests where the target's methods may be called, so that each need not be handed there."""
        return self._connection.run(work)

    def book(self, operation: str, request_batch: RequestBatch) -> None:
        """Count requests that a sender has timed."""
        self.finished = max(self.finished, float(request_batch.ends[-1]))
        self._recorder.request_batches[self._flow(operation)].append(
            (self._gpu, self.epoch, self._place.folder, request_batch)
        )

    def check(self, blob: Blob, offset: int, data: memoryview, start: float) -> None:
        """Raises if the bytes of a read that began at `start` are wrong."""
        if blob.content and (self.verify == "full" or not blob.content.looks_right(offset, data)):
            self._refuse_if_wrong(blob, blob.content.first_difference(offset, data), start)

    async def go_on_with(self, request: Range, buffer: memoryview, start: float, setback: Setback) -> None:
        """Finish a read of an open file whose first attempt fell short. That attempt counts like any other."""
        blob, offset, length = request
        if self.files is not None and self.files.direct and is_refusal(setback):
            # That is not the storage's fault.
            self.widening = self.files.direct
            await self._read_each([request])
            return
        read = Read(self._place.folder + blob.key, blob, offset, length, buffer, self._session)
        if not isinstance(setback, int):
            read.failed_with = setback
        elif not self.target.aligns_reads:
            read.received = setback
        await self._carry_out(read, start)

    async def _read_files(self, ranges: Iterable[Range], files: Descriptors) -> None:
        """One system call for each read, and the full path only for one that falls short."""
        buffers, now, note, thread_task = (
            self._runtime.buffers,
            self._runtime.now,
            self._reads.append,
            current.thread_task,
        )
        folder, checks, granule = self._place.folder, self.verify != "none", self.granule
        assert thread_task
        buffer = data = memoryview(b"")
        self._runtime.requests += 1
        try:
            for blob, offset, length in ranges:
                if length != len(data):
                    buffer = buffers.exchange(buffer, length)
                    data = buffer[:length]
                if (offset | length) % granule:
                    await self._read_one(blob, offset, length, buffer)
                    continue
                thread_task.beat()
                start = now()
                try:
                    moved: Setback = files.preadv(files[blob.key], [data], offset)
                except (OSError, StorageError) as error:
                    moved = error
                self.finished = end = now()
                if moved != length:
                    await self.go_on_with((blob, offset, length), buffer, start, moved)
                    granule = self.granule
                    continue
                if checks:
                    self.check(blob, offset, data, start)
                note((self._gpu, self.epoch, start, math.nan, end, length, folder + blob.key, offset, 0.0))
        finally:
            self._runtime.requests -= 1
        if buffer:
            buffers.give(buffer)

    @property
    def granule(self) -> int:
        """Inside `reading`: a system call can read a range as it is only if both its ends are multiples of this."""
        return self.files.direct.block if self.files is not None and self.files.direct else 1

    async def _read_each(self, ranges: Iterable[Range]) -> None:
        buffers = self._runtime.buffers
        buffer, taken_for = memoryview(b""), -1
        remaining, put_back = iter(ranges), list[Range]()
        may_chain = self.target.chains_reads and self.verify != "full"
        then = partial(self._then, remaining, put_back) if may_chain else None
        while request := put_back.pop() if put_back else next(remaining, None):
            blob, offset, length = request
            if length != taken_for:
                if self._is_sparse(length):
                    await self._read_one(blob, offset, length, buffers.take_sparse(length))
                    continue
                buffer, taken_for = buffers.exchange(buffer, length), length
            read = self._new_read(blob, offset, length, buffer)
            read.then = then
            await self._carry_out(read, self._runtime.now())
        if buffer:
            buffers.give(buffer)

    def _then(self, remaining: Iterator[Range], put_back: list[Range], read: Read) -> bool:
        """As `Read.then`. The last read, and one that looks wrong, are left to `_carry_out`."""
        end, content, offset, length = self._runtime.now(), read.blob.content, read.offset, read.length
        if content and self.verify != "none" and not content.looks_right(offset, read.into):
            return False
        # Whoever gives the ranges may look at this before giving the next.
        self.finished = end
        if (following := next(remaining, None)) is None:
            return False
        next_length = following[2]
        if next_length > length and next_length > min(SMALL_READ, capacity_of(read.buffer)):
            put_back.append(following)
            return False
        row = (self._gpu, self.epoch, read.began, read.first_byte, end, length, read.key, offset, read.connect_time)
        self._reads.append(row)
        read.blob, read.offset, read.length = following
        read.key = self._place.folder + read.blob.key
        read.start, read.connect_time, read.first_byte, read.began = 0, 0.0, math.nan, self._runtime.now()
        return True

    async def _read_one(
        self,
        blob: Blob,
        offset: int,
        length: int,
        buffer: memoryview,
        ranged: bool = True,
        streamed_body: StreamedBody | None = None,
    ) -> None:
        read = self._new_read(blob, offset, length, buffer)
        read.ranged, read.streamed_body = ranged, streamed_body
        await self._carry_out(read, self._runtime.now())

    async def _read_to_keep(self, blob: Blob, offset: int, length: int, buffer: memoryview) -> memoryview:
        """The bytes lie at the beginning of the buffer, where O_DIRECT can write them."""
        read = Read(self._place.folder + blob.key, blob, offset, length, buffer, self._session)
        data = await self._carry_out(read, self._runtime.now())
        if self.target.aligns_reads and read.start:
            buffer[:length] = data
            return buffer[:length]
        return data

    def _new_read(self, blob: Blob, offset: int, length: int, buffer: memoryview) -> Read:
        """One whose bytes are only checked."""
        read = Read(self._place.folder + blob.key, blob, offset, length, buffer, self._session)
        read.may_move, read.is_sequential = True, self.is_sequential
        if self.drops_bytes and length > SMALL_READ:
            read.spots = blob.content.spots(offset, length) if blob.content and self.verify != "none" else _NO_BYTES
        return read

    async def _carry_out(self, read: Read, start: float, may_be_missing: bool = False) -> memoryview:
        read.began = start
        try:
            data = await self._connection.fetch(read, self._retried)
        except StorageError as error:
            if not (may_be_missing and isinstance(error, NotFoundError)):
                self._failed("read", read.key, read.began, error)
            raise
        self.finished = end = self._runtime.now()
        # `then` may have made it a later read, and a retry leaves only the range that was missing.
        blob, start, length, offset = read.blob, read.began, len(data), read.offset + read.length - len(data)
        content = None if self.verify == "none" else blob.content
        if content and read.row:
            self._check_rows(read, data, start)
        elif content and (self.verify == "full" or not content.looks_right(offset, data, read.spots)):
            if read.spots:
                self._refuse_if_wrong(blob, offset, start, "in the read from")
            await self._check_all(blob, content, offset, data, start)
        row = (self._gpu, self.epoch, start, read.first_byte, end, length, read.key, offset, read.connect_time)
        self._reads.append(row)
        if read.opened > 0:
            self._opened(blob.key, start, read.opened)
        if read.cache_hit is not None:
            self._recorder.rows[self._flow("cache-hit" if read.cache_hit else "cache-miss")].append(row)
            self._recorder.add(f"cache.origin_bytes/{self._activity}", read.origin_bytes, self.epoch)
        return data

    def _check_rows(self, read: Read, data: memoryview, start: float) -> None:
        rows = range(read.length // read.row)
        for at in rows if self.verify == "full" else (rows[0], rows[-1]):
            self.check(read.blob, read.offset + at * read.stride, data[at * read.row :][: read.row], start)

    async def _check_all(self, blob: Blob, content: Payload, offset: int, data: memoryview, start: float) -> None:
        if len(data) > LARGEST_INLINE:
            wrong = await self._runtime.threads.run(lambda: content.first_difference(offset, data))
        else:
            wrong = content.first_difference(offset, data)
        self._refuse_if_wrong(blob, wrong, start)

    def _opened(self, key: str, start: float, end: float) -> None:
        row = (self._gpu, self.epoch, start, math.nan, end, 0, self._place.folder + key, 0, 0.0)
        self._recorder.rows[self._flow("open")].append(row)

    def _refuse_if_wrong(self, blob: Blob, wrong_offset: int | None, start: float, where: str = "at") -> None:
        if wrong_offset is not None:
            key = self._place.folder + blob.key
            error = CorruptionError.at(f"{self._connection.spec.label}/{key}, {where} offset {wrong_offset:,}")
            self._failed("read", key, start, error)
            raise error

    def _flow(self, operation: str) -> Flow:
        return Flow(operation, self._activity, self._place.name)

    def _retried(self, reason: str, seconds_lost: float) -> None:
        now = self._runtime.now()
        self._recorder.retry(reason, seconds_lost)
        self._recorder.stretch(RETRYING, self._gpu, now - seconds_lost, now)

    def _failed(self, operation: str, key: str, start: float, error: StorageError) -> None:
        self._recorder.error(self._flow(operation), self._gpu, key, start, self._runtime.now(), str(error))
