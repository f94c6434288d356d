"""Runs blocking calls beside the event loop, with no queue and with a deadline.

The standard executor queues work behind a fixed number of threads, which would look like latency, and it
joins its threads at exit, which hangs on a dead mount. These threads are made on demand and are daemons.
"""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Coroutine
from queue import SimpleQueue
from typing import Any, TypeVar

from iobench.base.errors import RunError, StorageError
from iobench.base.units import format_time

T = TypeVar("T")
_CANCEL_PATIENCE = 5.0


class ThreadTask:
    """One piece of work in a thread. It shows that it is alive with each `beat`."""

    __slots__ = ("at_end", "beats", "cancelled", "future", "grace", "label", "seen", "since", "timeout", "work")

    def __init__(self, work: Callable[[], Any], future: asyncio.Future[Any], timeout: float, label: str) -> None:
        self.work, self.future, self.timeout, self.label = work, future, timeout, label
        self.beats = 0
        self.grace = 0.0
        self.seen = 0
        self.since = time.monotonic()
        self.cancelled = False
        # By whoever asked for it: what the thread calls once the work is over.
        self.at_end: dict[object, Any] = {}

    def beat(self) -> None:
        if self.cancelled:
            raise asyncio.CancelledError
        self.beats += 1
        self.grace = 0.0


class _Current(threading.local):
    thread_task: ThreadTask | None = None


current = _Current()


def allow_silence(seconds: float) -> None:
    """Give the next blocking call of this thread more time than the target's timeout."""
    if current.thread_task:
        current.thread_task.grace = seconds


def show_progress() -> None:
    """Between the blocking calls of one request: the timeout starts anew."""
    if current.thread_task:
        current.thread_task.beat()


def no_answer(label: str, seconds: float) -> StorageError:
    return StorageError(f"{label} did not answer for {format_time(seconds)}. Check the mount, or raise target.timeout")


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that blocks instead of awaiting."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    coroutine.close()
    raise RuntimeError("a target with blocking = True must not await the event loop")


class Threads:
    def __init__(self) -> None:
        self._idle: list[SimpleQueue[ThreadTask | None]] = []
        self._running: set[ThreadTask] = set()
        self._watching = False

    async def run(self, work: Callable[[], T], timeout: float = float("inf"), label: str = "") -> T:
        """Call `work` in a thread, or right here if this is already one of the threads."""
        if current.thread_task:
            return work()
        loop = asyncio.get_running_loop()
        thread_task = ThreadTask(work, loop.create_future(), timeout, label)
        inbox = self._idle.pop() if self._idle else self._start(loop)
        self._running.add(thread_task)
        if not self._watching:
            self._watching = True
            loop.call_later(min(1.0, timeout / 4), self._watch, loop)
        inbox.put(thread_task)
        try:
            # Not asyncio.shield: since Python 3.14 it prints the traceback of an error that follows a cancellation.
            await asyncio.wait([thread_task.future])
        except asyncio.CancelledError:
            # The thread may still be writing. Clean-up must not start behind its back.
            thread_task.cancelled = True
            thread_task.future.add_done_callback(lambda future: future.cancelled() or future.exception())
            await asyncio.wait([thread_task.future], timeout=_CANCEL_PATIENCE)
            raise
        finally:
            self._running.discard(thread_task)
        result: T = thread_task.future.result()
        return result

    def close(self) -> None:
        while self._idle:
            self._idle.pop().put(None)

    def _start(self, loop: asyncio.AbstractEventLoop) -> "SimpleQueue[ThreadTask | None]":
        inbox: SimpleQueue[ThreadTask | None] = SimpleQueue()
        try:
            threading.Thread(target=self._serve, args=(loop, inbox), daemon=True).start()
        except RuntimeError as error:
            raise RunError(
                f"this host allows no more than {threading.active_count():,} threads in a worker, and each request "
                "in flight needs one. Lower gpus, readers or concurrency, or raise `ulimit -u`"
            ) from error
        return inbox

    def _serve(self, loop: asyncio.AbstractEventLoop, inbox: "SimpleQueue[ThreadTask | None]") -> None:
        while thread_task := inbox.get():
            current.thread_task = thread_task
            result = error = None
            try:
                result = thread_task.work()
            except BaseException as raised:
                error = raised
            while thread_task.at_end:
                thread_task.at_end.popitem()[1]()
            self._idle.append(inbox)
            with contextlib.suppress(RuntimeError):  # the loop is gone, and no one waits
                loop.call_soon_threadsafe(_settle, thread_task.future, result, error)
            current.thread_task = thread_task = result = error = None

    def _watch(self, loop: asyncio.AbstractEventLoop) -> None:
        now = time.monotonic()
        for thread_task in self._running:
            if (seen := thread_task.beats) != thread_task.seen:
                thread_task.seen, thread_task.since = seen, now
            elif now - thread_task.since > thread_task.timeout + thread_task.grace:
                thread_task.cancelled = True
                _settle(thread_task.future, None, no_answer(thread_task.label, now - thread_task.since))
        self._watching = bool(self._running)
        if self._watching:
            loop.call_later(min(1.0, min(thread_task.timeout for thread_task in self._running) / 4), self._watch, loop)


def _settle(future: asyncio.Future[Any], result: Any, error: BaseException | None) -> None:
    if future.done():
        return
    if isinstance(error, asyncio.CancelledError):
        future.cancel()
    elif error:
        future.set_exception(error)
    else:
        future.set_result(result)
