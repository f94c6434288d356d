"""What the imitation of a loader library must say."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar, Self

from iobench.base.section import Number, Rate, Section, TimeOrZero
from iobench.base.units import KIB, MIB, ceil_div
from iobench.engine.gpu import Gpu
from iobench.patterns.training_read.costs import Costs, Measured
from iobench.patterns.training_read.host_cache import HostCache
from iobench.patterns.training_read.prefetcher import Loading
from iobench.patterns.training_read.reader import Reader
from iobench.patterns.training_read.traffic import LoaderTraffic
from iobench.results.workload import Loader

# A library copies or maps a whole file. The kernel decides what the storage sees of that, so any large size will do.
FILE_PIECE = 8 * MIB
# Linux's read-ahead joins small reads that follow each other into this much, by default.
READ_AHEAD = 128 * KIB
_SHARDS_COUNTED = 16


class LoaderLibrary(Section):
    """Its fields are the library's own settings, with the library's defaults, and its CPU time."""

    # The release whose source and requests the imitation follows.
    release: ClassVar[str]
    # What is generated for it, unless `dataset.format` is given.
    generated_format: ClassVar[str] = "raw"
    reads_folders: ClassVar[bool] = True
    maps_files: ClassVar[bool] = False
    # True if its path may be the mere start of the files' names.
    takes_a_prefix: ClassVar[bool] = False
    # How to hide the wait for requests, in the library's own terms.
    against_waiting: ClassVar[str]

    name: str
    cpu_scale: Number = 1.0
    # Each of these stands in for what was measured.
    sample_time: TimeOrZero | None = None
    shard_time: TimeOrZero | None = None
    batch_time: TimeOrZero | None = None
    start_time: TimeOrZero | None = None
    copy_rate: Rate | None = None
    fetch_rate: Rate | None = None

    @abstractmethod
    def measured(self, loading: Loading) -> Measured:
        """What `benchmarks/loader_costs.py` found for this kind of storage and of data."""

    def _unscaled_costs(self, loading: Loading) -> Costs:
        usual = Costs.of(self.measured(loading), loading.readers, loading.batch_size * loading.data.sample_bytes)
        return usual._replace(**{key: value for key in Costs._fields if (value := getattr(self, key)) is not None})

    def costs(self, loading: Loading) -> Costs:
        return self._unscaled_costs(loading).scaled(self.cpu_scale)

    def with_other_batches(self, loading: Loading, steps: float = 1, gpus: int = 1) -> Self:
        """The same costs, where one batch stands for those of so many steps, or of so many GPUs side by side."""
        costs = self._unscaled_costs(loading)
        changes = {"sample_time": costs.sample_time / gpus, "copy_rate": costs.copy_rate * gpus}
        return self.model_copy(update=changes | {"batch_time": costs.batch_time * steps})

    def on_part_of_a_host(self, share: float) -> Self:
        """Settings for GPUs that have this share of what a host's GPUs use together."""
        return self

    @abstractmethod
    async def read_epoch(self, reader: Reader) -> None:
        """Send one reader's requests, calling `reader.next_batch` before the first batch and after each."""

    @abstractmethod
    def traffic(self, loading: Loading, steps: int) -> LoaderTraffic: ...

    def problem(self, loading: Loading) -> str | None:
        """Why the library cannot load this, with the fix."""
        if loading.order == "random-samples":
            return f"{self.name} reads whole shards. Set order to shuffled-shards or sequential"
        if loading.data.count > loading.data.shards:
            return f"{self.name} reads shards, not loose files. Pack them, or choose s3torchconnector or no library"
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


class CachingLibrary(LoaderLibrary):
    """It downloads shards to a disk that the GPUs of a host share."""

    cache_rate: Rate | None = None

    def on_part_of_a_host(self, share: float) -> Self:
        return self.model_copy(update={"cache_rate": self.cache_rate and share * self.cache_rate})


def some_shards(loading: Loading) -> Iterator[int]:
    """Enough to work out the traffic from."""
    return iter(range(0, loading.data.shards, ceil_div(loading.data.shards, _SHARDS_COUNTED)))
