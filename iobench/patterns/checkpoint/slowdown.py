"""Steps that run more slowly while a save is in the background."""

import asyncio

from iobench.engine.gpu import Gpu
from iobench.engine.runtime import Runtime


class Slowdown:
    """A step first takes its usual time. The time that it lost to the save is then booked as a stall for saving."""

    def __init__(self, gpu: Gpu, runtime: Runtime, share: float) -> None:
        self._gpu, self._now, self._share = gpu, runtime.now, share
        # The same on every lane, which all meet after each step while it is True.
        self._may_be_saving = False
        self._save_ended: asyncio.Future[float] | None = None

    def begin(self, save: asyncio.Task[None]) -> None:
        ended = self._save_ended = asyncio.get_running_loop().create_future()
        save.add_done_callback(lambda _: ended.set_result(self._now()))
        self._may_be_saving = self._share > 0

    async def after_step(self, seconds: float) -> None:
        ended = self._save_ended
        if not (ended and self._may_be_saving):
            return
        start = self._gpu.step_ended - seconds
        latest_end = start + seconds / (1 - self._share)
        if not ended.done():
            await asyncio.wait([ended], timeout=max(0.0, latest_end - self._now()))
        slowed_until = min(ended.result(), latest_end) if ended.done() else latest_end
        lost = self._share * max(0.0, slowed_until - start)
        self._may_be_saving = await self._gpu.lose_to_a_save(lost, goes_on=slowed_until == latest_end)
