"""Each GPU changes an object of its own, and looks for the same change to another GPU's."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from iobench.base.units import KIB, format_time
from iobench.engine.gpu import Gpu
from iobench.engine.io.payload import Blob
from iobench.engine.runtime import together
from iobench.patterns.consistency.ledger import ConsistencyCheck, book_pass, book_refusal, book_violation

# Gives None if all is as it should be, and otherwise what it found.
Look = Callable[[], Awaitable[str | None]]
# In seconds. Even on a busy host, that is less than 50 ms from one look to the next.
_BETWEEN_LOOKS = 0.025
# A slow look does not put off the next one, up to so many at once.
_MOST_LOOKS_AT_ONCE = 32
# An overwrite changes the size too, which clients cache apart from the bytes.
_FIRST_SIZE, _LATER_SIZE = 8 * KIB, 12 * KIB
_RENAMES = 8


def bytes_of(blob: Blob) -> bytes:
    assert blob.content
    data = bytearray(blob.size)
    blob.content.fill(0, memoryview(data))
    return bytes(data)


class Visibility:
    def __init__(self, gpu: Gpu, patience: float) -> None:
        self._gpu, self._patience = gpu, patience
        self._storage = gpu.storage_for()
        self._has_paths = self._storage.target.local_path("") is not None

    def _pair(self, name: str, size: int, version: int) -> tuple[Blob, Blob]:
        """This GPU's object, and that of the GPU which it watches."""
        gpu = self._gpu
        own, theirs = (gpu.blob(f"gpu-{rank}/{name}", size, version) for rank in (gpu.rank, gpu.far_rank))
        return own, theirs

    async def run_round(self, number: int) -> None:
        storage, name = self._storage, f"object-{number}"
        own, theirs = self._pair(name, _FIRST_SIZE, 0)
        # A client that caches what is missing gets the chance to.
        await self._is_gone(theirs)
        await self._is_listed(theirs, wanted=False)
        looks = {
            ConsistencyCheck.WRITE: partial(self._has, theirs),
            ConsistencyCheck.LISTED: partial(self._is_listed, theirs, True),
        }
        await self._change(partial(storage.write, own), "wrote", theirs, looks)
        own, theirs = self._pair(name, _LATER_SIZE, 1)
        await self._change(
            partial(storage.write, own), "overwrote", theirs, {ConsistencyCheck.OVERWRITE: partial(self._has, theirs)}
        )
        if self._has_paths and storage.target.writes_in_place:
            own, theirs = self._pair(name, _LATER_SIZE, 2)
            in_place = partial(storage.write_at, own, 0, own.size)
            await self._change(in_place, "wrote into", theirs, {ConsistencyCheck.IN_PLACE: partial(self._has, theirs)})
        if self._has_paths and storage.target.renames:
            await self._watch_renames(name, theirs)
        elif self._has_paths:
            book_refusal(self._gpu, ConsistencyCheck.RENAME, "The mount has no rename.")
        looks = {
            ConsistencyCheck.DELETE: partial(self._is_gone, theirs),
            ConsistencyCheck.UNLISTED: partial(self._is_listed, theirs, False),
        }
        await self._change(partial(storage.delete, own.key), "deleted", theirs, looks)

    async def _change(
        self, change: Callable[[], Awaitable[None]], verb: str, theirs: Blob, looks: Mapping[ConsistencyCheck, Look]
    ) -> None:
        gpu = self._gpu
        await gpu.barrier()
        await change()
        acknowledged = (await gpu.gather("changed", {gpu.rank: gpu.run_time}))[gpu.far_rank]
        opening = f"GPU {gpu.far_rank} {verb} {theirs.key}, and GPU {gpu.rank}"
        await together(self._judge(check, look, acknowledged, opening) for check, look in looks.items())

    async def _judge(self, check: ConsistencyCheck, look: Look, acknowledged: float, opening: str) -> None:
        gpu = self._gpu
        found = await look()
        if found is None:
            book_pass(gpu, check)
            return
        seen = await self._when_seen(look, acknowledged + self._patience)
        delay = (gpu.run_time if seen is None else seen) - acknowledged
        ending = "It had still not seen the change after" if seen is None else "It saw the change after"
        book_violation(gpu, check, f"{opening} then {found}. {ending} {format_time(delay)}.", delay)

    async def _when_seen(self, look: Look, deadline: float) -> float | None:
        """When the first look began that saw the change."""
        gpu, sightings = self._gpu, []
        room = asyncio.Semaphore(_MOST_LOOKS_AT_ONCE)

        async def look_once() -> None:
            began = gpu.run_time
            if await look() is None:
                sightings.append(began)
            room.release()

        async with asyncio.TaskGroup() as looking:
            while not sightings and gpu.run_time < deadline:
                await room.acquire()
                looking.create_task(look_once())
                await gpu.think(_BETWEEN_LOOKS)
        return min(sightings, default=None)

    async def _has(self, blob: Blob) -> str | None:
        size, data = await asyncio.gather(self._storage.size(blob.key), self._storage.peek(blob))
        if size is None or data is None:
            return "did not find it"
        if size != blob.size:
            return f"was told that it has {size:,} bytes, not {blob.size:,}"
        return None if data == bytes_of(blob) else "read other bytes than were written"

    async def _is_gone(self, blob: Blob) -> str | None:
        size, data = await asyncio.gather(self._storage.size(blob.key, expect_missing=True), self._storage.peek(blob))
        return None if size is None and data is None else "still found it"

    async def _is_listed(self, blob: Blob, wanted: bool) -> str | None:
        folder, _, name = blob.key.rpartition("/")
        is_listed = any([name in page.objects async for page in self._storage.pages(f"{folder}/")])
        if is_listed == wanted:
            return None
        return "still found it in the listing" if is_listed else "did not find it in the listing"

    async def _watch_renames(self, name: str, before: Blob) -> None:
        """While new versions are renamed over a file, every read must give one of them, whole."""
        gpu = self._gpu
        pairs = [self._pair(name, _LATER_SIZE, version) for version in range(3 + _RENAMES)]
        whole = {bytes_of(theirs) for _, theirs in pairs}
        # An object that was never seen cannot be seen to vanish.
        is_watchable = await self._storage.peek(before) in whole
        await gpu.barrier()

        async def rename() -> None:
            for own, _ in pairs[-_RENAMES:]:
                await self._storage.write(own)
            await gpu.barrier("renamed")

        async with asyncio.TaskGroup() as renaming:
            writer, found = renaming.create_task(rename()), bytes_of(before)
            while is_watchable and not writer.done() and found in whole:
                found = await self._storage.peek(before) or b""
        if found not in whole:
            what = "read a mix of two versions" if found else "found it missing or empty"
            example = f"GPU {gpu.far_rank} renamed new files over {before.key}, and GPU {gpu.rank} {what} meanwhile."
            book_violation(gpu, ConsistencyCheck.RENAME, example)
        elif is_watchable:
            book_pass(gpu, ConsistencyCheck.RENAME)
