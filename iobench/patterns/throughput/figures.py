"""The pattern's own metrics, and its sentences in the headline."""

from collections.abc import Sequence

from iobench.analysis.run import Run
from iobench.base.units import format_number
from iobench.patterns.throughput.load import Load
from iobench.results.measurement import UNMEASURED_BYTES, UNMEASURED_REQUESTS
from iobench.results.metric import Metric

DEPTH = "queue.depth"
DEFINITIONS = {
    DEPTH: Metric("count", title="Requests in flight a GPU"),
    "warmup.bytes": Metric("bytes"),
    "warmup.requests": Metric("count"),
}
_OPERATIONS = ("read", "write", "stat", "delete", "commit")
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
    asked = sum(len(load.gpus) * load.keys.concurrency for load in loads) / run.gpus
    if DEPTH in run.metrics and asked > 1:
        only = "only " if run.metrics[DEPTH] < _NEARLY_FULL * asked else ""
        lines.append(f"A GPU kept {only}{run.shown(DEPTH)} of {format_number(asked)} requests in flight, on average.")
    if not is_durable:
        lines.append("The writes were not durable: nothing waited for fsync.")
    return lines
