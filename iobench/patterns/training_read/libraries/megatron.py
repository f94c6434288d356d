"""Megatron's GPT dataset: token files are mapped, and a sample is a window of tokens across shuffled documents."""

import contextlib
from collections.abc import Iterator

from iobench.base.section import Size
from iobench.base.units import format_size
from iobench.engine.io.payload import derive_seed
from iobench.engine.io.reader import Range
from iobench.engine.layout import portion
from iobench.engine.permutation import mix
from iobench.patterns.datasets.shards import in_order
from iobench.patterns.training_read.costs import Measured
from iobench.patterns.training_read.library import LoaderLibrary
from iobench.patterns.training_read.prefetcher import Loading
from iobench.patterns.training_read.reader import Reader
from iobench.patterns.training_read.traffic import LoaderTraffic

# A sample that spans more documents would take too long to imitate.
_MOST_DOCUMENTS = 1000


class MegatronTokens(LoaderLibrary):
    release = "megatron-core 0.16.1 (GPTDataset)"
    maps_files = True
    against_waiting = "In Megatron, each of `--num-workers` reads one document at a time."

    name: str = "megatron"
    document_size: Size | None = None

    def measured(self, loading: Loading) -> Measured:
        """From `python -m benchmarks.mapped costs`."""
        return Measured(17.6e-6, 0.0, 25.6e-3, 344e6, taking_time=2.7e-3)

    def _document_size(self, loading: Loading) -> int | None:
        return self.document_size or loading.data.document_size

    def _windows_a_sample(self, loading: Loading) -> float:
        document = self._document_size(loading)
        return 1 + (loading.data.sample_bytes - 1) / document if document else 1.0

    def problem(self, loading: Loading) -> str | None:
        if loading.data.groups or loading.data.count > loading.data.shards:
            return "megatron reads flat files of tokens. Give those, or choose another library"
        if self._windows_a_sample(loading) > _MOST_DOCUMENTS:
            return f"a sample may span up to {_MOST_DOCUMENTS:,} documents. Raise document_size, which is in bytes"
        return None

    def _windows(self, loading: Loading, sample: int, seed: int) -> Iterator[Range]:
        """The documents lie end to end in a shuffled order, and samples are cut from that."""
        data, document = loading.data, self._document_size(loading)
        if not document:
            yield data.sample(sample)
            return
        size = round(data.sample_bytes)
        position, end = sample * size, (sample + 1) * size
        while position < end:
            number, skipped = divmod(position, document)
            length = min(document - skipped, end - position)
            near, within = divmod(mix((seed + number) % 2**64) % (data.samples * size), size)
            blob, offset, _ = data.sample(near)
            start = max(0, min(offset + within + skipped, blob.size - length))
            yield blob, start, min(length, blob.size)
            position += length

    async def read_epoch(self, reader: Reader) -> None:
        loading, storage = reader.loading, reader.storage
        own = portion(loading.steps_per_epoch, reader.index, loading.readers)
        first = (reader.gpu.rank * loading.steps_per_epoch + own.start) * loading.batch_size
        order = loading.order_of(loading.data.samples, reader.epoch)
        samples = in_order(order, first, first + len(own) * loading.batch_size)
        seed = derive_seed(loading.seed, "documents", reader.epoch)
        # Without a mapping, it opens the file for each read.
        async with storage.reading() if storage.target.maps_files else contextlib.nullcontext():
            while await reader.next_batch():
                batch = (self._windows(loading, next(samples), seed) for _ in range(loading.batch_size))
                await storage.read(window for windows in batch for window in windows if not reader.stopped)

    def traffic(self, loading: Loading, steps: int) -> LoaderTraffic:
        data, samples = loading.data, steps * loading.gpus * loading.batch_size
        return LoaderTraffic(
            batch_bytes=loading.batch_size * data.sample_bytes,
            read_bytes=round(samples * data.sample_bytes),
            requests=round(samples * self._windows_a_sample(loading)),
            buffer_bytes=data.largest_sample,
            head_start=1,
        )

    def assumptions(self, loading: Loading) -> list[str]:
        notes = ["The indexes beside the token files are taken to be in RAM."]
        if document := self._document_size(loading):
            notes.append(f"Documents are taken to have {format_size(document)} each, and lie apart.")
        else:
            notes.append("Each sample is one stretch of a file. If documents are shorter, set `library.document_size`.")
        if not loading.is_folder:
            notes.append("Each stretch is a ranged GET. Megatron's own reader for S3 fetches 256 MiB around it.")
        return notes
