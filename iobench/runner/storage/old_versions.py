"""Counts and removes the versions under a marked folder."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Self

from iobench.base.errors import StorageError
from iobench.engine.io.connection import Connection
from iobench.engine.io.versions import NULL_VERSION, Version, VersionListing, Versions

Choice = Callable[[Version], bool]
_PASSES = 3
# In seconds, and in lengths of the last pass. Long listings must not keep the store or a core busy.
_BETWEEN_TRIMS, _REST_AFTER_A_TRIM = 1.0, 3


def _is_replaced(version: Version) -> bool:
    # By the time of the delete, a new write may have taken the null id over.
    return not version.is_latest and version.id != NULL_VERSION


class OldVersions:
    def __init__(self, connection: Connection, versions: Versions) -> None:
        self._connection, self._versions = connection, versions
        self.keeps_bytes = versions.keeps_bytes

    @classmethod
    async def of(cls, connection: Connection) -> Self | None:
        versions = await connection.call(connection.target.versions)
        return cls(connection, versions) if versions else None

    async def pages(self, starting_with: str, by_folder: bool = False) -> AsyncIterator[VersionListing]:
        """Each is fetched before the last is handed over: a store may lose its place once that version is gone."""
        fetch = partial(self._versions.list, starting_with, by_folder)
        page = await self._connection.call(fetch)
        while page.more is not None:
            following = await self._connection.call(partial(fetch, page.more))
            yield page
            page = following
        yield page

    async def size(self, starting_with: str, choose: Choice = lambda version: True) -> int:
        pages = self.pages(starting_with)
        return sum([version.size async for page in pages for version in page.versions if choose(version)])

    async def newest(self, key: str) -> Version | None:
        """Of those with bytes."""
        async for page in self.pages(key):
            for version in page.versions:
                if version.key == key and not version.is_delete_marker:
                    return version
        return None

    async def read(self, version: Version) -> bytes:
        return await self._connection.call(partial(self._versions.read, version))

    async def remove(self, starting_with: str, choose: Choice) -> None:
        """Delete markers go last. If the bytes under one stayed, they would show again."""
        for chosen in (lambda version: not version.is_delete_marker and choose(version), choose):
            for _ in range(_PASSES):
                if not await self._remove_once(starting_with, chosen):
                    break
            else:
                raise StorageError("the store still lists versions that it has called deleted")

    async def _remove_once(self, starting_with: str, choose: Choice) -> bool:
        """Returns whether there were any."""
        found = False
        async for page in self.pages(starting_with):
            if chosen := list(filter(choose, page.versions)):
                await self._connection.call(partial(self._versions.delete, chosen))
                found = True
        return found

    async def keep_trimmed(self, folder: str) -> None:
        """Until it is cancelled, remove what a run replaces or deletes. The clean-up meets any fault again."""
        now, spent = self._connection.runtime.now, 0.0
        while True:
            await asyncio.sleep(max(_BETWEEN_TRIMS, _REST_AFTER_A_TRIM * spent))
            began = now()
            with contextlib.suppress(StorageError):
                await self._remove_once(folder, _is_replaced)
            spent = now() - began
