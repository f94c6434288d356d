"""Samples the time for which threads wait in page faults and, where nothing is traced, in other file I/O."""

import contextlib
import os
import time
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable

from iobench.base.processes import GONE, major_faults, text_of, waits_for_a_file
from iobench.profiler.watching.maps import Maps
from iobench.profiler.watching.tree import Tree

# Seconds between samples, and between looks while there is nothing to sample.
_SAMPLING, _IDLE = 0.004, 0.05
# In seconds: how often the threads to sample are chosen anew.
_CHOOSING = 0.2
# A thread that is blocked, but in no system call, is in a page fault.
_OUTSIDE_CALLS, _RUNNING = "-1 ", "running"
# Later samples are kept in coarser steps, so that a long job does not fill the memory.
_SHARE_OF_AGE = 1e-4


class Blocked:
    """One thread's waits, by the wall clock."""

    def __init__(self) -> None:
        self._moments, self._sums = array("d"), array("d", [0.0])

    @property
    def seconds(self) -> float:
        return self._sums[-1]

    @property
    def span(self) -> float:
        return self._moments[-1] - self._moments[0] if self._moments else 0.0

    def add(self, moment: float, seconds: float, grain: float = 0.0) -> None:
        if self._moments and moment - self._moments[-1] < grain:
            self._sums[-1] += seconds
        else:
            self._moments.append(moment)
            self._sums.append(self._sums[-1] + seconds)

    def until(self, moment: float) -> float:
        return self._sums[bisect_right(self._moments, moment)]


class BlockedThreads:
    def __init__(self, tree: Tree, maps: Maps, is_untraced_trainer: Callable[[int], bool]) -> None:
        # Both by process and thread.
        self.in_faults: defaultdict[tuple[int, int], Blocked] = defaultdict(Blocked)
        self.in_calls: defaultdict[tuple[int, int], Blocked] = defaultdict(Blocked)
        # The processes whose threads the kernel let it look into.
        self.sampled: set[int] = set()
        self._tree, self._maps, self._is_untraced_trainer = tree, maps, is_untraced_trainer
        self._threads: list[tuple[int, int]] = []
        self._faults: dict[int, int] = {}
        self._started = self._looked = time.time()
        self._chosen = 0.0

    def interval(self) -> float:
        return _SAMPLING if self._threads else _IDLE

    def look(self) -> None:
        moment = time.time()
        seconds, self._looked = moment - self._looked, moment
        grain = _SHARE_OF_AGE * (moment - self._started)
        for thread in self._threads:
            with contextlib.suppress(*GONE):
                if waits := self._waits_of(*thread):
                    waits.add(moment, seconds, grain)
        if moment - self._chosen > _CHOOSING or not self._threads:
            self._chosen, self._threads = moment, self._choose()

    def _waits_of(self, pid: int, tid: int) -> Blocked | None:
        folder = f"/proc/{pid}/task/{tid}"
        call = ""
        with contextlib.suppress(PermissionError):
            call = text_of(f"{folder}/syscall")
            self.sampled.add(pid)
        if call.startswith(_OUTSIDE_CALLS):
            return self.in_faults[pid, tid] if pid in self._maps.mappers else None
        is_in_a_file = not call.startswith(_RUNNING) and self._is_untraced_trainer(pid) and waits_for_a_file(folder)
        return self.in_calls[pid, tid] if is_in_a_file else None

    def _choose(self) -> list[tuple[int, int]]:
        """Main threads, and any other that has had page faults lately."""
        threads = []
        for pid in self._tree.living:
            if pid in self._maps.mappers or self._is_untraced_trainer(pid):
                threads.append((pid, pid))
            if pid in self._maps.mappers:
                with contextlib.suppress(*GONE):
                    others = (tid for tid in map(int, os.listdir(f"/proc/{pid}/task")) if tid != pid)
                    threads += [(pid, tid) for tid in others if self._has_new_faults(pid, tid)]
        return threads

    def _has_new_faults(self, pid: int, tid: int) -> bool:
        before, self._faults[tid] = self._faults.get(tid, 0), major_faults(f"/proc/{pid}/task/{tid}")
        return self._faults[tid] > before
