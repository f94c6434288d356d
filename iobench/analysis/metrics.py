"""The measured metrics of a run, in total, for each GPU and for each epoch."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from iobench.analysis import trends
from iobench.analysis.catalogue import FILE_PHASES, METADATA_OPERATIONS, PERCENTILES
from iobench.analysis.run import Run
from iobench.core.histogram import Histogram
from iobench.core.measurement import LAST_EPOCH, Channel, StepTimes, Tally

Metrics = dict[str, float]
THROTTLED = ("429", "503")
_FROM_PLAN = ("dataset.", "checkpoint.bytes", "read.demand_per_gpu")
_OWN_PHASES = ("load", "blocked", "save", "drain", "restore", "shuffle-", "files-", "model-load")


def _percentiles(prefix: str, histogram: Histogram, names: Sequence[str] = ("p50", "p99")) -> Metrics:
    return {f"{prefix}_{name}": histogram.quantile(PERCENTILES[name]) for name in names if histogram.counts}


def _transfer(operation: str, tally: Tally, seconds: float) -> Metrics:
    found: Metrics = {f"{operation}.bytes": tally.bytes, f"{operation}.requests": tally.requests}
    if tally.requests and seconds > 0:
        found[f"{operation}.throughput"] = tally.bytes / seconds
        found[f"{operation}.requests_per_second"] = tally.requests / seconds
        found |= _percentiles(f"{operation}.latency", tally.latency, list(PERCENTILES))
        found[f"{operation}.latency_max"] = tally.latency.maximum
        # A system call, or the answer to a write, comes all at once.
        found |= _percentiles(f"{operation}.first_byte", tally.first_byte if tally.first_byte.counts else tally.latency)
    return found


def step_times(run: Run, epochs: Sequence[int] | None = None) -> StepTimes:
    chosen = [times for epoch, times in run.measurement.steps.items() if epochs is None or epoch in epochs]
    return StepTimes(
        steps=sum(times.steps for times in chosen),
        compute=sum(times.compute for times in chosen),
        waiting=sum(times.waiting for times in chosen),
        checkpoint=sum(times.checkpoint for times in chosen),
        warm_up=sum(times.warm_up for times in chosen),
    )


def refill_time(run: Run) -> float:
    """Seconds that GPUs waited for the first batch of each epoch after the first."""
    later = (times.warm_up for epoch, times in run.measurement.steps.items() if epoch)
    return sum(later) if run.facts.get("restarts") else 0.0


def _shares(times: StepTimes, data_stall: float) -> Metrics:
    if times.total <= 0:
        return {}
    data_stall = min(data_stall, times.waiting)
    return {
        "gpu.utilization": times.compute / times.total,
        "gpu.data_stall": data_stall / times.total,
        "gpu.checkpoint_stall": times.checkpoint / times.total,
        "gpu.peer_wait": (times.waiting - data_stall) / times.total,
    }


def _sum(run: Run, name: str, epochs: Sequence[int] | None) -> float:
    sums = run.measurement.sums
    return run.measurement.sum_of(name) if epochs is None else sum(sums.get((name, epoch), 0.0) for epoch in epochs)


def _cache(run: Run, epochs: Sequence[int] | None) -> Metrics:
    """An epoch's figures are its loader's alone. The totals also cover drains and restores."""
    channels = [run.channels(f"cache-{kind}", None if epochs is None else "load") for kind in ("hit", "miss")]
    hits, misses = (run.total(own, epochs) for own in channels)
    if not hits.bytes + misses.bytes:
        return {}
    activities = {channel.activity for own in channels for channel in own}
    origin = round(sum(_sum(run, f"cache.origin_bytes/{activity}", epochs) for activity in activities))
    # Bytes that were fetched for this very read are no saving, even where a second request finds them.
    found = {"cache.hit_ratio": max(0.0, 1 - origin / (hits.bytes + misses.bytes)), "cache.origin_bytes": origin}
    found |= {"cache.hit_requests": hits.requests, "cache.miss_requests": misses.requests}
    return found | _percentiles("cache.hit_latency", hits.latency) | _percentiles("cache.miss_latency", misses.latency)


def resident_share(run: Run, purposes: Sequence[tuple[str, str]], epochs: Sequence[int] | None = None) -> float | None:
    """The share of the data that was in RAM when reading began, weighted by the bytes then read."""
    weighted = weight = 0.0
    for activity, place in purposes:
        for (name, epoch), checked in list(run.measurement.sums.items()):
            if name == f"page_cache.checked/{activity}/{place}" and checked and (epochs is None or epoch in epochs):
                read = run.total(run.channels("read", activity, place), [epoch]).bytes
                weighted += (
                    read * run.measurement.sums.get((f"page_cache.resident/{activity}/{place}", epoch), 0) / checked
                )
                weight += read
    return weighted / weight if weight else None


def _page_cache(run: Run, epochs: Sequence[int] | None) -> Metrics:
    share = resident_share(run, [channel[1:] for channel in run.headline_channels("read")], epochs)
    return {} if share is None else {"page_cache.resident_share": share}


def _checkpoints(run: Run) -> Metrics:
    blocked = {span.number: span for span in run.spans("blocked")}
    if not blocked:
        return {}
    found = {
        "checkpoint.count": len(blocked),
        "checkpoint.blocked_time": fmean(span.seconds for span in blocked.values()),
    }
    size = run.plan.metrics["checkpoint.bytes"]
    for index, name in enumerate(tier["name"] for tier in run.facts["tiers"]):
        own: Metrics = {
            "write_bytes": run.total(run.channels("write", place=name)).bytes,
            "read_bytes": sum(run.total(run.channels("read", why, name)).bytes for why in ("drain", "restore")),
        }
        if writes := [span for span in run.spans("drain" if index else "save", name) if span.number in blocked]:
            own["durable_time"] = fmean(span.end - blocked[span.number].start for span in writes)
            own["write_time"] = fmean(span.seconds for span in writes)
        if restores := run.spans("restore", name):
            own["restore_time"] = restores[0].seconds
        own |= {
            f"{verb}_throughput": size / own[f"{verb}_time"] for verb in ("write", "restore") if own.get(f"{verb}_time")
        }
        found |= {f"tier.{name}.{key}": value for key, value in own.items()}
        if index == 0:
            aliases = {"checkpoint.durable_time": "durable_time", "restore.time": "restore_time"}
            found |= {alias: own[key] for alias, key in aliases.items() if key in own}
    if restored := run.total(run.channels("read", "restore")).bytes:
        found["restore.bytes"] = restored
    if (clash := trends.interference(run)) and (total := step_times(run).total):
        found["checkpoint.loader_stall"] = clash.seconds_lost / total
    return found


def _phases(run: Run) -> Metrics:
    names = {span.name for span in run.measurement.spans if span.whole}
    mean = {name: fmean(span.seconds - span.paused for span in run.spans(name)) for name in names}
    found = {f"phase.{name}.time": seconds for name, seconds in mean.items() if not name.startswith(_OWN_PHASES)}
    if "shuffle-read" in mean:
        found |= {"shuffle.write_time": mean["shuffle-write"], "shuffle.read_time": mean["shuffle-read"]}
        found["shuffle.time"] = mean["shuffle-write"] + mean["shuffle-read"]
    if "model-load" in mean:
        found["model_load.time"] = mean["model-load"]
    for phase in FILE_PHASES:
        if seconds := mean.get(f"files-{phase}"):
            channels = [channel for channel in run.measurement.traffic if channel.activity == f"files-{phase}"]
            done = run.total(channel for channel in channels if channel.operation not in ("open", "commit"))
            found |= {f"files.{phase}_time": seconds, f"files.{phase}_rate": done.requests / seconds}
    if "files-read" in mean:
        found["files.load_time"] = mean["files-stat"] + mean["files-read"]
    return found


def _client(run: Run) -> Metrics:
    workers, lag = run.measurement.workers, Histogram()
    for worker in workers:
        lag.merge(worker.loop_lag)
    if not workers:
        return {}
    return {
        "client.cpu_time": sum(worker.cpu_time for worker in workers),
        "client.peak_memory": max(worker.peak_memory for worker in workers),
    } | _percentiles("client.loop_lag", lag, ["p99"])


def _mlperf(run: Run) -> Metrics:
    times = step_times(run)
    if not run.facts.get("mlperf") or not times.compute:
        return {}
    large_enough = run.plan.metrics["dataset.bytes"] >= 5 * run.host_memory and run.facts["steps_per_epoch"] >= 500
    # MLPerf leaves out each epoch's first wait, and saves.
    return {
        "mlperf.au": times.compute / (times.compute + times.waiting - refill_time(run)),
        "mlperf.size_rule_met": int(large_enough),
    }


def _of_epochs(run: Run, epochs: Sequence[int]) -> Metrics:
    times = step_times(run, epochs)
    seconds = times.total + (run.measurement.steps[0].warm_up if 0 in epochs else 0.0)
    found = _transfer("read", run.total(run.headline_channels("read"), epochs), seconds)
    if "read.throughput" in found:
        found["read.throughput_per_gpu"] = found["read.throughput"] / run.gpus
    found |= _shares(times, _sum(run, "data_stall", epochs) / run.gpus)
    return found | _cache(run, epochs) | _page_cache(run, epochs)


def is_cached(run: Run) -> bool:
    target = run.targets.get("target", {})
    return bool(target.get("cache") or target.get("provider_cache"))


def _cold_and_warm(run: Run) -> Metrics:
    if not is_cached(run) or "step_time" not in run.facts:
        return {}
    epochs, target = sorted(run.measurement.steps), run.targets["target"]
    cold = epochs if target.get("bypasses_cache") else [] if target.get("prestaged") else epochs[:1]
    stages = {"cold": cold, "warm": epochs[len(cold) :]}
    return {
        f"{stage}.{name}": value for stage, own in stages.items() if own for name, value in _of_epochs(run, own).items()
    }


def _least_bytes(run: Run, channels: list[Channel]) -> int:
    tallies = run.by_gpu(channels)
    return min(tally.bytes for tally in tallies.values()) if len(tallies) >= run.gpus else 0


def measured_metrics(run: Run) -> Metrics:
    found, times = run.measurement, step_times(run)
    metrics = _shares(times, sum(found.data_stall.values()) / run.gpus)
    for operation in ("read", "write"):
        channels = run.headline_channels(operation)
        seconds = run.active_time(channels)
        metrics |= _transfer(operation, run.total(channels), seconds)
        if f"{operation}.throughput" in metrics:
            metrics[f"{operation}.throughput_per_gpu"] = metrics[f"{operation}.throughput"] / run.gpus
            metrics[f"{operation}.throughput_worst_gpu"] = _least_bytes(run, channels) / seconds
            if len({channel[1:] for channel in channels}) == 1 and (fall := trends.decay(run, channels)):
                metrics[f"{operation}.throughput_decay"] = fall.share
    for operation in METADATA_OPERATIONS:
        if (tally := run.total(run.channels(operation))).requests:
            metrics |= {f"{operation}.requests": tally.requests} | _percentiles(f"{operation}.latency", tally.latency)
    metrics |= {
        "requests.retries": found.retries.total(),
        "requests.throttled": sum(found.retries[status] for status in THROTTLED),
        "requests.errors": found.errors,
        "elapsed": run.active_time(found.traffic) if "tiers" not in run.facts else found.elapsed,
    }
    if "step_time" in run.facts:
        metrics["steps"] = times.steps
    metrics |= {name: value for name, value in run.plan.metrics.items() if name.startswith(_FROM_PLAN)}
    for part in (_checkpoints(run), _phases(run), _cache(run, None), _page_cache(run, None)):
        metrics |= part
    return metrics | _cold_and_warm(run) | _mlperf(run) | _client(run)


def per_gpu(run: Run) -> list[dict[str, Any]]:
    times, rows = step_times(run), []
    transfers = {
        operation: (run.by_gpu(channels), run.active_time(channels))
        for operation in ("read", "write")
        if (channels := run.headline_channels(operation))
    }
    for rank, host in enumerate(run.hosts):
        metrics = _shares(times, run.measurement.data_stall.get(rank, 0.0))
        for operation, (tallies, seconds) in transfers.items():
            metrics |= _transfer(operation, tallies.get(rank, Tally()), seconds)
        if "step_time" in run.facts:
            metrics["steps"] = times.steps
        rows.append({"rank": rank, "host": host, "metrics": metrics})
    return rows


def per_epoch(run: Run) -> list[dict[str, Any]]:
    if "step_time" not in run.facts:
        return []
    return [
        {"epoch": epoch, "start": times.start, "metrics": _of_epochs(run, [epoch]) | {"steps": times.steps}}
        | ({"includes_later_epochs": True} if epoch == LAST_EPOCH else {})
        for epoch, times in sorted(run.measurement.steps.items())
    ]
