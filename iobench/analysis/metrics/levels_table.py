"""The table of a load test's levels, which a probe's report and a pattern's own both show."""

from collections.abc import Sequence

from iobench.base.units import format_rate, format_size, format_time
from iobench.results.document import Cell, Table
from iobench.results.limits import Level

_LOADS = {
    "latency": "Small, alone",
    "stream": "One stream",
    "bandwidth": "For bandwidth",
    "request-rate": "For request rate",
    "control": "As in the run (control)",
}


def levels_table(levels: Sequence[Level]) -> Table:
    rows: list[list[Cell]] = [
        [
            _LOADS[level.kind],
            format_size(level.size),
            f"{level.in_flight:,}",
            format_time(level.latency),
            f"{level.requests_per_second:,.0f}",
            format_rate(level.rate),
        ]
        for level in levels
    ]
    return Table(["Load", "Request", "In flight", "p50", "Requests a second", "Throughput"], rows, on_terminal=False)
