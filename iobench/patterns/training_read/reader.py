"""One of a DataLoader's workers, as the imitation of a library drives it."""

from collections.abc import Callable, Iterable

from iobench.engine.io.storage import Storage
from iobench.patterns.training_read.costs import Costs
from iobench.patterns.training_read.host_cache import HostCache
from iobench.patterns.training_read.prefetcher import Decoder, Prefetcher
from iobench.results.measured.measurement import SLOWER_THAN_STORAGE

# In seconds. The event loop's timers are no finer, so less work is put off until there is this much.
_SHORTEST_WAIT = 0.002


class Reader:
    """It lasts for one epoch. `hand_over` is told each batch's step, and when it was ready."""

    def __init__(
        self,
        prefetcher: Prefetcher,
        hand_over: Callable[[int, float], None],
        index: int,
        epoch: int,
        turns: Iterable[int],
        costs: Costs,
        cache: HostCache | None,
    ) -> None:
        self._prefetcher, self._hand_over, self._turns = prefetcher, hand_over, iter(turns)
        self.gpu, self.loading, self.index, self.epoch = prefetcher.gpu, prefetcher.loading, index, epoch
        self._costs, self.cache = costs, cache
        self.storage = self.new_storage()
        self._decoder = Decoder(self.storage.target.runtime)
        self._step: int | None = None
        # Counts this reader's batches from 0.
        self.batch = -1
        self._sample_time = costs.of_a_sample(self.loading.data.sample_bytes)
        # The CPU time of samples that has not been waited for yet, and when the client is done with its downloads.
        self._owed = self._client_is_free = 0.0

    @property
    def stopped(self) -> bool:
        return self._prefetcher.stopped

    def new_storage(self) -> Storage:
        storage = self.gpu.storage_for()
        storage.epoch = self.epoch
        return storage

    async def next_batch(self, samples: float | None = None) -> bool:
        """Hand over the batch whose bytes have come, and wait until the next is asked for. False if none will be.

        The library first works on so many samples, by default a batch's.
        """
        if self._step is not None and not self.stopped:
            work = self._owed + self._sample_time * (self.loading.batch_size if samples is None else samples)
            self._owed = 0.0
            self._hand_over(self._step, await self._decoder.work(work + self.loading.decode_time))
        turn = next(self._turns, None)
        self._step = None if turn is None else self.epoch * self.loading.steps_per_epoch + turn
        if self._step is None or not self._prefetcher.is_wanted(self._step):
            return False
        await self._prefetcher.is_asked_for(self._step)
        self.batch += 1
        return not self.stopped

    async def work_on_a_sample(self) -> None:
        """For a library that leaves the storage idle after each sample, and not after each batch."""
        self._owed += self._sample_time
        if self._owed >= _SHORTEST_WAIT:
            work, self._owed = self._owed, 0.0
            await self._decoder.work(work)

    async def open_a_shard(self) -> None:
        await self.hold_until(self._keep_client_busy(self._costs.shard_time))

    def begin_fetch(self, size: int) -> float:
        """The earliest moment at which the library can have these bytes, however quick the storage is."""
        received = self._keep_client_busy(size / self._costs.fetch_rate)
        return max(received, self.cache.written_by(self.gpu.now(), size)) if self.cache else received

    def _keep_client_busy(self, seconds: float) -> float:
        self._client_is_free = max(self._client_is_free, self.gpu.now()) + seconds
        return self._client_is_free

    async def hold_until(self, moment: float) -> None:
        """The wait is booked, so that the analysis does not take it for the storage's."""
        left = moment - self.gpu.now()
        if left >= _SHORTEST_WAIT / 2 and not self.stopped:
            self.gpu.book(SLOWER_THAN_STORAGE, left)
            await self.gpu.think(left)
