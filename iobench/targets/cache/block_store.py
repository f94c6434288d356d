"""The on-disk half of the node-local cache: block files, and an LRU index that all workers share.

Every method blocks. The index is SQLite, whose transactions keep the capacity true across processes.
"""

import contextlib
import fcntl
import hashlib
import os
import sqlite3
import struct
import threading
import time
from collections.abc import Iterator

from iobench.base.errors import StorageError
from iobench.base.page_cache import resident_bytes
from iobench.targets.folder.os_errors import explained

_SCHEMA = """
    CREATE TABLE IF NOT EXISTS blocks (name TEXT PRIMARY KEY, size INTEGER, used REAL, ready INTEGER);
    CREATE INDEX IF NOT EXISTS by_use ON blocks (ready, used);
    CREATE TABLE IF NOT EXISTS total (id INTEGER PRIMARY KEY, size INTEGER);
    INSERT OR IGNORE INTO total VALUES (0, 0);
"""
# struct flock: type, whence, start, length, pid.
_FLOCK = struct.Struct("hhqqi4x")
_TOUCH_INTERVAL = 0.005


def block_name(identity: str, index: int) -> str:
    return hashlib.blake2b(f"{identity}\0{index}".encode(errors="surrogateescape"), digest_size=16).hexdigest()


class BlockStore:
    def __init__(self, folder: str, capacity: int) -> None:
        self._folder, self._capacity = folder, capacity
        self._lock = threading.Lock()
        self._last_touch = ("", 0.0)
        with explained(folder):
            os.makedirs(f"{folder}/blocks", exist_ok=True)
            self._claims = os.open(f"{folder}/claims", os.O_RDWR | os.O_CREAT, 0o600)
            self._index = sqlite3.connect(f"{folder}/index", timeout=60, isolation_level=None, check_same_thread=False)
        with self._exclusive():
            self._index.executescript(f"PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF; {_SCHEMA}")

    def close(self) -> None:
        self._index.close()
        os.close(self._claims)

    def _path(self, name: str) -> str:
        return f"{self._folder}/blocks/{name}"

    @contextlib.contextmanager
    def _exclusive(self) -> Iterator[None]:
        # SQLite waits for its own lock by sleeping; the kernel's lock wakes the next in line at once.
        with self._lock:
            fcntl.flock(self._claims, fcntl.LOCK_EX)
            try:
                yield
            except sqlite3.Error as error:
                raise StorageError(f"the cache's index in {self._folder} failed: {error}. Check that disk") from error
            finally:
                fcntl.flock(self._claims, fcntl.LOCK_UN)

    def claim(self, name: str, held: bool) -> bool:
        """Take or give up the right to fetch a block. The kernel gives it up for a process that dies."""
        request = _FLOCK.pack(fcntl.F_WRLCK if held else fcntl.F_UNLCK, os.SEEK_SET, int(name[:15], 16), 1, 0)
        try:
            fcntl.fcntl(self._claims, fcntl.F_OFD_SETLK, request)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def read(self, name: str, offset: int, into: memoryview) -> bool:
        with explained(self._folder):
            try:
                descriptor = os.open(self._path(name), os.O_RDONLY)
            except FileNotFoundError:
                return False
            try:
                if os.preadv(descriptor, [into], offset) != len(into):
                    raise StorageError(f"the cache's block {self._path(name)} is cut short. Check that disk")
            finally:
                os.close(descriptor)
        now = time.monotonic()
        if name != self._last_touch[0] or now - self._last_touch[1] > _TOUCH_INTERVAL:
            self._last_touch = (name, now)
            with self._exclusive():
                self._index.execute("UPDATE blocks SET used = ? WHERE name = ?", (now, name))
        return True

    def add(self, name: str, data: memoryview) -> None:
        """Keep a block, unless blocks that are still being written fill the cache."""
        with explained(self._folder):
            if not self._reserve(name, len(data)):
                return
            with open(self._path(name) + ".new", "wb") as file:
                file.write(data)
            os.rename(self._path(name) + ".new", self._path(name))
        with self._exclusive():
            self._index.execute("UPDATE blocks SET ready = 1, used = ? WHERE name = ?", (time.monotonic(), name))

    def _reserve(self, name: str, size: int) -> bool:
        index = self._index
        with self._exclusive(), index:
            index.execute("BEGIN")
            (total,) = index.execute("SELECT size FROM total").fetchone()
            while total + size > self._capacity and (
                oldest := index.execute(
                    "SELECT name, size FROM blocks WHERE ready = 1 ORDER BY used LIMIT 1"
                ).fetchone()
            ):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(self._path(oldest[0]))
                index.execute("DELETE FROM blocks WHERE name = ?", oldest[:1])
                total -= oldest[1]
            fits: bool = total + size <= self._capacity
            if fits and index.execute("INSERT OR IGNORE INTO blocks VALUES (?, ?, 0, 0)", (name, size)).rowcount:
                total += size
            index.execute("UPDATE total SET size = ?", (total,))
        return fits

    def resident(self, name: str, evict: bool) -> int | None:
        with explained(self._folder), contextlib.suppress(FileNotFoundError):
            if evict:
                # Dirty pages cannot be evicted.
                with open(self._path(name), "rb") as file:
                    os.fdatasync(file.fileno())
            return resident_bytes(self._path(name), evict)
        return 0
