"""A profile's own figures as plain numbers, and the report's tables of them."""

from typing import Any

from iobench.core.units import format_rate, format_share, format_size, format_time
from iobench.profiler import events
from iobench.profiler.activity import SIZE_LIMITS, Transfers
from iobench.profiler.launch import Ending
from iobench.profiler.profile import Profile

_MOST_PROCESSES, _MOST_ROWS = 2000, 64
Figures = dict[str, Any]


def _transfers(found: Transfers | None) -> Figures | None:
    if found is None:
        return None
    tally = found.tally
    latencies = {"latency_p50": tally.latency.quantile(0.5), "latency_p99": tally.latency.quantile(0.99)}
    return {"bytes": tally.bytes, "requests": tally.requests, "throughput": found.throughput} | latencies


def _processes(profile: Profile) -> list[Figures]:
    moved = profile.activity.by_process

    def volume(number: int) -> int:
        return sum(found[number].tally.bytes for found in moved.values() if number in found)

    largest = sorted(moved["read"].keys() | moved["write"].keys(), key=volume, reverse=True)[:_MOST_PROCESSES]
    return [
        {"pid": process.pid, "parent": process.parent and process.parent.pid, "program": process.program}
        | {"rank": process.rank, "local_rank": process.variables.get("LOCAL_RANK"), "killed": process.killed}
        | {operation: _transfers(found.get(process.number)) for operation, found in moved.items()}
        for process in map(profile.seen.processes.__getitem__, largest)
    ]


def _not_seen(profile: Profile, ending: Ending) -> Figures:
    seen, counters = profile.seen, ending.counters
    traced = {"rchar": seen.all_read, "wchar": seen.all_written, "read_bytes": seen.files_read}
    beyond = {name: max(0, counters[name] - count) for name, count in traced.items() if name in counters}
    return {
        "kernel_counters": counters,
        "read_beyond_trace": beyond.get("rchar"),
        "written_beyond_trace": beyond.get("wchar"),
        "fetched_beyond_trace": beyond.get("read_bytes"),
        "memory_maps": seen.maps,
        "mapped_bytes": seen.mapped_bytes,
        "asynchronous_io": seen.asynchronous_io,
        "unreadable_lines": seen.unreadable,
    }


def figures(profile: Profile, ending: Ending) -> Figures:
    activity, run = profile.activity, profile.run
    tallies = {operation: run.total(run.channels(operation)) for operation in events.OPERATIONS}
    return {
        "calls": profile.seen.calls,
        "process_count": len(profile.seen.processes),
        "overhead_per_call": profile.overhead.per_call,
        "overhead_in_latency": profile.overhead.in_latency,
        "think_time": profile.think_seconds,
        "files_read": len(profile.survey.files),
        "processes": _processes(profile),
        "request_sizes": {"up_to": [*SIZE_LIMITS, None]}
        | {name: {"requests": table[0].tolist(), "bytes": table[1].tolist()} for name, table in activity.sizes.items()},
        "access": {
            name: {
                order: {"requests": int(table[0, column]), "bytes": int(table[1, column])}
                for column, order in enumerate(("random", "sequential"))
            }
            for name, table in activity.order.items()
        },
        "operations": {
            name: {"requests": tally.requests, "seconds": tally.seconds, "latency_p99": tally.latency.quantile(0.99)}
            for name, tally in tallies.items()
            if tally.requests
        },
        "steps": [
            {"rank": profile.ranks[rank], "steps": steps.count, "seconds": steps.times.seconds}
            | {"time_p50": steps.times.latency.quantile(0.5), "time_p99": steps.times.latency.quantile(0.99)}
            | {"data_stall": steps.data_stall, "checkpoint_stall": steps.checkpoint_stall}
            for rank, steps in sorted(profile.steps.items())
        ],
        "bursts": [
            {"start": burst.start, "seconds": burst.end - burst.start, "bytes": burst.bytes, "ranks": len(burst.ranks)}
            for burst in activity.bursts
        ],
        "set_apart": {
            kind: {"calls": use.calls, "read_bytes": use.read, "write_bytes": use.written, "seconds": use.seconds}
            for kind, use in profile.seen.set_apart.items()
        },
        "not_seen": _not_seen(profile, ending),
    }


