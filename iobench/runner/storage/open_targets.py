"""This task's hold on the storage: its open targets, and the folders it made and must remove again."""

import asyncio
import contextlib
import math
from collections.abc import Sequence
from typing import Any

from iobench.base.errors import StorageError
from iobench.cluster.hosts import Hosts
from iobench.engine.io.connection import Connection
from iobench.engine.io.payload import derive_seed
from iobench.engine.io.target import OWN_NAMES
from iobench.engine.io.target_spec import TargetSpec
from iobench.engine.runtime import Runtime
from iobench.patterns.pattern import GeneratedData
from iobench.results.parts import TargetFacts
from iobench.runner.storage import preflight, retention
from iobench.runner.storage.leftovers import Leftovers
from iobench.runner.storage.marked_folder import HEARTBEAT, MARKER_FORMAT, RETAINED, MarkedFolder
from iobench.runner.storage.retention import Keeping

_SPOT_CHECKS = 16


def _fingerprint(data: GeneratedData) -> str:
    return f"{derive_seed(sorted(data.identity.items())):016x}"


class OpenTargets:
    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self._runtime = Runtime()
        self._connections: list[Connection] = []
        self.made: list[MarkedFolder] = []
        self.leftovers = Leftovers(hosts)
        self._beating = asyncio.create_task(self._beat())
        self._marking = asyncio.Lock()
        # By the name of the folder whose old versions they remove.
        self._trimming: dict[str, asyncio.Task[None]] = {}

    async def connection(self, spec: TargetSpec) -> Connection:
        for connection in self._connections:
            if connection.spec == spec:
                return connection
        self._connections.append(await preflight.connect(spec, self._runtime))
        return self._connections[-1]

    async def other_endpoints(self, spec: TargetSpec) -> list[Connection]:
        """Where there are several, `connection` uses the first alone."""
        return [await self.connection(other) for other in list(spec.by_endpoint().values())[1:]]

    def makes_folders_in(self, spec: TargetSpec) -> bool:
        """One task makes a folder for all that share the target."""
        return self._hosts.is_root if spec.shared else self._hosts.leads_host

    def maker_of(self, spec: TargetSpec) -> int:
        return 0 if spec.shared else self._hosts.names.index(self._hosts.name)

    async def new_folder(self, spec: TargetSpec, kind: str, label: str | None = None, **facts: Any) -> MarkedFolder:
        """For `make`."""
        return MarkedFolder.new(await self.connection(spec), kind, label, **facts)

    async def new_dataset(self, spec: TargetSpec, data: GeneratedData) -> MarkedFolder:
        return await self.new_folder(spec, "dataset", _fingerprint(data), identity=data.identity, ready=False)

    async def make(self, folders: list[MarkedFolder]) -> None:
        """All tasks call it, each with its own. Nothing is written before the result names them all."""
        unmade = list(folders)

        async def create() -> None:
            while unmade:
                await self._create(unmade.pop(0))

        try:
            await self.leftovers.announce([marked.url for marked in folders])
            await self._hosts.each(create())
        finally:
            for marked in unmade:
                self.leftovers.settle(marked.url, None)

    async def _create(self, marked: MarkedFolder) -> None:
        # Listed first, so that a folder which is only half made is removed too.
        self.made.append(marked)
        try:
            await marked.create()
        except StorageError:
            self.made.remove(marked)
            problem = None
            # No marker could be written, so at most a folder with its beginning exists.
            if "levels_made" in marked.marker and marked.connection.spec.scheme == "file":
                problem = (await marked.remove()).problem
            self.leftovers.settle(marked.url, problem)
            raise

    async def check_sees(self, spec: TargetSpec, folder: str, patience: float = 0.0) -> None:
        if (maker := self.maker_of(spec)) != self._hosts.rank:
            await preflight.check_is_shared(await self.connection(spec), folder, self._hosts.names[maker], patience)

    async def try_folder(self, spec: TargetSpec, folder: str, facts: TargetFacts, patience: float = 0.0) -> list[str]:
        """Write and read in a folder that one of the tasks has made. Adds to `facts`, and returns any notes."""
        hosts, connection = self._hosts, await self.connection(spec)
        await self.check_sees(spec, folder, patience)
        await preflight.check_endpoints(await self.other_endpoints(spec), folder, patience)
        facts.write_time, facts.read_time = await preflight.check_round_trip(connection, folder, hosts.rank, patience)
        if (renames := connection.target.renames) is not None:
            facts.commit = "rename" if renames else "in place"
        return preflight.notes_on_writes(connection) if hosts.is_root else []

    async def foresee_versions(self, written: Sequence[tuple[MarkedFolder, float]]) -> Keeping:
        """`written` has a place's new folders, each with all the bytes that it will get. The first has been tried."""
        tried = written[0][0]
        keeping = await retention.try_out(tried.connection, tried.folder)
        for marked, size in written:
            if keeping.versions and keeping.retention:
                await self.mark(marked, **{RETAINED: None if size == math.inf else round(size)})
            elif keeping.versions and size == math.inf:
                self._trimming[marked.name] = asyncio.create_task(keeping.versions.keep_trimmed(marked.folder))
        return keeping

    def _stop_trimming(self, folders: Sequence[MarkedFolder]) -> None:
        for marked in folders:
            if task := self._trimming.pop(marked.name, None):
                task.cancel()

    async def find_dataset(self, spec: TargetSpec, data: GeneratedData) -> MarkedFolder | None:
        """A whole copy of the data: one that this command made, or one that an earlier one kept."""
        connection = await self.connection(spec)
        own = [marked for marked in self.made if marked.connection.spec.url == spec.url]
        for marked in await MarkedFolder.find(connection, f"{OWN_NAMES}dataset-{_fingerprint(data)}"):
            marker = marked.marker
            usable = marker.get("owner") is None or any(marked.name == made.name for made in own)
            same = marker.get("format") == MARKER_FORMAT and marker.get("identity") == data.identity
            if usable and same and marker.get("ready") and await self._is_whole(marked, data):
                return marked
        return None

    @staticmethod
    async def _is_whole(marked: MarkedFolder, data: GeneratedData) -> bool:
        connection = marked.connection
        for index in {(data.count - 1) * spot // _SPOT_CHECKS for spot in range(_SPOT_CHECKS + 1)}:
            blob = data.blob(index)
            if await connection.call(lambda key=blob.key: connection.target.size(marked.folder + key)) != blob.size:  # type: ignore[misc]
                return False
        return True

    async def mark(self, marked: MarkedFolder, **changes: Any) -> None:
        async with self._marking:
            await marked.save(**changes)

    async def release(self, folders: list[MarkedFolder], keep: bool, uploads_possible: bool) -> list[str]:
        """Remove folders, or with `keep` leave the finished datasets. Returns what is kept."""
        kept = []
        self._stop_trimming(folders)
        for connection in self._connections:
            connection.is_hurried = self._hosts.reason is not None
        async with self._marking:
            for marked in sorted(folders, key=lambda made: made.marker.get("levels_made", 0)):
                problem = None
                if keep and marked.marker.get("ready"):
                    try:
                        await marked.save(owner=None)
                        kept.append(marked.url)
                    except StorageError as error:
                        problem = f"{marked.url} is left, but not marked as kept. The cause: {error}"
                else:
                    removal = await marked.remove(uploads_possible)
                    was_foretold = removal.has_versions_left and RETAINED in marked.marker
                    problem = None if was_foretold else removal.problem
                self.made.remove(marked)
                self._pass_on_levels(marked)
                self.leftovers.settle(marked.url, problem)
        return kept

    async def inherit(self) -> None:
        """Take the folders that task 0 has made on shared storage as this task's own. A kept one has no owner."""
        shared = {one.spec.url: one for one in self._connections if one.spec.shared and one.target.stores_bytes}
        for connection in shared.values():
            connection.is_hurried = True
            found = await MarkedFolder.find(connection)
            self.made += [one for one in found if one.marker.get("owner") and self.leftovers.take_over(one.url)]

    def abandon(self) -> None:
        """Leave all that is not yet removed."""
        self._stop_trimming(self.made)
        while self.made:
            url = self.made.pop(0).url
            self.leftovers.settle(url, f"{url} is left: the clean-up was interrupted")

    def _pass_on_levels(self, gone: MarkedFolder) -> None:
        """The last of this command's folders in a target removes the target, if the command made it."""
        for marked in self.made:
            if marked.connection.spec.url == gone.connection.spec.url:
                levels = (made.marker.get("levels_made", 0) for made in (marked, gone))
                marked.marker["levels_made"] = max(levels)

    async def disconnect(self) -> None:
        """The next use of a target connects anew."""
        while self._connections:
            await preflight.disconnect(self._connections.pop())

    async def close(self) -> None:
        self._beating.cancel()
        await self.disconnect()
        self._runtime.threads.close()

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT)
            for marked in list(self.made):
                async with self._marking:
                    with contextlib.suppress(StorageError):
                        if marked in self.made:
                            await marked.save()
