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
    """Futures, queues and events all wait here, which no traced call shows."""
    wait = threading.Condition.wait

    @functools.wraps(wait)
    def timed(*arguments: Any, **keywords: Any) -> bool:
        start = time.monotonic()
        notified = wait(*arguments, **keywords)
        if (seconds := time.monotonic() - start) >= _SHORTEST_WAIT and threading.get_ident() in _stepping_threads:
            os.access(f"{_NOTE}waited/{round(seconds * 1e6)}", os.F_OK)
        return notified

    threading.Condition.wait = timed  # type: ignore[method-assign]
