"""A checkpoint that the user's own functions write and read. Its files are whatever they leave in their place."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from iobench.base.errors import RunError
from iobench.engine.gpu import Gpu
from iobench.engine.io.storage import Storage
from iobench.engine.runtime import for_each
from iobench.patterns.checkpoint.files.base import Saved
from iobench.patterns.checkpoint.keys import RESTORE, SAVE
from iobench.patterns.code.counters import Usage
from iobench.patterns.code.process import Answer, CodeProcess
from iobench.patterns.code.stored import NOTHING_SAVED, Stored, read_cold
from iobench.results import code as sums
from iobench.results.measured.measurement import Role

# The files that one GPU copies at once in a drain.
_DRAINED_AT_ONCE = 4


def _stored(gpu: Gpu, saved: Saved) -> Stored:
    return Stored(gpu, saved.tier.name, saved.name)


class Writer(NamedTuple):
    """One GPU's bytes over all saves so far: those that the counters saw, and those that were booked for it."""

    counted: float = 0.0
    booked: int = 0


def shares_of(size: int, writers: Sequence[Writer]) -> list[int]:
    """Of one more save. A count may reach into the next save, so the shares follow the counts of all together."""
    scale = (size + sum(one.booked for one in writers)) / max(1.0, sum(one.counted for one in writers))
    ends = list(accumulate((max(1.0, scale * one.counted - one.booked) for one in writers), initial=0.0))
    return [end - start for start, end in pairwise(round(size * end / ends[-1]) for end in ends)]


class CodeFiles:
    """Every lane calls each of the coroutines."""

    def __init__(self, process: CodeProcess) -> None:
        self._process, self._gpu = process, process.gpu
        # By the save's number: the counts before it, and the answer that ended it.
        self._before: dict[int, Usage] = {}
        self._ended: dict[int, Answer] = {}
        self._last_count, self._own = Usage(), Writer()

    async def make_place(self, saved: Saved) -> None:
        await _stored(self._gpu, saved).make()

    async def write(self, saved: Saved, on_return: Callable[[], object]) -> None:
        """Returns once the save is done. `on_return` is called before that, if it goes on in the background."""
        process = self._process
        self._before[saved.number], process.saving_until = process.usage(), math.inf
        answer = await process.transfer("save", _stored(self._gpu, saved).path)
        if answer["goes_on"]:
            on_return()
            self._gpu.book(sums.STAGING_TIME, answer["end"] - answer["start"])
            self._gpu.book(sums.STAGINGS, 1)
            answer = await process.future("save")
        self._ended[saved.number] = answer

    async def count(self, saved: Saved) -> None:
        """In the saves' order, after their time is taken. The storage gives the size, and the counters the shares."""
        gpu, process, answer = self._gpu, self._process, self._ended.pop(saved.number)
        storage, sharers = gpu.storage_for(SAVE, saved.tier.name), saved.sharers(gpu)
        used = await self._usage_of(saved, answer)
        process.book_call(storage, answer)
        process.book_usage(storage, used)
        size = sum(file.size for file in await _stored(gpu, saved).files()) if saved.is_led_by(gpu) else 0
        written = used.sent if storage.target.is_object_store else used.written_by_calls
        counted = self._own.counted + max(0.0, written)
        of_all = await gpu.gather(f"saved/{saved.number}", {gpu.rank: (size, counted, self._own.booked)})
        if not any(size for size, _, _ in of_all.values()):
            raise RunError(NOTHING_SAVED)
        writers = [Writer(*of_all[rank][1:]) for rank in sharers]
        share = shares_of(of_all[sharers.start][0], writers)[sharers.index(gpu.rank)]
        self._own = Writer(counted, self._own.booked + share)
        storage.count_bytes("write", answer["start"], answer["end"], share)
        gpu.book(sums.SAVED_BYTES, share)
        gpu.book(sums.SAVES, gpu.rank == 0)

    async def _usage_of(self, saved: Saved, answer: Answer) -> Usage:
        """Since the save began, without what an earlier save's count has taken."""
        process = self._process
        after = await process.usage_until(answer["end"])
        before = max(self._before.pop(saved.number), self._last_count, key=lambda usage: usage.moment)
        self._last_count, process.saving_until = after, math.inf if self._before else after.moment
        if "loader" not in process.functions:
            return after.since(before)
        # The loader's meter has counted every process meanwhile. Only the one that saved moves to the save.
        process.book_usage(self._gpu.storage_for(), Usage(cpu_time=-answer["running"]))
        return after.since(before)._replace(cpu_time=answer["running"])

    async def drain(self, source: Saved, reader: Storage, writer: Storage) -> None:
        """iobench copies the files as they are."""
        gpu, sharers = self._gpu, source.sharers(self._gpu)
        own = (await _stored(gpu, source).files())[sharers.index(gpu.rank) :: len(sharers)]
        await for_each(own, lambda file: writer.write(file, source=reader), _DRAINED_AT_ONCE)

    async def keys_to_delete(self, saved: Saved) -> list[str]:
        return [file.key for file in await _stored(self._gpu, saved).files()] if saved.is_led_by(self._gpu) else []

    async def restore(self, saved: Saved) -> None:
        stored = _stored(self._gpu, saved)
        files = await stored.flushed_files() if self._gpu.evicts_for_worker else []
        await read_cold(self._process, "restore", stored.path, files, RESTORE, Role.RESTORE, saved.tier.name)
