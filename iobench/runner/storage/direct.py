"""Finds out whether a folder's mount allows O_DIRECT. Only a request on a file shows that."""

from functools import partial

from iobench.base.errors import DirectRefused
from iobench.cluster.hosts import Hosts
from iobench.engine.io.connection import Connection
from iobench.engine.io.direct import USUAL_BLOCK
from iobench.patterns.pattern import Pattern, TargetUse
from iobench.runner.storage import preflight
from iobench.runner.storage.folders import Folders
from iobench.runner.storage.open_targets import OpenTargets


async def _read_any_file(connection: Connection) -> None:
    target = connection.target
    listing = await connection.call(lambda: target.list(""))
    for key in listing.objects:
        if size := await connection.call(partial(target.size, key)):
            await connection.get_range(key, size, 0, min(size, USUAL_BLOCK))
            return


async def allows_direct(pattern: Pattern, hosts: Hosts, open_targets: OpenTargets) -> bool:
    """On every host, for the pattern's "target", which has `direct` on. All tasks call it together."""
    spec, role = pattern.named_targets()["target"]
    folder = None
    if role != "read-only":
        # The marker is written without O_DIRECT, so that the folder can be made and removed on any mount.
        buffered = spec.model_copy(update={"direct": False})
        folders = Folders(pattern, {"target": TargetUse(buffered)}, hosts, open_targets)
        await folders.make(None)
        folder = folders.scratch()["target"].folder
        await hosts.each(open_targets.check_sees(buffered, folder))

    async def try_here() -> bool:
        connection = await open_targets.connection(spec)
        try:
            await (preflight.check_round_trip(connection, folder, hosts.rank) if folder else _read_any_file(connection))
        except DirectRefused:
            return False
        return True

    return all((await hosts.each(try_here())).values())
