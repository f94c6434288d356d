"""The folders that iobench makes in a target. It writes and deletes nowhere else.

Each holds a marker that names the folder itself, so neither a look-alike name nor a copy passes for one.
"""

import contextlib
import json
import re
import secrets
import time
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from iobench.base.errors import StorageError
from iobench.base.liveness import is_alive, this_process
from iobench.base.log import log
from iobench.base.units import counted
from iobench.engine.io.connection import Connection
from iobench.engine.io.storage import UPLOAD_NOTES
from iobench.engine.runtime import for_each

MARKER = ".iobench-marker.json"
# Without rename, a marker is broken while it is rewritten. This copy is written first, and stands in for it then.
SPARE_MARKER = ".iobench-marker-spare.json"
MARKER_FORMAT = 1
PREFIX = "iobench-"
HEARTBEAT = 60.0
_NAME = re.compile(r"iobench-(run|cache|dataset)-[0-9a-zT]+-[0-9a-f]{12}")
_LARGEST_MARKER = 2**20
_DELETE_PASSES = 3


async def _read_marker(connection: Connection, key: str) -> Any:
    try:
        return json.loads(await connection.get(key, _LARGEST_MARKER) or b"null")
    except (ValueError, RecursionError):
        return None


@dataclass
class Removal:
    objects: int = 0
    # What could not be removed, in words.
    problem: str | None = None


@dataclass
class MarkedFolder:
    connection: Connection
    name: str
    marker: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def new(cls, connection: Connection, kind: str, label: str | None = None, **facts: Any) -> "MarkedFolder":
        name = f"{PREFIX}{kind}-{label or time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{secrets.token_hex(6)}"
        marker = {"tool": "iobench", "format": MARKER_FORMAT, "folder": name, "kind": kind, "owner": this_process()}
        return cls(connection, name, marker | facts)

    @classmethod
    async def find(cls, connection: Connection, starting_with: str = PREFIX) -> list["MarkedFolder"]:
        """The target's marked folders."""
        found = []
        async for page in connection.pages("", starting_with):
            for name in filter(_NAME.fullmatch, page.folders):
                try:
                    marker = await _read_marker(connection, f"{name}/{MARKER}")
                    if marker is None and connection.target.renames is not None:
                        marker = await _read_marker(connection, f"{name}/{SPARE_MARKER}")
                except StorageError as error:
                    # Perhaps another user's. It is never used or removed, but `clean` says that it is there.
                    found.append(cls(connection, name, {"unreadable": str(error)}))
                    continue
                if isinstance(marker, dict) and (marker.get("tool"), marker.get("folder")) == ("iobench", name):
                    found.append(cls(connection, name, marker))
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

    async def count(self, folder: str | None = None) -> int:
        folder, found = folder or self.folder, 0
        async for page in self.connection.pages(folder):
            found += len(page.objects.keys() - {MARKER, SPARE_MARKER})
            for name in page.folders:
                found += await self.count(f"{folder}{name}/")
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
            await call(lambda: target.delete(self._markers))
            await call(lambda: target.remove_folder(self.folder, self.marker.get("levels_made", 0)))
            log.info("Removed %s, with %s", self.url, counted(removal.objects, "object"))
        except StorageError as error:
            left = "its contents"
            with contextlib.suppress(StorageError):
                left = f"{counted(await self.count(), 'object')} and its marker"
            removal.problem = f"{self.url} is left, with {left}: {error}"
        return removal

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
            keys = [folder + name for name in page.objects if folder + name not in self._markers]
            held = held or bool(keys)
            try:
                if keys:
                    await call(lambda keys=keys: target.delete(keys))  # type: ignore[misc]
                    removal.objects += len(keys)
            except StorageError as error:
                removal.problem = removal.problem or str(error)
            for inner in (f"{folder}{name}/" for name in page.folders if f"{folder}{name}/" != spared):
                held = await self._empty(inner, removal, spared) or held
                try:
                    await call(lambda inner=inner: target.remove_folder(inner))  # type: ignore[misc]
                except StorageError as error:
                    held, removal.problem = True, removal.problem or str(error)
        return held
