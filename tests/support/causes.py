"""Plants the cause of each finding behind the proxy, sized to a loader. `strength` runs from 0, mild, to 1, severe."""

import random
import time
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.planted import Job
from tests.support.proxy import Fault
from tests.support.workloads import paced


@dataclass
class Bench:
    bucket: object
    proxy: object
    folder: Path
    strength: float
    job: Job = field(default_factory=lambda: Job(steps=80))
    draw: random.Random = field(default_factory=lambda: random.Random(0))
    # Which of iobench's processes to stop in mid-run, and for how many seconds.
    pause: tuple[str, float] | None = None
    first_read: float | None = None

    def __post_init__(self):
        self._rules = []
        self.proxy.rule = self._fault_of

    def between(self, mild, severe):
        return mild + self.strength * (severe - mild)

    def target(self, **settings):
        return self.bucket.target(self.proxy.url, **settings)

    def reading(self, **keys):
        return self.job.pattern(**{"target": self.target()} | keys)

    def on_reads(self, rule):
        """`rule(request, seconds since the first read)` gives a delay, a Fault or None. Delays add up."""
        self._rules.append(rule)

    def _fault_of(self, request):
        if not (request.is_data and request.method == "GET"):
            return None
        self.first_read = self.first_read or time.monotonic()
        found = [rule(request, time.monotonic() - self.first_read) for rule in self._rules]
        fault = next((one for one in found if isinstance(one, Fault)), Fault())
        fault.delay += sum(one for one in found if isinstance(one, float))
        return fault


def _shard(request):
    """Its number in the run's own dataset, or None for a probe's object."""
    name = request.path.rpartition("/")[2]
    return int(name[6:15]) if name.startswith("shard-") else None


def healthy(bench):
    bench.proxy.down.rate = bench.job.demand * bench.between(4, 1.5)
    bench.proxy.delay = bench.job.allowed * bench.between(0, 0.2)
    return bench.reading()


def healthy_with_saves(bench):
    saves = {"size_per_gpu": "1MB", "every": 40, "mode": "async"}
    return healthy(bench) | {"checkpoint": saves}


def healthy_folder(bench):
    return bench.reading(target=str(bench.folder / "data"))


def narrow_link(bench):
    bench.proxy.down.rate = bench.job.demand * bench.between(0.8, 0.4)
    return bench.reading()


def slow_back_end(bench):
    """The server answers from its cache at once, and gets any other bytes over a narrow link."""
    seen, free = set(), 0.0

    def rule(request, now):
        nonlocal free
        span = request.headers.get("range", f"bytes=0-{bench.job.size - 1}")
        if (request.path, span) in seen:
            return None
        seen.add((request.path, span))
        first, last = map(int, span.removeprefix("bytes=").split("-"))
        free = max(free, now) + (last + 1 - first) / (bench.job.demand * bench.between(0.75, 0.4))
        return free - now

    bench.on_reads(rule)
    return bench.reading()


def request_cap(bench):
    bench.proxy.requests.rate = bench.job.request_rate * bench.between(0.75, 0.4)
    return bench.reading()


def slow_requests(bench):
    bench.on_reads(lambda request, now: bench.job.allowed * bench.between(1.3, 2.5))
    return bench.reading()


def long_tail(bench):
    job = bench.job
    nth, delay = round(22.5 * job.gpus * job.batch_size), job.queue + job.step_time * bench.between(8, 20)
    bench.on_reads(lambda request, now: delay * (request.number % nth == 0))
    return bench.reading()


def slow_object(bench):
    shard = bench.draw.randrange(8 * bench.job.gpus)
    bench.on_reads(lambda request, now: bench.job.allowed * bench.between(6, 10) * (_shard(request) == shard))
    return bench.reading()


def outage(bench):
    start = bench.job.seconds * bench.draw.uniform(0.3, 0.6)
    end, kind = start + bench.between(3, 8), bench.draw.choice(["silent", "resets", "errors"])

    def rule(request, now):
        if start <= now < end:
            return {"silent": end - now, "resets": Fault(reset=True), "errors": Fault(status=503)}[kind]
        return None

    bench.on_reads(rule)
    return bench.reading()


def neighbour_for_a_while(bench):
    job = bench.job
    start = job.seconds * bench.draw.uniform(0.1, 0.3)
    end = start + max(3.0, 0.7 * job.seconds)

    def rule(request, now):
        bench.proxy.down.rate = job.demand * (bench.between(0.5, 0.3) if start <= now < end else 4)

    bench.on_reads(rule)
    return bench.reading()


def neighbour_who_leaves(bench):
    """It is there for the whole run, and gone once the probes begin."""
    bench.on_reads(lambda request, now: bench.job.allowed * bench.between(1.5, 3) * (_shard(request) is not None))
    return bench.reading()


