"""Repeats a look at the job in a thread of its own, at a bounded cost."""

import random
import threading
import time
from collections.abc import Callable

from iobench.base.faults import explain
from iobench.base.log import log_error

# Where a look takes long, looks become so rare that they take this share of a core.
_SHARE_OF_A_CORE = 0.03


class Looks:
    def __init__(self, look: Callable[[], object], every: Callable[[], float]) -> None:
        """`every` gives the mean seconds between two looks."""
        # Why the looks ended early, if they did.
        self.problem: str | None = None
        self._look, self._every = look, every
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def finish(self) -> None:
        """It takes one last look."""
        self._is_over.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        try:
            while not self._is_over.is_set():
                used = time.thread_time()
                self._look()
                rest = max(self._every(), (time.thread_time() - used) / _SHARE_OF_A_CORE)
                # Looks at a fixed pace could fall in step with the job.
                self._is_over.wait(rest * random.uniform(0.5, 1.5))
            self._look()
        except Exception as error:
            log_error(fault := explain(error))
            self.problem = f"the profiler failed to watch the job: {fault}"
