"""Before anything is measured: is the target there, can it be written, and does it give back the same bytes?"""

import asyncio

from iobench.base.errors import CorruptionError, NotFoundError, StorageError
from iobench.base.units import KIB, format_time
from iobench.engine.connection import Connection
from iobench.engine.payload import Payload, derive_seed
from iobench.engine.runtime import Runtime
from iobench.engine.target_registry import make_target
from iobench.engine.target_spec import TargetSpec
from iobench.results.parts import TargetFacts
from iobench.runner.workspace import MARKER

_SAMPLE = 16 * KIB
# It begins and ends inside a block, so a store that ignores ranges or rounds them shows.
_PART = range(5000, 6000)
_LONGEST_FIRST_CONTACT = 30.0
# NFS may take a moment to show one client what another made.
_VISIBILITY_TRIES, _VISIBILITY_PAUSE = 10, 0.3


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
                f"{spec.server} gave no answer in {format_time(_LONGEST_FIRST_CONTACT)}; check that it is up"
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
        "provider_cache": spec.provider_cache,
        "prices": spec.prices,
        "bypasses_cache": spec.provider_cache and spec.bypasses_provider_cache,
        "prestaged": spec.cache.prestage if spec.cache else spec.prestages_in_provider_cache,
    }
    return TargetFacts.model_validate(common | await connection.call(target.describe))


async def check_is_shared(connection: Connection, folder: str, maker: str) -> None:
    for _ in range(_VISIBILITY_TRIES):
        if await connection.call(lambda: connection.target.size(folder + MARKER)):
            return
        await asyncio.sleep(_VISIBILITY_PAUSE)
    raise StorageError(
        f"{connection.spec.label} is not shared: this host cannot see the folder that {maker} made there; "
        "mount the same storage on every host, or set target.shared to false"
    )


async def check_round_trip(connection: Connection, folder: str, task: int) -> tuple[float, float]:
    """Write a small object, read it back, and delete it. Returns the write's and the read's time."""
    target, now = connection.target, connection.runtime.now
    key, sample = f"{folder}preflight-{task}", memoryview(bytearray(_SAMPLE))
    Payload(derive_seed(key)).fill(0, sample)
    start = now()
    await connection.call(lambda: target.put(key, sample))
    written = now()
    if (size := await connection.call(lambda: target.size(key))) is None:
        raise NotFoundError(f"{connection.spec.label} took an object, but does not have it; check the target")
    read_start = now()
    whole = await connection.get_range(key, _SAMPLE, 0, _SAMPLE) if size == _SAMPLE else b""
    read = now()
    if (
        whole != sample
        or await connection.get_range(key, _SAMPLE, _PART.start, len(_PART)) != sample[_PART.start : _PART.stop]
    ):
        raise CorruptionError.at(connection.spec.label)
    await connection.call(lambda: target.delete([key]))
    return written - start, read - read_start
