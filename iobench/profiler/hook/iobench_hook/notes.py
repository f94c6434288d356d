"""Sends a note to the profiler. None can block the job, and the job keeps no descriptor for them."""

from __future__ import annotations

import _thread
import contextlib
import functools
import os
import time

harmless = functools.partial(contextlib.suppress, Exception)
# Set where there is no strace.
_PIPE = os.environ.get("IOBENCH_PROFILE_NOTES")
IS_TRACED = not _PIPE


def note(*words: object) -> None:
    with harmless():
        text = "/".join(map(str, words))
        if _PIPE:
            _send(_PIPE, f"{time.time():.6f} {os.getppid()} {os.getpid()} {_thread.get_native_id()} {text}\n")
        else:
            # The path cannot exist. strace shows the look-up in order with the job's other calls.
            os.access(f"/dev/null/iobench/{text}", os.F_OK)


@functools.lru_cache(None)
def note_once(*words: object) -> None:
    note(*words)


def _send(pipe: str, line: str) -> None:
    # A writer that can also read gets no SIGPIPE if the profiler is gone.
    descriptor = os.open(pipe, os.O_RDWR | os.O_NONBLOCK)
    try:
        os.write(descriptor, line.encode())
    finally:
        os.close(descriptor)


os.register_at_fork(after_in_child=note_once.cache_clear)
