"""What the profiler costs: the job's time, and its own memory."""

import resource
import statistics
import subprocess
import time

from benchmarks.profiler.jobs import profiled
from iobench.commands.profile import save_result, this_host
from iobench.profiler.host.part import part_of
from iobench.profiler.host.recording import Recording
from iobench.profiler.tracing.launch import Ending
from iobench.profiler.tracing.tracer import Overhead
from iobench.results.summary import ProfileSummary
from iobench.runner.output.result_folder import ResultFolder
from tests.support.namespaces import wait_until
from tests.support.unedited import job, own_figures, variables

CALLS, ROUNDS, STEPS = 5_000_000, 3, 120
LOOPS = {
    "No workers, a file a step": {"workers": 0, "read": "file", "batch": 1},
    "Two workers, 8 files and one tensor a step": {"read": "file", "batch": 8},
    "The same with two tensors": {"read": "file", "batch": 8, "tensors": 2},
}


def lines_of_a_long_job():
    """Eight workers that open, read and close a new file for every sample."""
    for pid in range(101, 109):
        yield f"100 1000.000000 clone(child_stack=NULL, flags=SIGCHLD) = {pid} <0.000100>"
    for sample in range(CALLS // 4):
        pid, moment, path = 101 + sample % 8, 1001 + sample * 1e-4, f"/data/class-{sample % 1000}/{sample}.jpg"
        yield f'{pid} {moment:.6f} openat(AT_FDCWD</job>, "{path}", O_RDONLY) = 5<{path}> <0.000020>'
        yield f'{pid} {moment + 1e-4:.6f} read(5<{path}>, ""..., 65536) = 65536 <0.000030>'
        yield f'{pid} {moment + 2e-4:.6f} read(5<{path}>, ""..., 65536) = 40000 <0.000030>'
        yield f"{pid} {moment + 3e-4:.6f} close(5<{path}>) = 0 <0.000010>"


def memory(folder, scale, only):
    (folder / "host").mkdir()
    start, recording = time.perf_counter(), Recording(folder / "host", Overhead(0.0, 0.0))
    for line in lines_of_a_long_job():
        recording.feed(line)
    parsed = time.perf_counter()
    part = part_of(this_host("long"), recording.analyse(), Ending())
    result = save_result(ResultFolder(folder), ProfileSummary(name="long", status="failed"), [part])
    assert result.metrics["read.bytes"] == CALLS // 4 * 105_536
    print(
        f"{result.summary['profile']['calls']:,} calls on {CALLS // 4:,} files: "
        f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB, "
        f"{parsed - start:.0f} s to parse, {time.perf_counter() - parsed:.0f} s to analyse and report"
    )


def _seconds(folder, mode, loop):
    """Those of the job's steps, by its own clock."""
    (ready := folder / "ready").unlink(missing_ok=True)
    words = job(steps=STEPS, sources=[str(folder)], ready=str(ready), **loop)
    if mode in ("strace", "--no-trace"):
        return own_figures(profiled(folder, *[mode] * (mode != "strace"), "--", *words, env=variables())[1])["seconds"]
    with subprocess.Popen(words, cwd=folder, env=variables(), stdout=subprocess.PIPE, text=True) as process:
        if mode == "--pid":
            wait_until(ready.exists, "the job's first step")
            profiled(folder, "--pid", process.pid)
        return own_figures(process.communicate()[0])["seconds"]


def overhead(folder, scale, only):
    (folder / "0").write_bytes(bytes(100_000))
    modes = ("strace", "--no-trace", "--pid")
    print("| Loop, with steps of 50 ms | With strace | `--no-trace` | `--pid` |\n" + "|---" * 4 + "|")
    for name, loop in LOOPS.items():
        if only in name:
            rounds = [{mode: _seconds(folder, mode, loop) for mode in ("alone", *modes)} for _ in range(ROUNDS)]
            slower = [sorted(100 * (one[mode] / one["alone"] - 1) for one in rounds) for mode in modes]
            cells = (f"{statistics.median(some):+.1f}% ({some[0]:+.1f} to {some[-1]:+.1f})" for some in slower)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
