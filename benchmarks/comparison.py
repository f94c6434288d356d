"""Runs each workload twice on one link and once on a narrower one, and prints what `compare` says of each pair."""

import random
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import click

import iobench
from tests.support import servers
from tests.support.command import PROGRAM_WITHOUT_HTML, Command
from tests.support.proxy import Proxy

# How long the bytes of a run take on the whole link.
SECONDS = 4
REQUEST_SIZES = [16 * 1024, 64 * 1024, 256 * 1024, 1024 * 1024]
TOLERANCE = 0.1
# In a shorter run, the batches fetched before the first step make up for much of a narrower link.
FEWEST_STEPS = 48


def reads_one_at_a_time(size, total):
    return {"pattern": "throughput", "objects": total // size, "object_size": size, "concurrency": 1}


def writes(size, total):
    keys = {"operation": "write", "objects": total // size, "object_size": size, "concurrency": 2}
    return {"pattern": "throughput"} | keys


def loader(size, total):
    """It needs nearly the whole link."""
    step_bytes = 2 * max(size, 256 * 1024)
    steps = max(FEWEST_STEPS, total // step_bytes // 4 * 4)
    batch = max(1, 256 * 1024 // size)
    dataset = {"shards": 8, "samples_per_shard": steps * batch // 4, "sample_size": size}
    step_time = 1.03 * SECONDS * step_bytes / total
    keys = {"dataset": dataset, "request_size": size, "batch_size": batch, "step_time": step_time}
    return {"pattern": "training-read", "gpus": 2, "readers": 2, "prefetch": 1, "probes": False} | keys


def model_load(size, total):
    return {"pattern": "model-load", "size": total, "request_size": size}


def saves(size, total):
    keys = {"size_per_gpu": total // 3, "count": 3, "interval": 0.1, "restore": False, "probes": False}
    return {"pattern": "checkpoint"} | keys


def try_case(server, case):
    workload, size, rate, loss = case
    with Proxy(server.url) as proxy, tempfile.TemporaryDirectory() as folder:
        command = Command(folder)
        command.program = PROGRAM_WITHOUT_HTML
        pattern = {"gpus": 1} | workload(size, round(SECONDS * rate))
        pattern["target"] = server.new_bucket().target(proxy.url)
        for name, share in (("old", 1), ("same", 1), ("narrower", 1 - loss)):
            # What is only prepared goes up at full speed.
            (proxy.up if workload in (writes, saves) else proxy.down).rate = share * rate
            command.run(pattern, "--out", name)
        same, narrower = (
            iobench.compare(f"{folder}/old", f"{folder}/{new}", TOLERANCE) for new in ("same", "narrower")
        )
    said = [
        "cannot tell" if one["verdict"] != "regression" and one["undecided"] else one["verdict"]
        for one in (same, narrower)
    ]
    request = "" if workload is saves else f"{size // 1024} KiB"
    name = workload.__name__.replace("_", " ")
    print(f"| {name} | {request} | {rate / 1e6:.1f} MB/s | {said[0]} | {loss:.0%} | {said[1]} |", flush=True)
    return said


@click.command()
@click.option("--seed", default=1, show_default=True)
@click.option("--at-once", default=1, show_default=True, help="Runs at the same time. They add to each other's noise.")
def main(seed, at_once):
    servers.isolate_environment()
    draw = random.Random(seed)
    cases = [
        # Small requests get a link that they can fill one at a time.
        (workload, size, draw.uniform(4e6, 8e6) * min(1, size / 32e3), draw.choice([0.25, 0.25, 0.35, 0.5, 0.72]))
        for workload in (reads_one_at_a_time, writes, loader, model_load, saves)
        for size in REQUEST_SIZES
    ]
    print("| Workload | Request | Link | Unchanged | Loss | With the loss |\n|---|---|---|---|---|---|")
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as ram,
        servers.start_minio(ram) as server,
        ThreadPoolExecutor(at_once) as pool,
    ):
        unchanged, narrower = zip(*pool.map(partial(try_case, server), cases), strict=True)
    print(f"\nCaught {narrower.count('regression')} of {len(cases)} losses.")
    print(f"Raised {unchanged.count('regression')} alarms in {len(cases)} unchanged pairs.")


main()
