"""iobench beside fio, s3fs, s5cmd, obstore and a bare socket loop. Each function yields one round's rows."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
from typing import NamedTuple

import trustme

from benchmarks import outside
from benchmarks.outside import ON_CLIENT_CORE, ON_SERVER_CORE, ON_TWO_CORES
from tests.support import servers
from tests.support.command import PROGRAM

KIB, MIB, GIB = 2**10, 2**20, 2**30
SECONDS = 2
# fio gets aligned buffers on huge pages, as iobench has. With its own it can be several times as slow.
HUGE_PAGES = f"glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold={32 * MIB}:glibc.malloc.top_pad={8 * MIB}"
FIO = ["env", f"GLIBC_TUNABLES={HUGE_PAGES}", "fio", "--output-format=json", "--name=peer", "--iomem_align=2m"]
FIO += ["--ioengine=psync", "--thread", "--numjobs=4"]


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


def file_reads(iobench, folder, size, direct=False, verify="none"):
    """Both read the same four files at random, with four threads on one core."""
    pattern = {"pattern": "throughput", "access": "random", "objects": 4, "object_size": "256MiB", "request_size": size}
    pattern |= {"duration": SECONDS, "verify": verify, "target": {"url": str(folder), "direct": direct}}
    return iobench.run(pattern, "--keep", launcher=ON_CLIENT_CORE).metrics["read.throughput"] / 1e9


def samples(iobench, ram, disk):
    """`training-read` at its defaults, with no compute to wait for."""
    for size, goal in ((16 * KIB, 0.6), (128 * KIB, 0.85)):
        dataset = {"shards": 16, "samples_per_shard": 64 * MIB // size, "sample_size": size}
        pattern = {"pattern": "training-read", "dataset": dataset, "order": "random-samples", "step_time": 0}
        folder = ram / f"samples-{size}"
        pattern |= {"duration": SECONDS, "target": str(folder), "probes": False}
        ours = iobench.run(pattern, "--keep", launcher=ON_CLIENT_CORE).metrics["read.throughput"] / 1e9
        yield Row(
            f"`training-read` in RAM, random {size // KIB} KiB samples", "fio", goal, ours, fio_reads(folder, size)
        )
        shutil.rmtree(folder)


def fio_reads(folder, size, direct=False):
    files = ":".join(map(str, folder.glob("iobench-dataset-*/[os]*")))
    options = [f"--filename={files}", "--readonly", "--rw=randread", f"--bs={size}", f"--direct={int(direct)}"]
    return fio("read", *options, "--time_based", f"--runtime={SECONDS}", "--invalidate=0")


def warm_memory():
    """A VM's host may take free pages back. Whoever touches them first then pays, and the next does not."""
    subprocess.run([*ON_CLIENT_CORE, sys.executable, "-c", f"b'x' * {3 * GIB}"], check=True)


def files(iobench, ram, disk):
    rates = {}
    for name, size, goal in (("4 KiB random", 4 * KIB, 0.6), ("128 KiB", 128 * KIB, 0.9), ("4 MiB", 4 * MIB, 0.9)):
        rates[size] = file_reads(iobench, ram / "reads", size)
        yield Row(f"File reads in RAM, {name}", "fio", goal, rates[size], fio_reads(ram / "reads", size))
    for size, name in ((128 * KIB, "128 KiB"), (4 * MIB, "4 MiB")):
        for verify in ("sampled", "full"):
            checked = file_reads(iobench, ram / "reads", size, verify=verify)
            yield Row(f"`verify: {verify}`, {name} in RAM", "`verify: none`", None, checked, rates[size])
    ours = file_reads(iobench, disk / "reads", MIB, direct=True)
    yield Row("O_DIRECT reads on disk, 1 MiB", "fio", 0.95, ours, fio_reads(disk / "reads", MIB, direct=True))

    writing = ["--rw=write", "--bs=4M", "--refill_buffers", "--end_fsync=1", "--unlink=1"]
    pattern = {"pattern": "throughput", "operation": "write", "object_size": "256MiB", "target": str(disk / "writes")}
    warm_memory()
    ours = iobench.run(pattern, launcher=ON_CLIENT_CORE).metrics["write.throughput"] / 1e9
    warm_memory()
    yield Row(
        "Writes with fsync on disk", "fio", 0.95, ours, fio("write", f"--directory={disk}", "--size=256M", *writing)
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


@contextlib.contextmanager
def store(ram, secure):
    folder = ram / "minio"
    with servers.start_minio(folder, authority=trustme.CA() if secure else None, launcher=ON_SERVER_CORE) as server:
        yield server.new_bucket(), os.environ | ({"AWS_CA_BUNDLE": str(folder / "ca.pem")} if secure else {})
    shutil.rmtree(folder)


def s3(iobench, ram, disk):
    # s3fs hashes a whole upload and then sends it, so a short look could see more of one than of the other.
    longer = {"get": 1, "put": 3}

    def ours(kind, **keys):
        pattern = {"pattern": "throughput", "duration": 60, "target": bucket.target()} | keys
        command = [*PROGRAM, "run", iobench.write(pattern)]
        return outside.bytes_per_cpu_second(command, "Measuring", longer[kind], cwd=disk, env=environment) / 1e9

    def peer(client, operation, size, keys):
        command = [
            sys.executable,
            "-m",
            "benchmarks.s3_peers",
            client,
            operation,
            bucket.server.url,
            bucket.name,
            size,
            *keys,
        ]
        if client == "s5cmd":
            (script := iobench.folder / "s5cmd").write_text(
                "".join(f"cat s3://{bucket.name}/{key}\n" for key in keys * 500)
            )
            command = ["s5cmd", "--endpoint-url", bucket.server.url, "--numworkers", 16, "run", script]
        return outside.bytes_per_cpu_second(command, None, longer[operation], env=environment) / 1e9

    unit = "GB per CPU-second"
    gets = {
        False: {8 * MIB: {"s3fs": 2.5, "s5cmd": 1.5}, 110 * KIB: {"s3fs": 7, "bare": 0.5}},
        True: {8 * MIB: {"obstore": 0.95}, 110 * KIB: {"obstore": 0.95}},
    }
    for secure, sizes in gets.items():
        with store(ram, secure) as (bucket, environment):
            for size, peers in sizes.items():
                work = f"S3 GET of {'8 MiB' if size > MIB else '110 KiB'}{' over TLS' * secure}"
                rate = ours("get", objects=32, object_size=size, concurrency=16)
                keys = [key for key, (found, _) in bucket.objects().items() if found == size]
                for client, goal in (peers | {"bare": peers.get("bare")}).items():
                    name = "bare socket loop" if client == "bare" else client
                    yield Row(work, name, goal, rate, peer(client, "get", size, keys), unit)
            if not secure:
                rate = ours("put", operation="write", objects=1, object_size="128MiB", concurrency=4)
                yield Row("S3 multipart upload", "s3fs", 4, rate, peer("s3fs", "put", 16 * MIB, ["peer"]), unit)
                yield Row(
                    "S3 multipart upload", "bare socket loop", 0.5, rate, peer("bare", "put", 16 * MIB, "abcd"), unit
                )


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


GROUPS = {"samples": samples, "files": files, "s3": s3, "steps": steps, "memory": memory}
