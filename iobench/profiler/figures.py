"""A profile's own figures, as plain numbers."""

from typing import Any

from numpy.typing import NDArray

from iobench.profiler.activity import SIZE_LIMITS, Transfers
from iobench.profiler.profile import Profile
from iobench.profiler.tracing import events
from iobench.profiler.tracing.launch import Ending
from iobench.results.profile import (
    Amount,
    BurstFigures,
    NotSeen,
    OperationFigures,
    ProcessFigures,
    ProfileFigures,
    RequestSizes,
    SetApart,
    SizeCounts,
    StepFigures,
    TransferFigures,
)

_MOST_PROCESSES = _MOST_PEERS = 2000


def _transfers(found: Transfers | None) -> TransferFigures | None:
    if found is None:
        return None
    tally = found.tally
    return TransferFigures(
        bytes=tally.bytes,
        requests=tally.requests,
        throughput=found.throughput,
        latency_p50=tally.latency.quantile(0.5),
        latency_p99=tally.latency.quantile(0.99),
    )


def _processes(profile: Profile) -> list[ProcessFigures]:
    moved = profile.activity.by_process

    def volume(number: int) -> int:
        return sum(found[number].tally.bytes for found in moved.values() if number in found)

    largest = sorted(moved["read"].keys() | moved["write"].keys(), key=volume, reverse=True)[:_MOST_PROCESSES]
    return [
        ProcessFigures(
            pid=process.pid,
            parent=process.parent.pid if process.parent else None,
            program=process.program,
            rank=process.rank,
            local_rank=process.variables.get("LOCAL_RANK"),
            killed=process.killed,
            read=_transfers(moved["read"].get(process.number)),
            write=_transfers(moved["write"].get(process.number)),
        )
        for process in map(profile.seen.processes.__getitem__, largest)
    ]


def _not_seen(profile: Profile, ending: Ending) -> NotSeen:
    seen, counters = profile.seen, ending.counters
    traced = {"rchar": seen.all_read, "wchar": seen.all_written, "read_bytes": seen.files_read}
    beyond = {name: max(0, counters[name] - count) for name, count in traced.items() if name in counters}
    return NotSeen(
        kernel_counters=counters,
        read_beyond_trace=beyond.get("rchar"),
        written_beyond_trace=beyond.get("wchar"),
        fetched_beyond_trace=beyond.get("read_bytes"),
        memory_maps=seen.maps,
        mapped_bytes=seen.mapped_bytes,
        asynchronous_io=seen.asynchronous_io,
        unreadable_lines=seen.unreadable,
    )


def _size_counts(table: NDArray[Any]) -> SizeCounts:
    return SizeCounts(requests=table[0].tolist(), bytes=table[1].tolist())


def _access(table: NDArray[Any]) -> dict[str, Amount]:
    orders = enumerate(("random", "sequential"))
    return {order: Amount(requests=int(table[0, column]), bytes=int(table[1, column])) for column, order in orders}


def _operations(profile: Profile) -> dict[str, OperationFigures]:
    tallies = {operation: profile.run.requests(operation) for operation in events.OPERATIONS}
    return {
        name: OperationFigures(requests=tally.requests, seconds=tally.seconds, latency_p99=tally.latency.quantile(0.99))
        for name, tally in tallies.items()
        if tally.requests
    }


def _steps(profile: Profile) -> list[StepFigures]:
    return [
        StepFigures(
            rank=profile.ranks[rank],
            steps=steps.count,
            seconds=steps.times.seconds,
            time_p50=steps.times.latency.quantile(0.5),
            time_p99=steps.times.latency.quantile(0.99),
            data_stall=steps.data_stall,
            checkpoint_stall=steps.checkpoint_stall,
        )
        for rank, steps in sorted(profile.steps.items())
    ]


def figures(profile: Profile, ending: Ending) -> ProfileFigures:
    activity, sizes = profile.activity, profile.activity.sizes
    return ProfileFigures(
        exit_code=ending.exit_code,
        calls=profile.seen.calls,
        process_count=len(profile.seen.processes),
        overhead_per_call=profile.overhead.per_call,
        overhead_in_latency=profile.overhead.in_latency,
        think_time=profile.think_seconds,
        files_read=len(profile.survey.files),
        processes=_processes(profile),
        request_sizes=RequestSizes(
            up_to=[*SIZE_LIMITS, None], read=_size_counts(sizes["read"]), write=_size_counts(sizes["write"])
        ),
        access={operation: _access(table) for operation, table in activity.order.items()},
        operations=_operations(profile),
        steps=_steps(profile),
        bursts=[
            BurstFigures(start=burst.start, seconds=burst.end - burst.start, bytes=burst.bytes, ranks=len(burst.ranks))
            for burst in activity.bursts
        ],
        set_apart={
            kind: SetApart(calls=use.calls, read_bytes=use.read, write_bytes=use.written, seconds=use.seconds)
            for kind, use in profile.seen.set_apart.items()
        },
        not_seen=_not_seen(profile, ending),
        peers=profile.network.peers[:_MOST_PEERS],
        unattributed_bytes={operation: profile.network.total(operation) for operation in activity.by_process},
        library=profile.library,
    )
