"""Counts the bytes that come into the page cache. On FUSE, nothing else tells what a page fault fetched."""

import contextlib
import os
import re
import threading
import time
from collections.abc import Callable
from pathlib import Path

from iobench.base.page_cache import CachedPages

# In seconds. Pages that come and go between two looks are missed.
_BETWEEN_LOOKS = 0.02
# Looking takes at most this share of a core, however large the files are, and so does finding the deleted ones.
_MOST_OF_A_CORE = 0.02
# Each takes one of the 65,530 mappings that a process may have.
_MOST_FILES = 20_000
# NFS gives a file that is deleted while in use another name.
_DELETED = re.compile(rb"^([0-9a-f]+)-.*(?: \(deleted\)|/\.nfs[0-9a-f]+)$", re.MULTILINE)


def _deleted_mappings() -> set[int]:
    """Their addresses. Asking the storage instead would add to its load."""
    return {int(address, 16) for address in _DELETED.findall(Path("/proc/self/maps").read_bytes())}


def _pause_after(work: Callable[[], None]) -> float:
    began = time.thread_time()
    work()
    return max(_BETWEEN_LOOKS, (time.thread_time() - began) / _MOST_OF_A_CORE)


class Arrivals:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # By path, with the bytes that were in RAM at the last look.
        self._files: dict[str, tuple[CachedPages, int]] = {}
        self._arrived = self._unwatched = 0
        self._stop: threading.Event | None = None

    def watch(self, path: str) -> None:
        """It keeps a mapping, since opening the file again may make a FUSE mount drop it from the cache."""
        descriptor = os.open(path, os.O_RDONLY)
        try:
            pages = CachedPages.of(descriptor) if len(self._files) < _MOST_FILES else None
        finally:
            os.close(descriptor)
        with self._lock:
            if pages is None:
                self._unwatched += 1
                return
            self._note(path, pages)
            if self._stop is None:
                self._stop = threading.Event()
                threading.Thread(target=self._keep_looking, args=(self._stop,), daemon=True).start()

    def _note(self, path: str, pages: CachedPages) -> int:
        """Gives the bytes that are in RAM. After a look that fails, what came of the file is not known."""
        if (resident := pages.resident()) is None:
            self._files.pop(path, None)
            pages.close()
            self._unwatched += 1
            return 0
        self._files[path] = (pages, resident)
        return resident

    def _look(self, path: str) -> None:
        with self._lock, contextlib.suppress(KeyError):
            pages, before = self._files[path]
            self._arrived += max(0, self._note(path, pages) - before)

    def _keep_looking(self, stop: threading.Event) -> None:
        pause, next_sweep = _BETWEEN_LOOKS, 0.0
        while not stop.wait(pause):
            pause = _pause_after(self._look_at_all)
            # This takes far longer than a look at a few files, which must not wait for it.
            if time.monotonic() >= next_sweep:
                next_sweep = _pause_after(self._forget_deleted) + time.monotonic()

    def _look_at_all(self) -> None:
        for path in list(self._files):
            self._look(path)

    def _forget_deleted(self) -> None:
        """A mapping would keep a file's space taken."""
        deleted = _deleted_mappings()
        for path, (pages, _) in list(self._files.items()):
            if pages.address in deleted:
                self.forget(path)

    def forget(self, path: str) -> None:
        self._look(path)
        with self._lock, contextlib.suppress(KeyError):
            self._files.pop(path)[0].close()

    def take(self) -> tuple[int, int]:
        """The bytes that have come, and the files that could not be watched. It then begins anew."""
        if self._stop:
            self._stop.set()
        for path in list(self._files):
            self.forget(path)
        found = self._arrived, self._unwatched
        self._arrived, self._unwatched, self._stop = 0, 0, None
        return found
