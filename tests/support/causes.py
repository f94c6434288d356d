"""Plants the cause of each finding behind the proxy. `strength` runs from 0, mild, to 1, severe."""

import time
from dataclasses import dataclass
from pathlib import Path

from tests.support.proxy import Fault, every
from tests.support.workloads import paced

DEMAND = 8e6


@dataclass
class Bench:
    bucket: object
    proxy: object
    folder: Path
    strength: float

    def between(self, mild, severe):
        return mild + self.strength * (severe - mild)

    def target(self, **settings):
        return self.bucket.target(self.proxy.url, **settings)

    def reading(self, **keys):
        return paced(self.target(), **keys)


def reads(request):
    return request.is_data and request.method == "GET"


def healthy(bench):
    bench.proxy.down.rate = DEMAND * bench.between(4, 1.5)
    bench.proxy.delay = bench.between(0, 0.02)
    return bench.reading()


def healthy_with_saves(bench):
    saves = {"size_per_gpu": "1MB", "every": 40, "mode": "async"}
    return healthy(bench) | {"checkpoint": saves}


def healthy_folder(bench):
    return paced(str(bench.folder / "data"), gpus=round(bench.between(1, 4)))


def bandwidth_limit(bench):
    bench.proxy.down.rate = DEMAND * bench.between(0.8, 0.4)
    return bench.reading()


def latency_bound(bench):
    bench.proxy.rule = lambda request: Fault(delay=bench.between(0.13, 0.25)) if reads(request) else None
    return bench.reading()


def tail_latency(bench):
    bench.proxy.rule = every(45, Fault(delay=bench.between(0.5, 1.2)))
    return bench.reading()


def throttling(bench):
    bench.proxy.rule = every(2, Fault(status=503, code="SlowDown"))
    return paced(bench.target(retries=20), step_time=bench.between(0.03, 0.015), request_size=200_000, steps=60)


def straggler(bench):
    def rule(request):
        # In sequential order, the last of four GPUs has shards 12 to 15.
        slow = reads(request) and int(request.path[-13:-4]) >= 12
        return Fault(delay=bench.between(0.13, 0.25)) if slow else None

    bench.proxy.rule = rule
    return bench.reading(gpus=4, order="sequential")


def metadata_bound(bench):
    bench.proxy.rule = lambda request: Fault(delay=bench.between(0.02, 0.06)) if request.method == "HEAD" else None
    return {"pattern": "small-files", "target": bench.target(), "files": 60, "missing_share": 0.4}


def throughput_decay(bench):
    first_read = []

    def rule(request):
        if reads(request):
            first_read.append(first_read[0] if first_read else time.monotonic())
            bench.proxy.down.rate = DEMAND * bench.between(0.65, 0.35) if time.monotonic() - first_read[0] > 2 else None

    bench.proxy.rule = rule
    return bench.reading()


def checkpoint_stall(bench):
    bench.proxy.up.rate = bench.between(20e6, 5e6)
    return {"pattern": "checkpoint", "target": bench.target(), "gpus": 2, "size_per_gpu": "3MB", "interval": 0.5}


def drain_backlog(bench):
    return checkpoint_stall(bench) | {"mode": "async", "interval": 0.1, "count": 4}


def checkpoint_interference(bench):
    bench.proxy.up = bench.proxy.down
    bench.proxy.rule = lambda request: setattr(bench.proxy.down, "rate", 1.3 * DEMAND) if reads(request) else None
    saves = {"size_per_gpu": round(bench.between(4e6, 7e6)), "every": 45, "mode": "async", "restore": False}
    return paced(bench.target(), steps=120, checkpoint=saves) | {"target": bench.target(part_size="5MiB")}


def cache_thrash(bench):
    bench.proxy.down.rate = DEMAND * 0.6
    cache = {
        "directory": str(bench.folder / "cache"),
        "capacity": round(bench.between(3e6, 1e6)),
        "block_size": 200_000,
    }
    return paced(bench.target(cache=cache), steps=24, epochs=3)


def client_bound(bench):
    dataset = {"shards": 100, "samples_per_shard": 10_000, "sample_size": 1000}
    keys = {"order": "random-samples", "batch_size": round(bench.between(5000, 20_000)), "step_time": "2ms"}
    return {"pattern": "training-read", "target": "null://", "dataset": dataset, "processes": 1, "steps": 20} | keys


def page_cache(bench):
    return healthy_folder(bench) | {"page_cache": "keep"}


def too_short(bench):
    return bench.reading(steps=4) | {"steps": round(bench.between(4, 2))}


CAUSES = {
    cause.__name__.replace("_", "-"): cause
    for cause in (
        bandwidth_limit,
        latency_bound,
        tail_latency,
        throttling,
        straggler,
        metadata_bound,
        throughput_decay,
        checkpoint_stall,
        drain_backlog,
        checkpoint_interference,
        cache_thrash,
        client_bound,
        page_cache,
        too_short,
    )
}
HEALTHY = {cause.__name__: cause for cause in (healthy, healthy_with_saves, healthy_folder)}
