"""Notices time in which this process did not run: it was stopped, frozen, swapped out or given no core."""

import signal
import threading
import time
from typing import Self

_TICK = 0.05
# In seconds. A busy host wakes a thread later than this only rarely.
_SHORTEST_PAUSE = 0.1
# With more CPU time than this share of the delay, the process ran, and only this thread had to wait.
_RAN = 0.3
# Only the longest are kept, so that a result's size is bounded.
_MOST_PAUSES = 1000


class PauseWatch:
    """It has a thread of its own, since an event loop is also late when a pattern's own code blocks it."""

    def __init__(self, origin: float) -> None:
        self._origin = origin
        # The start and end of each, in seconds since `origin`. The list is whole once the block has ended.
        self.pauses: list[tuple[float, float]] = []
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    def _watch(self) -> None:
        # A signal that this thread took would not wake the main one.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        woke, cpu, is_over = time.monotonic(), time.process_time(), False
        while not is_over:
            due, cpu_before = woke + _TICK, cpu
            is_over = self._stopping.wait(_TICK)
            woke, cpu = time.monotonic(), time.process_time()
            late = woke - due
            if late >= _SHORTEST_PAUSE and cpu - cpu_before < _TICK + _RAN * late:
                self.pauses.append((due - self._origin, woke - self._origin))
            if len(self.pauses) > _MOST_PAUSES:
                self.pauses.remove(min(self.pauses, key=lambda pause: pause[1] - pause[0]))
