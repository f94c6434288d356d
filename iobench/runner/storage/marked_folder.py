"""The folders that iobench makes in a target. It writes and deletes nowhere else.

Each holds a marker that names the folder itself, so neither a look-alike name nor a copy passes for one.
"""

import contextlib
import json
import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from iobench.base.errors import StorageError
from iobench.base.liveness import is_alive, this_process
from iobench.base.log import log
from iobench.base.units import counted, format_size
from iobench.engine.io.connection import Connection
from iobench.engine.io.storage import UPLOAD_NOTES
from iobench.engine.io.target import OWN_FOLDER, OWN_NAMES
from iobench.engine.runtime import for_each
from iobench.runner.storage.old_versions import OldVersions

MARKER = ".iobench-marker.json"
# Without rename, a marker is broken while it is rewritten. This copy is written first, and stands in for it then.
SPARE_MARKER = ".iobench-marker-spare.json"
MARKER_FORMAT = 1
HEARTBEAT = 60.0
_LARGEST_MARKER = 2**20
_DELETE_PASSES = 3
# A marker has this key once the user has been told that its folder's versions will stay. Null for an unknown size.
RETAINED = "retained_bytes"


def _parsed(marker: bytes | None) -> Any:
    try:
        return json.loads(marker or b"null")
    except (ValueError, RecursionError):
        return None


async def _read_marker(connection: Connection, key: str) -> Any:
    return _parsed(await connection.get(key, _LARGEST_MARKER))


def _is_marker_of(name: str, marker: Any) -> bool:
    return isinstance(marker, dict) and (marker.get("tool"), marker.get("folder")) == ("iobench", name)


@dataclass
class Contents:
    objects: int = 0
    # Of those whose size the listing gives.
    bytes: int = 0

    def add(self, sizes: Collection[int | None]) -> None:
        self.objects += len(sizes)
        self.bytes += sum(filter(None, sizes))


@dataclass
class Removal(Contents):
    # What could not be removed, in words.
    problem: str | None = None
    # True if that is only old versions, and then their bytes if they are known.
    has_versions_left: bool = False
    version_bytes_left: int | None = None
    # True where they cannot be listed, so that a lifecycle rule may have removed them.
    is_unsure: bool = False


