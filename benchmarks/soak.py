"""A long run on MinIO with random faults. Exits 1 unless memory is flat, counts agree and the bucket is as it was."""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time

import click

from benchmarks import outside
from tests.support import servers
from tests.support.command import PROGRAM, Command
from tests.support.proxy import Fault, Proxy

ANY_REQUEST = [
    Fault(reset=True),
    Fault(status=503, code="SlowDown"),
    Fault(status=429),
    Fault(status=500),
    Fault(delay=0.5),
]
READS_ONLY = [Fault(truncate=0.4), Fault(stall=0.6)]
FAULT_SHARE = 0.01
DATASET = {"shards": 40, "samples_per_shard": 100, "sample_size": 50_000}


@click.command()
@click.option("--minutes", default=20.0, show_default=True)
def main(minutes):
    servers.isolate_environment()
    draw, memory = random.Random(1), []

    def rule(request):
        # Retries while the dataset is written are no part of the measurement, so none are caused then.
        measured = request.is_data and (request.method == "GET" or "checkpoint" in request.path)
        faults = ANY_REQUEST + READS_ONLY * (request.method == "GET")
        return draw.choice(faults) if measured and draw.random() < FAULT_SHARE else None

    with (
        tempfile.TemporaryDirectory() as folder,
        servers.start_minio(f"{folder}/minio") as server,
        Proxy(server.url) as proxy,
    ):
        bucket = server.new_bucket()
        bucket.put("trial/precious", b"keep me")
        before, proxy.rule = bucket.objects(), rule
        pattern = {"pattern": "training-read", "gpus": 2, "dataset": DATASET, "request_size": "256KiB", "batch_size": 8}
        pattern |= {"duration": f"{minutes}min", "verify": "full", "probes": False}
        pattern |= {"checkpoint": {"size_per_gpu": "12MiB", "every": 200, "mode": "async"}}
        pattern["target"] = bucket.target(proxy.url, part_size="5MiB", timeout=5)
        command = [*PROGRAM, "run", Command(folder).write(pattern), "--out", f"{folder}/result"]
        with subprocess.Popen(command, stdout=sys.stderr) as process:
            while process.poll() is None:
                memory.append(sum(outside.memory_of(member, "VmRSS") for member in outside.family(process.pid)) / 2**20)
                time.sleep(1)
        with open(f"{folder}/result/summary.json") as file:
            metrics = json.load(file)["metrics"]
        tenth = len(memory) // 10
        early, late = statistics.median(memory[tenth : 2 * tenth]), statistics.median(memory[-2 * tenth : -tenth])
        pairs = {
            "Bytes read": (metrics["read.bytes"] + metrics["restore.bytes"], proxy.bytes_down),
            "Bytes written": (metrics["write.bytes"] + metrics["dataset.bytes"], proxy.bytes_up),
            "Retries": (metrics["requests.retries"], proxy.faults),
        }
        untouched = (bucket.objects(), bucket.uploads()) == (before, [])
    for name, (ours, theirs) in pairs.items():
        print(f"{name}: {ours:,} by iobench, {theirs:,} by the proxy")
    print(f"Memory of all processes: {early:.0f} MiB in the second tenth, {late:.0f} MiB in the ninth")
    print(f"The bucket is {'as it was' if untouched else 'CHANGED'}")
    sys.exit(
        not (process.returncode == 0 and untouched and late < 1.1 * early and all(a == b for a, b in pairs.values()))
    )


main()
