"""One lane's part in checkpoints that the user's own functions save and restore."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import Any

from iobench.engine.gpu import Gpu
from iobench.engine.io.storage import Storage
from iobench.patterns.checkpoint.checkpointer import Checkpointer
from iobench.patterns.checkpoint.files.base import Saved
from iobench.patterns.checkpoint.files.of_code import CodeFiles
from iobench.patterns.checkpoint.saves import Saves
from iobench.patterns.code.process import CodeProcess
from iobench.results.code import CODE_IS_READY


async def checkpointer_for(
    gpu: Gpu, saves: Saves, process: CodeProcess | None, background: asyncio.TaskGroup
) -> Checkpointer:
    if not (process and saves.keys.code):
        return Checkpointer(gpu, saves, background)
    checkpointer = CodeCheckpointer(process, saves, background)
    await checkpointer.get_ready()
    return checkpointer


@contextlib.asynccontextmanager
async def saving_process(
    gpu: Gpu, saves: Saves | None, arguments: Mapping[str, Any]
) -> AsyncIterator[CodeProcess | None]:
    """None where the user's code does not save."""
    if not (saves and saves.keys.code):
        yield None
        return
    process = CodeProcess(gpu, gpu.everyone, saves.keys.code.functions, [tier.name for tier in saves.tiers])
    async with process.running(arguments):
        yield process


class CodeCheckpointer(Checkpointer):
    """The function decides whether a save blocks, and writes no commit marker of iobench's."""

    def __init__(self, process: CodeProcess, saves: Saves, background: asyncio.TaskGroup) -> None:
        super().__init__(process.gpu, saves, background)
        self._code = CodeFiles(process)
        self._may_go_on = asyncio.Event()
        self._counting: asyncio.Task[None] | None = None

    async def get_ready(self) -> None:
        """Each save's place is made beforehand, so that none waits for that."""
        self._next_place = self._background.create_task(self._make_next_place())
        await self._next_place
        async with self._gpu.span(CODE_IS_READY):
            pass

    async def _make_next_place(self) -> None:
        await self._code.make_place(self._saved(self._tiers[0], self._number + 1))

    async def _block_for(self, number: int) -> None:
        if self._saving:
            await self._saving
        await self._next_place
        self._may_go_on.clear()
        self._saving = self._background.create_task(self._store(0, number))
        self._saving.add_done_callback(lambda _: self._may_go_on.set())
        await self._may_go_on.wait()
        self._next_place = self._background.create_task(self._make_next_place())
        self._slowdown.begin(self._saving)

    async def _write(self, index: int, saved: Saved, storage: Storage, source: Storage | None) -> None:
        if source is None:
            await self._code.write(saved, self._may_go_on.set)
        else:
            earlier = self._tiers[self._saves.source_of(index, saved.number)]
            await self._code.drain(self._saved(earlier, saved.number), source, storage)

    async def _commit(self, index: int, number: int) -> None:
        """Training waits for no counting."""
        if index:
            await super()._commit(index, number)
        else:
            self._counting = self._background.create_task(self._count(number, self._counting))

    async def _count(self, number: int, earlier: asyncio.Task[None] | None) -> None:
        if earlier:
            await earlier
        await self._code.count(self._saved(self._tiers[0], number))
        await super()._commit(0, number)

    async def _keys_to_delete(self, saved: Saved) -> list[str]:
        return await self._code.keys_to_delete(saved)

    async def restore(self) -> None:
        for tier, held in zip(self._tiers, self._held, strict=True):
            if held and self._keys.restore:
                await self._code.restore(self._saved(tier, held[-1]))
