"""Finds how the GPU's time differs from the host's, which only queues its work and may be many steps ahead.

A CUDA event is queued as a wait begins, as it ends, and as a step ends. For each interval between two such marks, a
note says how much longer the GPU took over it than the host. A wait behind queued work takes the GPU less time.
Events are read once they have passed, so the host never waits for the device.
"""

from __future__ import annotations

import _thread
import atexit
import collections
import os
import sys
import time

from .notes import harmless, note, note_once

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    # What the thread did since its previous mark, when it queued this one, and an event for each stream.
    Mark = tuple[str, float, list[Any]]

# The host cannot be this many marks ahead, so the oldest are dropped only where nothing reads them.
_MOST_UNREAD = 4096
# In seconds. Queueing an event takes about as long, so a smaller difference is noise.
_LEAST_SHIFT = 20e-6
# By thread. The first of each has been read, and begins the next interval.
_marks: dict[int, collections.deque[Mark]] = {}
_optimizer_stream: Any = None


def _cuda() -> Any:
    """None unless an event is harmless. It would create a context on an unused device, or spoil a graph's capture."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return None
    has_context = torch._C._cuda_hasPrimaryContext(torch.cuda.current_device())
    return torch.cuda if has_context and not torch.cuda.is_current_stream_capturing() else None


def follow_this_stream() -> None:
    """A job may compute on one stream, and take its batches on another."""
    global _optimizer_stream
    with harmless():
        if cuda := _cuda():
            stream = cuda.current_stream()
            # PyTorch's own streams have odd ids, or 0. Another library's may be destroyed at any time.
            _optimizer_stream = stream if stream.stream_id % 2 or not stream.stream_id else None


def _streams(cuda: Any) -> list[Any]:
    current, other = cuda.current_stream(), _optimizer_stream
    return [current, other] if other is not None and other != current and other.device == current.device else [current]


def mark(since_the_last: str) -> None:
    """Ends an interval in a `loader`, in a `save`, or of `compute`."""
    with harmless():
        if cuda := _cuda():
            events = [stream.record_event(cuda.Event(enable_timing=True)) for stream in _streams(cuda)]
            marks = _marks.setdefault(_thread.get_ident(), collections.deque(maxlen=_MOST_UNREAD))
            marks.append((since_the_last, time.monotonic(), events))
            note_once("gpu")


def _seconds_between(first: list[Any], second: list[Any]) -> float:
    """A mark is reached once all its streams have reached it."""
    origin = first[0]
    began = max([0.0, *map(origin.elapsed_time, first[1:])])
    return float(max(map(origin.elapsed_time, second)) - began) / 1000


def report() -> None:
    with harmless():
        marks = _marks[_thread.get_ident()]
        while len(marks) > 1 and _cuda() and all(event.query() for event in marks[0][2] + marks[1][2]):
            (_, began, first), (subject, ended, second) = marks.popleft(), marks[0]
            shift = _seconds_between(first, second) - (ended - began)
            if abs(shift) >= _LEAST_SHIFT:
                age = time.monotonic() - (began + ended) / 2
                note("shift", subject, round(age * 1e6), round(shift * 1e6))


def _after_fork() -> None:
    """A forked child must not call CUDA, not even to destroy an event. So it keeps its parent's for good."""
    global _marks
    _inherited.append(_marks)
    _marks = {}


_inherited: list[object] = []
os.register_at_fork(after_in_child=_after_fork)
atexit.register(report)
