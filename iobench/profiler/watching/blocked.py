"""Samples the time for which threads wait in page faults and, where nothing is traced, in other file I/O.

The kernel counts exactly how long a thread sleeps. The samples only say what for.
"""

import contextlib
import os
import time
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from iobench.base.processes import GONE, ThreadTimes, major_faults, text_of, waits_for_a_file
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


def _call_of(folder: str) -> str:
    """Empty where ptrace is not allowed, since the kernel then hides this too."""
    with contextlib.suppress(OSError):
        return text_of(f"{folder}/syscall")
    return ""


class _Sample(NamedTuple):
    moment: float
    times: ThreadTimes
    # What the thread last slept for, if that was a file, and whether it still did.
    cause: Blocked | None
    is_waiting: bool


class BlockedThreads:
    def __init__(self, tree: Tree, maps: Maps, is_untraced_trainer: Callable[[int], bool]) -> None:
        # Both by process and thread.
        self.in_faults: defaultdict[tuple[int, int], Blocked] = defaultdict(Blocked)
        self.in_calls: defaultdict[tuple[int, int], Blocked] = defaultdict(Blocked)
        # The processes whose threads the kernel let it look into.
        self.sampled: set[int] = set()
        self._tree, self._maps, self._is_untraced_trainer = tree, maps, is_untraced_trainer
        self._threads: list[tuple[int, int]] = []
        self._latest: dict[tuple[int, int], _Sample] = {}
        self._faults: dict[int, int] = {}
        self._started = time.time()
        self._chosen = 0.0

    def interval(self) -> float:
        return _SAMPLING if self._threads else _IDLE

    def look(self) -> None:
        for thread in self._threads:
            with contextlib.suppress(*GONE):
                self._sample(thread)
        if time.time() - self._chosen > _CHOOSING or not self._threads:
            self._chosen, self._threads = time.time(), self._choose()
            self._latest = {thread: self._latest[thread] for thread in self._threads if thread in self._latest}

    def _sample(self, thread: tuple[int, int]) -> None:
        folder, before = "/proc/{}/task/{}".format(*thread), self._latest.get(thread)
        is_waiting, cause = waits_for_a_file(folder), before.cause if before else None
        if is_waiting is not None:
            cause = self._cause(thread, folder, cause) if is_waiting else None
        now = self._latest[thread] = _Sample(time.time(), ThreadTimes.of(folder), cause, bool(is_waiting))
        if not before:
            return
        running, queued, in_kernel, faults = (new - old for new, old in zip(now.times, before.times, strict=True))
        asleep = max(0.0, now.moment - before.moment - running - queued) if cause else 0.0
        if faults and thread[0] in self._maps.mappers:
            cause = cause or self.in_faults[thread]
        # Between two waits the thread wakes up and the kernel works for it, which is as much a part of them.
        awake = queued + in_kernel if faults or now.is_waiting or before.is_waiting else 0.0
        if cause:
            cause.add(now.moment, asleep + awake, _SHARE_OF_AGE * (now.moment - self._started))

    def _cause(self, thread: tuple[int, int], folder: str, earlier: Blocked | None) -> Blocked | None:
        pid, call = thread[0], _call_of(folder)
        if call.startswith(_RUNNING):
            return earlier
        if call.startswith(_OUTSIDE_CALLS):
            return self.in_faults[thread] if pid in self._maps.mappers else None
        return self.in_calls[thread] if self._is_untraced_trainer(pid) else None

    def _choose(self) -> list[tuple[int, int]]:
        """Main threads, and any other that has had page faults lately."""
        threads = []
        for pid in self._tree.living:
            if pid in self._maps.mappers or self._is_untraced_trainer(pid):
                threads.append((pid, pid))
                if pid not in self.sampled and _call_of(f"/proc/{pid}"):
                    self.sampled.add(pid)
            if pid in self._maps.mappers:
                with contextlib.suppress(*GONE):
                    others = (tid for tid in map(int, os.listdir(f"/proc/{pid}/task")) if tid != pid)
                    threads += [(pid, tid) for tid in others if self._has_new_faults(pid, tid)]
        return threads

    def _has_new_faults(self, pid: int, tid: int) -> bool:
        before, self._faults[tid] = self._faults.get(tid, 0), major_faults(f"/proc/{pid}/task/{tid}")
        return self._faults[tid] > before
