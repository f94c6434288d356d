"""A worker's watch on itself: CPU use, waits for a core, and how late its event loop runs."""

import asyncio
import os
import resource
import time
from collections.abc import Callable
from functools import cache

import numpy as np

from iobench.engine.layout import Worker
from iobench.engine.recorder import Recorder
from iobench.results.measured.measurement import WorkerHealth

_TICK = 0.05
_REPORT_INTERVAL = 0.4
_LONGEST_FILE = 8192
_SERIES = ("cpu", "user_cpu", "loop_cpu", "loop_queued")


@cache
def _own_file(name: str) -> int | None:
    """It stays open, since the process may have run out of descriptors by the time it is read."""
    try:
        return os.open(f"/proc/thread-self/{name}", os.O_RDONLY)
    except OSError:
        return None


def _words_of(name: str) -> list[bytes]:
    descriptor = _own_file(name)
    return [] if descriptor is None else os.pread(descriptor, _LONGEST_FILE, 0).split()


def _seconds_queued() -> float:
    """How long the loop's thread has been ready to run, but without a core."""
    words = _words_of("schedstat")
    return int(words[1]) / 1e9 if words else 0.0


def _peak_memory() -> int:
    # getrusage's figure includes what the parent had when it started this process.
    words = _words_of("status")
    return int(words[words.index(b"VmHWM:") + 1]) * 1024 if b"VmHWM:" in words else 0


class Monitor:
    def __init__(self, worker: Worker, recorder: Recorder) -> None:
        self._recorder = recorder
        self._health = WorkerHealth(worker.host, worker.gpus, worker.parts, len(os.sched_getaffinity(0)))
        # This also opens its file, while there are descriptors to be had.
        self._health.peak_memory = _peak_memory()
        self._samples = [self._sample()]
        self._cpu_at_start = self._samples[0][1]
        self._lags: list[float] = []

    def _sample(self) -> tuple[float, ...]:
        user = resource.getrusage(resource.RUSAGE_SELF).ru_utime
        return (
            time.monotonic() - self._recorder.origin,
            time.process_time(),
            user,
            time.thread_time(),
            _seconds_queued(),
        )

    async def watch(self, report: Callable[[], None]) -> None:
        while True:
            due = time.monotonic() + _TICK
            await asyncio.sleep(_TICK)
            self._lags.append(max(0.0, time.monotonic() - due))
            self._samples.append(self._sample())
            if self._samples[-1][0] - self._samples[0][0] > _REPORT_INTERVAL:
                self._flush()
                report()

    def finish(self) -> WorkerHealth:
        self._samples.append(self._sample())
        self._health.cpu_time = self._samples[-1][1] - self._cpu_at_start
        self._health.peak_memory = _peak_memory()
        self._flush()
        return self._health

    def _flush(self) -> None:
        self._recorder.flush()
        times, *counters = np.array(self._samples).T
        for name, counter in zip(_SERIES, counters, strict=True):
            self._health.load.add(name, np.zeros(len(times) - 1, np.int64), times[:-1], times[1:], np.diff(counter))
        self._health.loop_lag.add(np.array(self._lags))
        self._samples, self._lags = self._samples[-1:], []
