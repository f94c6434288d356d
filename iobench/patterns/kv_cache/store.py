"""One GPU's chunks on the storage: fetched for a request, and written and deleted in the background."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from iobench.base.errors import NotFoundError
from iobench.engine.gpu import Gpu
from iobench.engine.io.payload import Blob
from iobench.engine.runtime import for_each
from iobench.patterns.kv_cache import sums
from iobench.patterns.kv_cache.index import Copy

# Few enough files in a folder for any file system, and enough prefixes for an object store.
_FOLDERS = 64


class ChunkStore:
    def __init__(self, gpu: Gpu, chunk_bytes: int, readers: int) -> None:
        self._gpu, self._chunk_bytes, self._readers = gpu, chunk_bytes, readers
        self._storage = gpu.storage_for()
        self._evicts = gpu.evicts and self._storage.target.page_cached
        # No engine syncs its chunks, but the page cache gives up only what is synced.
        self._storage.is_durable = self._evicts
        self._thread_tasks: asyncio.Queue[Callable[[], Awaitable[None]] | None] = asyncio.Queue()
        # This GPU's copies whose writes have not ended, and whether each is still wanted.
        self._unwritten: dict[Copy, bool] = {}
        self._fetched: list[Copy] = []

    def is_own(self, copy: Copy) -> bool:
        """Requests are dealt to the GPUs in turn."""
        return copy.request % self._gpu.count == self._gpu.rank

    def is_unwritten(self, copy: Copy) -> bool:
        """It knows this only of its own copies."""
        return copy in self._unwritten

    def _blob(self, copy: Copy) -> Blob:
        return self._gpu.blob(f"{copy.request % _FOLDERS:02d}/{copy.request}-{copy.place}", self._chunk_bytes)

    async def fetch(self, copies: Sequence[Copy]) -> int:
        """Read them, several at once, until one is missing. Returns how many came before that one."""
        first_missing = len(copies)

        async def read(place: int) -> None:
            nonlocal first_missing
            if place > first_missing:
                return
            copy = copies[place]
            if self.is_own(copy):
                # It was written, so a storage that does not have it has lost it.
                await self._storage.read_long(self._blob(copy), 0, self._chunk_bytes, ranged=False)
            elif not await self._storage.read_if_there(self._blob(copy)):
                first_missing = min(first_missing, place)
                return
            self._fetched.append(copy)

        if copies:
            await for_each(range(len(copies)), read, min(self._readers, len(copies)))
        return first_missing

    async def forget_fetched(self) -> None:
        """Keep the page cache from being a RAM tier that no one asked for."""
        fetched, self._fetched = self._fetched, []
        for copy in fetched if self._storage.target.page_cached else ():
            # Another GPU may have evicted it since.
            with contextlib.suppress(NotFoundError):
                await self._storage.page_cache([self._blob(copy)], self._evicts)

    def write_later(self, copy: Copy) -> None:
        self._unwritten[copy] = True
        self._thread_tasks.put_nowait(partial(self._write, copy, self._gpu.now()))

    def delete_later(self, copy: Copy) -> None:
        if copy in self._unwritten:
            self._unwritten[copy] = False
        else:
            self._thread_tasks.put_nowait(partial(self._storage.delete, self._blob(copy).key))

    async def _write(self, copy: Copy, computed: float) -> None:
        blob = self._blob(copy)
        if self._unwritten[copy]:
            await self._storage.write(blob, part_size=blob.size)
            self._gpu.book_time(sums.WRITING, self._gpu.now() - computed)
            if self._evicts:
                await self._storage.page_cache([blob], evict=True)
            if not self._unwritten[copy]:
                await self._storage.delete(blob.key)
        del self._unwritten[copy]

    async def work_in_background(self) -> None:
        while thread_task := await self._thread_tasks.get():
            await thread_task()
        # The other writers must see the end too.
        self.finish()

    def finish(self) -> None:
        """The background work ends once all that has been asked for is done."""
        self._thread_tasks.put_nowait(None)
