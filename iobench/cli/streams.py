"""Output that nobody reads, as in `iobench run … | head -1`, changes neither the work nor the exit code."""

import io
import os
import sys
from typing import Any, TextIO


class _DroppedOnceClosed(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def _reopened(stream: TextIO | None, descriptor: int) -> TextIO:
    if stream is None:
        # It was closed from the start. Left free, its number would go to a file of the result.
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    raw = _DroppedOnceClosed(descriptor, "w", closefd=False)
    return io.TextIOWrapper(
        io.BufferedWriter(raw), stream.encoding if stream else "utf-8", "replace", line_buffering=True
    )


def tolerate_closed_streams() -> None:
    sys.stdout, sys.stderr = _reopened(sys.stdout, 1), _reopened(sys.stderr, 2)