@dataclass
class MarkedFolder:
    connection: Connection
    name: str
    marker: dict[str, Any] = field(default_factory=dict)
    # True if its marker is only an old version.
    is_deleted: bool = False

    @classmethod
    def new(cls, connection: Connection, kind: str, label: str | None = None, **facts: Any) -> "MarkedFolder":
        name = f"{OWN_NAMES}{kind}-{label or time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{secrets.token_hex(6)}"
        marker = {"tool": "iobench", "format": MARKER_FORMAT, "folder": name, "kind": kind, "owner": this_process()}
        return cls(connection, name, marker | facts)

    @classmethod
    async def find(cls, connection: Connection, starting_with: str = OWN_NAMES) -> list["MarkedFolder"]:
        """The target's marked folders."""
        found = []
        async for page in connection.pages("", starting_with):
            for name in filter(OWN_FOLDER.fullmatch, page.folders):
                try:
                    marker = await _read_marker(connection, f"{name}/{MARKER}")
                    if marker is None and connection.target.renames is not None:
                        marker = await _read_marker(connection, f"{name}/{SPARE_MARKER}")
                except StorageError as error:
                    # Perhaps another user's. It is never used or removed, but `clean` says that it is there.
                    found.append(cls(connection, name, {"unreadable": str(error)}))
                    continue
                if _is_marker_of(name, marker):
                    found.append(cls(connection, name, marker))
        return sorted(found, key=lambda marked: marked.name)

    @classmethod
    async def find_deleted(cls, connection: Connection, old: OldVersions, known: set[str]) -> list["MarkedFolder"]:
        """Those, beside the `known` names, of whose marker only old versions are left. The newest must prove it."""
        found = []
        async for page in old.pages(OWN_NAMES, by_folder=True):
            for name in set(filter(OWN_FOLDER.fullmatch, page.folders)) - known:
                version = await old.newest(f"{name}/{MARKER}")
                if version is None or version.is_latest or version.size > _LARGEST_MARKER:
                    continue
                try:
                    marker = _parsed(await old.read(version))
                except StorageError as error:
                    found.append(cls(connection, name, {"unreadable": str(error)}, is_deleted=True))
                    continue
                if _is_marker_of(name, marker):
                    found.append(cls(connection, name, marker | {"owner": None}, is_deleted=True))
        return sorted(found, key=lambda marked: marked.name)

    @property
    def folder(self) -> str:
        return f"{self.name}/"

    @property
    def url(self) -> str:
        return f"{self.connection.spec.label}/{self.name}"

    @property
    def _markers(self) -> list[str]:
        names = [MARKER] if self.connection.target.renames is None else [SPARE_MARKER, MARKER]
        return [self.folder + name for name in names]

    def is_in_use(self, stale_after: float) -> bool:
        """A process of this machine can be looked up. For any other, the marker's heartbeat must do."""
        if not (owner := self.marker.get("owner")):
            return False
        if (alive := is_alive(owner)) is not None:
            return alive
        return bool(time.time() - self.marker.get("heartbeat", 0) < stale_after)

    async def create(self) -> None:
        self.marker["levels_made"] = await self.connection.call(lambda: self.connection.target.make_folder(self.name))
        await self.save()
        log.info("Made %s", self.url)

    async def save(self, **changes: Any) -> None:
        self.marker |= changes | {"heartbeat": time.time()}
        note = memoryview(json.dumps(self.marker).encode())
        target = self.connection.target
        if target.renames is False:
            await self.connection.call(lambda: target.put(self.folder + SPARE_MARKER, note))
        await self.connection.call(lambda: target.put(self.folder + MARKER, note))

    async def contents(self, folder: str | None = None, found: Contents | None = None) -> Contents:
        folder, found = folder or self.folder, found or Contents()
        async for page in self.connection.pages(folder):
            found.add([size for name, size in page.objects.items() if name not in (MARKER, SPARE_MARKER)])
            for name in page.folders:
                await self.contents(f"{folder}{name}/", found)
        return found

    async def remove(self, uploads_possible: bool = True) -> Removal:
        """The marker goes last, so that `clean` can finish a removal that fails."""
        removal, target, call = Removal(), self.connection.target, self.connection.call
        try:
            not_aborted = await self._abort_uploads() if uploads_possible and target.hides_uploads else None
            spared = self.folder + UPLOAD_NOTES if not_aborted else None
            # Some file systems skip entries of a folder that changes while it is listed.
            for _ in range(_DELETE_PASSES):
                removal.problem = None
                if not await self._empty(self.folder, removal, spared):
                    break
            else:
                raise StorageError(removal.problem or "objects keep appearing in it")
            if not_aborted:
                raise StorageError(f"each of its {UPLOAD_NOTES} names an upload that may be unfinished: {not_aborted}")
            await self._remove_versions_and_marker(removal)
            await call(lambda: target.remove_folder(self.folder, self.marker.get("levels_made", 0)))
            log.info("Removed %s, with %s", self.url, counted(removal.objects, "object"))
        except StorageError as error:
            left = "its contents"
            with contextlib.suppress(StorageError):
                left = f"{counted((await self.contents()).objects, 'object')} and its marker"
            removal.problem = f"{self.url} is left, with {left}. The cause: {error}"
        return removal

    async def _remove_versions_and_marker(self, removal: Removal) -> None:
        if old := await OldVersions.of(self.connection):
            try:
                await self._remove_versions(old)
            except StorageError as error:
                await self._leave_versions(old, removal, error)
                return
        elif RETAINED in self.marker:
            await self._leave_uncounted(removal, "this login may not list them")
            return
        await self._delete_markers(may_be_gone=old is not None)

    async def _delete_markers(self, may_be_gone: bool) -> None:
        """Among versions, even the delete of a missing object leaves a delete marker."""
        target, call = self.connection.target, self.connection.call
        if not may_be_gone or await call(lambda: target.size(self.folder + MARKER)) is not None:
            await call(lambda: target.delete(self._markers))

    async def _remove_versions(self, old: OldVersions) -> None:
        """The marker's newest version is the proof that the folder is iobench's, and so outlasts all else."""
        key = self.folder + MARKER
        await old.remove(self.folder, lambda version: version.key != key)
        if proof := await old.newest(key):
            await old.remove(key, lambda version: version.id != proof.id)
        await old.remove(key, lambda version: True)

    async def _leave_versions(self, old: OldVersions, removal: Removal, why: StorageError) -> None:
        """The marker becomes an old version too, which `clean` finds, and which a lifecycle rule can remove."""
        try:
            left = await old.size(self.folder, lambda version: version.key != self.folder + MARKER)
        except StorageError:
            await self._leave_uncounted(removal, str(why))
            return
        await self._delete_markers(may_be_gone=True)
        if left or old.keeps_bytes:
            removal.has_versions_left, removal.version_bytes_left = True, left
            removal.problem = f"{self.url} is left, with {format_size(left)} in old versions. The cause: {why}"

    async def _leave_uncounted(self, removal: Removal, why: str) -> None:
        """Where versions cannot be listed, the marker stays as their only record."""
        size = self.marker.get(RETAINED, removal.bytes)
        record = {"owner": None, "ready": False, RETAINED: size}
        if not (self.is_deleted or record.items() <= self.marker.items()):
            await self.save(**record)
        amount = "an unknown amount" if size is None else f"about {format_size(size)}"
        removal.has_versions_left, removal.version_bytes_left, removal.is_unsure = True, size, True
        removal.problem = f"{self.url} keeps its marker, since {amount} may stay in old versions. The cause: {why}"

    async def _abort_uploads(self) -> StorageError | None:
        async def abort(note: str) -> None:
            key = self.folder + unquote(note.replace("~", "/"))
            await self.connection.call(lambda: self.connection.target.abort_uploads(key))

        try:
            async for page in self.connection.pages(self.folder + UPLOAD_NOTES):
                await for_each(page.objects, abort, 16)
        except StorageError as error:
            return error
        return None

    async def _empty(self, folder: str, removal: Removal, spared: str | None) -> bool:
        """Delete all but the marker and the `spared` folder. Returns whether there was anything."""
        target, call, held = self.connection.target, self.connection.call, False
        async for page in self.connection.pages(folder):
            sizes = {folder + name: size for name, size in page.objects.items() if folder + name not in self._markers}
            keys = list(sizes)
            held = held or bool(keys)
            try:
                if keys:
                    await call(lambda keys=keys: target.delete(keys))  # type: ignore[misc]
                    removal.add(sizes.values())
            except StorageError as error:
                removal.problem = removal.problem or str(error)
            for inner in (f"{folder}{name}/" for name in page.folders if f"{folder}{name}/" != spared):
                held = await self._empty(inner, removal, spared) or held
                try:
                    await call(lambda inner=inner: target.remove_folder(inner))  # type: ignore[misc]
                except StorageError as error:
                    held, removal.problem = True, removal.problem or str(error)
        return held
