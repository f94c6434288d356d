"""Links on the virtual clock. A rate of None is no limit."""

import asyncio
import heapq
import math
from itertools import count


class LinkInTurns:
    """Each transfer gets the whole bandwidth, once those before it are done."""

    def __init__(self, bandwidth: float | None, stream_rate: float | None) -> None:
        self._bandwidth, self._stream_rate = bandwidth or math.inf, stream_rate or math.inf
        self._free = 0.0

    async def carry(self, size: float) -> None:
        now = asyncio.get_running_loop().time()
        self._free = max(self._free, now) + size / self._bandwidth
        await asyncio.sleep(max(self._free - now, size / self._stream_rate))


class SharedLink:
    """The transfers under way all get the same rate."""

    def __init__(self, bandwidth: float | None, stream_rate: float | None) -> None:
        self._bandwidth, self._stream_rate = bandwidth or math.inf, stream_rate or math.inf
        # The bytes that one transfer would have got, had it been under way whenever any was, and when that was so.
        self._carried = self._settled = 0.0
        # Each transfer under way, by the value of `_carried` at which it is done.
        self._transfers: list[tuple[float, int, asyncio.Future[None]]] = []
        self._numbers = count()
        self._timer: asyncio.TimerHandle | None = None

    async def carry(self, size: float) -> None:
        if not size or self._bandwidth == self._stream_rate == math.inf:
            return
        loop = asyncio.get_running_loop()
        self._settle(loop.time())
        done = loop.create_future()
        heapq.heappush(self._transfers, (self._carried + size, next(self._numbers), done))
        self._plan_next(loop)
        await done

    @property
    def _rate_of_each(self) -> float:
        return min(self._stream_rate, self._bandwidth / len(self._transfers))

    def _settle(self, now: float) -> None:
        if self._transfers:
            self._carried += (now - self._settled) * self._rate_of_each
        self._settled = now

    def _plan_next(self, loop: asyncio.AbstractEventLoop) -> None:
        if self._timer:
            self._timer.cancel()
        if self._transfers:
            missing = max(0.0, self._transfers[0][0] - self._carried)
            self._timer = loop.call_later(missing / self._rate_of_each, self._finish_next, loop)

    def _finish_next(self, loop: asyncio.AbstractEventLoop) -> None:
        self._settle(loop.time())
        reached = self._transfers[0][0]
        while self._transfers and self._transfers[0][0] <= reached:
            _, _, done = heapq.heappop(self._transfers)
            if not done.cancelled():
                done.set_result(None)
        self._plan_next(loop)
