"""Measures what the cores of task 0's host can drive on a target."""

import math
import secrets
from datetime import UTC, datetime
from functools import partial

from iobench.analysis.host_capacity import CoreTimes, driven
from iobench.base.units import GIB, MIB, format_size
from iobench.engine.io.target_spec import TargetSpec
from iobench.engine.layout import Layout, Task
from iobench.host.resources import available_memory
from iobench.results.host_capacity import Driven, HostCapacity
from iobench.results.measured.measurement import Flow, Measurement, merged
from iobench.results.parts import TargetFacts
from iobench.runner import flat_out, memory
from iobench.runner.assignment import Address, Assignment
from iobench.runner.planning import own_cores
from iobench.runner.session import Session

# It may write this much in all, which is well beyond a processor's cache, or on a large host this much for each core.
_WRITTEN_IN_ALL, _WRITTEN_FOR_A_CORE = 2 * GIB, 64 * MIB
# But it takes no more than this share of the free space, or of the free memory, where the page cache may hold it.
_SHARE_OF_THE_ROOM = 0.1
# In seconds. A storage that needs longer leaves the cores too idle to tell anything.
_TIME_LIMIT = 10.0
_OPERATIONS = {flat_out.WRITES: "write", flat_out.LARGE_READS: "read", flat_out.SMALL_READS: "read"}
_FLOWS = {load: Flow(operation, load, "target") for load, operation in _OPERATIONS.items()}


async def measure_capacity(session: Session, spec: TargetSpec, folder: str, facts: TargetFacts) -> HostCapacity | str:
    """All tasks call it, with task 0's marked folder. Task 0 gets the figures, or the reason why there are none."""
    hosts = session.hosts
    is_here = hosts.name == hosts.names[0]
    cores = await hosts.exchange(own_cores(hosts.names.count(hosts.name)) if is_here else 0)
    tasks = [Task(hosts.names[rank], processes) for rank, processes in cores.items()]
    workers = sum(task.processes > 0 for task in tasks) * min(task.processes for task in tasks if task.processes)
    room = await hosts.call_on_root(lambda: room_for(workers, facts.free_bytes))
    if room < (least := workers * flat_out.LEAST_ROOM):
        return f"that takes {format_size(least / _SHARE_OF_THE_ROOM)} of free space and of free memory"
    address = Address(spec.model_copy(update={"cache": None}), folder, writable=True)
    work, run_id = partial(flat_out.drive, room // workers), await hosts.call_on_root(lambda: secrets.token_hex(8))
    assignment = Assignment(work, {"target": address}, run_id, verify="sampled", time_limit=_TIME_LIMIT)
    with session.progress.stage("Measuring this host", seconds=1.0) as on_progress:
        found = await session.pool.run(assignment, Layout(workers, tasks), on_progress)
    # None may still write when the folder is removed.
    await session.pool.end_workers()
    if not hosts.is_root:
        return "only task 0 has the figures"
    if found.failed:
        return f"a request failed under load: {found.failed[0].error}"
    if found.cut_short or not set(_FLOWS.values()) <= found.traffic.keys():
        return "the storage was too slow for a second's load"
    return HostCapacity(
        host=hosts.name,
        cores=workers,
        url=facts.url,
        client=facts.client,
        date=datetime.now(UTC).isoformat(timespec="milliseconds"),
        large_reads=_driven(found, flat_out.LARGE_READS),
        small_reads=_driven(found, flat_out.SMALL_READS),
        writes=_driven(found, flat_out.WRITES),
    )


def room_for(workers: int, free_bytes: int | None) -> int:
    """The bytes that the load may write."""
    free_memory = available_memory() - workers * memory.WORKER
    free_space = math.inf if free_bytes is None else free_bytes
    wanted = max(_WRITTEN_IN_ALL, workers * _WRITTEN_FOR_A_CORE)
    return int(min(wanted, _SHARE_OF_THE_ROOM * min(free_memory, free_space)))


def _driven(found: Measurement, load: str) -> Driven:
    tally = merged(found.traffic[_FLOWS[load]].by_gpu.values())
    seconds, *times = (
        found.sum_of(f"{name}/{load}") for name in (flat_out.SECONDS, flat_out.OWN, flat_out.BUSY, flat_out.IDLE)
    )
    return driven(tally.requests, tally.bytes, seconds, CoreTimes(*times))
