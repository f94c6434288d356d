"""One lane's part in saving, draining, retiring and restoring checkpoints.

Every lane takes the same decisions in the same order, from save numbers alone, so they always meet.
"""

import asyncio
import json
from collections import defaultdict, deque
from functools import partial

from iobench.base.errors import RunError
from iobench.engine.gpu import Gpu
from iobench.engine.payload import Blob
from iobench.engine.storage import Storage
from iobench.patterns.checkpoint.keys import DRAIN, RESTORE, SAVE, Saves, TierPlace
from iobench.patterns.transfers import read_in_parallel, stretch_of, write_together
from iobench.results.measurement import Role


class Checkpointer:
    def __init__(self, gpu: Gpu, saves: Saves, background: asyncio.TaskGroup) -> None:
        self._gpu, self._saves, self._background = gpu, saves, background
        self._keys, self._tiers = saves.keys, saves.tiers
        self._number = 0
        self._saving: asyncio.Task[None] | None = None
        self._committed: defaultdict[tuple[int, int], asyncio.Event] = defaultdict(asyncio.Event)
        self._held: list[deque[int]] = [deque() for _ in self._tiers]
        self._retiring: list[deque[asyncio.Task[None]]] = [deque() for _ in self._tiers]
        self._due: dict[int, asyncio.Queue[int]] = {tier: asyncio.Queue() for tier in range(1, len(self._tiers))}
        for tier in self._due:
            background.create_task(self._drain(tier))

    async def save(self) -> None:
        """Returns when training may go on."""
        self._number = number = self._number + 1
        for tier, due in self._due.items():
            if number % self._tiers[tier].every == 0:
                due.put_nowait(number)
        async with self._gpu.training_blocked(number):
            if self._keys.mode == "sync":
                await self._store(0, number)
                return
            if self._saving:
                await self._saving
            await self._gpu.think(self._saves.staging_time(self._saves.sizes[self._gpu.rank]))
            self._saving = self._background.create_task(self._store(0, number))

    def stop(self) -> None:
        """No more saves will come. Those under way, and their drains, still finish."""
        for due in self._due.values():
            due.put_nowait(0)

    async def restore(self) -> None:
        if not self._keys.restore:
            return
        for tier, held in zip(self._tiers, self._held, strict=True):
            if held:
                await self._restore(tier, await self._newest_committed(tier, held))

    def _shard(self, rank: int, number: int) -> tuple[Blob, range]:
        """The object that holds a GPU's state, and the bytes of it that this GPU writes."""
        saves, name = self._saves, f"checkpoint-{number:06d}"
        if self._keys.layout == "per-gpu":
            return self._gpu.blob(f"{name}.gpu-{rank:06d}", saves.sizes[rank]), range(saves.sizes[rank])
        blob = self._gpu.blob(f"{name}.all", saves.total)
        if self._keys.layout == "shared-file":
            return blob, range(saves.offsets[rank], saves.offsets[rank + 1])
        return blob, range(saves.total if rank == 0 else 0)

    def _team(self) -> range:
        rank = self._gpu.rank
        return self._gpu.everyone if self._keys.layout == "shared-file" else range(rank, rank + 1)

    def _sharers(self, tier: TierPlace) -> range:
        return self._gpu.everyone if tier.target.shared else self._gpu.on_host

    def _leads(self, team: range) -> bool:
        return self._gpu.rank == team.start and self._gpu.part == 0

    @staticmethod
    def _marker(number: int) -> str:
        return f"checkpoint-{number:06d}.committed"

    async def _store(self, index: int, number: int, source: Storage | None = None) -> None:
        gpu, tier = self._gpu, self._tiers[index]
        activity, role = (DRAIN, Role.DRAIN) if index else (SAVE, Role.SAVE)
        may_wait = self._keys.backlog if index < len(self._tiers) - 1 else 0
        while len(self._retiring[index]) > may_wait:
            await self._retiring[index].popleft()
        storage = gpu.storage_for(activity, tier.name)
        blob, own = self._shard(gpu.rank, number)
        async with gpu.span(activity, role, tier.name, number):
            if own or len(self._team()) > 1:
                await write_together(gpu, storage, blob, own, self._team(), self._keys.writers, source)
            await gpu.barrier(f"written/{tier.name}", self._sharers(tier))
            if self._leads(self._sharers(tier)):
                note = {"checkpoint": number, "gpus": gpu.count, "bytes": self._saves.total}
                await storage.commit(self._marker(number), json.dumps(note).encode())
        self._committed[index, number].set()
        self._held[index].append(number)
        if len(self._held[index]) > tier.keep:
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
        tier = self._tiers[index]
        storage = self._gpu.storage_for("retire", tier.name)
        if self._leads(self._sharers(tier)):
            await storage.delete(self._marker(number))
        await self._gpu.barrier(f"retire/{tier.name}/{number}", self._sharers(tier))
        blob, own = self._shard(self._gpu.rank, number)
        if self._leads(self._team()) and (own or len(self._team()) > 1):
            await storage.delete(blob.key)

    async def _newest_committed(self, tier: TierPlace, held: deque[int]) -> int:
        storage = self._gpu.storage_for(RESTORE, tier.name)
        for number in reversed(held):
            looks = storage.target.stores_bytes and self._leads(self._gpu.on_host)
            missing = looks and await storage.size(self._marker(number)) is None
            if not await self._gpu.anyone("uncommitted", missing):
                return number
        raise RunError(f"no committed checkpoint is left on {tier.target.label}: the storage lost its commit markers")

    async def _restore(self, tier: TierPlace, number: int) -> None:
        gpu, keys = self._gpu, self._keys
        shift = gpu.far_rank - gpu.rank if tier.target.shared else 0
        new_storage = partial(gpu.storage_for, RESTORE, tier.name)
        on_host = (self._shard((rank + shift) % gpu.count, number) for rank in gpu.on_host)
        needed = list({blob.key: blob for blob, own in on_host if own}.values()) if gpu.evicts_for_worker else []
        await gpu.evict(new_storage(), len(needed), needed.__getitem__)
        blob, wanted = self._shard((gpu.rank + shift) % gpu.count, number)
        async with gpu.span(RESTORE, Role.RESTORE, tier.name):
            await read_in_parallel(
                gpu,
                new_storage,
                keys.writers,
                lambda reader: (
                    (blob, *piece) for piece in stretch_of(reader, keys.writers, wanted, keys.request_size)
                ),
            )
