"""`iobench.step()` inside a profiled job. Its notes are look-ups of paths that cannot exist; `notes.py` reads them."""

import functools
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

_NOTE = "/dev/null/iobench/"
_NOTIFIER = "_iobench_notifier"
_SHORTEST_WAIT = 0.001
_stepping_threads: set[int] = set()


def note_step() -> None:
    if not _stepping_threads:
        _watch_waits()
    _stepping_threads.add(threading.get_ident())
    if module := sys.modules.get("torch.utils.data.dataloader"):
        _watch_loaders(module)
    os.access(f"{_NOTE}step", os.F_OK)


@functools.cache
def _watch_loaders(module: Any) -> None:
    """The time in a DataLoader is a wait for data, whichever library, client or thread it is spent on."""
    for kind, name in (("DataLoader", "__iter__"), ("_BaseDataLoaderIter", "__next__")):
        if hasattr(owner := getattr(module, kind, None), name):
            setattr(owner, name, _noted(getattr(owner, name)))


def _noted(method: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(method)
    def noted(self: Any) -> Any:
        if threading.get_ident() not in _stepping_threads:
            return method(self)
        os.access(f"{_NOTE}enters", os.F_OK)
        try:
            return method(self)
        finally:
            os.access(f"{_NOTE}leaves", os.F_OK)

    return noted


@functools.cache
def _note_native_thread() -> None:
    os.access(f"{_NOTE}native", os.F_OK)


def _watch_waits() -> None:
    """Futures, queues and events all wait on a condition, which no traced call shows."""
    wait, notify = threading.Condition.wait, threading.Condition.notify
    awaited: set[threading.Condition] = set()
    # Who woke each other thread during a stepping thread's wait. A pool's thread gets its data from s3fs's that way.
    sources: dict[int, int] = {}

    @functools.wraps(wait)
    def timed_wait(self: threading.Condition, *arguments: Any, **keywords: Any) -> bool:
        if threading.get_ident() not in _stepping_threads:
            # A thread that Python did not start, such as pyarrow's, hands its data over where no wait is seen.
            if isinstance(threading.current_thread(), threading._DummyThread):
                _note_native_thread()
            woken = wait(self, *arguments, **keywords)
            if woken and awaited:
                sources[threading.get_ident()] = getattr(self, _NOTIFIER, 0)
            return woken
        start = time.monotonic()
        sources.clear()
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
            os.access(f"{_NOTE}wakes/{sources.get(threading.get_ident(), 0)}", os.F_OK)
        else:
            setattr(self, _NOTIFIER, threading.get_native_id() if awaited else 0)
        notify(self, *arguments, **keywords)

    threading.Condition.wait = timed_wait  # type: ignore[method-assign]
    threading.Condition.notify = noted_notify  # type: ignore[method-assign]
