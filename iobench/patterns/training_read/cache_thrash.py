"""`cache-thrash`: a node-local cache that does not help."""

from iobench.analysis.case import Case, Finding
from iobench.base.units import format_size

# A warm cache that holds the dataset serves all of it, but for blocks at the edge of its capacity.
_GOOD_HIT_RATIO = 0.9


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
    if loader.shard_bytes < cache.min_object_size:
        evidence += f" Objects of {format_size(loader.shard_bytes)} bypass it."
        remedy = (
            f"Lower `min_object_size`, or pack samples into shards of {format_size(cache.min_object_size)} or more."
        )
    elif size > cache.capacity:
        evidence += f" It holds {format_size(cache.capacity)} of a {format_size(size)} dataset."
        remedy = (
            f"Raise `capacity` to {format_size(size)}: an LRU cache gains little from holding a part of each epoch."
        )
    elif len(set(case.run.hosts)) > 1:
        remedy = (
            "Each host gets other shards each epoch: set `cache.prestage: true`, or keep each host on its own shards."
        )
    else:
        return None
    lost = case.waiting if case.pace else 0.0
    return Finding("cache-thrash", "The cache does not hold the working set", evidence, remedy, lost)
