"""Sends blocks to open files with one system call each, from the thread that it runs in."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from operator import itemgetter

import numpy as np

from iobench.base.errors import StorageError
from iobench.engine.io.blocks import Blocks, Descriptors, Ints, IoOptions
from iobench.engine.io.pacer import Pacer
from iobench.engine.io.payload import BLOCK, Blob, Payload, derive_seed
from iobench.engine.io.reader import Range, Setback
from iobench.engine.io.senders.in_a_row import InARow, checks_of
from iobench.engine.io.senders.ordinary import CHECK_IN, Request, Sender
from iobench.engine.io.senders.slot import WORD, Slot
from iobench.engine.io.storage import Storage
from iobench.engine.recorder import RequestBatch
from iobench.engine.threads import finish, show_progress

_length_of, _is_write = itemgetter(2), itemgetter(3)


def _name(requests: list[Request], rows: Ints, row: int) -> tuple[str, int]:
    blob, offset, *_ = requests[rows[row]]
    return blob.key, offset


class FileSender(Sender):
    def __init__(self, storage: Storage, io_options: IoOptions, files: Descriptors) -> None:
        super().__init__(storage, io_options)
        self._files = files
        self._slots = self._new_slots()
        self._checks = storage.verify != "none"
        # The requests that have ended since the last check-in.
        self._done: list[Request] = []
        self._starts: list[float] = []
        self._ends: list[float] = []

    def _new_slots(self) -> list[Slot]:
        io_options, pool = self._io_options, self._runtime.buffers
        if io_options.huge_pages:
            buffers = [pool.take(io_options.longest) for _ in range(io_options.depth)]
        else:
            buffers = pool.take_plain(io_options.longest, io_options.depth, io_options.buffer_offset)
        for buffer in buffers if io_options.writes and not io_options.fresh_bytes else ():
            Payload(derive_seed(os.urandom(WORD))).fill(0, buffer[: io_options.longest])
        return [Slot(buffer, io_options.longest) for buffer in buffers]

    def release(self) -> None:
        for slot in self._slots if self._io_options.huge_pages else ():
            self._runtime.buffers.give(slot.buffer)

    def _checks_of(self, blocks: Blocks) -> Iterable[Iterable[int]]:
        return checks_of(blocks, self.storage.verify)

    async def _send(self, batches: Iterable[Blocks], deadline: float, pacer: Pacer | None) -> None:
        self._runtime.requests += 1
        try:
            self._send_here(batches, deadline, pacer)
        finally:
            self._runtime.requests -= 1
            self._hand_in()

    def _send_here(self, batches: Iterable[Blocks], deadline: float, pacer: Pacer | None) -> None:
        # A full check takes too long to count as a part of the next read.
        if pacer or self._io_options.writes or self.storage.verify == "full":
            self._one_by_one(self._requests(batches), deadline, pacer)
        else:
            self._only_read(batches, deadline)

    def _only_read(self, batches: Iterable[Blocks], deadline: float) -> None:
        reads = InARow(self.storage, self._files, self._slots[0])
        reads.deadline = deadline
        try:
            for blocks in batches:
                reads.load(blocks)
                if not reads.read(reads.left):
                    return
        finally:
            reads.hand_in()

    def _one_by_one(self, requests: Iterator[Request], deadline: float, pacer: Pacer | None) -> None:
        slot, now, checks, files = self._slots[0], self._now, self._checks, self._files
        words, done, starts, ends = slot.words, self._done, self._starts, self._ends
        check_in = 0.0
        for request in requests:
            blob, offset, length, is_write, middle, last, expected = request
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
                moved: Setback = (os.pwritev if is_write else files.preadv)(files[blob.key], slot[length], offset)
            except (OSError, StorageError) as error:
                moved = error
            end = now()
            if moved != length:
                self._go_on_with(request, slot, start, moved)
                continue
            if is_write:
                if self._io_options.fsync_every:
                    finish(self._count_write(blob))
            elif checks and words[0] ^ words[middle] ^ words[last] != expected:
                self._look_closer(request[:3], slot, start)
            done.append(request)
            starts.append(start)
            ends.append(end)

    def _go_on_with(self, request: Request, slot: Slot, start: float, setback: Setback) -> None:
        if _is_write(request):
            finish(self._send_one(request))
        else:
            finish(self.storage.go_on_with(request[:3], slot.buffer, start, setback))

    def _fill(self, slot: Slot, blob: Blob, offset: int, length: int) -> bool:
        """Returns whether that took long."""
        if not (self._io_options.fresh_bytes and blob.content):
            slot.stamps += 1
            return False
        blob.content.fill(offset, slot[length][0])
        return length > BLOCK

    def _look_closer(self, read: Range, slot: Slot, start: float) -> None:
        blob, offset, length = read
        self.storage.check(blob, offset, slot[length][0], start)

    def _check_in(self, deadline: float) -> float:
        """Returns when the next one is due."""
        self._hand_in()
        show_progress()
        return min(deadline, self._now() + CHECK_IN)

    def _hand_in(self) -> None:
        count = len(self._done)
        if not count:
            return
        sizes = np.fromiter(map(_length_of, self._done), np.int64, count)
        starts, ends = np.fromiter(self._starts, float, count), np.fromiter(self._ends, float, count)
        writes = np.zeros(count, bool)
        if self._io_options.writes:
            writes = np.fromiter(map(_is_write, self._done), bool, count)
        requests = self._done.copy()
        for operation, chosen in (("read", ~writes), ("write", writes)):
            if len(rows := np.flatnonzero(chosen)):
                self.storage.book(
                    operation, RequestBatch(partial(_name, requests, rows), sizes[rows], starts[rows], ends[rows])
                )
        for column in (self._done, self._starts, self._ends):
            column.clear()
