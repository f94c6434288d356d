"""Each real loader library beside its imitation, on the same dataset and behind the same proxy."""

import shutil
from itertools import product
from typing import NamedTuple

from tests.support import servers
from tests.support.formats import Shape, upload, written
from tests.support.libraries import WRITERS, run_real
from tests.support.proxy import Proxy


class Link(NamedTuple):
    # In bytes a second: for all connections together, and for each.
    total: float | None
    each: float | None
    delay: float


# The imitations were not tuned on link C, nor on any shape but Large.
LINKS = {"A": Link(40e6, None, 0.002), "B": Link(None, 10e6, 0.030), "C": Link(26e6, 16e6, 0.012)}
# A dataset, and the loader that reads it for one epoch.
SHAPES = {
    "Large": (Shape(shards=6, per_shard=240, sample_size=250_000), {"batch_size": 8, "step_time": 0.06, "readers": 2}),
    "Small": (Shape(shards=21, per_shard=128, sample_size=110_000), {"batch_size": 32, "step_time": 0.1, "readers": 3}),
    "Many": (Shape(shards=192, per_shard=16, sample_size=120_000), {"batch_size": 16, "step_time": 0.05, "readers": 2}),
}
# A library, and more keys for its dataset.
JOBS = {name: (name, {}) for name in WRITERS} | {"hf-datasets, one column": ("hf-datasets", {"columns": ["text"]})}
# litdata downloads the first two shapes whole before its first step, so only the third can starve it.
CASES = [*product(("Large", "Small"), JOBS), ("Many", "litdata")]
# In points of utilization: the goal for nine cases in ten, and for all.
CLOSE, FARTHEST = 3, 6


def compared(iobench, server, bucket, keys, link):
    """The utilization of the real job and of iobench."""
    with Proxy(server.url) as proxy:
        proxy.down.rate, proxy.stream_rate, proxy.delay = link
        real = run_real(keys, proxy.url)["utilization"]
        pattern = keys | {"pattern": "training-read", "target": bucket.target(proxy.url), "probes": False}
        return real, iobench.run(pattern).metrics["gpu.utilization"]


def rows(iobench, ram):
    for shape_name, job in CASES:
        (shape, loader), (library, dataset) = SHAPES[shape_name], JOBS[job]
        folder = ram / "libraries"
        with servers.start_minio(folder / "store") as server:
            bucket = server.new_bucket()
            url = upload(bucket, written(WRITERS[library], folder / "data", shape), "data")
            keys = loader | {"library": library, "dataset": {"url": url, **dataset}}
            yield shape_name, job, [compared(iobench, server, bucket, keys, link) for link in LINKS.values()]
        shutil.rmtree(folder)


def print_table(iobench, ram):
    print(f"\n| Dataset | Library | {' | '.join(f'Link {name}' for name in LINKS)} |\n|---|---|{'---|' * len(LINKS)}")
    errors = []
    for shape, job, pairs in rows(iobench, ram):
        errors += [100 * abs(ours - real) for real, ours in pairs]
        cells = (f"{real:.1%}, {100 * (ours - real):+.1f}" for real, ours in pairs)
        print(f"| {shape} | {job} | {' | '.join(cells)} |", flush=True)
    close, near = (sum(error <= limit for error in errors) for limit in (CLOSE, FARTHEST))
    print(f"\nOf {len(errors)} cases, {close} are within {CLOSE} points and {near} within {FARTHEST}.")
