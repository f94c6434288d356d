"""How a shuffled Hugging Face dataset reads: several shards at once, in turns, into a buffer that it half empties."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Sequence
from itertools import count

from iobench.patterns.training_read.mark import Mark
from iobench.patterns.training_read.reader import Reader
from iobench.patterns.training_read.whole_shards import ShardStream, Supply

# In seconds: how often a reader that sleeps looks whether the run has ended.
_LOOK_AGAIN = 0.1


class _Lane:
    """A thread that fetches its stream's next piece while the one before waits for its turn."""

    def __init__(self, stream: ShardStream, piece: int) -> None:
        self._stream, self._piece = stream, piece
        self._wanted, self._come, self._taken = Mark(piece), Mark(0), 0

    @property
    def is_used_up(self) -> bool:
        return self._come.value == math.inf and self._taken == self._stream.samples

    async def run(self) -> None:
        async with self._stream as stream:
            for rows in count(self._piece, self._piece):
                await self._wanted.reach(rows)
                if self._wanted.value == math.inf or await stream.reach(rows) < rows:
                    break
                self._come.rise_to(rows)
            self._come.rise_to(math.inf)

    async def take(self) -> int:
        """The rows of the next piece. The library hands none out before it has the one after."""
        for pieces in (1, 2):
            await self._come.reach(self._taken + pieces * self._piece)
            self._wanted.rise_to(self._taken + (pieces + 1) * self._piece)
        rows = min(self._piece, self._stream.samples - self._taken)
        self._taken += rows
        return rows

    def end(self) -> None:
        self._wanted.rise_to(math.inf)


async def _sleep(reader: Reader, seconds: float) -> None:
    end = reader.gpu.now() + seconds
    while not (reader.stopped or reader.gpu.is_past(end - 1e-9)):
        await reader.gpu.think(min(_LOOK_AGAIN, end - reader.gpu.now()))


@contextlib.asynccontextmanager
async def interleaved(
    reader: Reader, streams: Sequence[ShardStream], piece: int, buffer: int, last_sleep: float
) -> AsyncIterator[Supply]:
    """The buffer's last rows come only `last_sleep` after the last shard's end."""
    lanes = [_Lane(stream, piece) for stream in streams]
    turns, held, ready = list(lanes), 0, 0

    async def supply(samples: int) -> int:
        nonlocal held, ready
        while ready < samples and turns:
            lane = turns.pop(0)
            held += await lane.take()
            if not lane.is_used_up:
                turns.append(lane)
            if held >= buffer:
                ready, held = ready + held - buffer // 2, buffer // 2
        if ready < samples and held:
            await _sleep(reader, last_sleep)
            ready, held = ready + held, 0
        return samples

    async with asyncio.TaskGroup() as threads:
        for lane in lanes:
            threads.create_task(lane.run())
        yield supply
        for lane in lanes:
            lane.end()
