"""Tells a long call of the user's code from one that hangs."""

from iobench.base.units import KIB
from iobench.patterns.code.counters import Usage

# A process that only polls moves fewer bytes, and uses fewer seconds of CPU, between two looks.
_SIGN_OF_LIFE, _AT_WORK = 4 * KIB, 0.05
# An fsync moves no counter. It may take as long as this rate needs for what was written.
_SLOWEST_FLUSH = 1e6


class Call:
    def __init__(self, begins: float, patience: float, may_compute: bool) -> None:
        """With `may_compute`, the use of a core is a sign of life too."""
        self._alive, self._patience, self._may_compute = begins, patience, may_compute
        self._first: Usage | None = None
        self._last = Usage()
        self.is_silent = False

    def look(self, usage: Usage, now: float) -> None:
        if self._first is None:
            self._first = self._last = usage
        if usage.moment == self._last.moment:
            return
        lately, self._last = usage.since(self._last), usage
        if lately.moved >= _SIGN_OF_LIFE or (self._may_compute and lately.cpu_time >= _AT_WORK):
            self._alive = max(self._alive, now)
        to_flush = usage.since(self._first).written_by_calls / _SLOWEST_FLUSH if lately.in_files else 0.0
        self.is_silent = now - self._alive > max(self._patience, to_flush)
