"""The pattern's own metrics, and its sentences in the headline."""

from collections.abc import Sequence

from iobench.analysis.run import Run
from iobench.base.units import format_number, format_share, format_time
from iobench.patterns.throughput.load import Load
from iobench.results.document import Cell, ReportSection, Table
from iobench.results.measured.measurement import UNMEASURED_BYTES, UNMEASURED_REQUESTS, Tally
from iobench.results.metric import Metric

DEPTH = "queue.depth"
DEFINITIONS = {
    DEPTH: Metric("count", title="Requests in flight a GPU"),
    "warmup.bytes": Metric("bytes"),
    "warmup.requests": Metric("count"),
}
_MIXED = ("read", "write", "stat", "delete")
_OPERATIONS = (*_MIXED, "commit")
# Filling and emptying a queue, and the work between two requests, cost less of its depth than this.
_NEARLY_FULL = 0.8


def metrics(run: Run) -> dict[str, float]:
    found = {}
    if seconds := sum(run.phase_times()):
        # Little's law: the requests' times add up to the run's time, times the mean number under way.
        found[DEPTH] = sum(run.requests(operation).seconds for operation in _OPERATIONS) / seconds / run.gpus
    if requests := run.measurement.sum_of(UNMEASURED_REQUESTS):
        found |= {"warmup.requests": round(requests), "warmup.bytes": round(run.measurement.sum_of(UNMEASURED_BYTES))}
    return found


def headline(run: Run, loads: Sequence[Load], is_durable: bool) -> list[str]:
    lines = []
    if list(_tallies(run)) == ["stat"] and (seconds := sum(run.phase_times())):
        lines.append(f"They made {format_number(round(run.requests('stat').requests / seconds))} look-ups a second.")
    asked = sum(len(load.gpus) * load.keys.concurrency for load in loads) / run.gpus
    if DEPTH in run.metrics and asked > 1:
        only = "only " if run.metrics[DEPTH] < _NEARLY_FULL * asked else ""
        lines.append(f"A GPU kept {only}{run.shown(DEPTH)} of {format_number(asked)} requests in flight, on average.")
    if not is_durable:
        lines.append("The writes were not durable: nothing waited for fsync.")
    return lines


def _tallies(run: Run) -> dict[str, Tally]:
    return {operation: tally for operation in _MIXED if (tally := run.requests(operation)).requests}


def section(run: Run) -> ReportSection:
    """Recipes with small requests are quoted in requests a second."""
    tallies, seconds = _tallies(run), sum(run.phase_times())
    total = sum(tally.requests for tally in tallies.values())
    rows: list[list[Cell]] = [
        [
            operation.capitalize(),
            format_share(tally.requests / total),
            f"{format_number(round(tally.requests / seconds, 1))}/s",
            format_time(tally.mean_latency),
        ]
        for operation, tally in tallies.items()
        if seconds
    ]
    return ReportSection("Operations", [Table(["", "Share", "Requests", "Mean time"], rows)])
