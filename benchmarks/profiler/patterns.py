"""The patterns that a profile writes, against the real job on the same link and on one of half the speed.

The link decides little for litdata, which has its whole dataset early, or for shuffled Hugging Face datasets, which
mostly sleeps. A replay is too low for a job that is nearly fed, since its think time holds a part of strace's cost.
"""

import os
import subprocess

from benchmarks.profiler.jobs import FILE_SIZE, FILES, profiled
from tests.support import formats, servers
from tests.support.command import PROGRAM_WITHOUT_HTML, Command
from tests.support.libraries import run_real, writer_for
from tests.support.proxy import Fault, Proxy
from tests.support.unedited import job, own_figures, variables

SHARDS, OBJECTS = formats.Shape(8, 80, 120_000), formats.Shape(1, 400, 120_000)
# In bytes a second, and in seconds for each request.
RATE, DELAY = 13e6, 0.005
LIBRARIES = {
    "webdataset": {},
    "webdataset, shuffled": {"shuffle_buffer": 150},
    "webdataset-s3fs": {},
    "hf-datasets": {},
    "hf-datasets, shuffled": {"shuffle_buffer": 100},
    "mosaic-streaming": {},
    "litdata": {},
    "s3torchconnector": {},
    "s3fs": {},
    "boto3": {},
}
REPLAYED = {
    "Two workers": {},
    "No workers": {"workers": 0, "batch": 4},
    "Two ranks": {"ranks": 2, "batch": 4},
    "Accumulation of 2, and saves": {"accumulate": 2, "batch": 4, "save": "torch"},
}
HEADER = (
    "| Job | Its own clock | The pattern | Difference, points | At half the speed: the job | The pattern | Difference |"
)


def _utilization(folder, pattern, bucket, proxy):
    iobench = Command(folder)
    iobench.program = PROGRAM_WITHOUT_HTML
    target = ["--target", f"s3://{bucket.name}/trial", "--set", f"target.endpoint={proxy.url}"]
    return iobench("run", pattern, *target, "--set", "probes=false", "--json").metrics["gpu.utilization"]


def _cells(real, ours):
    return f"{real:.1%} | {ours:.1%} | {100 * (ours - real):+.1f}"


def written(folder, scale, only):
    print(f"{HEADER}\n" + "|---" * 7 + "|")
    with servers.start_minio(folder / "minio") as minio, Proxy(minio.url) as proxy:
        proxy.rule = lambda _: Fault(delay=DELAY)
        for number, (name, settings) in enumerate(LIBRARIES.items()):
            if only not in name:
                continue
            library, bucket, out = name.partition(",")[0], minio.new_bucket(), folder / f"profile-{number}"
            write = writer_for(library)
            shape = OBJECTS if write is formats.write_files else SHARDS
            url = formats.upload(bucket, formats.written(write, folder / f"data-{number}", shape), "data")
            loop = {"batch_size": 8, "step_time": 0.05 * scale, "readers": 2}
            keys, cells = {"library": library, "dataset": {"url": url}} | loop | settings, []
            proxy.down.rate = RATE
            run_real(keys, proxy.url, [*PROGRAM_WITHOUT_HTML, "profile", "--out", out, "--"])
            for proxy.down.rate in (RATE, RATE / 2):
                real = run_real(keys, proxy.url)["utilization"]
                cells.append(_cells(real, _utilization(folder, out / "training-read.yaml", bucket, proxy)))
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


def replay(folder, scale, only):
    print(f"{HEADER.replace('pattern', 'replay')}\n" + "|---" * 7 + "|")
    with servers.start_minio(folder / "minio") as minio, Proxy(minio.url) as proxy:
        bucket, env = minio.new_bucket(), variables(proxy.url)
        for index in range(FILES):
            bucket.put(str(index), os.urandom(FILE_SIZE))
        proxy.rule = lambda _: Fault(delay=DELAY)
        for name, case in REPLAYED.items():
            if only not in name:
                continue
            loop = {"read": "boto3", "sources": [bucket.name], "files": FILES, "step_time": 0.05 * scale, "batch": 8}
            proxy.down.rate, cells = RATE, []
            profiled(folder, "--", *job(**loop | case), env=env)
            pattern = max(folder.glob("profile-*/pattern.yaml"), key=os.path.getmtime)
            for proxy.down.rate in (RATE, RATE / 2):
                output = subprocess.check_output(
                    job(**loop | case), cwd=folder, env=env, text=True, stderr=subprocess.DEVNULL
                )
                cells.append(_cells(own_figures(output)["utilization"], _utilization(folder, pattern, bucket, proxy)))
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
