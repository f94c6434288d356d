"""The table of a gauge's rungs, which a probe's report and a pattern's own both show."""

from collections.abc import Sequence

from iobench.base.units import format_rate, format_size, format_time
from iobench.results.document import Cell, Table
from iobench.results.limits import Rung

_LOADS = {
    "latency": "Small, alone",
    "stream": "One stream",
    "bandwidth": "For bandwidth",
    "request-rate": "For request rate",
    "control": "As in the run (control)",
}


def rungs_table(rungs: Sequence[Rung]) -> Table:
    rows: list[list[Cell]] = [
        [
            _LOADS[rung.kind],
            format_size(rung.size),
            f"{rung.in_flight:,}",
            format_time(rung.latency),
            f"{rung.requests_per_second:,.0f}",
            format_rate(rung.rate),
        ]
        for rung in rungs
    ]
    return Table(["Load", "Request", "In flight", "p50", "Requests a second", "Throughput"], rows, on_terminal=False)
