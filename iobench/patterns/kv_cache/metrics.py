"""Hits, times to first token, and the bandwidth at which fetching breaks even."""

from typing import NamedTuple

from iobench.analysis.metrics.catalogue import PERCENTILES
from iobench.analysis.run import Run
from iobench.patterns.kv_cache import sums
from iobench.results.metric import Metric

SHOWN_PERCENTILES = ("p50", "p90", "p99")
_COUNT = Metric("count")
_TIME = Metric("seconds", "lower", headline=False)
_ASSUMED_TIME = Metric("seconds", source="modelled")
DEFINITIONS = {
    "kv.requests": Metric("count", title="Requests"),
    "kv.chunk_bytes": Metric("bytes", source="configured", title="One chunk, at full size"),
    "kv.prefill_speed": Metric("per_second", source="configured", title="Tokens computed, by one GPU"),
    "kv.chunks": _COUNT,
    "kv.hit_chunks": _COUNT,
    "kv.ram_hit_chunks": _COUNT,
    "kv.storage_hit_chunks": _COUNT,
    "kv.late_chunks": _COUNT,
    "kv.ttft_mean": Metric("seconds", "lower", title="Mean time to first token"),
    "kv.hit_ratio": Metric("ratio", "higher", headline=False, title="Chunks found"),
    **{f"kv.ttft_{name}": _TIME for name in (*SHOWN_PERCENTILES, "max")},
    **{f"kv.recompute_ttft_{name}": _ASSUMED_TIME for name in ("mean", *SHOWN_PERCENTILES, "max")},
    "kv.queue_time": _TIME,
    "kv.fetch_rate": Metric("bytes_per_second", "higher", title="Fetch rate of one GPU"),
    "kv.break_even_bandwidth": Metric("bytes_per_second", source="modelled", title="Break-even"),
    "kv.gpu_time_saved": Metric("ratio", "higher", headline=False, source="modelled"),
    "kv.request_rate": Metric("per_second"),
    "kv.max_request_rate": Metric("per_second", "higher", headline=False, source="modelled"),
    "kv.recompute_max_request_rate": Metric("per_second", source="modelled"),
}


class Sizes(NamedTuple):
    """What turns the sums into bytes and seconds."""

    chunk_bytes: int
    # What is really moved for one chunk.
    scaled_bytes: int
    prefill_speed: float


def _times(run: Run, prefix: str, name: str) -> dict[str, float]:
    spread = run.measurement.times[name]
    found = {f"{prefix}_{percentile}": spread.quantile(PERCENTILES[percentile]) for percentile in SHOWN_PERCENTILES}
    return found | {f"{prefix}_mean": run.measurement.sum_of(name) / spread.count, f"{prefix}_max": spread.maximum}


def _hits(run: Run) -> dict[str, float]:
    names = (sums.CHUNKS, sums.RAM_HITS, sums.STORAGE_HITS, sums.LATE_CHUNKS)
    chunks, in_ram, stored, late = (round(run.measurement.sum_of(name)) for name in names)
    return {
        "kv.chunks": chunks,
        "kv.hit_chunks": in_ram + stored,
        "kv.ram_hit_chunks": in_ram,
        "kv.storage_hit_chunks": stored,
        "kv.late_chunks": late,
        "kv.hit_ratio": (in_ram + stored) / chunks,
    }


def _against_recomputing(run: Run, sizes: Sizes, requests: int) -> dict[str, float]:
    """At full size, a fetch is taken to last longer in step with its bytes."""
    sum_of = run.measurement.sum_of
    recomputing = sum_of(sums.TOKENS) / sizes.prefill_speed
    fetching = sum_of(sums.FETCHING) * sizes.chunk_bytes / sizes.scaled_bytes
    serving = fetching + (sum_of(sums.TOKENS) - sum_of(sums.CACHED_TOKENS)) / sizes.prefill_speed
    found = {"kv.recompute_max_request_rate": run.gpus * requests / recomputing}
    is_known = True
    if fetched := sum_of(sums.STORAGE_HITS) * sizes.chunk_bytes:
        found["kv.break_even_bandwidth"] = break_even = fetched * sizes.prefill_speed / sum_of(sums.FETCHED_TOKENS)
        if fetching:
            found["kv.fetch_rate"] = fetched / fetching
        # That assumption multiplies a small chunk's fixed wait too, so it can prove a gain but never size a loss.
        is_known = not run.does_no_io and (sizes.scaled_bytes == sizes.chunk_bytes or fetched >= break_even * fetching)
    if is_known and serving:
        found |= {"kv.gpu_time_saved": 1 - serving / recomputing, "kv.max_request_rate": run.gpus * requests / serving}
    return found


def of(run: Run, sizes: Sizes) -> dict[str, float]:
    found = run.measurement
    requests = found.times[sums.FIRST_TOKEN].count
    if not requests:
        return {}
    metrics = {"kv.requests": requests, "kv.queue_time": found.sum_of(sums.QUEUED) / requests} | _hits(run)
    if last_arrival := found.worst[sums.LAST_ARRIVAL][0]:
        metrics["kv.request_rate"] = (requests - 1) / last_arrival
    metrics |= _times(run, "kv.ttft", sums.FIRST_TOKEN) | _times(run, "kv.recompute_ttft", sums.FIRST_TOKEN_RECOMPUTING)
    return metrics | _against_recomputing(run, sizes, requests)
