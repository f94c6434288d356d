"""`plan.memory` beside the real peak, for the shipped patterns, on a folder and on MinIO.

Three plans are high on purpose. `kv-cache` allows for all readers and writers at once, `limits` on S3 for whole
buffers, and `weight-sync` for a host that has only trainers.
"""

import shutil
import subprocess
import time

from benchmarks import outside
from tests.support import servers
from tests.support.command import PROGRAM

MIB = 2**20
FEW_SHARDS = {"dataset.shards": 64, "duration": 8}
# Each is made shorter, in ways that leave its requests and its readers as they are.
SHORTER = {
    "checkpoint-burst": {"count": 1, "size_per_gpu": "512MiB", "interval": 1},
    "checkpoint-design": {"interval": 1},
    "checkpoint-tiers": {},
    "consistency": {},
    "cosmoflow-h100": {"dataset.shards": 1000, "epochs": 2},
    "hf-datasets": FEW_SHARDS,
    "import-torch": {},
    "kv-cache": {},
    "limits": {},
    "litdata": {"dataset.shards": 256},
    "llama3-8b": {"scale": 0.04, "count": 1},
    "megatron-tokens": {"dataset.samples_per_shard": 8192, "steps": 5},
    "model-load": {"scale": 0.05},
    "mosaic-streaming": {"dataset.shards": 128},
    "quickstart": {},
    "resnet50-h100": {"dataset.shards": 8, "epochs": 1},
    "retinanet-b200": {"dataset.shards": 2400, "epochs": 1},
    "s3torchconnector": {"dataset.shards": 10000},
    "shared-storage": {"alone": "false"},
    "shuffle": {},
    "throughput-read": {"duration": 5},
    "throughput-write": {"duration": 5},
    "unet3d-h100": {"dataset.shards": 28, "epochs": 2},
    "webdataset": FEW_SHARDS,
    "webdataset-http": FEW_SHARDS,
    "webdataset-s3fs": FEW_SHARDS,
    "weight-sync": {"scale": 0.05, "interval": "1s"},
}
ONLY_ON_S3 = ("s3torchconnector", "webdataset-s3fs")


def peak_of(command, folder):
    """The most that a command and its workers had resident together, sampled from outside."""
    peak = 0
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, sum(outside.memory_of(member, "VmRSS") for member in outside.family(process.pid)))
            time.sleep(0.05)
    # 1 is a missed clause.
    if process.returncode not in (0, 1):
        raise RuntimeError(f"{command} ended with {process.returncode}")
    return peak


def compare(iobench, name, target, settings):
    """Without probes: whether they run depends on the storage, and they have a limit of their own."""
    settings = settings | {"probes": "false"}
    arguments = [
        name,
        "--target",
        str(iobench.write(target)),
        *(f"--set={key}={value}" for key, value in settings.items()),
    ]
    planned = iobench("plan", *arguments, "--json").metrics["plan.memory"]
    return planned, peak_of([*PROGRAM, "run", *arguments], iobench.folder)


def print_table(iobench, disk):
    print("\n| Pattern | Folder: planned, MiB | Peak | Ratio | S3: planned, MiB | Peak | Ratio |")
    print("|---|---|---|---|---|---|---|")
    for name, settings in SHORTER.items():
        cells = ["", "", ""]
        if name not in ONLY_ON_S3:
            cells = _cells(*compare(iobench, name, {"url": str(disk / "folder")}, settings))
        with servers.start_minio(disk / "minio") as server:
            cells += _cells(*compare(iobench, name, server.new_bucket().target(), settings))
        shutil.rmtree(disk / "minio")
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


def _cells(planned, peak):
    return [f"{planned / MIB:.0f}", f"{peak / MIB:.0f}", f"{planned / peak:.2f}"]