def _section(title: str, header: list[str], rows: list[list[str]], note: str | None = None) -> Figures:
    if len(rows) > _MOST_ROWS:
        note = f"{note or ''} The first {_MOST_ROWS} of {len(rows):,} rows; summary.json has the rest.".strip()
    return {"title": title, "header": header, "rows": rows[:_MOST_ROWS], "note": note}


def _transfer_cells(found: Figures) -> list[str]:
    latencies = [format_time(found.get(f"latency_{name}", 0)) for name in ("p50", "p99")]
    return [format_size(found["bytes"]), f"{found['requests']:,}", format_rate(found.get("throughput", 0)), *latencies]


def _process_cells(row: Figures) -> list[str]:
    name = f"{row['program']} {row['pid']}{' (killed)' * row['killed']}"
    return [name, "-" if row["rank"] is None else str(row["rank"])]


def _who_sections(found: Figures, per_gpu: list[Figures]) -> list[Figures]:
    header = ["Operation", "Bytes", "Requests", "Throughput", "p50", "p99"]
    processes = [
        [*_process_cells(row), name, *_transfer_cells(row[name])]
        for row in found["processes"]
        for name in ("read", "write")
        if row[name]
    ]
    ranks = [
        [
            str(row["rank"]),
            name,
            *_transfer_cells({key.removeprefix(f"{name}."): n for key, n in row["metrics"].items()}),
        ]
        for row in per_gpu
        for name in ("read", "write")
        if row["metrics"].get(f"{name}.requests")
    ]
    steps = [
        [str(row["rank"]), f"{row['steps']:,}", format_time(row["time_p50"]), format_time(row["time_p99"])]
        + [format_share(row[stall] / row["seconds"]) for stall in ("data_stall", "checkpoint_stall")]
        for row in found["steps"]
    ]
    own_span = "A process's throughput is over the time from its own first request to its last."
    return [
        _section("Ranks", ["Rank", *header], ranks, "Processes without a rank are counted with the first."),
        _section("Steps", ["Rank", "Steps", "p50", "p99", "Waiting for data", "Writing"], steps),
        _section("Processes", ["Process", "Rank", *header], processes, own_span),
    ]


def _size_rows(sizes: Figures) -> list[list[str]]:
    rows = []
    for index, limit in enumerate(sizes["up_to"]):
        counts = [(sizes[name]["requests"][index], sizes[name]["bytes"][index]) for name in ("read", "write")]
        if any(requests for requests, _ in counts):
            cells = [cell for requests, size in counts for cell in (f"{requests:,}", format_size(size))]
            rows.append([f"up to {format_size(limit)}" if limit else "larger", *cells])
    return rows


def sections(found: Figures, per_gpu: list[Figures]) -> list[Figures]:
    access = [
        [f"{order} {name}s", f"{counts['requests']:,}", format_size(counts["bytes"])]
        for name, orders in found["access"].items()
        for order, counts in orders.items()
        if counts["requests"]
    ]
    in_requests = sum(row["seconds"] for row in found["operations"].values()) or 1.0
    operations = [
        [name, f"{row['requests']:,}", format_time(row["seconds"]), format_share(row["seconds"] / in_requests)]
        for name, row in found["operations"].items()
    ]
    bursts = [
        [format_time(row["start"]), format_time(row["seconds"]), format_size(row["bytes"]), str(row["ranks"])]
        for row in found["bursts"]
    ]
    apart = [
        [
            kind,
            f"{row['calls']:,}",
            *map(format_size, (row["read_bytes"], row["write_bytes"])),
            format_time(row["seconds"]),
        ]
        for kind, row in found["set_apart"].items()
    ]
    sequential = "A sequential request begins where the one before it ended, or at the start of the file."
    summed = "Times are summed over all threads. A miss finds no file; a commit is a sync, a rename or an upload's end."
    burst = "A burst is 1 MiB or more of files written close together. It may be other output than a checkpoint."
    every = [
        *_who_sections(found, per_gpu),
        _section("Request sizes", ["Size", "Reads", "Read", "Writes", "Written"], _size_rows(found["request_sizes"])),
        _section("Sequential and random access", ["Access", "Requests", "Bytes"], access, sequential),
        _section("Time in opens, look-ups and transfers", ["Operation", "Calls", "Time", "Share"], operations, summed),
        _section("Checkpoint bursts", ["Start", "Length", "Bytes", "Ranks"], bursts, burst),
        _section("Set apart from the data", ["Kind", "Calls", "Read", "Written", "Time"], apart, "In no other figure."),
    ]
    return [section for section in every if section["rows"]]
