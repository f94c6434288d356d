"""Reports the end of a step, and the stretches in which a thread is in a loader or a save."""

from __future__ import annotations

import _thread
import functools
import os
import sys

from . import device, ranks, waits
from .notes import harmless, note

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    # Takes a call's arguments, and gives the words that describe it. None leaves the call out.
    Describer = Callable[..., "tuple[object, ...] | None"]

# Only a thread's outermost stretch counts, since one loader may wrap another.
_threads_inside: set[int] = set()
_is_forked_inside = False
_main_thread = _thread.get_ident()
_ENDED, _RETURNED, _FAILED = range(3)


def is_compiling() -> Any:
    """torch.compile would have to break its graph for a note. PyTorch before 2.3 has this in another module."""
    torch = sys.modules.get("torch")
    for home in (getattr(torch, "compiler", None), getattr(torch, "_utils", None)):
        if hasattr(home, "is_compiling"):
            return home.is_compiling()  # type: ignore[union-attr]
    return False


def end_step(subject: str = "step") -> None:
    if is_compiling():
        return
    note(subject)
    with harmless():
        waits.begin_step()
        ranks.report_from_torch()
        if subject == "optimizer":
            device.follow_this_stream()
        device.mark("compute")
        device.report()


def as_stretch(function: Any, subject: str, describe: Describer) -> Any:
    """The same function, with a note before and after each call. The second says how it ended."""

    @functools.wraps(function)
    def noted(*arguments: Any, **options: Any) -> Any:
        thread, words = _thread.get_ident(), None
        if thread not in _threads_inside and not _is_forked_inside:
            with harmless():
                words = describe(*arguments, **options)
        if words is None:
            return function(*arguments, **options)
        _threads_inside.add(thread)
        # Another thread's events could spoil a CUDA graph that the training thread is capturing.
        is_training = thread == _main_thread or waits.is_stepping()
        if is_training:
            device.mark("compute")
        note("enters", subject, *words)
        outcome = _FAILED
        try:
            result = function(*arguments, **options)
            outcome = _RETURNED
            return result
        except StopIteration:
            outcome = _ENDED
            raise
        finally:
            _threads_inside.discard(thread)
            note("leaves", subject, outcome, *words)
            if is_training:
                device.mark(subject)
                device.report()

    return noted


def _after_fork() -> None:
    """A DataLoader's workers are forked inside it, and take no steps."""
    global _is_forked_inside, _main_thread
    _main_thread = _thread.get_ident()
    _is_forked_inside = _is_forked_inside or _thread.get_ident() in _threads_inside
    _threads_inside.clear()


os.register_at_fork(after_in_child=_after_fork)
