"""Rewrites an unfinished command's summary every few seconds, so that readers can tell running from killed."""

import contextlib
import signal
import threading
import time
from pathlib import Path

from iobench.base.liveness import this_process
from iobench.results.files.result import Result
from iobench.results.parts import Heartbeat
from iobench.results.summary import Summary

_INTERVAL = 5.0
# Long enough for a busy host, a network mount's cache and two hosts' clocks to disagree.
_STALE_AFTER = 60.0


class Beating:
    """It has a thread of its own, since a long analysis holds up the event loop."""

    def __init__(self, folder: Path, unfinished: Summary) -> None:
        self._folder, self._unfinished = folder, unfinished
        self._saving = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_beating, daemon=True)

    def start(self) -> None:
        """Raises OSError if the first beat cannot be saved."""
        self._beat()
        self._thread.start()

    def update(self, unfinished: Summary) -> None:
        """Save this one now, and from now on."""
        self._unfinished = unfinished
        self._beat()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def _beat(self) -> None:
        heartbeat = Heartbeat(time=time.time(), stale_after=_STALE_AFTER, **this_process())
        with self._saving:
            Result.of(self._folder, self._unfinished.model_copy(update={"heartbeat": heartbeat})).save()

    def _keep_beating(self) -> None:
        # A signal that this thread took would not wake the main one.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while not self._stopping.wait(_INTERVAL):
            with contextlib.suppress(OSError):
                self._beat()
