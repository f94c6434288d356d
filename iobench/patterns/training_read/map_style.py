"""Libraries under a map-style dataset: each sample is an object, and a reader fetches one after another."""

from abc import abstractmethod

from iobench.engine.io.reader import Range
from iobench.engine.layout import portion
from iobench.patterns.datasets.shards import in_order
from iobench.patterns.training_read.library import LoaderLibrary
from iobench.patterns.training_read.prefetcher import Loading
from iobench.patterns.training_read.reader import Reader
from iobench.patterns.training_read.traffic import LoaderTraffic


class MapStyle(LoaderLibrary):
    reads_folders = False

    @abstractmethod
    async def get(self, reader: Reader, request: Range) -> None:
        """Fetch one of a sample's files."""

    def problem(self, loading: Loading) -> str | None:
        if loading.data.groups:
            return f"{self.name} fetches single samples, which Parquet does not allow. Choose hf-datasets"
        return None

    async def read_epoch(self, reader: Reader) -> None:
        loading, data = reader.loading, reader.loading.data
        own = portion(loading.steps_per_epoch, reader.index, loading.readers)
        first = (reader.gpu.rank * loading.steps_per_epoch + own.start) * loading.batch_size
        samples = in_order(loading.order_of(data.samples, reader.epoch), first, first + len(own) * loading.batch_size)
        while await reader.next_batch(samples=0):
            for sample in [next(samples) for _ in range(loading.batch_size)]:
                for request in (data.sample(sample), *data.companions(sample)):
                    if reader.stopped:
                        return
                    received = reader.begin_fetch(request[2])
                    await self.get(reader, request)
                    await reader.hold_until(received)
                await reader.work_on_a_sample()

    def traffic(self, loading: Loading, steps: int) -> LoaderTraffic:
        """With one GET for each file."""
        data, samples = loading.data, steps * loading.gpus * loading.batch_size
        return LoaderTraffic(
            batch_bytes=loading.batch_size * data.sample_bytes,
            read_bytes=round(samples * data.sample_bytes),
            requests=round(samples * data.count / data.shards),
            buffer_bytes=data.largest_sample,
            head_start=1,
            amplification=1.0,
        )

    def assumptions(self, loading: Loading) -> list[str]:
        if loading.data.samples == loading.data.shards:
            return []
        return ["The library expects an object for each sample. These shards hold several, so each is a ranged GET."]
