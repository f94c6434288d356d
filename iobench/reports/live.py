"""Serves a command's figures to Prometheus while it runs."""

import signal
from collections.abc import Iterator, Sequence

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.registry import Collector

from iobench.base.redact import redact_all
from iobench.reports.prometheus import Gauges, gauges_of, plain_labels
from iobench.reports.scopes import places
from iobench.results.files.result import Result
from iobench.results.live import LiveFigures
from iobench.results.parts import TargetFacts

Labels = tuple[tuple[str, str], ...]
# By the field of the figures: the counter's name and its help text.
_COUNTERS = {
    "read_bytes": ("read_bytes", "Bytes that have been read."),
    "written_bytes": ("write_bytes", "Bytes that have been written."),
    "reads": ("read_requests", "Reads that succeeded."),
    "writes": ("write_requests", "Writes that succeeded."),
    "retries": ("retries", "Attempts that were sent again."),
    "errors": ("errors", "Requests that failed for good."),
    "steps": ("steps", "Steps that have begun."),
    "compute_time": ("compute_seconds", "The time in which each GPU computed."),
    "data_wait_time": ("data_wait_seconds", "The time in which each GPU waited for its own or another's data."),
    "save_wait_time": ("save_wait_seconds", "The time in which each GPU stood still for saves."),
}


class LiveMetrics(Collector):
    """The server's thread only reads, and every change replaces a whole value, so it needs no lock."""

    def __init__(self) -> None:
        # Over all the runs of a name, since a counter must not fall between a test's repeats.
        self._totals: dict[Labels, LiveFigures] = {}
        self._before = LiveFigures()
        self._current: tuple[Labels, LiveFigures] | None = None
        # The latest run of each name.
        self._finished: dict[str, Gauges] = {}
        self._labels: Labels = ()

    def begin(self, name: str, targets: Sequence[TargetFacts]) -> None:
        self._labels = tuple(plain_labels(redact_all({"name": name} | places(targets))).items())
        self._before = self._totals.get(self._labels, LiveFigures())
        self.update(LiveFigures())

    def update(self, figures: LiveFigures) -> None:
        self._totals = self._totals | {self._labels: self._before.plus(figures)}
        self._current = (self._labels, figures)

    def end(self) -> None:
        self._current = None

    def conclude(self, result: Result) -> None:
        self._finished = self._finished | {result.record.name: gauges_of(result)}

    def collect(self) -> Iterator[Metric]:
        yield from self._of_current_run()
        for field, (name, help_) in _COUNTERS.items():
            counter = Metric(f"iobench_live_{name}", help_, "counter")
            for labels, totals in self._totals.items():
                counter.add_sample(f"{counter.name}_total", dict(labels), getattr(totals, field))
            yield counter
        yield from self._of_finished_runs()

    def _of_current_run(self) -> Iterator[Metric]:
        current = self._current
        measuring = Metric("iobench_live_measuring", "1 while a run is measured, and 0 before and after.", "gauge")
        measuring.add_sample(measuring.name, {}, int(current is not None))
        yield measuring
        labels, figures = current or ((), LiveFigures())
        if seconds := figures.compute_time + figures.data_wait_time + figures.save_wait_time:
            busy = Metric("iobench_live_gpu_utilization_ratio", "Of the run so far.", "gauge")
            busy.add_sample(busy.name, dict(labels), figures.compute_time / seconds)
            yield busy

    def _of_finished_runs(self) -> Iterator[Metric]:
        found: dict[str, Metric] = {}
        for gauges in self._finished.values():
            for family in gauges.collect():
                joined = found.setdefault(family.name, Metric(family.name, family.documentation, "gauge"))
                joined.samples += family.samples
        yield from found.values()


def serve(address: str, port: int) -> tuple[LiveMetrics, int]:
    """Until the process ends. Also gives the port, which the system chooses for 0. Raises OSError if it is taken."""
    metrics, registry = LiveMetrics(), CollectorRegistry()
    registry.register(metrics)
    # The server's threads inherit this. A signal that one of them took would not wake the main one.
    usual = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        server, _ = start_http_server(port, address, registry)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, usual)
    return metrics, server.server_port
