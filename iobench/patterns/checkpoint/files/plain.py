"""A checkpoint without a library: raw shards, each moved with several requests at once."""

import math
from collections.abc import Callable, Iterator

from iobench.analysis.job.facts import SmallRequests, Transfer, Transfers
from iobench.base.units import ceil_div
from iobench.engine.gpu import Gpu
from iobench.engine.io.payload import Blob
from iobench.engine.io.reader import Range
from iobench.engine.io.storage import Storage
from iobench.engine.io.target import Target
from iobench.engine.runtime import together
from iobench.patterns.checkpoint.files.base import Files, JobFiles, Restorer, Saved, SaveTraffic
from iobench.patterns.checkpoint.keys import CheckpointKeys
from iobench.patterns.checkpoint.shards import SavedShards
from iobench.patterns.checkpoint.whole_job import WholeJob
from iobench.patterns.transfers import read_in_parallel, stretch_of, write_together


class PlainFiles(Files):
    def __init__(self, keys: CheckpointKeys, shards: SavedShards) -> None:
        self._keys, self._shards = keys, shards
        self.sizes, self._total = shards.sizes, shards.offsets[-1]

    def traffic(self, target: Target, restorers: int, verify: str) -> SaveTraffic:
        keys, gpus = self._keys, self._shards.gpus
        objects = self.sizes if keys.layout == "per-gpu" else [self._total]
        largest = max(objects)
        part = min(largest, target.part_size(largest))
        fetched, most_fetched = self._total, ceil_div(self._total, 1 if keys.layout == "rank-zero" else restorers)
        if any(self._shards.replicated):
            needed = [self.needed(Restorer(number, restorers, range(gpus))) for number in range(restorers)]
            fetched, most_fetched = sum(needed), max(needed)
        return SaveTraffic(
            stored=self._total,
            write_requests=sum(ceil_div(size, part) for size in objects),
            drained=self._total,
            fetched=fetched,
            read_requests=max(restorers, ceil_div(fetched, keys.request_size)),
            most_fetched=most_fetched,
            write_buffers=min(largest, keys.writers * part) // (gpus if keys.layout == "rank-zero" else 1),
            read_buffers=min(max(self.sizes), keys.writers * target.memory_of_read(keys.request_size, verify)),
            writes_at_once=keys.writers,
        )

    def transfers(self, target: Target, restorers: int) -> Transfers:
        save, restore = super().transfers(target, restorers)
        return Transfers(save._replace(most_bytes=save.bytes) if self._keys.layout == "rank-zero" else save, restore)

    def _blob(self, gpu: Gpu, saved: Saved, rank: int) -> Blob:
        if self._keys.layout == "per-gpu":
            return gpu.blob(f"{saved.name}.gpu-{rank:06d}", self.sizes[rank])
        return gpu.blob(f"{saved.name}.all", self._total)

    def _shard(self, rank: int) -> range:
        """Where a GPU's state is in its object."""
        start = 0 if self._keys.layout == "per-gpu" else self._shards.offsets[rank]
        return range(start, start + self.sizes[rank])

    def _written_by(self, rank: int) -> range:
        if self._keys.layout == "rank-zero":
            return range(self._total if rank == 0 else 0)
        return self._shard(rank)

    def _process_group(self, gpu: Gpu) -> range | None:
        """The GPUs that write this one's object with it. None if it writes nothing."""
        if self._keys.layout == "shared-file":
            return gpu.everyone
        return range(gpu.rank, gpu.rank + 1) if self._written_by(gpu.rank) else None

    async def write(self, gpu: Gpu, saved: Saved, storage: Storage, source: Storage | None) -> None:
        if process_group := self._process_group(gpu):
            blob, own = self._blob(gpu, saved, gpu.rank), self._written_by(gpu.rank)
            await write_together(gpu, storage, blob, own, process_group, self._keys.writers, source)
        await gpu.barrier(f"written/{saved.tier.name}", saved.sharers(gpu))
        if saved.is_led_by(gpu):
            await self._commit(gpu, saved, storage)

    def keys_to_delete(self, gpu: Gpu, saved: Saved) -> list[str]:
        process_group = self._process_group(gpu)
        leads = process_group is not None and gpu.rank == process_group.start and gpu.part == 0
        return [self._blob(gpu, saved, gpu.rank).key] if leads else []

    def _wanted(self, restorer: Restorer) -> list[tuple[int, range]]:
        """Stretches of objects, each with the GPU whose shard it is."""
        shards, is_gathered = self._shards, self._keys.layout == "rank-zero"
        if is_gathered and restorer.number == 0:
            return [(0, range(self._total))]
        needs = shards.needs(restorer.number, restorer.out_of)
        found = [(at, self._shard(at)[own.start : own.stop]) for at, own in shards.stretches_for(needs[0].gpu)]
        for rank, start, stop in [] if is_gathered else needs:
            sharded = self._shard(rank)[shards.replicated[rank] :]
            found.append((rank, sharded[int(start * len(sharded)) : int(stop * len(sharded))]))
        return [(rank, own) for rank, own in found if own and (0 if is_gathered else rank) in restorer.sees]

    def blobs_read(self, gpu: Gpu, saved: Saved, restorer: Restorer) -> list[Blob]:
        return [self._blob(gpu, saved, rank) for rank, _ in self._wanted(restorer)]

    def needed(self, restorer: Restorer) -> int:
        return sum(len(own) for _, own in self._wanted(restorer))

    async def read(self, gpu: Gpu, saved: Saved, restorers: list[Restorer], new_storage: Callable[[], Storage]) -> None:
        readers, request_size = self._keys.writers, self._keys.request_size

        async def restore(restorer: Restorer) -> None:
            def requests_of(reader: int) -> Iterator[Range]:
                for rank, own in self._wanted(restorer):
                    blob = self._blob(gpu, saved, rank)
                    yield from ((blob, *piece) for piece in stretch_of(reader, readers, own, request_size))

            await read_in_parallel(gpu, new_storage, readers, requests_of)

        await together(map(restore, restorers))


