"""One job file, run by iobench and by fio as it comes, on one core each.

Each tool gets new files. When fio runs again on files that exist, its buffer begins elsewhere in a page, and its
buffered reads have then fallen to a quarter. Single runs of the buffered rows differ by more than the goal allows.
"""

import shutil

from benchmarks.outside import ON_CLIENT_CORE
from benchmarks.speed import Row, warm_memory
from tests.support.recipes import real_fio

COMMON = "size=512m runtime=3 ramp_time=1 time_based"
SMALL = "rw=randread bs=4k direct=1 ioengine=io_uring"
DEEP = {f"4 KiB random O_DIRECT reads, io_uring, depth {depth}": f"{SMALL} iodepth={depth}" for depth in (32, 128)}
ALIKE = {
    "128 KiB O_DIRECT reads, libaio, depth 16": "rw=randread bs=128k direct=1 ioengine=libaio iodepth=16",
    "1 MiB O_DIRECT reads, libaio, depth 64": "rw=read bs=1m direct=1 ioengine=libaio iodepth=64",
    "1 MiB O_DIRECT reads, sync, 4 jobs": "rw=read bs=1m direct=1 ioengine=sync numjobs=4 size=128m",
    "1 MiB O_DIRECT writes, libaio, depth 32": "rw=write bs=1m direct=1 ioengine=libaio iodepth=32",
    "64 KiB to 2 MiB O_DIRECT mix, libaio, depth 16": "rw=randrw bsrange=64k-2m direct=1 ioengine=libaio iodepth=16",
    "4 KiB random buffered reads": "rw=randread bs=4k",
    "128 KiB buffered reads": "rw=read bs=128k",
    "256 KiB buffered reads, libaio, depth 16": "rw=read bs=256k ioengine=libaio iodepth=16",
    "1 MiB buffered writes": "rw=write bs=1m",
    "1 MiB buffered writes with end_fsync": "rw=write bs=1m end_fsync=1 runtime=6",
}
IN_RAM = {"128 KiB buffered reads in RAM": "rw=randread bs=128k", "1 MiB buffered reads in RAM": "rw=read bs=1m"}


def both(iobench, folder, options):
    """Each tool's own figure, in GB/s."""
    (file := iobench.folder / "job.fio").write_text("\n".join(["[job]", *COMMON.split(), *options.split()]))
    fills_the_cache = "direct" not in options and "rw=write" in options
    if fills_the_cache:
        warm_memory()
    metrics = iobench("run", file, "--json", "--target", folder, launcher=ON_CLIENT_CORE).metrics
    if fills_the_cache:
        warm_memory()
    (theirs,) = real_fio(file, folder, ON_CLIENT_CORE)
    shutil.rmtree(folder)
    kinds = ("read", "write")
    ours = sum(metrics.get(f"{kind}.throughput", 0) for kind in kinds)
    return ours / 1e9, sum(theirs[kind]["bw_bytes"] for kind in kinds) / 1e9


def rows(iobench, ram, disk):
    for work, options in DEEP.items():
        yield Row(work, "fio", 0.9, *both(iobench, disk / "recipe", options))
    for folder, works in ((disk, ALIKE), (ram, IN_RAM)):
        for work, options in works.items():
            yield Row(work, "fio", None, *both(iobench, folder / "recipe", options), within=0.15)
