"""Looks at a folder's files: their sizes, and the links that give the same bytes a second name."""

import os
import stat
from collections import defaultdict
from collections.abc import Container, Iterable
from functools import partial

from iobench.engine.io.connection import Connection
from iobench.engine.threads import show_progress
from iobench.patterns.datasets.names import extension_of

# The device, the inode, the size and the time of change. Some mounts make inodes up, so those alone are too few.
Identity = tuple[int, int, int, int]


class Statuses:
    """One `stat` for each file, since on a network mount each may be a round trip."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.sizes: dict[str, int] = {}
        self._first_names: dict[Identity, str] = {}
        # Only of files that have several names: all but the first.
        self._further_names: defaultdict[Identity, list[str]] = defaultdict(list)
        self._symbolic: set[str] = set()

    async def look_up(self, keys: list[str], at_once: int) -> None:
        """What is no regular file, or cannot be reached, gets no size."""
        spec, runtime = self._connection.spec, self._connection.runtime

        async def in_a_thread(own: Iterable[str]) -> None:
            await runtime.threads.run(partial(self._stat, own), spec.timeout, spec.label)

        if spec.scheme == "file":
            await runtime.spread_if_slow(keys, in_a_thread, at_once)

    def _stat(self, keys: Iterable[str]) -> None:
        root = self._connection.spec.url
        for key in keys:
            show_progress()
            try:
                status = os.lstat(f"{root}/{key}")
                if stat.S_ISLNK(status.st_mode):
                    self._symbolic.add(key)
                    status = os.stat(f"{root}/{key}")
            except OSError:
                continue
            if stat.S_ISREG(status.st_mode):
                self.sizes[key] = status.st_size
                identity = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)
                if self._first_names.setdefault(identity, key) != key:
                    self._further_names[identity].append(key)

    def second_names(self, spelt_out: Container[str]) -> set[str]:
        """The keys to leave out, so that each file is read once. A name that the user spelt out stays."""

        def rank(key: str) -> tuple[bool, bool, bool, str]:
            return key not in spelt_out, not extension_of(key), key in self._symbolic, key

        seconds: set[str] = set()
        for identity, further in self._further_names.items():
            seconds.update(sorted([self._first_names[identity], *further], key=rank)[1:])
        # Empty files are left out for another reason.
        return {key for key in seconds if self.sizes[key] and key not in spelt_out}
