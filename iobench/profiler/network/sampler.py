"""Notes what the host's TCP sockets move while the job runs. Which of them are the job's is worked out afterwards."""

import select
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from iobench.base.socket_counters import Counts, Endings, Reading, open_sockets
from iobench.profiler.tracing.events import Spool

# What a socket moved between two looks, or that it was seen for the first time. Times are the wall clock's.
SAMPLE = np.dtype(
    [
        ("cookie", "<u8"),
        ("inode", "<u4"),
        ("port", "<u2"),
        ("peer_address", "S39"),
        ("peer_port", "<u2"),
        ("is_listening", "?"),
        ("start", "<f8"),
        ("end", "<f8"),
        *((name, "<i8") for name in Counts._fields),
    ]
)
# Seconds between looks. They grow with the job's age, so that a long job does not fill the disk.
_QUICKEST, _SLOWEST, _SHARE_OF_AGE = 0.05, 2.0, 0.001
# On a host with many sockets, looking takes at most this share of a core.
_SHARE_OF_A_CORE = 0.05
# Of so many looks at the job that end after a socket was first seen, the last has also begun after that.
_LOOKS_TO_BE_SURE = 2


class Sampler:
    def __init__(self, folder: Path, looks_at_the_job: Callable[[], int]) -> None:
        """`looks_at_the_job` says how often the job's descriptors have been gone through."""
        self.samples = Spool(folder, SAMPLE)
        # The cookies of the sockets that were open throughout one of those looks.
        self.lasting: set[int] = set()
        self._looks_at_the_job = looks_at_the_job
        self._looks_before: dict[int, int] = {}
        # Why the counts are incomplete, if they are.
        self.problem: str | None = None
        self._last: dict[int, Counts] = {}
        self._started = self._looked = time.time()
        self._is_ready, self._is_over = threading.Event(), False
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        self._thread.start()
        self._is_ready.wait()

    def finish(self) -> None:
        self._is_over = True
        self._thread.join()

    def _run(self) -> None:
        try:
            endings = Endings()
            with endings.socket:
                # A job that is already running has its listeners among the first sockets.
                self._last = {found.cookie: found.counts for found in open_sockets() if not found.is_listening}
                self._looks_before = dict.fromkeys(self._last, self._looks_at_the_job())
                self._is_ready.set()
                self._watch(endings)
            if endings.has_overflowed:
                self.problem = "connections ended faster than their counts could be taken"
        except OSError as error:
            self.problem = f"the kernel's socket counters could not be read ({error.strerror})"
        finally:
            self._is_ready.set()

    def _watch(self, endings: Endings) -> None:
        while not self._is_over:
            began, used = time.time(), time.thread_time()
            self._look(endings)
            self._looked = began
            by_age = min(_SLOWEST, _SHARE_OF_AGE * (began - self._started))
            self._rest(endings, max(_QUICKEST, by_age, (time.thread_time() - used) / _SHARE_OF_A_CORE))
        # The kernel reports an ending a moment after it.
        time.sleep(_QUICKEST)
        self._look(endings)

    def _look(self, endings: Endings) -> None:
        looks = self._looks_at_the_job()
        for found in open_sockets():
            self._note(found)
            before = self._looks_before.setdefault(found.cookie, self._looks_at_the_job())
            if found.inode and looks - before >= _LOOKS_TO_BE_SURE:
                self.lasting.add(found.cookie)
        self._take(endings)

    def _rest(self, endings: Endings, seconds: float) -> None:
        due = time.monotonic() + seconds
        while not self._is_over and (left := due - time.monotonic()) > 0:
            select.select([endings.socket], [], [], min(left, _QUICKEST))
            self._take(endings)

    def _take(self, endings: Endings) -> None:
        for found in endings.take():
            self._note(found)
            del self._last[found.cookie]
            self._looks_before.pop(found.cookie, None)

    def _note(self, found: Reading) -> None:
        before = self._last.get(found.cookie)
        if found.counts != before:
            moved = (max(0, now - then) for now, then in zip(found.counts, before or Counts(), strict=True))
            self.samples.add((*found[:-1], self._looked, time.time(), *moved))
        self._last[found.cookie] = found.counts
