"""Reports a stepping thread's waits for other threads, which no traced call shows."""

from __future__ import annotations

import _thread
import functools
import os
import sys
import time

from .notes import note, note_once
from .patching import after_calls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NOTIFIER = "_iobench_notifier"
# In seconds. A shorter wait is not worth its note.
_SHORTEST_WAIT = 0.001
_stepping_threads: set[int] = set()
# A few steps that take something from another thread are evidence enough.
_MOST_TAKINGS = 4
_has_taken, _takings = False, 0


def begin_step() -> None:
    global _has_taken
    _has_taken = False
    _stepping_threads.add(_thread.get_ident())
    _patch()


def is_stepping() -> bool:
    return _thread.get_ident() in _stepping_threads


def _note_wait(subject: str, start: float) -> None:
    if (seconds := time.monotonic() - start) >= _SHORTEST_WAIT:
        note(subject, round(seconds * 1e6))


def _note_taking(*_: Any, **__: Any) -> None:
    """It shows that data reaches the thread in a way whose waits would be seen, even if it never waits."""
    global _has_taken, _takings
    if is_stepping() and not _has_taken and _takings < _MOST_TAKINGS:
        _has_taken, _takings = True, _takings + 1
        note("takes")


@functools.lru_cache(None)
def _patch() -> None:
    import threading

    _watch_conditions(threading)
    _watch_joins(threading.Thread)
    for module, kind, name in (("queue", "Queue", "get"), ("concurrent.futures._base", "Future", "result")):
        if module in sys.modules:
            after_calls(getattr(sys.modules[module], kind), name, _note_taking)


def _watch_joins(thread: Any) -> None:
    join = thread.join

    @functools.wraps(join)
    def timed_join(*arguments: Any, **options: Any) -> None:
        start = time.monotonic()
        join(*arguments, **options)
        if is_stepping():
            _note_taking()
            _note_wait("joined", start)

    thread.join = timed_join


def _watch_conditions(threading: Any) -> None:
    """Futures, queues and events all wait on a condition."""
    wait, notify = threading.Condition.wait, threading.Condition.notify
    awaited: set[Any] = set()
    # Who woke each other thread during a stepping thread's wait. A pool's thread gets its data from s3fs's that way.
    sources: dict[int, int] = {}

    @functools.wraps(wait)
    def timed_wait(self: Any, *arguments: Any, **options: Any) -> Any:
        if not is_stepping():
            # A thread that Python did not start, such as pyarrow's, hands its data over where no wait is seen.
            if isinstance(threading.current_thread(), threading._DummyThread):
                note_once("native")
            woken = wait(self, *arguments, **options)
            if woken and awaited:
                sources[_thread.get_ident()] = getattr(self, _NOTIFIER, 0)
            return woken
        start = time.monotonic()
        sources.clear()
        awaited.add(self)
        try:
            return wait(self, *arguments, **options)
        finally:
            awaited.discard(self)
            _note_wait("waited", start)

    @functools.wraps(notify)
    def noted_notify(self: Any, *arguments: Any, **options: Any) -> None:
        if self in awaited:
            note("wakes", sources.get(_thread.get_ident(), 0))
        else:
            setattr(self, _NOTIFIER, _thread.get_native_id() if awaited else 0)
        notify(self, *arguments, **options)

    threading.Condition.wait, threading.Condition.notify = timed_wait, noted_notify


os.register_at_fork(after_in_child=_stepping_threads.clear)
