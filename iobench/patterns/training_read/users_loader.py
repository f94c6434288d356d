"""One GPU's steps on the batches of the user's own loader. Its process sleeps through each step itself."""

from iobench.base.errors import RunError
from iobench.engine.phases import Phase
from iobench.patterns.code.meter import Meter
from iobench.patterns.code.process import CodeProcess
from iobench.patterns.pattern import ObjectSet


class UsersLoader:
    def __init__(self, process: CodeProcess, data: ObjectSet | None, epochs: int | None) -> None:
        """Without `data`, nothing can be evicted. Without `epochs`, they never end."""
        self._process, self._gpu, self._data, self._epochs = process, process.gpu, data, epochs
        self._storage = process.gpu.storage_for()
        self.meter = Meter(process, self._storage)
        self._has_begun = False

    async def get_ready(self) -> None:
        if self._data:
            await self._gpu.evict(self._storage, self._data.count, self._data.blob)

    async def begin_step(self, seconds: float, phase: Phase) -> bool:
        """False once the last epoch is over. GPUs step together, so an epoch ends when any has run out."""
        if self._has_begun:
            if await self._try_step(seconds, opens_epoch=False):
                return True
            if self._storage.epoch + 1 == self._epochs:
                return False
        pause = await self._next_epoch() if self._has_begun else 0.0
        phase.paused += pause
        if not await self._try_step(seconds, opens_epoch=True, skip=pause):
            raise RunError(
                f"code.loader gave some rank no batch in epoch {self._storage.epoch + 1}. Return an iterable that has "
                "data for every rank, each time that it is gone through"
            )
        return True

    async def _next_epoch(self) -> float:
        async def close_the_books() -> None:
            await self.meter.catch_up()
            self._storage.epoch = epoch

        epoch, pause = self._storage.epoch + 1, 0.0
        if self._data:
            evictor = self._gpu.storage_for()
            evictor.epoch = epoch
            pause = await self._gpu.evict(evictor, self._data.count, self._data.blob, close_the_books)
        self._storage.epoch = epoch
        return pause

    async def _try_step(self, seconds: float, opens_epoch: bool, skip: float = 0.0) -> bool:
        due = self._gpu.step_ended
        answer = await self._process.take_batch(due, opens_epoch)
        self._process.book_call(self._storage, answer, is_a_stall=self._has_begun)
        # A late wake-up is iobench's own, and the next sleep makes up for it.
        lateness = 0.0 if opens_epoch else min(answer["start"] - due, seconds)
        arrival = answer["end"] - lateness if answer["has_batch"] else None
        self._has_begun = True
        return await self._gpu.begin_step(arrival, seconds, self._storage.epoch, skip)
