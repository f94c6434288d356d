"""A loader whose readers send what a library's would."""

import math
from dataclasses import dataclass
from itertools import count

from iobench.engine.gpu import Gpu
from iobench.patterns.training_read.host_cache import HostCache
from iobench.patterns.training_read.library import LoaderLibrary, Reader
from iobench.patterns.training_read.prefetcher import Loading, Prefetcher
from iobench.patterns.training_read.traffic import LoaderTraffic


@dataclass(frozen=True)
class Imitation:
    loading: Loading
    library: LoaderLibrary

    def traffic(self, steps: int) -> LoaderTraffic:
        return self.library.traffic(self.loading, steps)

    def assumptions(self) -> list[str]:
        imitated = (
            f"The loader imitates the requests of {self.library.release}. The library's own CPU time, and the time "
            "to start its workers, are left out."
        )
        return [imitated, *self.library.assumptions(self.loading)]

    def prefetcher(self, gpu: Gpu) -> Prefetcher:
        return _LibraryPrefetcher(gpu, self)


class _LibraryPrefetcher(Prefetcher):
    def __init__(self, gpu: Gpu, imitation: Imitation) -> None:
        super().__init__(gpu, imitation.loading)
        self._library = imitation.library
        self._cache: HostCache | None = None

    async def get_ready(self) -> None:
        self._cache = await self._library.host_cache(self.gpu, self.loading)
        await super().get_ready()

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
            await library.read_epoch(Reader(self, reader, epoch, library.turns(loading, rank, reader), self._cache))
