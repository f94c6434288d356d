"""One lane's part in saving, draining, retiring and restoring checkpoints.

Every lane takes the same decisions in the same order, from save numbers alone, so they always meet.
"""

import asyncio
from collections import defaultdict, deque
from functools import partial

from iobench.base.errors import RunError
from iobench.engine.gpu import Gpu
from iobench.engine.io.storage import Storage
from iobench.patterns.checkpoint.analysis.metrics import needed_from
from iobench.patterns.checkpoint.files.base import Restorer, Saved, TierPlace
from iobench.patterns.checkpoint.keys import DRAIN, RESTORE, SAVE
from iobench.patterns.checkpoint.saves import Saves
from iobench.patterns.checkpoint.slowdown import Slowdown
from iobench.results.measured.measurement import Role

# The activity of flushes that no save and no restore is charged with.
_FLUSH = "flush"


class Checkpointer:
    def __init__(self, gpu: Gpu, saves: Saves, background: asyncio.TaskGroup) -> None:
        self._gpu, self._saves, self._background = gpu, saves, background
        self._keys, self._tiers, self._files = saves.keys, saves.tiers, saves.files
        self._number = 0
        self._saving: asyncio.Task[None] | None = None
        runtime = gpu.storage_for(SAVE, self._tiers[0].name).target.runtime
        self._slowdown = Slowdown(gpu, runtime, self._keys.background_slowdown)
        self._committed: defaultdict[tuple[int, int], asyncio.Event] = defaultdict(asyncio.Event)
        self._held: list[deque[int]] = [deque() for _ in self._tiers]
        self._retiring: list[deque[asyncio.Task[None]]] = [deque() for _ in self._tiers]
        self._due: dict[int, asyncio.Queue[int]] = {tier: asyncio.Queue() for tier in range(1, len(self._tiers))}
        for tier in self._due:
            background.create_task(self._drain(tier))

    async def after_step(self, seconds: float) -> None:
        await self._slowdown.after_step(seconds)

    async def save(self) -> None:
        """Returns when training may go on."""
        self._number = number = self._number + 1
        for tier, due in self._due.items():
            if number % self._tiers[tier].every == 0:
                due.put_nowait(number)
        async with self._gpu.training_blocked(number):
            await self._block_for(number)

    async def _block_for(self, number: int) -> None:
        if self._keys.mode == "sync":
            await self._store(0, number)
            return
        if self._saving:
            await self._saving
        await self._gpu.think(self._saves.staging_time(self._gpu.rank))
        self._saving = self._background.create_task(self._store(0, number))
        self._slowdown.begin(self._saving)

    def stop(self) -> None:
        """No more saves will come. Those under way, and their drains, still finish."""
        for due in self._due.values():
            due.put_nowait(0)

    async def restore(self) -> None:
        if not self._keys.restore:
            return
        for tier, held in zip(self._tiers, self._held, strict=True):
            if held:
                for number in held if self._gpu.evicts else ():
                    await self._files.flush(
                        self._gpu, self._saved(tier, number), self._gpu.storage_for(_FLUSH, tier.name)
                    )
                await self._restore(await self._newest_committed(tier, held))

    def _saved(self, tier: TierPlace, number: int) -> Saved:
        return Saved(tier, number, f"{self._saves.prefix}checkpoint-{number:06d}")

    async def _store(self, index: int, number: int, source: Storage | None = None) -> None:
        gpu, tier = self._gpu, self._tiers[index]
        activity, role = (DRAIN, Role.DRAIN) if index else (SAVE, Role.SAVE)
        may_wait = self._keys.backlog if index < len(self._tiers) - 1 else 0
        while len(self._retiring[index]) > may_wait:
            await self._retiring[index].popleft()
        async with gpu.span(activity, role, tier.name, number):
            if not index and self._saves.waits_for_gpu_copy:
                await gpu.think(self._saves.gpu_copy_time(self._files.sizes[gpu.rank]))
            await self._write(index, self._saved(tier, number), gpu.storage_for(activity, tier.name), source)
        await self._commit(index, number)

    async def _write(self, index: int, saved: Saved, storage: Storage, source: Storage | None) -> None:
        await self._files.write(self._gpu, saved, storage, source)

    async def _commit(self, index: int, number: int) -> None:
        self._committed[index, number].set()
        self._held[index].append(number)
        if len(self._held[index]) > self._tiers[index].keep:
            self._retiring[index].append(self._background.create_task(self._retire(index, self._held[index].popleft())))

    async def _drain(self, index: int) -> None:
        while number := await self._due[index].get():
            source = self._saves.source_of(index, number)
            await self._committed[source, number].wait()
            await self._store(index, number, self._gpu.storage_for(DRAIN, self._tiers[source].name))

    async def _retire(self, index: int, number: int) -> None:
        """Delete an old checkpoint once no drain needs it. The marker goes first, so that none is left false."""
        for later in range(index + 1, len(self._tiers)):
            if number % self._tiers[later].every == 0 and self._saves.source_of(later, number) == index:
                await self._committed[later, number].wait()
        gpu, saved = self._gpu, self._saved(self._tiers[index], number)
        storage = gpu.storage_for("retire", saved.tier.name)
        if saved.is_led_by(gpu):
            await storage.delete(saved.marker)
        await gpu.barrier(f"retire/{saved.tier.name}/{number}", saved.sharers(gpu))
        for key in await self._keys_to_delete(saved):
            await storage.delete(key)

    async def _keys_to_delete(self, saved: Saved) -> list[str]:
        return self._files.keys_to_delete(self._gpu, saved)

    async def _newest_committed(self, tier: TierPlace, held: deque[int]) -> Saved:
        gpu, storage = self._gpu, self._gpu.storage_for(RESTORE, tier.name)
        looks = storage.target.stores_bytes and gpu.rank == gpu.on_host.start and gpu.part == 0
        for number in reversed(held):
            saved = self._saved(tier, number)
            missing = looks and await storage.size(saved.marker) is None
            if not await gpu.anyone("uncommitted", missing):
                return saved
        raise RunError(f"no committed checkpoint is left on {tier.target.label}: the storage lost its commit markers")

    def _restorers_of(self, rank: int, saved: Saved) -> list[Restorer]:
        """On a shared tier, a GPU stands for those that need another host's shard."""
        gpu, count = self._gpu, self._saves.restorers(saved.tier)
        shift = gpu.far_rank - gpu.rank if saved.tier.target.shared else 0
        numbers = self._saves.shards.restorers_on((rank + shift) % gpu.count, count)
        return [Restorer(number, count, saved.sharers(gpu)) for number in numbers]

    async def _restore(self, saved: Saved) -> None:
        gpu, files, place = self._gpu, self._files, saved.tier.name
        new_storage = partial(gpu.storage_for, RESTORE, place)
        on_host = (one for rank in gpu.on_host if gpu.evicts_for_worker for one in self._restorers_of(rank, saved))
        blobs = list({blob.key: blob for one in on_host for blob in files.blobs_read(gpu, saved, one)}.values())
        await gpu.evict(new_storage(), len(blobs), blobs.__getitem__)
        own = self._restorers_of(gpu.rank, saved)
        async with gpu.span(RESTORE, Role.RESTORE, place):
            await files.read(gpu, saved, own, new_storage)
        if gpu.part == 0:
            gpu.book(needed_from(place), sum(map(files.needed, own)))
