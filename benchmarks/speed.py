"""iobench on folders, mostly beside fio, and its steps and memory. Each function yields one round's rows.

Each tool reports its own rate, but a dataset's preparation is watched from outside. A virtual machine's host may cache
the disk, for both tools alike. A mapped read trails fio's `memcpy` because iobench copies from the first byte to the
last: the order of the faults decides what a mount fetches.
"""

import json
import shutil
import subprocess
import sys
import time
from typing import NamedTuple

from benchmarks import outside
from benchmarks.outside import ON_CLIENT_CORE, ON_TWO_CORES
from tests.support.command import PROGRAM

KIB, MIB, GIB = 2**10, 2**20, 2**30
SECONDS = 2
# fio gets aligned buffers on huge pages, as iobench has. With its own it can be several times as slow.
HUGE_PAGES = f"glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold={32 * MIB}:glibc.malloc.top_pad={8 * MIB}"
FIO = ["env", f"GLIBC_TUNABLES={HUGE_PAGES}", "fio", "--output-format=json", "--name=peer", "--iomem_align=2m"]
FIO += ["--thread", "--numjobs=4"]


class Row(NamedTuple):
    work: str
    beside: str
    # The ratio of ours to theirs must be at least this, or with `at_most` no more. None only reports it.
    goal: float | None
    ours: float
    theirs: float
    unit: str = "GB/s"
    at_most: bool = False
    # In place of a goal: the ratio must lie this near to 1.
    within: float | None = None


def fio(operation, *options):
    done = subprocess.run([*ON_CLIENT_CORE, *FIO, "--group_reporting", *options], check=True, capture_output=True)
    return json.loads(done.stdout)["jobs"][0][operation]["bw_bytes"] / 1e9


def file_reads(iobench, folder, size, verify="sampled", **target):
    """Both read the same four files at random, with four threads on one core."""
    pattern = {"pattern": "throughput", "access": "random", "objects": 4, "object_size": "256MiB", "request_size": size}
    pattern |= {"duration": SECONDS, "verify": verify, "target": {"url": str(folder), **target}}
    return iobench.run(pattern, "--keep", launcher=ON_CLIENT_CORE).metrics["read.throughput"] / 1e9


