"""How long some of this host's cores have stood idle."""

import time
from collections.abc import Collection

import psutil


class IdleCores:
    def __init__(self, cores: Collection[int]) -> None:
        self._cores = cores
        self._began, self._idle_before = time.monotonic(), self._idle()

    def _idle(self) -> float:
        of_all = psutil.cpu_times(percpu=True)
        return sum(times.idle + times.iowait for core, times in enumerate(of_all) if core in self._cores)

    def so_far(self) -> tuple[float, float]:
        """The seconds that have passed, and the cores' idle seconds in them."""
        return time.monotonic() - self._began, self._idle() - self._idle_before
