"""Runs a session on an event loop in a thread of its own, since the caller's may have one, as a notebook's has."""

import asyncio
import contextlib
import signal
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import uvloop

from iobench.base.open_files import raise_soft_limit
from iobench.base.stopping import stopping_signals
from iobench.cluster.hosts import Hosts
from iobench.runner.output.provenance import provenance
from iobench.runner.progress import Progress
from iobench.runner.session import Session

T = TypeVar("T")
# In seconds. A signal that the kernel gave to another thread is handled only once the main one wakes.
_WAKE_INTERVAL = 0.1


@contextlib.contextmanager
def _passing_signals(loop: asyncio.AbstractEventLoop, signals: asyncio.Queue[int]) -> Iterator[None]:
    def pass_on(number: int, frame: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has ended
            loop.call_soon_threadsafe(signals.put_nowait, number)

    with contextlib.ExitStack() as handlers:
        for number in stopping_signals():
            handlers.callback(signal.signal, number, signal.signal(number, pass_on))
        yield


async def _heed(signals: asyncio.Queue[int], session: Session) -> None:
    while True:
        session.on_signal(signal.Signals(await signals.get()))


def in_session(
    work: Callable[[Session], Awaitable[T]],
    progress: Progress | None = None,
    keep: bool = False,
    hosts: Hosts | None = None,
    arguments: list[str] | None = None,
    code: str | None = None,
    python: str | None = None,
) -> T:
    """SIGINT, SIGTERM and SIGHUP stop the work in good order. `arguments` are those of the command line."""
    loop, signals = uvloop.new_event_loop(), asyncio.Queue[int]()

    async def main() -> T:
        session = Session(hosts or Hosts(alone=True), progress or Progress(), keep, provenance(arguments))
        heeding = asyncio.create_task(_heed(signals, session))
        try:
            await session.hosts.start()
            await session.take_code(code, python)
            return await work(session)
        finally:
            await session.close()
            heeding.cancel()

    def run() -> T:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.run(main())

    raise_soft_limit()
    with _passing_signals(loop, signals), ThreadPoolExecutor(1, "iobench") as thread:
        outcome = thread.submit(run)
        while not outcome.done():
            wait([outcome], _WAKE_INTERVAL)
        return outcome.result()