def samples(iobench, ram, disk):
    """`training-read` at its defaults, with no compute to wait for."""
    for size, goal in ((16 * KIB, 0.9), (128 * KIB, 0.85)):
        dataset = {"shards": 16, "samples_per_shard": 64 * MIB // size, "sample_size": size}
        pattern = {"pattern": "training-read", "dataset": dataset, "order": "random-samples", "step_time": 0}
        folder = ram / f"samples-{size}"
        pattern |= {"duration": SECONDS, "target": str(folder), "probes": False}
        ours = iobench.run(pattern, "--keep", launcher=ON_CLIENT_CORE).metrics["read.throughput"] / 1e9
        yield Row(
            f"`training-read` in RAM, random {size // KIB} KiB samples", "fio", goal, ours, fio_reads(folder, size)
        )
        shutil.rmtree(folder)


def fio_reads(folder, size, direct=False, engine="psync"):
    files = ":".join(map(str, folder.glob("iobench-dataset-*/[os]*")))
    options = [f"--filename={files}", "--readonly", "--rw=randread", f"--bs={size}", f"--direct={int(direct)}"]
    return fio("read", *options, "--time_based", f"--runtime={SECONDS}", "--invalidate=0", f"--ioengine={engine}")


def warm_memory():
    """A VM's host may take free pages back. Whoever touches them first then pays, and the next does not."""
    subprocess.run([*ON_CLIENT_CORE, sys.executable, "-c", f"b'x' * {3 * GIB}"], check=True)


def reads(iobench, ram, disk):
    folder = ram / "reads"
    for name, size, goal in (("4 KiB", 4 * KIB, 0.85), ("128 KiB", 128 * KIB, 0.9), ("4 MiB", 4 * MIB, 0.97)):
        ours = file_reads(iobench, folder, size)
        yield Row(f"File reads in RAM, {name}", "fio", goal, ours, fio_reads(folder, size))
        if size == 4 * MIB:
            checked = file_reads(iobench, folder, size, verify="full")
            yield Row(f"`verify: full`, {name} in RAM", "`verify: sampled`", None, checked, ours)
        ours, theirs = file_reads(iobench, folder, size, client="mmap"), fio_reads(folder, size, engine="mmap")
        yield Row(f"`client: mmap` in RAM, {name}", "fio's mmap engine", 0.9, ours, theirs)
    ours = file_reads(iobench, disk / "reads", MIB, direct=True)
    yield Row("O_DIRECT reads on disk, 1 MiB", "fio", 0.95, ours, fio_reads(disk / "reads", MIB, direct=True))


def writes(iobench, ram, disk):
    writing = ["--ioengine=psync", "--rw=write", "--bs=4M", "--refill_buffers", "--end_fsync=1", "--unlink=1"]
    pattern = {"pattern": "throughput", "operation": "write", "object_size": "256MiB", "target": str(disk / "writes")}
    warm_memory()
    ours = iobench.run(pattern, launcher=ON_CLIENT_CORE).metrics["write.throughput"] / 1e9
    warm_memory()
    yield Row(
        "Writes with fsync on disk", "fio", 0.97, ours, fio("write", f"--directory={disk}", "--size=256M", *writing)
    )

    dataset = {"pattern": "training-read", "dataset": {"shards": 32, "samples_per_shard": 64, "sample_size": "1MiB"}}
    commands = (
        [*PROGRAM, "run", iobench.write(dataset), "--target", ram / "fill"],
        [*FIO, "--size=512M", "--fallocate=none", f"--directory={ram}/fill", *writing],
    )
    filled = []
    for command in commands:
        (ram / "fill").mkdir()
        warm_memory()
        filled.append(outside.fill_rate(command, ram, 2 * GIB, cwd=iobench.folder) / 1e9)
        shutil.rmtree(ram / "fill")
        time.sleep(0.5)
    yield Row("Preparing a dataset in RAM", "fio", 0.8, *filled)


def steps(iobench, ram, disk):
    dataset = {"shards": 700, "sample_size": 2_828_486, "sample_size_stdev": 71_311}
    cosmoflow = {"pattern": "training-read", "gpus": 2, "dataset": dataset, "batch_size": 1, "step_time": "3.5ms"}
    metrics = iobench.run(
        cosmoflow | {"target": str(ram / "steps"), "duration": 5, "probes": False}, launcher=ON_TWO_CORES
    ).metrics
    yield Row(
        "Two CosmoFlow H100 GPUs from RAM, two cores", "100% utilization", 0.95, metrics["gpu.utilization"], 1, ""
    )

    dataset = {"shards": 8192, "samples_per_shard": 1000, "sample_size": "128KiB"}
    many = {
        "pattern": "training-read",
        "gpus": 1024,
        "target": "null://",
        "dataset": dataset,
        "step_time": 0.5,
        "steps": 12,
    }
    metrics, *peaks = outside.run_watched(iobench, many, ON_TWO_CORES)
    yield Row("1,024 GPUs on `null://`, two cores", "100% utilization", 0.99, metrics["gpu.utilization"], 1, "")
    yield Row("The same, largest process", "1 GiB", 1, max(peaks) / GIB, 1, "GiB", at_most=True)

    dataset = {"shards": 16, "samples_per_shard": 4096, "sample_size": "4KiB"}
    hungry = {
        "pattern": "training-read",
        "dataset": dataset,
        "order": "random-samples",
        "batch_size": 1024,
        "step_time": 0,
    }
    hungry |= {"target": str(ram / "steps"), "duration": SECONDS}
    two, one = (
        iobench.run(hungry | {"processes": n}, launcher=ON_TWO_CORES).metrics["read.throughput"] / 1e9 for n in (2, 1)
    )
    yield Row("One GPU over two workers, CPU-bound", "one worker", 1.7, two, one)


def memory(iobench, ram, disk):
    def peaks(shards, duration):
        dataset = {"shards": shards, "sample_size": "4KiB"}
        pattern = {"pattern": "training-read", "dataset": dataset, "step_time": "5ms", "duration": duration}
        return outside.run_watched(iobench, pattern | {"target": str(ram / "memory"), "probes": False})[1:]

    usual = peaks(3000, 2)
    for work, found in (("Ten times the duration", peaks(3000, 20)), ("Ten times the objects", peaks(30_000, 2))):
        larger, before = max(zip(found, usual, strict=True), key=lambda pair: pair[0] / pair[1])
        yield Row(f"{work}, memory", "the usual run", 1.2, larger / MIB, before / MIB, "MiB", at_most=True)

    tiers = [
        {"name": "ram", "target": str(ram / "tier"), "survives_node_loss": False},
        {"name": "disk", "target": str(disk / "tier")},
    ]
    large = {"pattern": "checkpoint", "size_per_gpu": "4GiB", "count": 1, "interval": 0, "tiers": tiers, "processes": 1}
    worker = outside.run_watched(iobench, large)[2]
    yield Row("4 GiB saved, drained and restored, one worker", "512 MiB", 1, worker / MIB, 512, "MiB", at_most=True)


GROUPS = {"samples": samples, "reads": reads, "writes": writes, "steps": steps, "memory": memory}
