"""The report's tables of a profile's own figures."""

from collections.abc import Container

from iobench.base.units import format_rate, format_share, format_size, format_time
from iobench.results.parts import GpuFigures
from iobench.results.profile import ProfileFigures, TitledTable, TransferFigures

_MOST_ROWS = 64
_NOT_SEEN = "not seen"
_TRANSFER_HEADER = ["Operation", "Bytes", "Requests", "Throughput", "p50", "p99"]


def _table(title: str, header: list[str], rows: list[list[str]], note: str | None = None) -> TitledTable:
    if len(rows) > _MOST_ROWS:
        note = f"{note or ''} The first {_MOST_ROWS} of {len(rows):,} rows; summary.json has the rest.".strip()
    return TitledTable(title=title, header=header, rows=rows[:_MOST_ROWS], note=note)


def _transfer_cells(operation: str, found: TransferFigures) -> list[str]:
    latencies = map(format_time, (found.latency_p50, found.latency_p99))
    return [operation, format_size(found.bytes), f"{found.requests:,}", format_rate(found.throughput), *latencies]


def _ranks(per_gpu: list[GpuFigures]) -> TitledTable:
    rows = []
    for gpu in per_gpu:
        for operation in ("read", "write"):
            own = {key: gpu.metrics.get(f"{operation}.{key}", 0) for key in TransferFigures.model_fields}
            cells = _transfer_cells(operation, TransferFigures.model_validate(own))
            if not own["requests"]:
                cells[2] = cells[4] = cells[5] = _NOT_SEEN
            if own["requests"] or own["bytes"]:
                rows.append([str(gpu.rank), *cells])
    return _table("Ranks", ["Rank", *_TRANSFER_HEADER], rows, "Processes without a rank are counted with the first.")


def _steps(found: ProfileFigures, metrics: Container[str]) -> TitledTable:
    rows = []
    for rank in found.steps:
        times = ["" if seconds is None else format_time(seconds) for seconds in (rank.time_p50, rank.time_p99)]
        stalls = {"data_stall": rank.data_stall, "peer_wait": rank.peer_wait, "checkpoint_stall": rank.checkpoint_stall}
        shares = [
            format_share(seconds / rank.seconds) if seconds is not None and f"gpu.{name}" in metrics else _NOT_SEEN
            for name, seconds in stalls.items()
        ]
        rows.append([str(rank.rank), rank.host or "", f"{rank.steps:,}" if rank.steps else "", *times, *shares])
    header = ["Rank", "Host", "Steps", "p50", "p99", "Waiting for own data", "For another rank's", "For saves"]
    return _table("Steps", header, rows)


def _processes(found: ProfileFigures) -> TitledTable:
    rows = []
    for process in found.processes:
        name = f"{process.program} {process.pid}{' (killed)' if process.killed else ''}"
        rank = "-" if process.rank is None else str(process.rank)
        for operation, transfers in (("read", process.read), ("write", process.write)):
            if transfers:
                rows.append([name, rank, *_transfer_cells(operation, transfers)])
    note = "A process's throughput is over the time from its own first request to its last."
    return _table("Processes", ["Process", "Rank", *_TRANSFER_HEADER], rows, note)


def _sizes(found: ProfileFigures) -> TitledTable:
    sizes, rows = found.request_sizes, []
    assert sizes
    for index, limit in enumerate(sizes.up_to):
        counts = [(side.requests[index], side.bytes[index]) for side in (sizes.read, sizes.write)]
        if any(requests for requests, _ in counts):
            cells = [cell for requests, size in counts for cell in (f"{requests:,}", format_size(size))]
            rows.append([f"up to {format_size(limit)}" if limit else "larger", *cells])
    return _table("Request sizes", ["Size", "Reads", "Read", "Writes", "Written"], rows)


def _access(found: ProfileFigures) -> TitledTable:
    rows = [
        [f"{order} {operation}s", f"{amount.requests:,}", format_size(amount.bytes)]
        for operation, orders in found.access.items()
        for order, amount in orders.items()
        if amount.requests
    ]
    note = "A sequential request begins where the one before it ended, or at the start of the file."
    return _table("Sequential and random access", ["Access", "Requests", "Bytes"], rows, note)


def _operations(found: ProfileFigures) -> TitledTable:
    in_all = sum(operation.seconds for operation in found.operations.values()) or 1.0
    rows = [
        [name, f"{operation.requests:,}", format_time(operation.seconds), format_share(operation.seconds / in_all)]
        for name, operation in found.operations.items()
    ]
    note = "Times are summed over all threads. A miss finds no file; a commit is a sync, a rename or an upload's end."
    return _table("Time in opens, look-ups and transfers", ["Operation", "Calls", "Time", "Share"], rows, note)


def _bursts(found: ProfileFigures) -> TitledTable:
    rows = [
        [format_time(burst.start), format_time(burst.seconds), format_size(burst.bytes), str(burst.ranks)]
        for burst in found.bursts
    ]
    note = "A burst is 1 MiB or more of files written close together. It may be other output than a checkpoint."
    return _table("Checkpoint bursts", ["Start", "Length", "Bytes", "Ranks"], rows, note)


def _set_apart(found: ProfileFigures) -> TitledTable:
    rows = [
        [kind, f"{use.calls:,}", format_size(use.read_bytes), format_size(use.write_bytes), format_time(use.seconds)]
        for kind, use in found.set_apart.items()
    ]
    return _table("Set apart from the data", ["Kind", "Calls", "Read", "Written", "Time"], rows, "In no other figure.")


def _peers(found: ProfileFigures) -> TitledTable:
    rows = [
        [peer.address, peer.role, f"{peer.connections:,}", *map(format_size, (peer.received, peer.sent, peer.headers))]
        for peer in found.peers or ()
    ]
    note = "The kernel's counts for the connections that the job began. Only the store's are in any other figure."
    return _table("Connections", ["Peer", "What it is", "Connections", "Received", "Sent", "Headers"], rows, note)


def tables(found: ProfileFigures, per_gpu: list[GpuFigures], metrics: Container[str]) -> list[TitledTable]:
    makers = (_peers, _processes, _sizes, _access, _operations, _bursts, _set_apart)
    every = [_steps(found, metrics), _ranks(per_gpu), *(make(found) for make in makers)]
    return [table for table in every if table.rows]
