"""`limits`: the wait for a request, one stream's rate, the total bandwidth and the requests a second."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import model_validator

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import Finding
from iobench.analysis.diagnosis.kinds import ClientBound, TooShort
from iobench.analysis.findings.client import CLIENT_TITLE, more_cores
from iobench.analysis.hooks import Rule, Turn, in_turn
from iobench.analysis.metrics.levels_table import levels_table
from iobench.analysis.metrics.limits import client_trouble, last_of, limits_of
from iobench.analysis.run import Run
from iobench.base.section import KeyProblem, Size, Time, choice
from iobench.base.units import GIB, MIB, format_size
from iobench.engine.gpu import Gpu
from iobench.engine.io.target import Target
from iobench.engine.load_test.fixed_load import FEWEST_WAVES, LoadTest
from iobench.engine.load_test.limit_search import find_limits
from iobench.patterns.pattern import Pattern
from iobench.patterns.plan import Plan
from iobench.results.document import Cell, ReportSection, Table
from iobench.results.limits import LevelKind, Limit
from iobench.results.metric import Metric
from iobench.results.workload import Workload

_METRICS = {
    # Like every latency, it moves too much by itself to fail a comparison.
    "storage.latency": Metric("seconds", "lower", headline=False, title="Wait for a request"),
    "storage.stream_rate": Metric("bytes_per_second", "higher", title="One stream"),
    "storage.bandwidth": Metric("bytes_per_second", "higher", title="Bandwidth"),
    "storage.request_rate": Metric("per_second", "higher", title="Request rate"),
}
_KINDS: dict[str, LevelKind] = {
    "storage.latency": "latency",
    "storage.stream_rate": "stream",
    "storage.bandwidth": "bandwidth",
    "storage.request_rate": "request-rate",
}
_SET_BY = {"storage": "the storage", "client": "iobench itself", "not reached": "no limit was reached"}
# About so many levels make a run, with the writing of their data.
_LEVELS = 24
_MOST_WORKERS_A_GPU = 16
# Less would not hold a few requests of a useful size for each of a GPU's workers.
_LEAST_SIZE = 16 * MIB


def _limits(run: Run) -> dict[str, Limit]:
    found = limits_of(run)
    values = (found.latency, found.stream_rate, found.bandwidth, found.request_rate)
    return {name: limit for name, limit in zip(_METRICS, values, strict=True) if limit}


@in_turn(Turn.CLIENT)
def capped_by_iobench(case: Case) -> Finding | None:
    capped = [name for name, limit in _limits(case.run).items() if limit.bound == "client"]
    if not capped:
        return None
    troubles = (client_trouble(case.run, last_of(case.run, _KINDS[name]) or 0) for name in capped)
    evidence = " ".join(f"For {name}, {trouble}." for name, trouble in zip(capped, troubles, strict=True))
    evidence += " The storage may do better."
    return ClientBound(CLIENT_TITLE, evidence, more_cores(case), fixed_severity="warning", doubts=capped)


@in_turn(Turn.TOO_SHORT)
def not_reached(case: Case) -> Finding | None:
    names = [name for name, limit in _limits(case.run).items() if limit.bound == "not reached"]
    if not names:
        return None
    return TooShort(
        "The run was too small to reach every limit",
        f"The storage gave {' and '.join(f'{case.run.shown(name)} for {name}' for name in names)}, and may do better.",
        "Raise `size_per_gpu` or `gpus`, which allow larger requests and more of them in flight.",
        doubts=names,
    )


class StorageLimits(Pattern):
    # A report opens with the first.
    metric_definitions = {"storage.bandwidth": _METRICS["storage.bandwidth"]} | _METRICS

    operation: Annotated[Literal["read", "write"], choice("read", "write")] = "read"
    size_per_gpu: Size = GIB
    duration: Time = 60.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.size_per_gpu < _LEAST_SIZE:
            raise KeyProblem(
                "size_per_gpu", f"the limits cannot be found with under {format_size(_LEAST_SIZE)}. Raise it"
            )
        if self.target.cache:
            raise KeyProblem("target", "every byte is read once, so a cache would only be in the way. Remove `cache`")
        return self

    def most_parts(self) -> int:
        return _MOST_WORKERS_A_GPU

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        plan = Plan(stored={"target": self.gpus * self.size_per_gpu}, seconds=self.duration)
        # The last level has a few waves of requests in this room, and a buffer for each request of one wave.
        plan.buffer_bytes_per_gpu = self.size_per_gpu // FEWEST_WAVES
        plan.workload = Workload(in_flight=_MOST_WORKERS_A_GPU, varies_load=True)
        if self.operation == "read":
            plan.assumptions.append(
                "Each byte is read once, just after it was written. A store that keeps new writes in a cache may "
                "serve older data more slowly."
            )
        return plan

    async def run(self, gpu: Gpu) -> None:
        load_test = await LoadTest.open(gpu, "target", self.operation, self.size_per_gpu)
        await find_limits(load_test, self.duration / _LEVELS)

    def own_metrics(self, run: Run) -> Mapping[str, float]:
        return {name: limit.value for name, limit in _limits(run).items()}

    def own_rules(self) -> Sequence[Rule]:
        return (capped_by_iobench, not_reached)

    def own_headline(self, run: Run, general: list[str]) -> list[str]:
        limits = _limits(run)
        if len(limits) < len(_METRICS):
            return ["The run ended before it had found all four limits."]

        def shown(name: str) -> str:
            bound = "at most" if name == "storage.latency" else "at least"
            return run.shown(name) if limits[name].bound == "storage" else f"{bound} {run.shown(name)}"

        wait, stream, bandwidth, requests = map(shown, _METRICS)
        return [
            f"A small {self.operation} takes {wait}, and one stream moves {stream}.",
            f"With many in flight, the bandwidth is {bandwidth}, and the request rate is {requests}.",
        ]

    def own_sections(self, run: Run) -> Sequence[ReportSection]:
        limits: list[list[Cell]] = [
            [_METRICS[name].title or name, run.shown(name), _SET_BY[limit.bound]]
            for name, limit in _limits(run).items()
        ]
        return [
            ReportSection("Limits", [Table(["Limit", "Value", "Set by"], limits), levels_table(run.measurement.levels)])
        ]
