"""Every metric's name, unit and direction. `require`, `compare` and all reports read them here."""

import re
from collections.abc import Callable
from typing import NamedTuple

from iobench.core import units


class Unit(NamedTuple):
    name: str
    parse: Callable[[object], float]
    format: Callable[[float], str]


BYTES = Unit("bytes", units.parse_size, units.format_size)
SECONDS = Unit("seconds", units.parse_time, units.format_time)
RATE = Unit("bytes_per_second", units.parse_rate, units.format_rate)
SHARE = Unit("ratio", units.parse_share, units.format_share)
COUNT = Unit("count", units.parse_number, units.format_number)
PER_SECOND = Unit("per_second", units.parse_number, lambda value: f"{units.format_number(value)}/s")
MONEY = Unit("money", units.parse_number, lambda value: f"{value:,.0f}" if value >= 100 else f"{value:.2f}")
HIGHER, LOWER = 1, -1


class Metric(NamedTuple):
    unit: Unit
    # HIGHER or LOWER is better. 0 marks a fact about the workload, which storage speed does not change.
    better: int = 0
    modelled: bool = False


PERCENTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "p999": 0.999}
METADATA_OPERATIONS = ("open", "stat", "miss", "list", "delete", "commit")
FILE_PHASES = ("create", "stat", "read", "list", "delete")
_TIME = Metric(SECONDS, LOWER)
_SPEED = Metric(RATE, HIGHER)
_LOSS = Metric(SHARE, LOWER)


def _named(metric: Metric, *names: str) -> dict[str, Metric]:
    return dict.fromkeys(names, metric)


METRICS: dict[str, Metric] = {
    **{
        f"{operation}.{name}": metric
        for operation in ("read", "write")
        for name, metric in {
            "bytes": Metric(BYTES),
            "requests": Metric(COUNT),
            "requests_per_second": Metric(PER_SECOND, HIGHER),
            **_named(_SPEED, "throughput", "throughput_per_gpu", "throughput_worst_gpu"),
            "throughput_decay": _LOSS,
            **_named(_TIME, *(f"latency_{name}" for name in (*PERCENTILES, "max"))),
        }.items()
    },
    **{f"{operation}.requests": Metric(COUNT) for operation in METADATA_OPERATIONS},
    **{f"{operation}.latency_{name}": _TIME for operation in METADATA_OPERATIONS for name in ("p50", "p99")},
    **{f"files.{phase}_time": _TIME for phase in (*FILE_PHASES, "load")},
    **{f"files.{phase}_rate": Metric(PER_SECOND, HIGHER) for phase in FILE_PHASES},
    **_named(_TIME, "read.first_byte_p50", "read.first_byte_p99", "write.first_byte_p50", "write.first_byte_p99"),
    **_named(Metric(COUNT, LOWER), "requests.retries", "requests.errors", "requests.throttled"),
    **_named(Metric(SHARE, HIGHER), "gpu.utilization", "cache.hit_ratio", "mlperf.au"),
    **_named(_LOSS, "gpu.data_stall", "gpu.checkpoint_stall", "gpu.peer_wait", "checkpoint.loader_stall"),
    **_named(_TIME, "checkpoint.blocked_time", "checkpoint.durable_time", "restore.time", "model_load.time"),
    **_named(_TIME, "shuffle.time", "shuffle.write_time", "shuffle.read_time"),
    **_named(_TIME, *(f"cache.{kind}_latency_{name}" for kind in ("hit", "miss") for name in ("p50", "p99"))),
    **_named(Metric(BYTES), "checkpoint.bytes", "checkpoint.bytes_smallest_gpu", "checkpoint.bytes_largest_gpu"),
    **_named(Metric(BYTES), "dataset.bytes", "restore.bytes", "client.peak_memory", "plan.memory", "plan.space"),
    **_named(Metric(COUNT), "dataset.samples", "steps", "checkpoint.count", "mlperf.size_rule_met"),
    **_named(Metric(SECONDS), "elapsed", "client.cpu_time", "client.loop_lag_p99", "plan.time"),
    **_named(Metric(RATE), "read.demand_per_gpu"),
    **_named(Metric(COUNT), "cache.hit_requests", "cache.miss_requests"),
    "cache.origin_bytes": Metric(BYTES, LOWER),
    "page_cache.resident_share": Metric(SHARE),
    **_named(Metric(SHARE, HIGHER, modelled=True), "job.mfu", "job.goodput"),
    "job.interval": Metric(SECONDS, modelled=True),
    "job.storage_cost_per_day": Metric(MONEY, LOWER, modelled=True),
}
TIER_METRICS = {
    **_named(_TIME, "durable_time", "restore_time", "write_time"),
    **_named(_SPEED, "write_throughput", "restore_throughput"),
    **_named(Metric(BYTES), "write_bytes", "read_bytes"),
}
_PER_EPOCH = ("gpu.", "read.", "cache.", "page_cache.")


def metric_named(name: str) -> Metric | None:
    if tier := re.fullmatch(r"tier\.[\w-]+\.(\w+)", name):
        return TIER_METRICS.get(tier[1])
    if re.fullmatch(r"phase\.[\w-]+\.time", name):
        return _TIME
    stage, _, rest = name.partition(".")
    return METRICS.get(rest if stage in ("cold", "warm") and rest.startswith(_PER_EPOCH) else name)


def format_metric(name: str, value: float) -> str:
    return (metric_named(name) or Metric(COUNT)).unit.format(value)
