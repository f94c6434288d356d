"""A loader whose readers send what a library's would."""

import math
from dataclasses import dataclass, replace
from itertools import count

from iobench.engine.gpu import Gpu
from iobench.patterns.training_read.host_cache import HostCache
from iobench.patterns.training_read.library import LoaderLibrary
from iobench.patterns.training_read.prefetcher import Loading, Prefetcher
from iobench.patterns.training_read.reader import Reader
from iobench.patterns.training_read.traffic import LoaderTraffic


@dataclass(frozen=True)
class Imitation:
    loading: Loading
    library: LoaderLibrary

    def traffic(self, steps: int) -> LoaderTraffic:
        loading, traffic = self.loading, self.library.traffic(self.loading, steps)
        costs = self.library.costs(loading)
        return replace(
            traffic,
            library_time=loading.batch_size * costs.of_a_sample(loading.data.sample_bytes),
            batch_time=costs.batch_time,
            start_time=costs.start_time,
        )

    def assumptions(self) -> list[str]:
        library = self.library
        cpu = "The library's own CPU time, and the time to start its workers, are left out."
        if library.cpu_scale:
            cpu = library.costs(self.loading).assumption()
        return [f"The loader imitates the requests of {library.release}. {cpu}", *library.assumptions(self.loading)]

    def prefetcher(self, gpu: Gpu) -> Prefetcher:
        return _LibraryPrefetcher(gpu, self)


class _LibraryPrefetcher(Prefetcher):
    def __init__(self, gpu: Gpu, imitation: Imitation) -> None:
        super().__init__(gpu, imitation.loading)
        self._library = imitation.library
        self._costs = imitation.library.costs(imitation.loading)
        self._cache: HostCache | None = None
        # By step: when a batch was ready that the GPU has not come for yet.
        self._ready: dict[int, float] = {}
        # The step that the GPU came for last.
        self._awaited = -1

    async def get_ready(self) -> None:
        self._cache = await self._library.host_cache(self.gpu, self.loading)
        await super().get_ready()

    async def ask_for(self, step: int) -> float:
        pause = await super().ask_for(step)
        self._awaited = step
        if step in self._ready:
            self._hand_over(step, self._ready.pop(step))
        return pause

    def _hand_over(self, step: int, ready: float) -> None:
        """Taking a batch begins only once it is ready and the step before has ended, so no prefetching hides it."""
        if not self._costs.batch_time:
            self.gpu.batch_arrived(step, ready)
        elif step == self._awaited:
            self.gpu.batch_arrived(step, max(ready, self.gpu.step_ended) + self._costs.batch_time)
        else:
            self._ready[step] = ready

    async def read(self, reader: int) -> None:
        library, loading, rank = self._library, self.loading, self.gpu.rank
        if next(iter(library.turns(loading, rank, reader)), None) is None:
            self.come_to(reader, math.inf)
            return
        for epoch in count():
            self.come_to(reader, epoch)
            if not self.is_wanted(epoch * loading.steps_per_epoch):
                return
            await self.epoch_opens(epoch)
            if self._costs.start_time and (loading.restarts or not epoch) and not self.stopped:
                await self.gpu.think(self._costs.start_of(reader))
            turns = library.turns(loading, rank, reader)
            await library.read_epoch(Reader(self, self._hand_over, reader, epoch, turns, self._costs, self._cache))