def throttling(bench):
    bench.on_reads(lambda request, now: Fault(status=503, code="SlowDown") if request.number % 2 == 0 else None)
    return paced(bench.target(retries=20), step_time=bench.between(0.03, 0.015), request_size=200_000, steps=60)


def straggler(bench):
    # In sequential order, the last of four GPUs has shards 12 to 15.
    bench.on_reads(lambda request, now: bench.between(0.13, 0.25) * ((_shard(request) or 0) >= 12))
    return paced(bench.target(), gpus=4, order="sequential")


def slow_look_ups(bench):
    bench.proxy.rule = lambda request: Fault(delay=bench.between(0.02, 0.06)) if request.method == "HEAD" else None
    return {"pattern": "small-files", "target": bench.target(), "files": 60, "missing_share": 0.4}


def credit_runs_out(bench):
    def rule(request, now):
        is_spent = now > bench.job.seconds / 2
        bench.proxy.down.rate = bench.job.demand * bench.between(0.65, 0.35) if is_spent else None

    bench.on_reads(rule)
    return bench.reading()


def slow_saves(bench):
    bench.proxy.up.rate = bench.between(20e6, 5e6)
    return {"pattern": "checkpoint", "target": bench.target(), "gpus": 2, "size_per_gpu": "3MB", "interval": 0.5}


def saves_too_often(bench):
    return slow_saves(bench) | {"mode": "async", "interval": 0.1, "count": 4}


def saves_on_the_same_link(bench):
    bench.proxy.up = bench.proxy.down
    bench.on_reads(lambda request, now: setattr(bench.proxy.down, "rate", 1.3 * 8e6))
    saves = {"size_per_gpu": round(bench.between(4e6, 7e6)), "every": 45, "mode": "async", "restore": False}
    return paced(bench.target(part_size="5MiB"), steps=120, checkpoint=saves)


def small_cache(bench):
    bench.proxy.down.rate = 4.8e6
    cache = {
        "directory": str(bench.folder / "cache"),
        "capacity": round(bench.between(3e6, 1e6)),
        "block_size": 200_000,
    }
    return paced(bench.target(cache=cache), steps=24, epochs=3)


def too_many_samples(bench):
    dataset = {"shards": 100, "samples_per_shard": 10_000, "sample_size": 1000}
    keys = {"order": "random-samples", "batch_size": round(bench.between(5000, 20_000)), "step_time": "2ms"}
    return {"pattern": "training-read", "target": "null://", "dataset": dataset, "processes": 1, "steps": 20} | keys


def tiny_steps(bench):
    return paced("null://", gpus=bench.job.gpus, steps=round(bench.between(4000, 12_000)), step_time="0.1ms")


def worker_stopped(bench):
    bench.pause = ("worker", bench.between(1.5, 4))
    return healthy(bench)


def coordinator_stopped(bench):
    bench.pause = ("coordinator", bench.between(1.5, 4))
    return healthy(bench) | {"processes": 2}


def all_stopped(bench):
    bench.pause = ("all", bench.between(1.5, 4))
    return healthy(bench)


def data_in_ram(bench):
    return healthy_folder(bench) | {"page_cache": "keep"}


def few_steps(bench):
    return paced(bench.target(), steps=4) | {"steps": round(bench.between(4, 2))}


# Each cause, and the finding that names it.
SINGLE = {
    narrow_link: "bandwidth-limit",
    slow_back_end: "bandwidth-limit",
    request_cap: "request-rate-limit",
    slow_requests: "latency-bound",
    long_tail: "tail-latency",
    slow_object: "hot-object",
    outage: "outage",
    neighbour_for_a_while: "passing-slowdown",
    neighbour_who_leaves: "passing-slowdown",
    throttling: "throttling",
    straggler: "straggler",
    slow_look_ups: "metadata-bound",
    credit_runs_out: "throughput-decay",
    slow_saves: "checkpoint-stall",
    saves_too_often: "drain-backlog",
    saves_on_the_same_link: "checkpoint-interference",
    small_cache: "cache-thrash",
}
PAIRS = [
    (narrow_link, slow_requests),
    (narrow_link, long_tail),
    (narrow_link, outage),
    (narrow_link, slow_object),
    (request_cap, slow_requests),
    (request_cap, long_tail),
    (slow_requests, long_tail),
    (slow_requests, outage),
    (long_tail, outage),
]
HEALTHY = [healthy, healthy_with_saves, healthy_folder]
# In these, the storage is sound, and the measurement is not.
CLIENT_SIDE = {
    too_many_samples: "client-bound",
    tiny_steps: "client-bound",
    worker_stopped: "client-bound",
    coordinator_stopped: "client-bound",
    all_stopped: "client-bound",
    data_in_ram: "page-cache",
    few_steps: "too-short",
}
NOT_OF_THE_STORAGE = {"client-bound", "page-cache", "too-short", "unexplained-stall"}
