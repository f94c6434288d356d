"""What the imitation of a loader library must say, and what it is given to work with."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar, Self

from iobench.base.section import Section
from iobench.base.units import MIB, ceil_div
from iobench.engine.gpu import Gpu
from iobench.engine.io.storage import Storage
from iobench.patterns.training_read.host_cache import HostCache
from iobench.patterns.training_read.prefetcher import Decoder, Loading, Prefetcher
from iobench.patterns.training_read.traffic import LoaderTraffic
from iobench.results.workload import Loader

# A library copies or maps a whole file. The kernel decides what the storage sees of that, so any large size will do.
FILE_PIECE = 8 * MIB
_SHARDS_COUNTED = 16


class Reader:
    """One of a DataLoader's workers, in one epoch."""

    def __init__(
        self, prefetcher: Prefetcher, index: int, epoch: int, turns: Iterable[int], cache: HostCache | None
    ) -> None:
        self._prefetcher, self._turns = prefetcher, iter(turns)
        self.gpu, self.loading, self.index, self.epoch = prefetcher.gpu, prefetcher.loading, index, epoch
        self.cache = cache
        self.storage = self.new_storage()
        self._decoder = Decoder(self.storage.target.runtime)
        self._step: int | None = None
        # Counts this reader's batches from 0.
        self.batch = -1

    @property
    def stopped(self) -> bool:
        return self._prefetcher.stopped

    def new_storage(self) -> Storage:
        storage = self.gpu.storage_for()
        storage.epoch = self.epoch
        return storage

    async def next_batch(self) -> bool:
        """Hand over the batch whose bytes have come, and wait until the next is asked for. False if none will be."""
        if self._step is not None and not self.stopped:
            self.gpu.batch_arrived(self._step, await self._decoder.work(self.loading.decode_time))
        turn = next(self._turns, None)
        self._step = None if turn is None else self.epoch * self.loading.steps_per_epoch + turn
        if self._step is None or not self._prefetcher.is_wanted(self._step):
            return False
        await self._prefetcher.is_asked_for(self._step)
        self.batch += 1
        return not self.stopped


class LoaderLibrary(Section):
    """Its fields are the library's own settings, with the library's defaults."""

    # The release whose source and requests the imitation follows.
    release: ClassVar[str]
    # What is generated for it, unless `dataset.format` is given.
    generated_format: ClassVar[str] = "raw"
    reads_folders: ClassVar[bool] = True
    # How to hide the wait for requests, in the library's own terms.
    against_waiting: ClassVar[str]

    name: str

    @abstractmethod
    async def read_epoch(self, reader: Reader) -> None:
        """Send one reader's requests, calling `reader.next_batch` before the first batch and after each."""

    @abstractmethod
    def traffic(self, loading: Loading, steps: int) -> LoaderTraffic: ...

    def problem(self, loading: Loading) -> str | None:
        """Why the library cannot load this, with the fix."""
        if loading.order == "random-samples":
            return f"{self.name} reads whole shards; set order to shuffled-shards or sequential"
        if loading.data.count > loading.data.shards:
            return f"{self.name} reads shards, not loose files; pack them, or choose s3torchconnector or no library"
        return None

    def steps_per_epoch(self, loading: Loading) -> int:
        return loading.data.samples // (loading.gpus * loading.batch_size)

    def turns(self, loading: Loading, gpu: int, reader: int) -> Iterable[int]:
        """The steps of an epoch whose batches a reader builds."""
        return range(reader, loading.steps_per_epoch, loading.readers)

    def in_a_long_epoch(self, loading: Loading, as_one: int) -> Self:
        """Settings that send from the start, whatever the batch size, what so many GPUs send far into an epoch."""
        return self

    async def host_cache(self, gpu: Gpu, loading: Loading) -> HostCache | None:
        return None

    def assumptions(self, loading: Loading) -> list[str]:
        return []

    def against_amplification(self, gpus: int, loader: Loader, is_folder: bool) -> str:
        """It is given what a result records, since a result may be analysed where its dataset is not."""
        return f"{self.name} fetches whole shards; store only the columns that the job uses."


def some_shards(loading: Loading) -> Iterator[int]:
    """Enough to work out the traffic from."""
    return iter(range(0, loading.data.shards, ceil_div(loading.data.shards, _SHARDS_COUNTED)))
