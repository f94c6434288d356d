"""Finds how much of a wait on the host was hidden behind work that the GPU still had queued.

A CUDA event is queued as the wait begins, and another as it ends. The stream was idle for the time between the two.
They are read once both have passed, so the host never waits for the device.
"""

from __future__ import annotations

import collections
import os
import sys
import time

from .notes import harmless, note, note_once

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    # An event, and when the host queued it.
    Mark = tuple[Any, float]

# The host cannot be this many waits ahead, so the oldest are dropped only where nothing reads them.
_MOST_UNREAD = 4096
# In seconds. The host's and the device's clocks differ by less.
_LEAST_HIDDEN = 0.0002
_unread: collections.deque[tuple[str, Mark, Mark]] = collections.deque(maxlen=_MOST_UNREAD)


def _cuda() -> Any:
    """None unless an event is harmless. It would create a context on an unused device, or spoil a graph's capture."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return None
    has_context = torch._C._cuda_hasPrimaryContext(torch.cuda.current_device())
    return torch.cuda if has_context and not torch.cuda.is_current_stream_capturing() else None


def mark() -> Mark | None:
    with harmless():
        if cuda := _cuda():
            event = cuda.Event(enable_timing=True)
            event.record()
            return event, time.monotonic()
    return None


def measure(subject: str, entered: Mark | None) -> None:
    if entered and (left := mark()):
        _unread.append((subject, entered, left))
        note_once("gpu")
        report()


def report() -> None:
    with harmless():
        while _unread and _cuda() and _unread[0][2][0].query():
            subject, (first, entered), (second, left) = _unread.popleft()
            idle = first.elapsed_time(second) / 1000
            if (hidden := left - entered - idle) >= _LEAST_HIDDEN:
                note("hidden", subject, round(hidden * 1e6))


def _after_fork() -> None:
    """A forked child must not call CUDA, not even to destroy an event. So it keeps its parent's for good."""
    global _unread
    _inherited.append(_unread)
    _unread = collections.deque(maxlen=_MOST_UNREAD)


_inherited: list[object] = []
os.register_at_fork(after_in_child=_after_fork)
