"""Unedited jobs under the profiler, against their own clocks and a FUSE server's count."""

import contextlib
import os
import subprocess
import sys
from itertools import count

from iobench import load_result
from tests.support import servers
from tests.support.command import PROGRAM_WITHOUT_HTML, Command
from tests.support.mounts import slow_mount
from tests.support.namespaces import wait_until
from tests.support.proxy import Fault, Proxy
from tests.support.unedited import job, own_figures, variables

FILES, FILE_SIZE, TOKENS = 200, 100_000, 2**30
# In seconds, for each request.
S3_DELAY, MOUNT_DELAY = 0.04, 0.003
NO_LOADER = -1
UNEDITED = {
    "Plain loop, fed": {"read": "file", "batch": 2},
    "Plain loop, boto3": {"read": "boto3"},
    "No optimizer": {"read": "boto3", "optimizers": 0, "batch": 8},
    "No workers, files": {"read": "file", "workers": 0, "batch": 8},
    "No DataLoader, boto3": {"read": "boto3", "workers": NO_LOADER, "batch": 1},
    "Accumulation of 4, two optimizers": {"read": "boto3", "accumulate": 4, "optimizers": 2, "batch": 1},
    "Validation": {"read": "boto3", "validate_every": 10},
    "Two loaders": {"read": "boto3", "second_loader": True, "batch": 3},
    "torch.save": {"save": "torch", "save_size": 60_000_000},
    "Distributed Checkpoint": {"save": "dcp", "save_size": 30_000_000, "read": "boto3"},
    "safetensors": {"save": "safetensors", "save_size": 200_000_000},
    "Hugging Face Trainer": {"loop": "hugging_face", "read": "boto3", "accumulate": 2},
    "Hugging Face Trainer, fed": {"loop": "hugging_face", "workers": 0},
    "Lightning": {"loop": "lightning", "read": "boto3", "validate_every": 20, "accumulate": 2, "batch": 2},
    "Two ranks, boto3": {"ranks": 2, "read": "boto3", "batch": 8},
    "Two ranks, one slow": {"ranks": 2, "sources": [0, 0.07]},
    "Two ranks, one saves": {"ranks": 2, "save": "torch", "save_size": 100_000_000},
    "numpy.memmap in workers": {"read": "memmap", "batch": 48},
    "numpy.memmap, no DataLoader": {"read": "memmap", "workers": NO_LOADER, "batch": 16},
    "obstore, a native S3 client": {"read": "obstore", "batch": 6},
    "Without strace: boto3": {"read": "boto3", "flags": ["--no-trace"]},
    "Without strace: two ranks, one slow": {"ranks": 2, "sources": [0.05, 0], "flags": ["--no-trace"]},
    "Without strace: files, no DataLoader": {
        "read": "file",
        "workers": NO_LOADER,
        "batch": 12,
        "flags": ["--no-trace"],
    },
}
RUNNING = {
    "Fed": {},
    "boto3": {"read": "boto3"},
    "obstore": {"read": "obstore", "batch": 8},
    "torch.save": {"save": "torch", "save_size": 60_000_000, "read": "boto3", "batch": 3},
    "Two ranks, one slow": {"ranks": 2, "sources": [0, 0.07]},
    "Two ranks, boto3": {"ranks": 2, "read": "boto3", "batch": 8},
    "numpy.memmap, no DataLoader": {"read": "memmap", "workers": NO_LOADER, "batch": 8},
    "Lightning": {"loop": "lightning", "read": "boto3"},
}
WATCHED_FOR = 20
_numbers = count()


@contextlib.contextmanager
def storages(folder):
    """Yields a function that makes a case's command, the variables for it, and the mount's count."""
    (folder / "files").mkdir()
    with servers.start_minio(folder / "minio") as minio, Proxy(minio.url) as proxy:
        bucket = minio.new_bucket()
        for index in range(FILES):
            bucket.put(str(index), os.urandom(FILE_SIZE))
            (folder / f"files/{index}").write_bytes(os.urandom(FILE_SIZE))
        with (folder / "files/tokens").open("wb") as file:
            file.truncate(TOKENS)
        proxy.rule = lambda _: Fault(delay=S3_DELAY)
        with slow_mount(folder, MOUNT_DELAY) as (mount, sent):
            sources = dict.fromkeys(("file", "memmap"), str(mount)) | dict.fromkeys(("boto3", "obstore"), bucket.name)

            def command(case, scale, **more):
                source = {"sources": [sources[case["read"]]]} if "read" in case else {}
                settings = {name: value for name, value in case.items() if name != "flags"}
                return job(**{"files": FILES, "step_time": 0.05 * scale} | source | settings | more)

            yield command, variables(proxy.url), sent


