"""What all the requests of one process share: a clock, threads and buffers."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from iobench.engine.io.buffers import BufferPool
from iobench.engine.threads import Threads, current

T = TypeVar("T")
# The most requests that one GPU may have under way.
MOST_IN_FLIGHT = 4096
# In seconds. Calls that wait for no disk or server are quicker than this, and threads would only fight over the
# interpreter. The slack lets a short hold-up pass.
_QUICK_CALL, _SLACK = 50e-6, 0.02


class EndpointAttempt(NamedTuple):
    endpoint: str
    # "read", "write" or "other".
    operation: str
    seconds: float
    # None if it failed, and was sent again.
    bytes: int | None


@dataclass
class Runtime:
    # uvloop's own clock counts whole milliseconds, so it is not used. Tests pass a virtual one.
    now: Callable[[], float] = time.monotonic
    threads: Threads = field(default_factory=Threads)
    buffers: BufferPool = field(default_factory=BufferPool)
    # Requests under way, and the latest moment that anyone sleeps until.
    requests: int = 0
    busy_until: float = 0.0
    # From targets with several endpoints, until the recorder takes them.
    endpoint_attempts: deque[EndpointAttempt] = field(default_factory=deque)

    async def sleep_until(self, moment: float) -> None:
        self.busy_until = max(self.busy_until, moment)
        if current.thread_task:
            time.sleep(max(0.0, moment - self.now()))
            return
        await asyncio.sleep(max(0.0, moment - self.now()))
        while (left := moment - self.now()) > 1e-9:
            await asyncio.sleep(max(left, 0.001))

    async def spread_if_slow(
        self, items: Sequence[T], work: Callable[[Iterable[T]], Coroutine[Any, Any, None]], at_once: int
    ) -> None:
        """One call of `work` gets the items for as long as they go quickly. Then several calls share the rest."""
        done = 0

        def while_quick() -> Iterator[T]:
            nonlocal done
            start = self.now() + _SLACK
            for item in items:
                done += 1
                yield item
                if self.now() > start + done * _QUICK_CALL:
                    return

        await work(while_quick())
        rest = items[done:]
        await together(work(rest[turn::at_once]) for turn in range(min(at_once, len(rest))))


async def together(coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run all at once. The first failure stops the rest, and is raised as it is."""
    waiting = list(coroutines)
    if len(waiting) == 1:
        return [await waiting[0]]
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(coroutine) for coroutine in waiting]
    except BaseExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[object]], at_once: int) -> None:
    remaining = iter(items)

    async def take_turns() -> None:
        for item in remaining:
            await work(item)

    await together(take_turns() for _ in range(at_once))
