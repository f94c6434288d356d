"""Storage that is nothing but a link of known speed, for a rehearsal on the virtual clock."""

import asyncio
import heapq
from itertools import count

from iobench.engine.io.target import Read
from iobench.engine.io.target_spec import TargetSpec
from iobench.engine.runtime import Runtime
from iobench.targets.null import NullTarget


class FairLink(NullTarget):
    """The reads under way share its rate equally."""

    streams = True

    def __init__(self, spec: TargetSpec, runtime: Runtime, rate: float) -> None:
        super().__init__(spec, runtime)
        self._rate = rate
        # The bytes that one read would have got, had it been under way whenever any was, and when that was worked out.
        self._served = self._settled = 0.0
        # Each read under way, by the value of `_served` at which it is done.
        self._reads: list[tuple[float, int, asyncio.Future[None]]] = []
        self._numbers = count()
        self._timer: asyncio.TimerHandle | None = None
        # The moments at which a read came after the link had stood idle.
        self.wakings: list[float] = []

    async def read(self, read: Read) -> None:
        while read.received < read.length:
            size = read.length - read.received
            if read.streamed_body:
                await read.streamed_body.demand()
                size = int(min(read.streamed_body.missing, size))
            await self._carry(size)
            read.received += size
            if read.streamed_body:
                read.streamed_body.note(read.received)

    async def _carry(self, size: int) -> None:
        loop = asyncio.get_running_loop()
        if not self._reads and loop.time() > self._settled:
            self.wakings.append(loop.time())
        self._settle(loop.time())
        done = loop.create_future()
        heapq.heappush(self._reads, (self._served + size, next(self._numbers), done))
        self._plan_next(loop)
        await done

    def _settle(self, now: float) -> None:
        if self._reads:
            self._served += (now - self._settled) * self._rate / len(self._reads)
        self._settled = now

    def _plan_next(self, loop: asyncio.AbstractEventLoop) -> None:
        if self._timer:
            self._timer.cancel()
        if self._reads:
            missing = max(0.0, self._reads[0][0] - self._served)
            self._timer = loop.call_later(missing * len(self._reads) / self._rate, self._finish_one, loop)

    def _finish_one(self, loop: asyncio.AbstractEventLoop) -> None:
        self._settle(loop.time())
        _, _, done = heapq.heappop(self._reads)
        if not done.cancelled():
            done.set_result(None)
        self._plan_next(loop)