def profiled(folder, *words, **options):
    """The summary, and the job's output."""
    iobench, out = Command(folder), folder / f"profile-{next(_numbers)}"
    iobench.program = PROGRAM_WITHOUT_HTML
    done = iobench("profile", "--out", out, *words, **options)
    return load_result(out).summary, done.out


def _row(name, own, summary, more):
    metrics, found = summary["metrics"], [one["id"] for one in summary["findings"] if one["severity"] != "info"]
    ours = metrics.get("gpu.utilization")
    figures = "Inconclusive | " if ours is None else f"{ours:.1%} | {100 * (ours - own['utilization']):+.1f}"
    print(f"| {name} | {own['utilization']:.1%} | {figures} | {more} | {', '.join(found)} |", flush=True)
    print(*summary["problems"], file=sys.stderr, end="")


def unedited(folder, scale, only):
    print(
        "| Job | Its own clock | iobench | Difference, points | Steps: its own, and iobench | Warnings |\n"
        + "|---" * 6
        + "|"
    )
    with storages(folder) as (command, env, _):
        for name, case in UNEDITED.items():
            if only in name:
                summary, output = profiled(
                    folder, *case.get("flags", ()), "--", *command(case, scale, steps=60), env=env
                )
                own = own_figures(output)
                _row(name, own, summary, f"{own['steps']:.0f}, {summary['metrics'].get('steps')}")


def running(folder, scale, only):
    print(
        "| Running job | Its own clock | iobench | Difference, points | Sampling error | Warnings |\n"
        + "|---" * 6
        + "|"
    )
    with storages(folder) as (command, env, _):
        for name, case in RUNNING.items():
            if only in name:
                (ready := folder / "ready").unlink(missing_ok=True)
                words = command(case, scale, steps=10**5, ready=str(ready), seconds=WATCHED_FOR + 4)
                with subprocess.Popen(
                    words, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
                ) as process:
                    wait_until(ready.exists, "the job's first step")
                    summary, _ = profiled(folder, "--pid", process.pid, "--duration", f"{WATCHED_FOR}s")
                    own = own_figures(process.communicate()[0])
                _row(name, own, summary, f"{100 * summary['metrics'].get('profile.sampling_error', 0):.1f}")


LOADS_WEIGHTS = """
import sys, safetensors.torch
print(sum(float(tensor.sum()) for tensor in safetensors.torch.load_file(sys.argv[1]).values()))
"""


def maps(folder, scale, only):
    import safetensors.torch
    import torch

    print("| Mapped reads | The FUSE server sent | iobench | Difference |\n" + "|---" * 4 + "|")
    with storages(folder) as (command, env, sent):
        weights = {f"layer{index}": torch.ones(int(2**20 * scale)) for index in range(64)}
        safetensors.torch.save_file(weights, folder / "files/model.safetensors")
        windows = {"read": "memmap", "batch": 16}
        cases = {
            "numpy.memmap, in two workers": ["--", *command(windows, scale)],
            "numpy.memmap, no DataLoader": ["--", *command(windows, scale, workers=NO_LOADER)],
            "The same without strace": ["--no-trace", "--", *command(windows, scale, workers=NO_LOADER)],
            "safetensors `load_file`": ["--", sys.executable, "-c", LOADS_WEIGHTS, folder / "mount/model.safetensors"],
        }
        for name, words in cases.items():
            before = sent()
            ours, theirs = profiled(folder, *words, env=env)[0]["metrics"]["read.bytes"], sent() - before
            print(f"| {name} | {theirs / 1e6:.0f} MB | {ours / 1e6:.0f} MB | {ours / theirs - 1:+.1%} |", flush=True)
