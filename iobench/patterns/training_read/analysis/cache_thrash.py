"""`cache-thrash`: a node-local cache that does not help."""

import math

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import Finding
from iobench.base.units import format_size
from iobench.results.parts import SettingChange

# A warm cache that holds the dataset serves all of it, but for blocks at the edge of its capacity.
_GOOD_HIT_RATIO = 0.9
# Shards differ in size, and each ends in a block of its own.
_SPARE = 1.25


def _large_enough(case: Case, block_size: int) -> SettingChange | None:
    """On one host, only the first epoch then waits. On several, each meets new shards in every epoch."""
    run, times, loader = case.run, case.times, case.run.workload.loader
    if not (loader and case.starved and run.main_target) or len(set(run.hosts)) > 1:
        return None
    shards = case.metrics["dataset.bytes"] / loader.shard_bytes
    capacity = math.ceil(_SPARE * shards * math.ceil(loader.shard_bytes / block_size)) * block_size
    waiting = 0.0 if run.main_target.prestaged else run.step_times([0]).waiting
    utilization = times.compute / (times.compute + waiting + times.saving)
    return SettingChange(set={"target.cache.capacity": capacity}, utilization=utilization, measured=False)


def cache_thrash(case: Case) -> Finding | None:
    target, loader = case.run.main_target, case.run.workload.loader
    hit_ratio = case.metrics.get("warm.cache.hit_ratio")
    if not (target and target.cache and loader) or hit_ratio is None or hit_ratio >= _GOOD_HIT_RATIO:
        return None
    cache, size = target.cache, case.metrics["dataset.bytes"]
    evidence = (
        f"Once warm, it served {hit_ratio:.0%} of the bytes, and "
        f"{case.run.shown('warm.cache.origin_bytes')} came from behind it."
    )
    change = None
    if loader.shard_bytes < cache.min_object_size:
        evidence += f" Objects of {format_size(loader.shard_bytes)} bypass it."
        remedy = (
            "Lower `target.cache.min_object_size`, or pack samples into shards of "
            f"{format_size(cache.min_object_size)} or more."
        )
    elif size > cache.capacity:
        evidence += f" It holds {format_size(cache.capacity)} of a {format_size(size)} dataset."
        remedy = (
            f"Raise `target.cache.capacity` above {format_size(size)}: an LRU cache gains little from holding a part "
            "of each epoch."
        )
        change = _large_enough(case, cache.block_size)
        if change:
            remedy += " The figure for that assumes that a warm cache keeps the GPUs fed."
    elif len(set(case.run.hosts)) > 1 and not cache.prestage:
        remedy = (
            "Each host gets other shards each epoch: set `target.cache.prestage: true`, or keep each host on its own "
            "shards."
        )
    else:
        return None
    lost = case.waiting if case.pace else 0.0
    return Finding("cache-thrash", "The cache does not hold the working set", evidence, remedy, lost, change=change)
