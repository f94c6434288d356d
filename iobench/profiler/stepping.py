"""`iobench.step()` inside a profiled job. Its notes are look-ups of paths that cannot exist; `notes.py` reads them."""

import functools
import os
import threading
import time
from typing import Any

_NOTE = "/dev/null/iobench/"
_SHORTEST_WAIT = 0.001
_stepping_threads: set[int] = set()


def note_step() -> None:
    if not _stepping_threads:
        _watch_waits()
    _stepping_threads.add(threading.get_ident())
    os.access(f"{_NOTE}step", os.F_OK)


def _watch_waits() -> None:
    """Futures, queues and events all wait on a condition, which no traced call shows."""
    wait, notify = threading.Condition.wait, threading.Condition.notify
    awaited: set[threading.Condition] = set()

    @functools.wraps(wait)
    def timed_wait(self: threading.Condition, *arguments: Any, **keywords: Any) -> bool:
        if threading.get_ident() not in _stepping_threads:
            return wait(self, *arguments, **keywords)
        start = time.monotonic()
        awaited.add(self)
        try:
            return wait(self, *arguments, **keywords)
        finally:
            awaited.discard(self)
            if (seconds := time.monotonic() - start) >= _SHORTEST_WAIT:
                os.access(f"{_NOTE}waited/{round(seconds * 1e6)}", os.F_OK)

    @functools.wraps(notify)
    def noted_notify(self: threading.Condition, *arguments: Any, **keywords: Any) -> None:
        if self in awaited:
            os.access(f"{_NOTE}wakes", os.F_OK)
        notify(self, *arguments, **keywords)

    threading.Condition.wait = timed_wait  # type: ignore[method-assign]
    threading.Condition.notify = noted_notify  # type: ignore[method-assign]
