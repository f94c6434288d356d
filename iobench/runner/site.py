"""This task's hold on the storage: its open targets, and the folders it made and must remove again."""

import asyncio
import contextlib
from typing import Any

from iobench.base.errors import StorageError
from iobench.cluster.hosts import Hosts
from iobench.engine.connection import Connection
from iobench.engine.payload import derive_seed
from iobench.engine.runtime import Runtime
from iobench.engine.target_spec import TargetSpec
from iobench.patterns.pattern import GeneratedData
from iobench.results.parts import TargetFacts
from iobench.runner import preflight
from iobench.runner.leftovers import Leftovers
from iobench.runner.workspace import HEARTBEAT, MARKER_FORMAT, PREFIX, Workspace

_SPOT_CHECKS = 16


def _fingerprint(data: GeneratedData) -> str:
    return f"{derive_seed(sorted(data.identity.items())):016x}"


class Site:
    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self._runtime = Runtime()
        self._connections: list[Connection] = []
        self.made: list[Workspace] = []
        self.leftovers = Leftovers(hosts)
        self._beating = asyncio.create_task(self._beat())
        self._marking = asyncio.Lock()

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

    async def new_folder(self, spec: TargetSpec, kind: str, label: str | None = None, **facts: Any) -> Workspace:
        """For `make`."""
        return Workspace.new(await self.connection(spec), kind, label, **facts)

    async def new_dataset(self, spec: TargetSpec, data: GeneratedData) -> Workspace:
        return await self.new_folder(spec, "dataset", _fingerprint(data), identity=data.identity, ready=False)

    async def make(self, workspaces: list[Workspace]) -> None:
        """All tasks call it, each with its own. Nothing is written before the result names them all."""
        unmade = list(workspaces)

        async def create() -> None:
            while unmade:
                await self._create(unmade.pop(0))

        try:
            await self.leftovers.announce([workspace.url for workspace in workspaces])
            await self._hosts.each(create())
        finally:
            for workspace in unmade:
                self.leftovers.settle(workspace.url, None)

    async def _create(self, workspace: Workspace) -> None:
        # Listed first, so that a folder which is only half made is removed too.
        self.made.append(workspace)
        try:
            await workspace.create()
        except StorageError:
            self.made.remove(workspace)
            problem = None
            # No marker could be written, so at most a folder with its beginning exists.
            if "levels_made" in workspace.marker and workspace.connection.spec.scheme == "file":
                problem = (await workspace.remove()).problem
            self.leftovers.settle(workspace.url, problem)
            raise

    async def try_folder(self, spec: TargetSpec, folder: str, facts: TargetFacts, patience: float = 0.0) -> list[str]:
        """Write and read in a folder that one of the tasks has made. Adds to `facts`, and returns any notes."""
        hosts, maker, connection = self._hosts, self.maker_of(spec), await self.connection(spec)
        if maker != hosts.rank:
            await preflight.check_is_shared(connection, folder, hosts.names[maker], patience)
        await preflight.check_endpoints(await self.other_endpoints(spec), folder, patience)
        facts.write_time, facts.read_time = await preflight.check_round_trip(connection, folder, hosts.rank, patience)
        if (renames := connection.target.renames) is not None:
            facts.commit = "rename" if renames else "in place"
        return await preflight.notes_on_writes(connection) if hosts.is_root else []

    async def find_dataset(self, spec: TargetSpec, data: GeneratedData) -> Workspace | None:
        """A whole copy of the data: one that this command made, or one that an earlier one kept."""
        connection = await self.connection(spec)
        own = [workspace for workspace in self.made if workspace.connection.spec.url == spec.url]
        for workspace in await Workspace.find(connection, f"{PREFIX}dataset-{_fingerprint(data)}"):
            marker = workspace.marker
            usable = marker.get("owner") is None or any(workspace.name == made.name for made in own)
            same = marker.get("format") == MARKER_FORMAT and marker.get("identity") == data.identity
            if usable and same and marker.get("ready") and await self._is_whole(workspace, data):
                return workspace
        return None

    @staticmethod
    async def _is_whole(workspace: Workspace, data: GeneratedData) -> bool:
        connection = workspace.connection
        for index in {(data.count - 1) * spot // _SPOT_CHECKS for spot in range(_SPOT_CHECKS + 1)}:
            blob = data.blob(index)
            if await connection.call(lambda key=blob.key: connection.target.size(workspace.folder + key)) != blob.size:  # type: ignore[misc]
                return False
        return True

    async def mark(self, workspace: Workspace, **changes: Any) -> None:
        async with self._marking:
            await workspace.save(**changes)

    async def release(self, workspaces: list[Workspace], keep: bool, uploads_possible: bool) -> list[str]:
        """Remove folders, or with `keep` leave the finished datasets. Returns what is kept."""
        kept = []
        for connection in self._connections:
            connection.is_hurried = self._hosts.reason is not None
        async with self._marking:
            for workspace in sorted(workspaces, key=lambda made: made.marker.get("levels_made", 0)):
                problem = None
                if keep and workspace.marker.get("ready"):
                    try:
                        await workspace.save(owner=None)
                        kept.append(workspace.url)
                    except StorageError as error:
                        problem = f"{workspace.url} is left, but not marked as kept: {error}"
                else:
                    problem = (await workspace.remove(uploads_possible)).problem
                self.made.remove(workspace)
                self._pass_on_levels(workspace)
                self.leftovers.settle(workspace.url, problem)
        return kept

    def abandon(self) -> None:
        """Leave all that is not yet removed."""
        while self.made:
            url = self.made.pop(0).url
            self.leftovers.settle(url, f"{url} is left: the clean-up was interrupted")

    def _pass_on_levels(self, gone: Workspace) -> None:
        """The last of this command's folders in a target removes the target, if the command made it."""
        for workspace in self.made:
            if workspace.connection.spec.url == gone.connection.spec.url:
                levels = (made.marker.get("levels_made", 0) for made in (workspace, gone))
                workspace.marker["levels_made"] = max(levels)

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
            for workspace in list(self.made):
                async with self._marking:
                    with contextlib.suppress(StorageError):
                        if workspace in self.made:
                            await workspace.save()
