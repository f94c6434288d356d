"""Which shards a library has downloaded to this host. The readers of all its GPUs share that, and no byte is kept.

Reading from the cache is taken to need no disk.
"""

from iobench.base import memory_order
from iobench.base.units import format_rate, format_size
from iobench.engine.gpu import Gpu
from iobench.engine.shared_bytes import SharedBytes
from iobench.patterns.training_read.prefetcher import Loading

_ENTRY_BYTES, _MOMENT_BYTES = 4, 8
_UNDER_WAY = -1


class HostCache:
    """An entry is 0, `_UNDER_WAY`, or the number of the epoch in which the shard came, from 1."""

    def __init__(self, shared: SharedBytes, shards: int, keeps_all: bool, disk_rate: float | None) -> None:
        self._shared, self._disk_rate = shared, disk_rate
        memory, entries_start = memoryview(shared.memory), (shards + 1) * _MOMENT_BYTES
        # When each shard can be used, and after those, when the disk has written all that it was given.
        self._moments = memory[:entries_start].cast("d")
        self._entries = memory[entries_start:].cast("i")
        # False where it is too small for the host's part of the dataset, so that each epoch downloads that anew.
        self.keeps_all = keeps_all

    @classmethod
    async def of(cls, gpu: Gpu, loading: Loading, capacity: int | None, disk_rate: float | None) -> "HostCache":
        shards, is_first = loading.data.shards, gpu.rank == gpu.on_host.start and gpu.part == 0
        made = SharedBytes.zeros(shards * _ENTRY_BYTES + (shards + 1) * _MOMENT_BYTES) if is_first else None
        (handle,) = await gpu.gather("host cache", {made.handle: None} if made else {}, gpu.on_host)
        needed = loading.data.total_bytes * len(gpu.on_host) / gpu.count
        return cls(SharedBytes.at(handle), shards, capacity is None or needed <= capacity, disk_rate)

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

    def add(self, shard: int, epoch: int, usable_from: float = 0.0) -> None:
        self._moments[shard] = usable_from
        # Readers take no lock, and one that sees the entry must find its moment.
        if memory_order.IS_WEAK:
            memory_order.fence()
        self._entries[shard] = max(self._entries[shard], epoch + 1)

    def usable_from(self, shard: int) -> float:
        """Once it `has` the shard."""
        if memory_order.IS_WEAK:
            memory_order.fence()
        return self._moments[shard]

    def written_by(self, now: float, size: int) -> float:
        """Give the disk a download that begins now. It writes one after another."""
        if self._disk_rate is None:
            return now
        with self._shared.locked():
            self._moments[-1] = max(self._moments[-1], now) + size / self._disk_rate
            return self._moments[-1]

    def order_epoch(self, epoch: int) -> int:
        """The epoch whose order applies. Both libraries leave a host the shards that it holds."""
        return 0 if self.keeps_all else epoch


def cache_assumption(key: str, capacity: int | None, disk_rate: float | None, by_default: str = "") -> str:
    disk = "Its disk is taken to keep up with the readers' writes; if yours may not, set `library.cache_rate`."
    if disk_rate:
        disk = f"Its disk writes {format_rate(disk_rate)} for each host."
    size = f"It keeps every shard, so only the first epoch reads; if yours cannot, set `library.{key}`.{by_default}"
    if capacity:
        size = f"A host whose shards exceed {format_size(capacity)} downloads them all in every epoch."
    return f"The library's local cache begins empty. {size} {disk}"
