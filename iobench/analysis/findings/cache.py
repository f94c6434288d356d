"""A cache that does not help."""

from iobench.analysis.findings.case import Case, Finding
from iobench.core.units import format_size

_GOOD_HIT_RATIO = 0.9


def thrash(case: Case) -> Finding | None:
    cache = case.run.targets.get("target", {}).get("cache")
    hit_ratio = case.metrics.get("warm.cache.hit_ratio")
    if not cache or hit_ratio is None or hit_ratio >= _GOOD_HIT_RATIO:
        return None
    size = case.metrics["dataset.bytes"]
    evidence = (
        f"Once warm, it served {hit_ratio:.0%} of the bytes, and "
        f"{format_size(case.metrics['warm.cache.origin_bytes'])} came from behind it."
    )
    if case.facts["shard_bytes"] < cache["min_object_size"]:
        evidence += f" Objects of {format_size(case.facts['shard_bytes'])} bypass it."
        remedy = (
            f"Lower `min_object_size`, or pack samples into shards of {format_size(cache['min_object_size'])} or more."
        )
    elif size > cache["capacity"]:
        evidence += f" It holds {format_size(cache['capacity'])} of a {format_size(size)} dataset."
        remedy = (
            f"Raise `capacity` to {format_size(size)}: an LRU cache gains little from holding a part of each epoch."
        )
    elif len(set(case.run.hosts)) > 1:
        remedy = (
            "Each host gets other shards each epoch: set `cache.prestage: true`, or keep each host on its own shards."
        )
    else:
        return None
    return Finding("cache-thrash", "The cache does not hold the working set", evidence, remedy, case.waiting)
