"""One GPU's requests, one at a time and in the order of their arrival: fetch the prefix, then compute the rest.

Times are worked out from the arrivals, the fetches as they were timed, and the prefill speed. So a late wake-up costs
nothing, and a slow storage delays no arrival.
"""

from collections import OrderedDict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from iobench.engine.gpu import Gpu
from iobench.patterns.kv_cache import sums
from iobench.patterns.kv_cache.index import Copy, Index
from iobench.patterns.kv_cache.requests import InferenceRequest
from iobench.patterns.kv_cache.store import ChunkStore

# In seconds. Writes that take no time at all get this long to end, before the next request looks for them.
_INSTANT = 1e-6


@dataclass(frozen=True)
class Serving:
    chunk_tokens: int
    # In tokens a second.
    prefill_speed: float
    # Both in chunks.
    ram: int
    capacity: int | None


class Server:
    def __init__(self, gpu: Gpu, serving: Serving, store: ChunkStore, start: float) -> None:
        self._gpu, self._serving, self._store, self._start = gpu, serving, store, start
        # The least recently used come first.
        self._in_ram: OrderedDict[Hashable, None] = OrderedDict()
        # When the GPU is free for the next request, and when it would be if it computed every prompt whole.
        self._free = self._free_without_cache = 0.0

    async def serve(self, requests: Iterable[InferenceRequest]) -> None:
        """`requests` are those of all GPUs."""
        index, store = Index(self._serving.capacity), self._store
        # The index runs ahead of the clock, so these stay until this GPU's next request has come and gone.
        to_delete: list[Copy] = []
        for number, request in enumerate(requests):
            copies, evicted = index.use(number, request)
            to_delete += filter(store.is_own, evicted)
            if store.is_own(Copy(number, 0)):
                await self._answer(number, request, copies)
                while to_delete:
                    store.delete_later(to_delete.pop())

    async def _sleep_until(self, moment: float) -> None:
        await self._gpu.think(max(_INSTANT, self._start + moment - self._gpu.now()))

    async def _answer(self, number: int, request: InferenceRequest, copies: list[Copy]) -> None:
        gpu, serving = self._gpu, self._serving
        begin = max(request.arrival, self._free)
        await self._sleep_until(begin)
        prefix, stored = self._cached_prefix(number, request, copies)
        asked = gpu.now()
        fetched = await self._store.fetch([copies[place] for place in stored])
        fetch_time = gpu.now() - asked if stored else 0.0
        hits = stored[fetched] if fetched < len(stored) else prefix
        cached_tokens = min(request.tokens, hits * serving.chunk_tokens)
        self._free = begin + fetch_time + (request.tokens - cached_tokens) / serving.prefill_speed
        self._book_times(request, begin, fetch_time)
        self._book_chunks(number, request, copies, hits, stored[:fetched])
        gpu.book(sums.CACHED_TOKENS, cached_tokens)
        await self._store.forget_fetched()
        await self._sleep_until(self._free)
        self._keep_in_ram(request)
        for copy in copies:
            if copy.request == number:
                self._store.write_later(copy)
        gpu.advance(1)

    def _cached_prefix(self, number: int, request: InferenceRequest, copies: list[Copy]) -> tuple[int, list[int]]:
        """How many chunks may be had without computing, and the places of those that must come from the storage."""
        stored: list[int] = []
        for place, (chunk, copy) in enumerate(zip(request.chunks, copies, strict=True)):
            if chunk in self._in_ram:
                continue
            if copy.request == number or self._store.is_unwritten(copy):
                return place, stored
            stored.append(place)
        return len(copies), stored

    def _keep_in_ram(self, request: InferenceRequest) -> None:
        for chunk in request.chunks:
            self._in_ram[chunk] = None
            self._in_ram.move_to_end(chunk)
            if len(self._in_ram) > self._serving.ram:
                self._in_ram.popitem(last=False)

    def _book_times(self, request: InferenceRequest, begin: float, fetch_time: float) -> None:
        gpu = self._gpu
        whole_prefill = request.tokens / self._serving.prefill_speed
        self._free_without_cache = max(request.arrival, self._free_without_cache) + whole_prefill
        gpu.book_time(sums.FIRST_TOKEN, self._free - request.arrival)
        gpu.book_time(sums.FIRST_TOKEN_RECOMPUTING, self._free_without_cache - request.arrival)
        gpu.book(sums.QUEUED, begin - request.arrival)
        gpu.book(sums.FETCHING, fetch_time)
        gpu.book_worst(sums.LAST_ARRIVAL, request.arrival, "")

    def _book_chunks(
        self, number: int, request: InferenceRequest, copies: list[Copy], hits: int, fetched: list[int]
    ) -> None:
        gpu, size = self._gpu, self._serving.chunk_tokens
        would_be_hits = next((place for place, copy in enumerate(copies) if copy.request == number), len(copies))
        gpu.book(sums.TOKENS, request.tokens)
        gpu.book(sums.CHUNKS, len(copies))
        gpu.book(sums.RAM_HITS, hits - len(fetched))
        gpu.book(sums.STORAGE_HITS, len(fetched))
        gpu.book(sums.FETCHED_TOKENS, sum(min(size, request.tokens - place * size) for place in fetched))
        gpu.book(sums.LATE_CHUNKS, max(0, would_be_hits - hits))
