"""The general metrics of a run, in total, for each GPU and for each epoch."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from iobench.analysis.metrics import trends
from iobench.analysis.metrics.catalogue import COLD, METADATA_OPERATIONS, PERCENTILES, WARM
from iobench.analysis.metrics.mapped_reads import mapped_reads
from iobench.analysis.run import Run, covered_seconds
from iobench.results.code import CPU_TIME, of_purpose
from iobench.results.measured.histogram import Histogram
from iobench.results.measured.measurement import (
    FAILED_ATTEMPTS,
    LAST_EPOCH,
    MAIN_PHASE,
    Flow,
    Role,
    StepTimes,
    Tally,
    length_of,
)
from iobench.results.network import EndpointFigures
from iobench.results.parts import EpochFigures, GpuFigures
from iobench.results.record import Metrics

THROTTLED = ("429", "503")
_TRANSFERS = ("read", "write")


def _percentiles(prefix: str, histogram: Histogram, names: Sequence[str] = ("p50", "p99")) -> Metrics:
    return {f"{prefix}_{name}": histogram.quantile(PERCENTILES[name]) for name in names if histogram.counts}


def _transfer(operation: str, tally: Tally, seconds: float, is_the_codes: bool = False) -> Metrics:
    if is_the_codes:
        rate = {f"{operation}.throughput": tally.bytes / seconds} if seconds > 0 else {}
        return {f"{operation}.bytes": tally.bytes, **rate} if tally.bytes else {}
    found: Metrics = {f"{operation}.bytes": tally.bytes, f"{operation}.requests": tally.requests}
    if tally.requests and seconds > 0:
        found[f"{operation}.throughput"] = tally.bytes / seconds
        found[f"{operation}.requests_per_second"] = tally.requests / seconds
        found |= _percentiles(f"{operation}.latency", tally.latency, list(PERCENTILES))
        found[f"{operation}.latency_max"] = tally.latency.maximum
        # A system call, or the answer to a write, comes all at once.
        found |= _percentiles(f"{operation}.first_byte", tally.first_byte if tally.first_byte.counts else tally.latency)
    return found


def _shares(times: StepTimes, data_stall: float) -> Metrics:
    if times.total <= 0:
        return {}
    data_stall = min(data_stall, times.waiting)
    return {
        "gpu.utilization": times.compute / times.total,
        "gpu.data_stall": data_stall / times.total,
        "gpu.checkpoint_stall": times.saving / times.total,
        "gpu.peer_wait": (times.waiting - data_stall) / times.total,
    }


def _steps(run: Run) -> Metrics:
    """Where a pattern only saves, a step is just the pause between two saves, and is not reported."""
    steps, workload = run.measurement.step_count, run.workload
    return {"steps": steps} if workload.loader or (steps and not workload.saving) else {}


def _sum(run: Run, name: str, epochs: Sequence[int] | None) -> float:
    sums = run.measurement.sums
    return run.measurement.sum_of(name) if epochs is None else sum(sums.get((name, epoch), 0.0) for epoch in epochs)


def _cache(run: Run, epochs: Sequence[int] | None) -> Metrics:
    """An epoch's figures are its loader's alone. The totals also cover drains and restores."""
    activity = None if epochs is None else MAIN_PHASE
    hit_flows, miss_flows = run.flows("cache-hit", activity), run.flows("cache-miss", activity)
    hits, misses = run.total(hit_flows, epochs), run.total(miss_flows, epochs)
    if not hits.bytes + misses.bytes:
        return {}
    activities = {flow.activity for flow in hit_flows + miss_flows}
    origin = round(sum(_sum(run, f"cache.origin_bytes/{activity}", epochs) for activity in activities))
    # Bytes that were fetched for this very read are no saving, even where a second request finds them.
    found = {"cache.hit_ratio": max(0.0, 1 - origin / (hits.bytes + misses.bytes)), "cache.origin_bytes": origin}
    found |= {"cache.hit_requests": hits.requests, "cache.miss_requests": misses.requests}
    return found | _percentiles("cache.hit_latency", hits.latency) | _percentiles("cache.miss_latency", misses.latency)


def resident_share(run: Run, flows: Sequence[Flow], epochs: Sequence[int] | None = None) -> float | None:
    """The share of the data that was in RAM when reading began, weighted by the bytes then read."""
    sums, weighted, weight = run.measurement.sums, 0.0, 0.0
    for flow in flows:
        purpose = f"{flow.activity}/{flow.place}"
        for epoch, tally in run.measurement.traffic[flow].by_epoch.items():
            checked = sums.get((f"page_cache.checked/{purpose}", epoch))
            if checked and (epochs is None or epoch in epochs):
                weighted += tally.bytes * sums.get((f"page_cache.resident/{purpose}", epoch), 0) / checked
                weight += tally.bytes
    return weighted / weight if weight else None


def _page_cache(run: Run, epochs: Sequence[int] | None) -> Metrics:
    share = resident_share(run, run.headline_flows("read"), epochs)
    return {} if share is None else {"page_cache.resident_share": share}


def _named_phases(run: Run) -> Metrics:
    times = defaultdict(list)
    for span in run.spans(Role.NAMED):
        times[span.name].append(span.measured_seconds)
    return {f"phase.{name}.time": fmean(seconds) for name, seconds in times.items()}


def _first_batch(run: Run) -> Metrics:
    # The last entry may stand for many epochs.
    waits = [times.warm_up for epoch, times in run.measurement.steps.items() if epoch < LAST_EPOCH]
    return {"loader.first_batch_time": max(waits)} if run.workload.loader and waits else {}


def _of_code(run: Run, metrics: Metrics) -> Metrics:
    found, code = dict[str, float](), run.workload.code
    if code is None:
        return found
    names = {of_purpose(CPU_TIME, f"{span.name}/{span.place}") for span in run.measurement.spans}
    if cpu_time := sum(map(run.measurement.sum_of, names)):
        found["code.cpu_time"] = cpu_time
    if code.reads and "gpu.utilization" in metrics:
        found["code.utilization"] = metrics["gpu.utilization"]
    if code.imitation_error is not None:
        found["imitation.error"] = code.imitation_error
    return found


def _client(run: Run) -> Metrics:
    workers, lag = run.measurement.workers, Histogram()
    for worker in workers:
        lag.merge(worker.loop_lag)
    found = {"client.paused_time": length_of(run.measurement.pauses)} if run.measurement.pauses else {}
    if workers:
        found["client.cpu_time"] = sum(worker.cpu_time for worker in workers)
        found["client.peak_memory"] = max(worker.peak_memory for worker in workers)
        found |= _percentiles("client.loop_lag", lag, ["p99"])
    return found


def _of_epochs(run: Run, epochs: Sequence[int]) -> Metrics:
    times = run.step_times(epochs)
    seconds = times.total + (run.measurement.steps[0].warm_up if 0 in epochs else 0.0)
    found = _transfer("read", run.total(run.headline_flows("read"), epochs), seconds, run.is_the_codes("read"))
    if "read.throughput" in found:
        found["read.throughput_per_gpu"] = found["read.throughput"] / run.gpus
    found |= _shares(times, _sum(run, "data_stall", epochs) / run.stepping_gpus)
    return found | _cache(run, epochs) | _page_cache(run, epochs)


def _cold_and_warm(run: Run) -> Metrics:
    target = run.main_target
    if not (run.workload.loader and target and (target.cache or target.provider_cache)):
        return {}
    epochs = sorted(run.measurement.steps)
    if target.bypasses_cache:
        cold = epochs
    elif target.prestaged:
        cold = []
    else:
        cold = epochs[:1]
    by_prefix = {COLD: cold, WARM: epochs[len(cold) :]}
    return {
        prefix + name: value for prefix, own in by_prefix.items() if own for name, value in _of_epochs(run, own).items()
    }


def _rated_time(run: Run, flows: list[Flow]) -> float:
    """The time that a rate is taken over. It is 0 where a rate would mean nothing."""
    return 0.0 if run.workload.varies_load and not run.workload.is_on_demand else run.active_time(flows)


def _gpus_with(run: Run, flows: list[Flow]) -> int:
    """The GPUs that were meant to make such requests."""
    return len(run.by_gpu(flows)) if run.workload.has_unlike_gpus else run.gpus


def _lowest_rate(run: Run, flows: list[Flow]) -> float:
    tallies = run.by_gpu(flows)
    if len(tallies) < _gpus_with(run, flows):
        return 0.0
    seconds = run.own_times(flows)
    rates = (tally.bytes / seconds[gpu] for gpu, tally in tallies.items() if seconds[gpu] > 0)
    return min(rates, default=0.0)


def _transfers(run: Run, operation: str) -> Metrics:
    flows = run.headline_flows(operation)
    seconds = _rated_time(run, flows)
    found = _transfer(operation, run.total(flows), seconds, run.is_the_codes(operation))
    if f"{operation}.throughput" in found:
        found[f"{operation}.throughput_per_gpu"] = found[f"{operation}.throughput"] / _gpus_with(run, flows)
        found[f"{operation}.throughput_worst_gpu"] = _lowest_rate(run, flows)
        if len(flows) == 1 and not run.is_the_codes(operation) and (fall := trends.decay(run, flows)):
            found[f"{operation}.throughput_decay"] = fall.share
    return found


def _elapsed(run: Run) -> float:
    """The time in phases or requests. Saves have compute between their phases, so there the whole run counts."""
    spans = run.measurement.spans
    if run.workload.code and (run.workload.saving or not run.measurement.traffic):
        # Without the start and the end of its processes.
        return max((span.end for span in spans), default=0.0) - min((span.start for span in spans), default=0.0)
    if run.workload.saving:
        return run.measurement.elapsed
    return covered_seconds(list({*run.measurement.spans, *run.active_spans(run.measurement.traffic)}))


def general_metrics(run: Run) -> Metrics:
    found = run.measurement
    metrics = _shares(run.step_times(), sum(found.data_stall.values()) / run.stepping_gpus)
    for operation in _TRANSFERS:
        metrics |= _transfers(run, operation)
    for operation in METADATA_OPERATIONS:
        if (tally := run.requests(operation)).requests:
            metrics |= {f"{operation}.requests": tally.requests} | _percentiles(f"{operation}.latency", tally.latency)
    metrics |= {
        "requests.retries": found.retries.total(),
        "requests.throttled": sum(found.retries[status] for status in THROTTLED),
        "requests.errors": found.errors,
        "elapsed": _elapsed(run),
    }
    if run.workload.hides_requests:
        # The code's own client retries unseen.
        del metrics["requests.retries"], metrics["requests.throttled"]
    configured = {name: value for name, value in run.planned.items() if run.catalogue.source(name) == "configured"}
    for part in (_steps(run), configured, _named_phases(run), _cache(run, None), _page_cache(run, None)):
        metrics |= part
    metrics |= mapped_reads(run)
    return metrics | _first_batch(run) | _of_code(run, metrics) | _cold_and_warm(run) | _client(run)


def per_gpu(run: Run) -> list[GpuFigures]:
    times, steps, rows = run.step_times(), _steps(run), []
    transfers = {
        operation: (run.by_gpu(flows), run.own_times(flows) if _rated_time(run, flows) else [0.0] * run.gpus)
        for operation in _TRANSFERS
        if (flows := run.headline_flows(operation))
    }
    for rank, host in enumerate(run.hosts):
        is_stepping = rank < run.stepping_gpus
        metrics = _shares(times, run.measurement.data_stall.get(rank, 0.0)) | steps if is_stepping else {}
        for operation, (tallies, seconds) in transfers.items():
            metrics |= _transfer(
                operation, tallies.get(rank, Tally()), seconds[rank], is_stepping and run.is_the_codes(operation)
            )
        rows.append(GpuFigures(rank=rank, host=host, metrics=metrics))
    return rows


def per_endpoint(run: Run) -> list[EndpointFigures]:
    tallies, rows = run.measurement.endpoints, []
    for endpoint in sorted({endpoint for endpoint, _ in tallies}):
        metrics: Metrics = {"requests.retries": tallies.get((endpoint, FAILED_ATTEMPTS), Tally()).requests}
        for operation in _TRANSFERS:
            if tally := tallies.get((endpoint, operation)):
                found = _transfer(operation, tally, _rated_time(run, run.flows(operation)))
                # An endpoint's attempts are timed only as a whole.
                metrics |= {name: value for name, value in found.items() if "first_byte" not in name}
        rows.append(EndpointFigures(endpoint=endpoint, metrics=metrics))
    return rows


def per_epoch(run: Run) -> list[EpochFigures]:
    if not run.workload.loader:
        return []
    return [
        EpochFigures(
            epoch=epoch,
            start=times.start,
            metrics=_of_epochs(run, [epoch]) | {"steps": times.steps},
            includes_later_epochs=True if epoch == LAST_EPOCH else None,
        )
        for epoch, times in sorted(run.measurement.steps.items())
    ]
