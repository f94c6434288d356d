"""Which shards a library has downloaded to this host. The readers of all its GPUs share that, and no byte is kept."""

from iobench.base.units import format_size
from iobench.engine.gpu import Gpu
from iobench.engine.shared_bytes import SharedBytes
from iobench.patterns.training_read.prefetcher import Loading

_ENTRY_BYTES = 4
_UNDER_WAY = -1


class HostCache:
    """An entry is 0, `_UNDER_WAY`, or the number of the epoch in which the shard came, from 1."""

    def __init__(self, shared: SharedBytes, keeps_all: bool) -> None:
        self._shared, self._entries = shared, memoryview(shared.memory).cast("i")
        # False where it is too small for the host's part of the dataset, so that each epoch downloads that anew.
        self.keeps_all = keeps_all

    @classmethod
    async def of(cls, gpu: Gpu, loading: Loading, capacity: int | None) -> "HostCache":
        is_first = gpu.rank == gpu.on_host.start and gpu.part == 0
        made = SharedBytes.zeros(loading.data.shards * _ENTRY_BYTES) if is_first else None
        (handle,) = await gpu.gather("host cache", {made.handle: None} if made else {}, gpu.on_host)
        needed = loading.data.total_bytes * len(gpu.on_host) / gpu.count
        return cls(SharedBytes.at(handle), keeps_all=capacity is None or needed <= capacity)

    def has(self, shard: int, epoch: int) -> bool:
        return self._entries[shard] > (0 if self.keeps_all else epoch)

    def claim(self, shard: int, epoch: int) -> bool:
        """True for the one reader that is to download it."""
        if self.has(shard, epoch):
            return False
        with self._shared.locked():
            is_free = self._entries[shard] != _UNDER_WAY and not self.has(shard, epoch)
            if is_free:
                self._entries[shard] = _UNDER_WAY
        return is_free

    def add(self, shard: int, epoch: int) -> None:
        self._entries[shard] = max(self._entries[shard], epoch + 1)

    def order_epoch(self, epoch: int) -> int:
        """The epoch whose order applies. Both libraries leave a host the shards that it holds."""
        return 0 if self.keeps_all else epoch


def cache_assumption(key: str, capacity: int | None) -> str:
    start = "The library's local cache begins empty, and its disk is taken to cost no time."
    if capacity is None:
        return f"{start} It keeps every shard, so only the first epoch reads; if yours cannot, set `library.{key}`."
    return f"{start} A host whose shards exceed {format_size(capacity)} downloads them all in every epoch."
