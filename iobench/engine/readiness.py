"""When a GPU is ready for its next step, and what kept it until then.

All the time that a pattern takes between two steps counts, whatever it waits for. Only iobench's own lateness does
not: a timer that fires late, or the hop from the thread that finished a request.
"""

from collections.abc import Callable
from typing import NamedTuple


class Lateness(NamedTuple):
    """What a GPU did between the end of a step and asking for the next."""

    # When it was ready, and when it would have been without waiting for other GPUs.
    ready: float
    ready_alone: float
    seconds_in_requests: float
    seconds_elsewhere: float


class Readiness:
    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._requests = 0
        self._requests_began = self._last_request_ended = 0.0
        self.begin_wait(now())

    @property
    def moment(self) -> float:
        """The time now, less iobench's lateness."""
        return max(self._last_request_ended, self._due + (self._now() - self._resumed))

    def begin_wait(self, step_ended: float) -> None:
        self._resume(step_ended)
        self._wait_began = self._requests_began = self._resumed
        self._in_requests = self._in_collectives = self._for_others = 0.0

    def request_began(self) -> float:
        began = self._now()
        if not self._requests:
            self._requests_began = began
        self._requests += 1
        return began

    def request_ended(self, ended: float) -> None:
        self._resume(ended)
        self._last_request_ended = max(self._last_request_ended, ended)
        self._requests -= 1
        if not self._requests:
            self._in_requests += self._resumed - self._requests_began

    def met(self, entered: float, came: float, last_came: float) -> None:
        """`entered` is by the clock. `came` and `last_came` are the moments of this GPU and of the last one."""
        self._resume(last_came)
        self._in_collectives += self._resumed - entered
        self._for_others += max(0.0, last_came - came)

    def end_wait(self) -> Lateness:
        now, ready = self._now(), self.moment
        in_requests = self._in_requests
        if self._requests:
            in_requests += now - self._requests_began
        elsewhere = max(0.0, now - self._wait_began - in_requests - self._in_collectives)
        return Lateness(ready, max(self._last_request_ended, ready - self._for_others), in_requests, elsewhere)

    def _resume(self, due: float) -> None:
        """iobench hands control back to the pattern now, and should have done so at `due`."""
        self._due, self._resumed = due, self._now()
