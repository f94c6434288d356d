"""Before anything is measured: is the target there, can it be written, and does it give back the same bytes?"""

import asyncio
import contextlib
from collections.abc import Iterable, Sequence

from iobench.base.errors import CorruptionError, NotFoundError, StorageError
from iobench.base.units import KIB, format_time
from iobench.cluster.hosts import Hosts
from iobench.engine.io.connection import Connection
from iobench.engine.io.payload import Payload, derive_seed
from iobench.engine.io.storage import upload_note
from iobench.engine.io.target_registry import make_target
from iobench.engine.io.target_spec import TargetSpec
from iobench.engine.runtime import Runtime
from iobench.host import conditions
from iobench.results.parts import TargetFacts
from iobench.runner.storage.marked_folder import MARKER

SAMPLE = 16 * KIB
# How the names of the objects begin that the checks write.
OWN_OBJECTS = "preflight-"
_PARTS = f"{OWN_OBJECTS}parts"
# It begins and ends inside a block, so a store that ignores ranges or rounds them shows.
_PART = range(5000, 6000)
_LONGEST_FIRST_CONTACT = 30.0
# In seconds. NFS may take a moment to show one client what another made.
_SHOWS_WITHIN, _BETWEEN_LOOKS = 3.0, 0.05


async def connect(spec: TargetSpec, runtime: Runtime) -> Connection:
    connection = Connection(make_target(spec, runtime))
    connection.is_hurried = True
    try:
        await connection.call(connection.target.open)
        async with asyncio.timeout(_LONGEST_FIRST_CONTACT):
            await connection.call(connection.target.reach)
    except BaseException as error:
        await disconnect(connection)
        if isinstance(error, TimeoutError):
            raise StorageError(
                f"{spec.server} gave no answer in {format_time(_LONGEST_FIRST_CONTACT)}. Check that it is up"
            ) from None
        raise
    connection.is_hurried = False
    return connection


async def disconnect(connection: Connection) -> None:
    await connection.run(connection.target.close())


async def describe(connection: Connection) -> TargetFacts:
    """The target as it really runs."""
    spec, target = connection.spec, connection.target
    common = {
        "url": spec.label,
        "client": target.client,
        "part_size": target.part_size(0) if target.parts != "none" else None,
        "retries": spec.retries,
        "retry_time": spec.lasting_retry_time,
        "timeout": spec.timeout,
        "shared": spec.shared,
        "cache": spec.cache and spec.cache.model_dump(mode="json"),
        "provider_cache": bool(spec.provider_cache),
        "prices": spec.prices,
        "bypasses_cache": bool(spec.provider_cache) and spec.bypasses_provider_cache and not spec.cache,
        "prestaged": spec.cache.prestage if spec.cache else spec.prestages_in_provider_cache,
    }
    return TargetFacts.model_validate(common | await connection.call(target.describe))


async def _size_once_it_shows(connection: Connection, key: str, patience: float) -> int | None:
    deadline = connection.runtime.now() + patience
    while (size := await connection.call(lambda: connection.target.size(key))) is None:
        if connection.runtime.now() >= deadline:
            break
        await asyncio.sleep(_BETWEEN_LOOKS)
    return size


async def check_is_shared(connection: Connection, folder: str, maker: str, patience: float = 0.0) -> None:
    if not await _size_once_it_shows(connection, folder + MARKER, max(patience, _SHOWS_WITHIN)):
        raise StorageError(
            f"{connection.spec.label} is not shared: this host cannot see the folder that {maker} made there. "
            "Mount the same storage on every host, or set target.shared to false"
        )


async def check_endpoints(others: Sequence[Connection], folder: str, patience: float = 0.0) -> None:
    """Through an endpoint of another store, objects would land where no marker is, and never be removed."""
    for connection in others:
        if not await _size_once_it_shows(connection, folder + MARKER, max(patience, _SHOWS_WITHIN)):
            raise StorageError(
                f"{connection.spec.server} does not show the folder that was made through the first endpoint. "
                "List only endpoints of one store"
            )


async def _read_once_it_shows(connection: Connection, key: str, patience: float) -> bytes:
    """An object that a look-up finds may still be missing for a read."""
    deadline = connection.runtime.now() + patience
    while connection.runtime.now() < deadline:
        with contextlib.suppress(NotFoundError):
            return await connection.get_range(key, SAMPLE, 0, SAMPLE)
        await asyncio.sleep(_BETWEEN_LOOKS)
    return await connection.get_range(key, SAMPLE, 0, SAMPLE)


async def check_round_trip(
    connection: Connection, folder: str, task: int, patience: float = 0.0
) -> tuple[float, float]:
    """Write a small object, read it back, and delete it. Returns the write's and the read's time."""
    target, now = connection.target, connection.runtime.now
    key, sample = f"{folder}{OWN_OBJECTS}{task}", memoryview(bytearray(SAMPLE))
    Payload(derive_seed(key)).fill(0, sample)
    start = now()
    await connection.call(lambda: target.put(key, sample))
    written = now()
    if (size := await _size_once_it_shows(connection, key, patience)) is None:
        # A listing may not have it either, and then the clean-up would miss it.
        await connection.call(lambda: target.delete([key]))
        raise NotFoundError(f"{connection.spec.label} took an object, but does not have it. Check the target")
    read_start = now()
    whole = await _read_once_it_shows(connection, key, patience) if size == SAMPLE else b""
    read = now()
    if (
        whole != sample
        or await connection.get_range(key, SAMPLE, _PART.start, len(_PART)) != sample[_PART.start : _PART.stop]
    ):
        raise CorruptionError.at(connection.spec.label)
    await connection.call(lambda: target.delete([key]))
    return written - start, read - read_start


async def check_parts(connection: Connection, folder: str) -> int:
    """Let the target find out whether the store takes an upload in unequal parts. Returns the bytes stored."""
    target, key = connection.target, folder + _PARTS
    await connection.call(lambda: target.put(folder + upload_note(_PARTS), memoryview(b"")))
    size = await connection.call(lambda: target.try_unequal_parts(key))
    await connection.call(lambda: target.delete([key]))
    return size


def notes_on_writes(connection: Connection) -> list[str]:
    """What the first write has shown that the user should know."""
    if connection.target.renames is not False:
        return []
    return [
        f"{connection.spec.label} has no rename, so each file is written in place: under its own name, from start to "
        "end, by one writer. It is committed when its fsync and close return."
    ]


async def warnings_of_all_hosts(hosts: Hosts, targets: Iterable[TargetFacts]) -> list[str]:
    """What would spoil a trial. All tasks call it, and only task 0 gets the warnings."""
    found = await hosts.gather(conditions.here(targets), root_only=True)
    return conditions.warnings([(hosts.names[task], own) for task, own in found.items()]) if hosts.is_root else []
