"""The cheapest way for one thread to wake another that waits with a time limit."""

import threading


class Doorbell:
    """One thread rings, and one waits. A ring that comes before the wait is kept.

    `SimpleQueue.get` would do, but in Python 3.11 it waits for ever if its thread is held up past the time limit.
    """

    def __init__(self) -> None:
        self._silent = threading.Lock()
        self._silent.acquire()

    def ring(self) -> None:
        if self._silent.locked():
            self._silent.release()

    def wait(self, seconds: float) -> bool:
        """Whether it rang."""
        return self._silent.acquire(True, seconds)
