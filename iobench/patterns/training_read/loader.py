"""The plain loader, for a pattern that names no library.

Reader r builds batches r, r + readers, and so on, one request at a time.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from iobench.base.units import ceil_div, counted, format_size
from iobench.engine.gpu import Gpu
from iobench.engine.io.payload import derive_seed
from iobench.engine.io.reader import Range
from iobench.engine.io.storage import Storage
from iobench.engine.layout import portion
from iobench.engine.permutation import Permutation
from iobench.patterns.datasets.shards import random_batches, shuffled, streamed_batches
from iobench.patterns.training_read.prefetcher import Decoder, Loading, Prefetcher
from iobench.patterns.training_read.sample_reader import Arrivals, SampleReader, suits
from iobench.patterns.training_read.traffic import LoaderTraffic

_GPUS_COUNTED = 16
# With more requests in a shard, the short one at its end hardly shows.
_FEW_REQUESTS = 8


@dataclass(frozen=True)
class Schedule:
    loading: Loading
    request_size: int

    @property
    def _streams(self) -> bool:
        return self.loading.order != "random-samples"

    def positions(self, gpu: int, step: int) -> range:
        """In its epoch's order: the samples for `step`, which is a reader's first there, and for its later ones."""
        loading = self.loading
        own = portion(loading.steps_per_epoch, step % loading.steps_per_epoch, loading.readers)
        if loading.steps is not None:
            own = own[: len(range(step, loading.steps, loading.readers))]
        first = gpu * loading.steps_per_epoch
        return range((first + own.start) * loading.batch_size, (first + own.stop) * loading.batch_size)

    def sample_order(self, epoch: int) -> Permutation:
        return shuffled(self.loading.data.samples, derive_seed(self.loading.seed, "order", epoch))

    def batches(self, gpu: int, step: int) -> Iterator[list[Range]]:
        """The requests for those samples."""
        loading, data, positions = self.loading, self.loading.data, self.positions(gpu, step)
        epoch = step // loading.steps_per_epoch
        if not self._streams:
            return random_batches(data, self.sample_order(epoch), positions, loading.batch_size)
        shards = loading.order_of(data.shards, epoch)
        return streamed_batches(data, shards, positions, loading.batch_size, self.request_size)

    def traffic(self, steps: int) -> LoaderTraffic:
        loading, data, streams = self.loading, self.loading.data, self._streams
        batch_bytes, samples = loading.batch_size * data.sample_bytes, steps * loading.gpus * loading.batch_size
        largest_shard = data.largest_sample * ceil_div(data.samples, data.shards)
        largest_request = min(self.request_size, largest_shard) if streams else data.largest_sample
        # A request that holds several batches brings them all, whatever the prefetch depth.
        fetched_at_once = max(largest_request, data.largest_group if streams else 0)
        shard_bytes = data.total_bytes / data.shards
        whole_request = min(self.request_size, shard_bytes) if streams and not data.groups else 0
        has_few_requests = streams and shard_bytes <= _FEW_REQUESTS * fetched_at_once
        by_file = data.count > data.shards or not streams
        return LoaderTraffic(
            batch_bytes=batch_bytes,
            read_bytes=round(samples * (data.streamed_bytes if streams else data.sample_bytes)),
            requests=round(samples * data.count / data.shards) if by_file else self._streamed_requests(steps),
            buffer_bytes=largest_request,
            head_start=math.ceil(fetched_at_once / batch_bytes),
            batches_a_request=whole_request / batch_bytes,
            cycle=(shard_bytes if has_few_requests else fetched_at_once) / batch_bytes,
        )

    def assumptions(self) -> list[str]:
        loading, readers = self.loading, self.loading.gpus * self.loading.readers
        shape = f"through shards in requests of up to {format_size(self.request_size)}"
        found = [
            f"No `library` is named, so each reader is taken to read {shape if self._streams else 'sample by sample'}, "
            "one request at a time. A real library may fare very differently."
        ]
        if self._streams and 0 < loading.data.groups < readers:
            found.append(
                f"{readers:,} readers share {counted(loading.data.groups, 'row group')}. Each is fetched "
                "once, by the reader that has its first row, so some fetch nothing and the GPUs' figures are uneven."
            )
        return found

    def prefetcher(self, gpu: Gpu) -> Prefetcher:
        return _PlainPrefetcher(gpu, self)

    def _streamed_requests(self, steps: int) -> int:
        """It is exact for raw shards of one size and up to `_GPUS_COUNTED` GPUs."""
        loading, data = self.loading, self.loading.data
        gpus = range(0, loading.gpus, ceil_div(loading.gpus, _GPUS_COUNTED))
        per_shard, per_epoch = max(1, data.samples // data.shards), loading.steps_per_epoch

        def in_shard(samples: int) -> int:
            if not (samples and data.groups):
                return math.ceil(samples * data.streamed_bytes / self.request_size - 1e-9)
            per_group = math.ceil(data.largest_group / self.request_size)
            return 1 + round(samples * data.groups / data.samples) * per_group

        def of_reader(gpu: int, turn: int, epoch_steps: int) -> int:
            own = portion(per_epoch, turn, loading.readers)[: len(range(turn, epoch_steps, loading.readers))]
            first, samples = (gpu * per_epoch + own.start) * loading.batch_size, len(own) * loading.batch_size
            head = min(samples, -first % per_shard)
            whole, tail = divmod(samples - head, per_shard)
            return in_shard(head) + whole * in_shard(per_shard) + in_shard(tail)

        epochs, rest = divmod(steps, per_epoch)
        requests = sum(
            epochs * of_reader(gpu, turn, per_epoch) + of_reader(gpu, turn, rest)
            for gpu in gpus
            for turn in range(loading.readers)
        )
        return round(requests * loading.gpus / len(gpus))


class _PlainPrefetcher(Prefetcher):
    def __init__(self, gpu: Gpu, schedule: Schedule) -> None:
        super().__init__(gpu, schedule.loading)
        self._schedule = schedule

    @cached_property
    def _arrivals(self) -> Arrivals:
        return Arrivals(self.gpu, self.loading.readers)

    async def read(self, reader: int) -> None:
        loading, storage = self.loading, self.gpu.storage_for()
        decoder, step = Decoder(storage.target.runtime), reader
        is_random = loading.order == "random-samples"
        if is_random:
            storage.note_random_order()
        samples: SampleReader | None = None
        self.come_to(reader, step // loading.steps_per_epoch)
        while self.is_wanted(step):
            storage.epoch = step // loading.steps_per_epoch
            await self.epoch_opens(storage.epoch)
            async with storage.reading(random_access=is_random):
                if is_random and suits(storage, loading):
                    samples = samples or SampleReader(self, self._arrivals, storage)
                    order = self._schedule.sample_order(storage.epoch)
                    step = await samples.read(step, order, self._schedule.positions(self.gpu.rank, step))
                else:
                    step = await self._read_batches(storage, step, decoder)
            self.come_to(reader, step // loading.steps_per_epoch)

    async def _read_batches(self, storage: Storage, step: int, decoder: Decoder) -> int:
        loading = self.loading
        for requests in self._schedule.batches(self.gpu.rank, step):
            await self.is_asked_for(step)
            if requests:
                await storage.read(takewhile(lambda _: not self.stopped, requests))
            if self.stopped:
                break
            ready = await decoder.work(loading.decode_time) if loading.decode_time else storage.finished
            self.gpu.batch_arrived(step, ready)
            step += loading.readers
        return step
