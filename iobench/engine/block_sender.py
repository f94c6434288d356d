"""Sends one stream's blocks. On open files it times and checks them itself, at the least cost for each.

It hands anything unusual to `Storage`, whose ordinary path retries or explains it.
"""

import contextlib
import os
from collections.abc import AsyncIterator, Iterable, Iterator
from itertools import chain, repeat
from operator import itemgetter
from typing import Self

import numpy as np

from iobench.base.errors import StorageError
from iobench.engine.blocks import Blocks, Descriptors, Manner, Queue
from iobench.engine.pacer import Pacer
from iobench.engine.payload import BLOCK, UNCHECKABLE, Blob, Payload, derive_seed, spot_checks
from iobench.engine.recorder import Volley
from iobench.engine.storage import Storage
from iobench.engine.threads import finish, show_progress

# The object, the offset, the length, whether it is a write, three words of the buffer, and what their XOR must be.
Request = tuple[Blob, int, int, bool, int, int, int, int]
# In seconds. This often, a stream hands in its timings, and looks whether it has been stopped.
_CHECK_IN = 0.05
_FAILED = -1
_WORD = 8
_length_of, _is_write = itemgetter(2), itemgetter(3)


class _Slot(dict[int, list[memoryview]]):
    """A buffer. By length, it gives its beginning as a system call takes it."""

    def __init__(self, buffer: memoryview, longest: int) -> None:
        super().__init__()
        self.buffer = buffer
        self.words = buffer.cast("Q")
        self.stamps = np.frombuffer(buffer, np.uint64)[: longest // _WORD + 1 : BLOCK // _WORD]

    def __missing__(self, length: int) -> list[memoryview]:
        self[length] = pieces = [self.buffer[:length]]
        return pieces


class BlockSender:
    def __init__(self, storage: Storage, manner: Manner, files: Descriptors | None) -> None:
        self.storage, self._manner, self._files = storage, manner, files
        self._runtime = storage.target.runtime
        self._now = self._runtime.now
        self._slots = [] if files is None else self._new_slots()
        self._checks = storage.verify != "none"
        self._writes = 0
        self._unflushed: dict[str, Blob] = {}
        self._done: list[Request] = []
        self._starts: list[float] = []
        self._ends: list[float] = []

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, storage: Storage, manner: Manner) -> AsyncIterator[Self]:
        async with storage.reading(random_access=manner.advice == "random"):
            sender = cls(storage, manner, storage.descriptors(manner))
            yield sender
        for slot in sender._slots if manner.huge_pages else ():
            sender._runtime.buffers.give(slot.buffer)

    def _new_slots(self) -> list[_Slot]:
        manner, pool = self._manner, self._runtime.buffers
        if manner.huge_pages:
            buffers = [pool.take(manner.longest) for _ in range(manner.depth)]
        else:
            buffers = pool.take_plain(manner.longest, manner.depth)
        for buffer in buffers if manner.writes and not manner.fresh_bytes else ():
            Payload(derive_seed(os.urandom(_WORD))).fill(0, buffer[: manner.longest])
        return [_Slot(buffer, manner.longest) for buffer in buffers]

    async def send(self, batches: Iterable[Blocks], deadline: float, pacer: Pacer | None = None) -> None:
        """No request begins after `deadline`."""
        requests = chain.from_iterable(map(self._requests_of, batches))
        if self._files is None:
            await self.storage.run(self._in_the_ordinary_way(requests, deadline, pacer))
        else:
            await self.storage.run(self._on_open_files(self._files, requests, deadline, pacer))

    async def flush(self) -> None:
        """Make durable all that it has written."""
        while self._unflushed:
            await self.storage.flush_file(self._unflushed.popitem()[1])

    def _requests_of(self, blocks: Blocks) -> Iterator[Request]:
        if blocks.writes.any():
            for blob in blocks.blobs:
                self.storage.own_key(blob.key)
                self._unflushed[blob.key] = blob
        blobs = map(blocks.blobs.__getitem__, blocks.which.tolist())
        checks: list[Iterable[int]] = [repeat(0), repeat(0), repeat(0), repeat(UNCHECKABLE)]
        if self.storage.verify == "sampled" and self._files is not None:
            seeds = np.array([blob.content.seed for blob in blocks.blobs if blob.content], np.uint64)
            checks = [column.tolist() for column in spot_checks(seeds[blocks.which], blocks.offsets, blocks.lengths)]
        columns = (blocks.offsets.tolist(), blocks.lengths.tolist(), blocks.writes.tolist())
        return zip(blobs, *columns, *checks, strict=False)

    async def _in_the_ordinary_way(self, requests: Iterator[Request], deadline: float, pacer: Pacer | None) -> None:
        for request in requests:
            if pacer:
                await self._wait_for_turn(pacer, deadline)
                pacer.take_turn(_length_of(request))
            if self._now() >= deadline:
                return
            await self._send_one(request)

    async def _send_one(self, request: Request) -> None:
        blob, offset, length, is_write = request[:4]
        if is_write:
            await self.storage.write_at(blob, offset, length)
            await self._count_write(blob)
        else:
            await self.storage.read([(blob, offset, length)])

    async def _count_write(self, blob: Blob) -> None:
        self._writes += 1
        if self._manner.fsync_every and self._writes % self._manner.fsync_every == 0:
            await self.storage.flush_file(blob)

    async def _wait_for_turn(self, pacer: Pacer, deadline: float) -> None:
        while (now := self._now()) < min(pacer.due, deadline):
            show_progress()
            await self._runtime.sleep_until(min(pacer.due, deadline, now + _CHECK_IN))

    async def _on_open_files(
        self, files: Descriptors, requests: Iterator[Request], deadline: float, pacer: Pacer | None
    ) -> None:
        queue = self.storage.target.open_queue([slot.buffer for slot in self._slots])
        self._runtime.requests += 1
        try:
            if queue is None:
                self._one_by_one(files, requests, deadline, pacer)
                return
            with contextlib.closing(queue):
                files.before_closing = queue.submit
                self._through(queue, files, requests, deadline, pacer)
        finally:
            self._runtime.requests -= 1
            self._hand_in()

    def _one_by_one(
        self, files: Descriptors, requests: Iterator[Request], deadline: float, pacer: Pacer | None
    ) -> None:
        slot, now, checks = self._slots[0], self._now, self._checks
        words, done, starts, ends = slot.words, self._done, self._starts, self._ends
        check_in = 0.0
        for request in requests:
            blob, offset, length, is_write, first, middle, last, expected = request
            if pacer:
                finish(self._wait_for_turn(pacer, deadline))
                pacer.take_turn(length)
            if is_write:
                self._fill(slot, blob, offset, length)
            start = now()
            if start >= check_in:
                if start >= deadline:
                    return
                check_in = self._check_in(deadline)
                start = now()
            try:
                moved = (os.pwritev if is_write else os.preadv)(files[blob.key], slot[length], offset)
            except (OSError, StorageError):
                moved = _FAILED
            end = now()
            if moved != length:
                finish(self._send_one(request))
                continue
            if is_write:
                if self._manner.fsync_every:
                    finish(self._count_write(blob))
            elif checks and words[first] ^ words[middle] ^ words[last] != expected:
                self._look_closer(request, slot, start)
            done.append(request)
            starts.append(start)
            ends.append(end)

    def _through(
        self, queue: Queue, files: Descriptors, requests: Iterator[Request], deadline: float, pacer: Pacer | None
    ) -> None:
        slots, now, checks, add = self._slots, self._now, self._checks, queue.add
        done, starts, ends = self._done, self._starts, self._ends
        free = list(range(len(slots)))
        flying: dict[int, Request] = {}
        began: dict[int, float] = {}
        check_in, has_more = 0.0, True
        while has_more or flying:
            start = now()
            if start >= check_in:
                has_more = has_more and start < deadline
                check_in = self._check_in(deadline if has_more else start + _CHECK_IN)
            while has_more and free and not (pacer and pacer.due > start):
                request = next(requests, None)
                if request is None:
                    has_more = False
                    break
                blob, offset, length, is_write, _, _, _, _ = request
                if pacer:
                    pacer.take_turn(length)
                try:
                    descriptor = files[blob.key]
                except (OSError, StorageError):
                    finish(self._send_one(request))
                    continue
                number = free.pop()
                if is_write and self._fill(slots[number], blob, offset, length):
                    # The others need not wait while bytes are made.
                    queue.submit()
                    start = now()
                add(number, is_write, descriptor, offset, length)
                flying[number], began[number] = request, start
            if pacer and has_more and free:
                ended = queue.reap(min(pacer.due, check_in) - now())
            else:
                ended = queue.reap() if flying else ()
            end = now()
            for number, moved in ended:
                request = flying.pop(number)
                blob, _, length, is_write, first, middle, last, expected = request
                free.append(number)
                if moved != length:
                    finish(self._send_one(request))
                    continue
                words = slots[number].words
                if is_write:
                    if self._manner.fsync_every:
                        finish(self._count_write(blob))
                elif checks and words[first] ^ words[middle] ^ words[last] != expected:
                    self._look_closer(request, slots[number], began[number])
                done.append(request)
                starts.append(began[number])
                ends.append(end)

    def _fill(self, slot: _Slot, blob: Blob, offset: int, length: int) -> bool:
        """Returns whether that took long."""
        if not (self._manner.fresh_bytes and blob.content):
            slot.stamps += 1
            return False
        blob.content.fill(offset, slot[length][0])
        return length > BLOCK

    def _look_closer(self, request: Request, slot: _Slot, start: float) -> None:
        blob, offset, length = request[:3]
        self.storage.check(blob, offset, slot[length][0], start)

    def _check_in(self, deadline: float) -> float:
        """Returns when the next one is due."""
        self._hand_in()
        show_progress()
        return min(deadline, self._now() + _CHECK_IN)

    def _hand_in(self) -> None:
        count = len(self._done)
        if not count:
            return
        sizes = np.fromiter(map(_length_of, self._done), np.int64, count)
        starts, ends = np.fromiter(self._starts, float, count), np.fromiter(self._ends, float, count)
        writes = np.zeros(count, bool)
        if self._manner.writes:
            writes = np.fromiter(map(_is_write, self._done), bool, count)
        requests = self._done.copy()
        for operation, chosen in (("read", ~writes), ("write", writes)):
            if len(rows := np.flatnonzero(chosen)):
                self.storage.book(operation, Volley(requests, rows, sizes[rows], starts[rows], ends[rows]))
        for column in (self._done, self._starts, self._ends):
            column.clear()
