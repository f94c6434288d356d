"""The definitions of the general metrics, joined with a pattern's own. `require`, `compare` and reports read them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from iobench.base.units import format_money
from iobench.results.costs import JobCosts
from iobench.results.document import Cell, Table
from iobench.results.measured.measurement import Span
from iobench.results.metric import Metric, Timing
from iobench.results.summary import Summary

PERCENTILES = {"p50": 0.5, "p90": 0.9, "p95": 0.95, "p99": 0.99, "p999": 0.999}
METADATA_OPERATIONS = ("open", "stat", "miss", "list", "delete", "commit")
# Behind a cache, these prefixes mark the first epoch's metrics and the later epochs'.
COLD, WARM = "cold.", "warm."
_BY_WARMTH = ("gpu.", "read.", "cache.", "page_cache.")
ANY_PLACE, ANY_NAME = "PLACE", "NAME"
# A name that ends in this is a member's scope, such as "team.NAME", before any metric. Its own definition is not used.
ANY_METRIC = "METRIC"

# None of these can fail a comparison by itself: `comparison.py` chooses among the general metrics.
TIME = Metric("seconds", "lower", headline=False)
SPEED = Metric("bytes_per_second", "higher", headline=False)
REQUEST_RATE = Metric("per_second", "higher", headline=False)
LOSS = Metric("ratio", "lower", headline=False)
GAIN = Metric("ratio", "higher", headline=False)
BYTES = Metric("bytes")
COUNT = Metric("count")
_OF_GPU_TIME = ("job.storage_cost_per_day", "job.lost_cost_per_day", "job.lost_cost_per_day_unscaled")
_BILL = "job.storage_bill_per_day"

NEEDS = {
    "need.read_throughput": Metric("bytes_per_second", source="modelled", title="Reads of data"),
    "need.write_throughput": Metric("bytes_per_second", source="modelled", title="Writes, during a save"),
    "need.restore_throughput": Metric("bytes_per_second", source="modelled", title="Reads, during a restore"),
    "need.requests_per_second": Metric("per_second", source="modelled", title="Requests, at the peak"),
    "need.capacity": Metric("bytes", source="modelled", title="Capacity"),
}


def _transfer_metrics(operation: str) -> dict[str, Metric]:
    times = [f"latency_{name}" for name in (*PERCENTILES, "max")] + ["first_byte_p50", "first_byte_p99"]
    own = {
        "bytes": BYTES,
        "requests": COUNT,
        "requests_per_second": REQUEST_RATE,
        **dict.fromkeys(("throughput", "throughput_per_gpu", "throughput_worst_gpu"), SPEED),
        "throughput_decay": LOSS,
        **dict.fromkeys(times, TIME),
    }
    return {f"{operation}.{name}": metric for name, metric in own.items()}


GENERAL_METRICS: dict[str, Metric] = {
    **_transfer_metrics("read"),
    **_transfer_metrics("write"),
    **{f"{operation}.requests": COUNT for operation in METADATA_OPERATIONS},
    **{f"{operation}.latency_{name}": TIME for operation in METADATA_OPERATIONS for name in ("p50", "p99")},
    "requests.retries": Metric("count", "lower", headline=False),
    "requests.throttled": Metric("count", "lower", headline=False),
    "requests.errors": Metric("count", "lower"),
    "gpu.utilization": GAIN,
    **dict.fromkeys(("gpu.data_stall", "gpu.checkpoint_stall", "gpu.peer_wait"), LOSS),
    "loader.first_batch_time": TIME,
    "code.utilization": GAIN,
    "code.cpu_time": Metric("seconds"),
    "imitation.error": Metric("ratio"),
    "phase.NAME.time": Metric("seconds", "lower", timing=Timing((ANY_NAME,))),
    "cache.hit_ratio": GAIN,
    "cache.origin_bytes": Metric("bytes", "lower", headline=False),
    **dict.fromkeys(("cache.hit_requests", "cache.miss_requests"), COUNT),
    **{f"cache.{kind}_latency_{name}": TIME for kind in ("hit", "miss") for name in ("p50", "p99")},
    "read.page_faults": COUNT,
    **dict.fromkeys(("read.fetched_bytes", "read.read_ahead"), BYTES),
    "page_cache.resident_share": Metric("ratio"),
    "dataset.bytes": Metric("bytes", source="configured"),
    "dataset.samples": Metric("count", source="configured"),
    **dict.fromkeys(("model.parameters", "model.active_parameters"), Metric("count", source="configured")),
    "read.demand_per_gpu": Metric("bytes_per_second", source="configured"),
    "steps": COUNT,
    **dict.fromkeys(("elapsed", "client.cpu_time", "client.loop_lag_p99", "client.paused_time"), Metric("seconds")),
    "client.peak_memory": BYTES,
    **dict.fromkeys(
        ("plan.memory", "plan.space", "plan.space_with_versions", "plan.retained_bytes"),
        replace(BYTES, source="modelled"),
    ),
    "plan.hosts": Metric("count", source="modelled"),
    "plan.time": Metric("seconds", source="modelled"),
    **dict.fromkeys(("job.mfu", "job.goodput", "job.utilization_unscaled"), replace(GAIN, source="modelled")),
    "client.paused_share": Metric("ratio"),
    "job.interval": Metric("seconds", source="modelled"),
    **dict.fromkeys((*_OF_GPU_TIME, _BILL), Metric("money", "lower", headline=False, source="modelled")),
    **NEEDS,
}


def without_warmth(name: str) -> str:
    rest = name.partition(".")[2]
    return rest if name.startswith((COLD, WARM)) and rest.startswith(_BY_WARMTH) else name


def warmths(metrics: Mapping[str, float]) -> list[str]:
    """The prefixes under which to report reads, so that cold and warm are never blended."""
    return [prefix for prefix in (COLD, WARM) if f"{prefix}read.throughput" in metrics] or [""]


def warmth_label(prefix: str) -> str:
    return prefix.removesuffix(".").capitalize() or "Whole run"


class Match(NamedTuple):
    # The name as it is defined, and what stands for its PLACE or NAME, if it has one.
    defined_as: str
    part: str | None
    # The member's scope that stands before it, if any.
    scope: str = ""


class Catalogue:
    def __init__(self, own: Mapping[str, Metric] | None = None, costs: JobCosts | None = None) -> None:
        """`costs` tells the currencies of the job's money."""
        self.own = dict(own or {})
        self.definitions = GENERAL_METRICS | self.own
        scopes = [name.removesuffix(f".{ANY_METRIC}") for name in self.own if name.endswith(f".{ANY_METRIC}")]
        # One scope may begin with another, so the longest is tried first.
        self.scopes = sorted(scopes, key=len, reverse=True)
        self.currencies: dict[str, str | None] = {}
        if costs:
            self.currencies = dict.fromkeys(_OF_GPU_TIME, costs.gpu_currency)
            self.currencies[_BILL] = costs.bill_currency

    @classmethod
    def of(cls, summary: Summary) -> "Catalogue":
        return cls(summary.definitions, summary.costs)

    def split(self, name: str) -> tuple[str, str]:
        """A member's scope, which may be empty, and the name that the metric has within it."""
        for scope in self.scopes:
            form = re.escape(scope).replace(ANY_NAME, "[^.]+")
            if found := re.fullmatch(rf"({form})\.(.+)", name):
                return found[1], found[2]
        return "", name

    def match(self, name: str) -> Match | None:
        scope, inner = self.split(name)
        found = self._match(inner)
        return found._replace(scope=scope) if found else None

    def _match(self, name: str) -> Match | None:
        family, _, rest = name.partition(".")
        part, _, last = rest.rpartition(".")
        for wildcard in (ANY_PLACE, ANY_NAME):
            if part and f"{family}.{wildcard}.{last}" in self.definitions:
                return Match(f"{family}.{wildcard}.{last}", part)
        plain = without_warmth(name)
        return Match(plain, None) if plain in self.definitions else None

    def get(self, name: str) -> Metric | None:
        match = self.match(name)
        return self.definitions[match.defined_as] if match else None

    def is_own(self, name: str) -> bool:
        match = self.match(name)
        return match is not None and match.defined_as in self.own

    def source(self, name: str) -> str:
        return (self.get(name) or COUNT).source

    def shown(self, name: str, value: float | None) -> str:
        if value is None:
            return "–"
        if name in self.currencies:
            return format_money(value, self.currencies[name])
        return (self.get(name) or COUNT).format(value)

    def labelled(self, name: str) -> str:
        """A metric's name, marked if it is modelled."""
        return f"{name} (modelled)" if self.source(name) == "modelled" else name

    def spans_of(self, name: str, spans: Iterable[Span]) -> list[Span]:
        """The whole spans that a metric is taken over, where its definition tells."""
        match = self.match(name)
        timing = self.definitions[match.defined_as].timing if match else None
        if match is None or timing is None or match.scope:
            return []
        names = [match.part if phase == ANY_NAME else phase for phase in timing.phases]
        found = [span for span in spans if span.whole and span.name in names]
        if f".{ANY_PLACE}." in match.defined_as:
            return [span for span in found if span.place == match.part]
        if timing.first_place:
            return [span for span in found if span.place == found[0].place]
        return found

    def table(
        self, corner: str, columns: Mapping[str, str], rows: Iterable[tuple[str, str, Mapping[str, float]]]
    ) -> Table:
        """Each row is a label, a prefix for the columns' metric names, and metrics. Empty columns are dropped."""
        listed = list(rows)
        used = {title: key for title, key in columns.items() if any(prefix + key in own for _, prefix, own in listed)}
        cells: list[list[Cell]] = [
            [label, *(self.shown(prefix + key, own.get(prefix + key)) for key in used.values())]
            for label, prefix, own in listed
        ]
        return Table([corner, *used], cells if used else [])
