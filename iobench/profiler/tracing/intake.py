"""Takes strace's output. A full pipe would stop the job, so one thread only empties it, and another parses."""

import contextlib
import fcntl
import os
import select
import threading
import time
from collections import deque
from collections.abc import Callable

from iobench.base.units import MIB

# Beyond this much unparsed output, the recording ends and the job goes on.
MOST_BACKLOG = 192 * MIB
# A reader that waits on the pipe would be woken for every line, at the job's expense.
_REST = 0.01


class Intake:
    def __init__(self, pipe: int, feed: Callable[[str], None], most_backlog: int = MOST_BACKLOG) -> None:
        # Why the recording ended early, if it did.
        self.problem: str | None = None
        self.bytes_taken = 0
        self._pipe, self._feed, self._most_backlog = pipe, feed, most_backlog
        self._blocks: deque[bytes] = deque()
        self._bytes_parsed = 0
        self._stopping = False
        with contextlib.suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, MIB)
        self._rest = _REST * fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ) / MIB
        self._drainer = threading.Thread(target=self._drain, daemon=True)
        self._parser = threading.Thread(target=self._parse, daemon=True)
        self._drainer.start()
        self._parser.start()

    def finish(self, patience: float) -> bool:
        """Parse what is left. Returns whether strace ended, which it does with the job's last process."""
        self._drainer.join(patience)
        ended = not self._drainer.is_alive()
        self._stopping = True
        self._parser.join()
        return ended

    def _drain(self) -> None:
        try:
            while not self._stopping:
                if not select.select([self._pipe], [], [], 0.1)[0]:
                    continue
                if not (block := os.read(self._pipe, MIB)):
                    break
                self.bytes_taken += len(block)
                if not self.problem and self.bytes_taken - self._bytes_parsed > self._most_backlog:
                    self.problem = "the job made calls faster than the profiler could read them"
                if not self.problem:
                    self._blocks.append(block)
                time.sleep(self._rest)
        finally:
            # strace ignores a closed pipe, and goes on serving the job.
            os.close(self._pipe)

    def _parse(self) -> None:
        rest = ""
        try:
            while self._drainer.is_alive() or self._blocks:
                if not self._blocks:
                    time.sleep(_REST)
                    continue
                block = self._blocks.popleft()
                *lines, rest = (rest + block.decode("latin-1")).split("\n")
                for line in lines:
                    self._feed(line)
                self._bytes_parsed += len(block)
        except Exception as error:
            cause = error.strerror if isinstance(error, OSError) else None
            self.problem = cause or f"the profiler failed with {type(error).__name__}: {error}"
            self._blocks.clear()
