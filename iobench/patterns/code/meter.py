"""Turns the kernel's counts into the bytes that the code read from a storage."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from iobench.base.units import MIB
from iobench.engine.io.storage import Storage
from iobench.patterns.code.counters import LEAST_DATA, Usage
from iobench.patterns.code.process import CodeProcess
from iobench.results import code as sums

# In seconds.
_TICK = 0.05
# The kernel fetches a library's own code when that first runs. For PyTorch's workers, this came to 9 MB.
_LATE_CODE = 16 * MIB


def bytes_of_files(by_calls: float, fetched: float) -> float:
    """Only calls are counted on some file systems, and only what is fetched shows a memory map's reads."""
    beyond_calls = fetched - by_calls
    return by_calls if beyond_calls <= min(by_calls, _LATE_CODE) else fetched


class Meter:
    def __init__(self, process: CodeProcess, storage: Storage) -> None:
        self._process, self._storage = process, storage
        self._first = self._last = Usage()
        self._by_calls = 0.0
        self._booked = 0

    @contextlib.asynccontextmanager
    async def counting(self) -> AsyncIterator[None]:
        """It waits for a count at both ends, so enter it outside what is timed."""
        self._first = self._last = await self._process.usage_until_now()
        ticking = asyncio.create_task(self._tick())
        try:
            yield
            await self.catch_up()
        finally:
            ticking.cancel()

    async def catch_up(self) -> None:
        self._book(await self._process.usage_until_now())

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(_TICK)
            self._book(self._process.usage())

    def _bytes_read(self, usage: Usage) -> int:
        in_all, lately = usage.since(self._first), usage.since(self._last)
        if self._storage.target.is_object_store:
            return round(in_all.received)
        # What the processes read of their own pipes and copies, they have also written.
        has_saved = self._last.moment < self._process.saving_until
        self._by_calls += lately.read_by_calls - (0.0 if has_saved else lately.written_by_calls)
        return round(bytes_of_files(self._by_calls, in_all.fetched))

    def _book(self, usage: Usage) -> None:
        start, end, lately = self._last.moment, usage.moment, usage.since(self._last)
        if end <= start:
            return
        read, self._last = self._bytes_read(usage), usage
        if read > max(self._booked, LEAST_DATA):
            self._storage.count_bytes("read", start, end, read - self._booked)
            self._booked = read
        self._process.book_usage(self._storage, lately)
        self._process.gpu.book_over(sums.BUSIEST_RUNNING, start, end, lately.running)
        self._process.gpu.book_over(sums.BUSIEST_QUEUED, start, end, lately.queued)
