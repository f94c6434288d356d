"""Sends blocks to any target, one after another, through `Storage`."""

from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from typing import Any

from numpy.typing import NDArray

from iobench.engine.io.blocks import Blocks, IoOptions
from iobench.engine.io.pacer import Pacer
from iobench.engine.io.payload import UNCHECKABLE, Blob
from iobench.engine.io.reader import Range
from iobench.engine.io.storage import Storage
from iobench.engine.threads import show_progress

# The object, the offset, the length, whether it is a write, and what `spot_checks` gives for it.
Request = tuple[Blob, int, int, bool, int, int, int]
# In seconds. This often, a stream hands in its timings, and looks whether it has been stopped.
CHECK_IN = 0.05


def each(column: NDArray[Any]) -> Iterable[Any]:
    """Its items as plain numbers, each made only when it is needed."""
    return column.data


class Sender:
    def __init__(self, storage: Storage, io_options: IoOptions) -> None:
        self.storage, self._io_options = storage, io_options
        self._runtime = storage.target.runtime
        self._now = self._runtime.now
        self._writes = 0
        self._unflushed: dict[str, Blob] = {}

    async def send(self, batches: Iterable[Blocks], deadline: float, pacer: Pacer | None = None) -> None:
        """No request begins after `deadline`."""
        await self.storage.run(self._send(batches, deadline, pacer))

    async def flush(self) -> None:
        """Make durable all that it has written."""
        while self._unflushed:
            await self.storage.flush_file(self._unflushed.popitem()[1])

    def _requests(self, batches: Iterable[Blocks]) -> Iterator[Request]:
        return chain.from_iterable(map(self._requests_of, batches))

    def _requests_of(self, blocks: Blocks) -> Iterator[Request]:
        if blocks.writes.any():
            for blob in blocks.blobs:
                self.storage.own_key(blob.key)
                self._unflushed[blob.key] = blob
        blobs = map(blocks.blobs.__getitem__, each(blocks.which))
        columns = map(each, (blocks.offsets, blocks.lengths, blocks.writes))
        return zip(blobs, *columns, *self._checks_of(blocks), strict=False)

    def _checks_of(self, blocks: Blocks) -> Iterable[Iterable[int]]:
        return repeat(0), repeat(0), repeat(UNCHECKABLE)

    async def _send(self, batches: Iterable[Blocks], deadline: float, pacer: Pacer | None) -> None:
        if not (pacer or self._io_options.writes):
            await self.storage.read(self._reads(batches, deadline))
            return
        for request in self._requests(batches):
            if pacer:
                await self._wait_for_turn(pacer, deadline)
                pacer.take_turn(request[2])
            if self._now() >= deadline:
                return
            await self._send_one(request)

    def _reads(self, batches: Iterable[Blocks], deadline: float) -> Iterator[Range]:
        for blocks in batches:
            blobs = map(blocks.blobs.__getitem__, each(blocks.which))
            for request in zip(blobs, each(blocks.offsets), each(blocks.lengths), strict=True):
                if self._now() >= deadline:
                    return
                yield request

    async def _send_one(self, request: Request) -> None:
        blob, offset, length, is_write = request[:4]
        if is_write:
            await self.storage.write_at(blob, offset, length)
            await self._count_write(blob)
        else:
            await self.storage.read([(blob, offset, length)])

    async def _count_write(self, blob: Blob) -> None:
        self._writes += 1
        if self._io_options.fsync_every and self._writes % self._io_options.fsync_every == 0:
            await self.storage.flush_file(blob)

    async def _wait_for_turn(self, pacer: Pacer, deadline: float) -> None:
        while (now := self._now()) < min(pacer.due, deadline):
            show_progress()
            await self._runtime.sleep_until(min(pacer.due, deadline, now + CHECK_IN))
