"""Mapped loads and loaders beside the real libraries, on a slow FUSE mount and on MooseFS.

`python -m benchmarks.mapped [SEED]` prints every case. The seed chooses the sizes, the delays and the rates.

Seed 0 was used to write the imitation, so judge it by others. MooseFS's client reads ahead by itself, so its requests
vary from run to run. Megatron's indexes are left out, and would add faults where they exceed RAM.
"""

import contextlib
import os
import random
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from iobench.base.units import format_rate, format_time
from tests.support import namespaces, servers
from tests.support.command import Command
from tests.support.libraries import run_mapped_job
from tests.support.mounts import counts_in, slow_mount

# The delay in seconds and the bytes a second, before the seed changes each by up to a quarter.
LINKS = [(0.001, 150e6), (0.003, 80e6), (0.010, 40e6)]
LOADS = {"load": (1, 0), "load, 4 ranks": (4, 0), "load, prefetched": (1, 8)}
AT_RANDOM = {"order": "random-samples", "target": {"client": "mmap"}}
TOKEN_BYTES, READ_AHEAD = 4, 128 * 1024


def evict(folder):
    for path in Path(folder).iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def counted(counter, work):
    before = counts_in(counter)
    found = work()
    return found, *(now - then for now, then in zip(counts_in(counter), before, strict=True))


def load(iobench, folder, counter, ranks, prefetch):
    evict(folder)
    real = counted(counter, lambda: run_mapped_job("load", folder=str(folder), ranks=ranks, prefetch=prefetch))
    pattern = {"pattern": "model-load", "model": str(folder), "gpus": ranks, "gpus_per_replica": ranks}
    pattern |= {"library": {"name": "safetensors", "prefetch": prefetch}, "probes": False}
    metrics, *counts = counted(counter, lambda: iobench.run(pattern).metrics)
    return real, (metrics["model_load.time"], *counts), metrics.get("read.fetched_bytes")


def loader(iobench, folder, counter, library, link, tokens, windows, readers):
    """Its steps take about two thirds as long as their faults do, and it fetches a tenth of the files."""
    delay, rate = link
    keys = {"batch_size": round(24 / windows), "readers": readers, "prefetch": 2, "steps": 40}
    keys["step_time"] = round(16 * max((delay + READ_AHEAD / rate) / readers, READ_AHEAD / rate), 4)
    evict(folder)
    real = run_mapped_job("train", library=library, folder=str(folder), counter=str(counter), tokens=tokens, **keys)
    pattern = {"pattern": "training-read", "probes": False, **keys}
    pattern["dataset"] = {"url": f"{folder}/*.bin", "sample_size": TOKEN_BYTES * tokens}
    pattern |= {"library": library} if library == "megatron" else AT_RANDOM
    metrics, *counts = counted(counter, lambda: iobench.run(pattern).metrics)
    return real, (metrics["gpu.utilization"], *counts), metrics.get("read.fetched_bytes")


@contextlib.contextmanager
def on_fuse(scratch, link):
    """The slowest drops its cache at each open."""
    with slow_mount(scratch, *link, keeps_cache=link[0] < 0.005) as (mount, _):
        yield mount, scratch / "sent"


@contextlib.contextmanager
def on_moosefs(scratch, link):
    with tempfile.TemporaryDirectory() as folder, namespaces.moosefs(folder, link=link) as (writer, mount):
        shutil.copytree(scratch / "files", writer, dirs_exist_ok=True)
        # The chunk server's disk would otherwise still be writing them.
        os.sync()
        yield mount, Path(folder) / "sent"


def print_row(name, where, link, is_a_load, real, ours, fetched):
    off = f"{ours[0] / real[0] - 1:+.1%}" if is_a_load else f"{100 * (ours[0] - real[0]):+.1f} points"
    shown = format_time if is_a_load else "{:.1%}".format
    cells = [name, where, f"{format_time(link[0])}, {format_rate(link[1])}", shown(real[0]), shown(ours[0]), off]
    cells += [f"{ours[at] / real[at] - 1:+.1%}" for at in (2, 1)]
    print("|", " | ".join([*cells, f"{fetched / ours[1] - 1:+.1%}" if fetched else "not known"]), "|", flush=True)


def print_table(iobench, scratch, seed=0, mounts=("FUSE", "MooseFS")):
    choose, files = random.Random(seed), scratch / "files"
    shape = {"hidden": choose.choice([1024, 1280, 1536]), "ffn": choose.choice([2816, 3584]), "layers": 4}
    run_mapped_job("write_weights", folder=str(files / "weights"), files=choose.choice([1, 2, 3]), **shape)
    document, tokens = choose.choice([1000, 2000, 3000]), choose.choice([2048, 4096])
    sizes = {"files": 4, "documents": 2**28 // TOKEN_BYTES // document, "mean_tokens": document, "seed": seed}
    run_mapped_job("write_tokens", folder=str(files / "tokens"), **sizes)
    print("\n| Job | Mount | Link | Real | iobench | Off by | Requests | Bytes | `read.fetched_bytes` |")
    print("|---" * 9 + "|")
    for where in mounts:
        for delay, rate in LINKS:
            link = (round(delay * choose.uniform(0.75, 1.25), 4), round(rate * choose.uniform(0.75, 1.25), -6))
            with (on_fuse if where == "FUSE" else on_moosefs)(scratch, link) as (mount, counter):
                for name, (ranks, prefetch) in LOADS.items():
                    print_row(name, where, link, True, *load(iobench, mount / "weights", counter, ranks, prefetch))
                for library, windows in (("megatron", 1 + tokens / document), ("numpy.memmap", 1)):
                    keys = (library, link, tokens, windows, choose.choice([1, 2, 4]))
                    print_row(library, where, link, False, *loader(iobench, mount / "tokens", counter, *keys))


def print_costs(scratch):
    """The defaults of `library: megatron` come from here."""
    folder, lengths = str(scratch / "costs"), (512, 8192)
    run_mapped_job("write_tokens", folder=folder, files=1, documents=30_000, mean_tokens=1000, seed=0)
    trials = [[run_mapped_job("costs", folder=folder, tokens=tokens) for _ in range(3)] for tokens in lengths]
    (short, start, taking), (long, *_) = (
        [statistics.median(column) for column in zip(*own, strict=True)] for own in trials
    )
    a_byte = (long - short) / (TOKEN_BYTES * (lengths[1] - lengths[0]))
    a_sample = short - a_byte * TOKEN_BYTES * lengths[0]
    times = f"{format_time(a_sample)} a sample, {format_time(start)} to start, {format_time(taking)} a batch"
    print(f"megatron: {times}, {format_rate(1 / a_byte)}")


if __name__ == "__main__":
    servers.isolate_environment()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as ram, tempfile.TemporaryDirectory() as disk:
        if sys.argv[1:] == ["costs"]:
            print_costs(Path(ram))
        else:
            seed, *mounts = sys.argv[1:] or ["0"]
            print_table(Command(disk), Path(ram), int(seed), mounts or ("FUSE", "MooseFS"))
