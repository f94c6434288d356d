"""`sqlite:///path/to/file`: objects as rows of a table."""

import contextlib
import sqlite3
from collections.abc import Sequence
from typing import Any

from iobench import Listing, NotFoundError, Read, StorageError, Target


class SqliteTarget(Target):
    # These methods block, so iobench runs and times them in threads.
    blocking = True

    def _query(self, statement: str, *values: object) -> Any:
        path = self.spec.url.removeprefix("sqlite://")
        try:
            with contextlib.closing(sqlite3.connect(path, timeout=self.spec.timeout, isolation_level=None)) as database:
                return database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise StorageError(f"{path}: {error}; check the path") from error

    async def open(self) -> None:
        self._query("CREATE TABLE IF NOT EXISTS objects (key TEXT PRIMARY KEY, data BLOB)")

    async def read(self, read: Read) -> None:
        rows = self._query(
            "SELECT substr(data, ?, ?) FROM objects WHERE key = ?", read.offset + 1, read.length, read.key
        )
        if not rows:
            raise NotFoundError(f"{read.key} does not exist")
        read.deliver(rows[0][0])

    async def put(self, key: str, data: memoryview) -> None:
        self._query("INSERT OR REPLACE INTO objects VALUES (?, ?)", key, data)

    async def size(self, key: str) -> int | None:
        rows = self._query("SELECT length(data) FROM objects WHERE key = ?", key)
        return rows[0][0] if rows else None

    async def list(self, folder: str, starting_with: str = "", more: Any = None) -> Listing:
        page = Listing()
        for key, size in self._query(
            "SELECT key, length(data) FROM objects WHERE instr(key, ?) = 1", folder + starting_with
        ):
            name, is_folder, _ = key.removeprefix(folder).partition("/")
            if not is_folder:
                page.objects[name] = size
            elif name not in page.folders:
                page.folders.append(name)
        return page

    async def delete(self, keys: Sequence[str]) -> None:
        for key in keys:
            self._query("DELETE FROM objects WHERE key = ?", key)
