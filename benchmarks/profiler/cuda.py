"""The profiler's stalls on a real GPU. It needs PyTorch with CUDA, and strace.

The truth is the same loop's time with its batches at hand and no saves, over its time in the profiled run.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from iobench import load_result
from tests.support.command import PROGRAM_WITHOUT_HTML, Command

JOB = [sys.executable, str(Path(__file__).with_name("cuda_job.py"))]
# A loader's `pace` is given in steps, so 2 is one that is half as quick as the GPU.
CASES = {
    "Quick loader, `loss.item()`": {"pace": 0.3, "sync_every": 1},
    "Slightly slow loader, `loss.item()`": {"pace": 1.15, "sync_every": 1},
    "Quick loader, `loss.item()` every 10 steps": {"pace": 0.6, "sync_every": 10},
    "Quick loader": {"pace": 0.3},
    "Quick loader, no optimizer": {"pace": 0.6, "optimizes": False},
    "Loader that just keeps up": {"pace": 0.85},
    "Slightly slow loader": {"pace": 1.15},
    "Very slow loader": {"pace": 3},
    "Slightly slow loader, not pinned": {"pace": 1.15, "pinned": False},
    "`torch.save`, `loss.item()`": {"pace": 0.3, "save_every": 25, "sync_every": 1},
    "`torch.save`": {"pace": 0.3, "save_every": 25},
    "CUDA graph, quick loader": {"pace": 0.3, "graph": True},
    "CUDA graph, slow loader": {"pace": 1.5, "graph": True},
    "`torch.compile`, slow loader": {"pace": 1.5, "compiled": True},
    "Copies on a side stream, slow loader": {"pace": 1.5, "side": "copy"},
    "Compute on a side stream, slow loader": {"pace": 1.5, "side": "compute"},
}
HEADER = (
    "| Loop | Step | True utilization | iobench | Difference, points | Data stall | Save stall | `profile.step_time` "
    "| Cost | Warnings |"
)


def seconds_of(folder, loops):
    done = subprocess.run([*JOB, *map(json.dumps, loops)], cwd=folder, stdout=subprocess.PIPE, text=True, check=True)
    return list(map(float, done.stdout.split()))


def profiled(folder, loop, flags):
    """The summary, and the seconds by the job's own clock."""
    iobench, out = Command(folder), Path(tempfile.mkdtemp(dir=folder)) / "profile"
    iobench.program = PROGRAM_WITHOUT_HTML
    done = iobench("profile", "--out", out, *flags, "--", *JOB, json.dumps(loop))
    return load_result(out).summary, float(done.out.split()[0])


def cells(summary, steps, at_hand, alone, seconds):
    metrics, truth = summary["metrics"], at_hand / seconds
    ours = metrics["gpu.utilization"]
    yield from (f"{1000 * at_hand / steps:.1f} ms", f"{truth:.1%}", f"{ours:.1%}", f"{100 * (ours - truth):+.1f}")
    yield from (f"{metrics[name]:.1%}" for name in ("gpu.data_stall", "gpu.checkpoint_stall"))
    step_time = metrics.get("profile.step_time")
    yield f"{step_time * steps / at_hand - 1:+.1%}" if step_time else "Not known"
    yield f"{seconds / alone - 1:+.1%}"
    yield ", ".join(one["id"] for one in summary["findings"] if one["severity"] != "info")


@click.command()
@click.option("--steps", default=100)
@click.option("--width", default=4096)
@click.option("--layers", default=6)
@click.option("--rows", default=3072, help="The size of a batch.")
@click.option("--no-trace", is_flag=True)
@click.option("--only", multiple=True, default=[""], help="Only the cases with this in their names.")
def main(no_trace, only, **shape):
    loops = {name: shape | case for name, case in CASES.items() if any(part in name for part in only)}
    print(HEADER + "\n" + "|---" * (HEADER.count("|") - 1) + "|")
    with tempfile.TemporaryDirectory() as folder:
        fed = seconds_of(folder, [loop | {"pace": None, "save_every": 0} for loop in loops.values()])
        for loop, at_hand in zip(loops.values(), fed, strict=True):
            loop["pace"] *= at_hand / shape["steps"]
        unwatched = seconds_of(folder, loops.values())
        for (name, loop), at_hand, alone in zip(loops.items(), fed, unwatched, strict=True):
            summary, seconds = profiled(folder, loop, ["--no-trace"] * no_trace)
            print(f"| {name} | {' | '.join(cells(summary, shape['steps'], at_hand, alone, seconds))} |", flush=True)


if __name__ == "__main__":
    main()
