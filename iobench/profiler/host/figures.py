"""One host's figures, as plain numbers."""

from typing import Any

from numpy.typing import NDArray

from iobench.profiler.host.activity import SIZE_LIMITS, Transfers
from iobench.profiler.host.recording import Recorded
from iobench.profiler.tracing.launch import Ending
from iobench.results.profile import (
    MOST_LISTED,
    Amount,
    BurstFigures,
    NotSeen,
    ProcessFigures,
    ProfileFigures,
    RequestSizes,
    SetApart,
    SizeCounts,
    TransferFigures,
)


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


def _processes(found: Recorded) -> list[ProcessFigures]:
    moved = found.activity.by_process

    def volume(number: int) -> int:
        return sum(one[number].tally.bytes for one in moved.values() if number in one)

    largest = sorted(moved["read"].keys() | moved["write"].keys(), key=volume, reverse=True)[:MOST_LISTED]
    return [
        ProcessFigures(
            pid=process.pid,
            parent=process.parent.pid if process.parent else None,
            program=process.program,
            rank=found.ranks.given[process.number],
            local_rank=process.variables.get("LOCAL_RANK"),
            killed=process.killed,
            read=_transfers(moved["read"].get(process.number)),
            write=_transfers(moved["write"].get(process.number)),
        )
        for process in map(found.seen.processes.__getitem__, largest)
    ]


def _not_seen(found: Recorded, ending: Ending) -> NotSeen:
    seen, counters = found.seen, ending.counters
    traced = {"rchar": seen.all_read, "wchar": seen.all_written, "read_bytes": seen.files_read}
    beyond = {
        name: max(0, counters[name] - count) for name, count in traced.items() if name in counters and found.overhead
    }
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


def figures(found: Recorded, ending: Ending) -> ProfileFigures:
    activity, sizes = found.activity, found.activity.sizes
    return ProfileFigures(
        exit_code=ending.exit_code,
        calls=found.seen.calls if found.overhead else None,
        process_count=len(found.seen.processes),
        overhead_per_call=found.overhead.per_call if found.overhead else None,
        overhead_in_latency=found.overhead.in_latency if found.overhead else None,
        think_time=found.think_seconds,
        files_read=len(found.survey.files),
        processes=_processes(found),
        request_sizes=RequestSizes(
            up_to=[*SIZE_LIMITS, None], read=_size_counts(sizes["read"]), write=_size_counts(sizes["write"])
        ),
        access={operation: _access(table) for operation, table in activity.order.items()},
        bursts=[
            BurstFigures(start=burst.start, seconds=burst.end - burst.start, bytes=burst.bytes, ranks=len(burst.ranks))
            for burst in activity.bursts
        ],
        set_apart={
            kind: SetApart(calls=use.calls, read_bytes=use.read, write_bytes=use.written, seconds=use.seconds)
            for kind, use in found.seen.set_apart.items()
        },
        not_seen=_not_seen(found, ending),
        peers=found.network.peers[:MOST_LISTED],
        unattributed_bytes={operation: found.network.total(operation) for operation in activity.by_process},
    )
