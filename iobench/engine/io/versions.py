"""The versions of a store that keeps what is replaced or deleted, until each is removed by its id."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

# The id of an object that was written while versioning was off or suspended. Each such write takes it over.
NULL_VERSION = "null"


class Version(NamedTuple):
    key: str
    id: str
    size: int
    is_latest: bool
    is_delete_marker: bool


class VersionListing(NamedTuple):
    """One page. Of one key's versions with bytes, the newest comes first."""

    versions: list[Version]
    folders: list[str]
    more: Any


class Versions(ABC):
    """As with a target's methods, each makes one attempt."""

    # False where that is not known, or where only delete markers and earlier versions stay, as after a suspension.
    keeps_bytes = True

    @abstractmethod
    async def list(self, starting_with: str, by_folder: bool = False, more: Any = None) -> VersionListing:
        """Of all keys that start so. With `by_folder`, those with a further `/` give only their folder's name."""

    @abstractmethod
    async def read(self, version: Version) -> bytes: ...

    @abstractmethod
    async def delete(self, versions: Sequence[Version]) -> None:
        """Remove up to 1,000 for good. A missing one is no error."""
