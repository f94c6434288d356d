"""The S3 connector for PyTorch, as a map-style dataset: one GET for each sample, one after another."""

import math

from iobench.base.section import Size
from iobench.base.units import ceil_div
from iobench.engine.io.reader import Range
from iobench.engine.layout import portion
from iobench.engine.runtime import for_each
from iobench.patterns.datasets.shards import in_order, split
from iobench.patterns.imitation import crt
from iobench.patterns.training_read.library import LoaderLibrary, Reader
from iobench.patterns.training_read.prefetcher import Loading
from iobench.patterns.training_read.traffic import LoaderTraffic


class S3TorchConnector(LoaderLibrary):
    release = "s3torchconnector 1.5.0 (S3MapDataset)"
    reads_folders = False
    against_waiting = "In s3torchconnector, each of the DataLoader's `num_workers` fetches one sample at a time."

    name: str = "s3torchconnector"
    part_size: Size = crt.PART_SIZE

    def problem(self, loading: Loading) -> str | None:
        if loading.data.groups:
            return f"{self.name} fetches single samples, which Parquet does not allow; choose hf-datasets"
        return None

    async def read_epoch(self, reader: Reader) -> None:
        loading, data = reader.loading, reader.loading.data
        own = portion(loading.steps_per_epoch, reader.index, loading.readers)
        first = (reader.gpu.rank * loading.steps_per_epoch + own.start) * loading.batch_size
        samples = in_order(loading.order_of(data.samples, reader.epoch), first, first + len(own) * loading.batch_size)
        while await reader.next_batch():
            for sample in [next(samples) for _ in range(loading.batch_size)]:
                for request in (data.sample(sample), *data.companions(sample)):
                    if not reader.stopped:
                        await self._get(reader, request)

    async def _get(self, reader: Reader, request: Range) -> None:
        """The first part comes alone, and the others together."""
        blob, offset, length = request
        first, *others = [(blob, *part) for part in split(offset, offset + length, self.part_size)]
        await reader.storage.read([first])
        if others:
            await for_each(others, lambda part: reader.storage.read([part]), min(len(others), crt.CONNECTIONS))

    def traffic(self, loading: Loading, steps: int) -> LoaderTraffic:
        data, samples = loading.data, steps * loading.gpus * loading.batch_size
        files = data.count / data.shards
        parts = math.ceil(data.sample_bytes / files / self.part_size)
        return LoaderTraffic(
            batch_bytes=loading.batch_size * data.sample_bytes,
            read_bytes=round(samples * data.sample_bytes),
            requests=round(samples * files * parts),
            buffer_bytes=min(data.largest_sample, crt.CONNECTIONS * self.part_size),
            head_start=1,
            # Over its two rounds of parts.
            requests_at_once=min(crt.CONNECTIONS, ceil_div(parts, 2)),
            amplification=1.0,
        )

    def assumptions(self, loading: Loading) -> list[str]:
        if loading.data.samples == loading.data.shards:
            return []
        return ["The library expects an object for each sample. These shards hold several, so each is a ranged GET."]
