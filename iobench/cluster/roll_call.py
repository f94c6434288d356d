"""An all-reduce a few times a second. It shows that every task is alive, and adds up their progress.

A message from each task would make task 0's work grow with the hosts. A roll call cannot say who is missing, so
heartbeats take over while it is overdue. The whole run's progress and live figures stand still meanwhile.
"""

import math
import time
from array import array
from collections import deque
from collections.abc import Sequence
from typing import Any

# In seconds, from the end of one to the start of the next. Workers report as often.
_INTERVAL = 0.4


class RollCall:
    def __init__(self, communicator: Any, mpi: Any, width: int) -> None:
        """No other collective may use `communicator` from now on. Each task brings `width` numbers."""
        self._communicator, self._mpi, self._size = communicator, mpi, communicator.Get_size()
        # What this task brings to each, until it is replaced.
        self.numbers: Sequence[float] = (0.0,) * width
        # When the latest one that all answered began.
        self.answered_at = time.monotonic()
        self.is_over = False
        self._ended_at = -math.inf
        self._request: Any = None
        self._sums: deque[Sequence[float]] = deque(maxlen=1)

    def take_sums(self) -> Sequence[float] | None:
        """Those of the latest one, or None if none has ended since the last call."""
        return self._sums.pop() if self._sums else None

    def move(self, now: float, is_leaving: bool) -> None:
        """Only the thread that makes MPI's calls may call it."""
        if self._request is not None:
            if self._request.Test():
                self._end(now)
        elif not self.is_over and now >= self._ended_at + (0.0 if is_leaving else _INTERVAL):
            self._begin(now, is_leaving)

    def _begin(self, now: float, is_leaving: bool) -> None:
        # If the call fails, it must not be repeated, or this task would be one ahead of the others.
        self._began_at, self._ended_at = now, math.inf
        self._buffer = array("d", (1, is_leaving, *self.numbers))
        self._request = self._communicator.Iallreduce(self._mpi.IN_PLACE, self._buffer, self._mpi.SUM)

    def _end(self, now: float) -> None:
        self._request, self._ended_at = None, now
        present, leaving, *sums = self._buffer
        # MPICH may end a collective without a dead task.
        if present == self._size:
            self.answered_at = self._began_at
            self._sums.append(sums)
        # All see the same sums, so all stop after the same one, and none stays open.
        self.is_over = present != self._size or leaving > 0