class PlainJobFiles(JobFiles):
    def __init__(self, keys: CheckpointKeys, job: WholeJob) -> None:
        self._keys, self._job = keys, job

    def transfers(self, target: Target) -> Transfers:
        return Transfers(self._save(target), self._restore())

    def _objects(self, target: Target) -> list[tuple[float, int]]:
        """How many there are of each size, and the parts of one."""
        sizes = [(1.0, self._job.state_bytes)]
        if self._keys.layout == "per-gpu":
            sizes = [shards for stage in self._job.stages for shards in stage.shards]
        return [(count, math.ceil(size / target.part_size(math.ceil(size)))) for count, size in sizes if size]

    def small_requests(self, target: Target) -> SmallRequests:
        objects = self._objects(target)
        return SmallRequests(sum(count for count, _ in objects), sum(count for count, parts in objects if parts > 1))

    def _save(self, target: Target) -> Transfer:
        total, requests = self._job.state_bytes, sum(count * parts for count, parts in self._objects(target))
        largest = max(stage.sharded + stage.replicated for stage in self._job.stages)
        return Transfer(total, requests, total if self._keys.layout == "rank-zero" else largest)

    def _restore(self) -> Transfer:
        job, stages = self._job, self._job.stages
        sharded = sum(stage.gpus * stage.sharded for stage in stages)
        replicated = sum(stage.gpus * stage.replicated for stage in stages) / job.gpus
        fetched = sharded + job.restorers * replicated
        most = sharded / job.restorers + max(stage.replicated for stage in stages)
        if self._keys.layout == "rank-zero":
            fetched = job.state_bytes + (job.restorers - 1) * replicated
            return Transfer(fetched, math.ceil(fetched / self._keys.request_size), job.state_bytes)
        return Transfer(fetched, job.restorers * math.ceil(fetched / job.restorers / self._keys.request_size), most)
