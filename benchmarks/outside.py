"""Measures a process from outside it: its CPU time, its traffic and its memory."""

import contextlib
import json
import os
import re
import subprocess
import time
from pathlib import Path

import psutil

from tests.support.command import PROGRAM

CORES = sorted(os.sched_getaffinity(0))
ON_CLIENT_CORE = ["taskset", "-c", str(CORES[0])]
ON_SERVER_CORE = ["taskset", "-c", str(CORES[-1])]
ON_TWO_CORES = ["taskset", "-c", f"{CORES[0]},{CORES[-1]}"]
WARM_UP, WINDOW = 0.7, 2.5


def family(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return [parent := psutil.Process(pid), *parent.children(recursive=True)]
    return []


@contextlib.contextmanager
def started(command, **options):
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for_line(process, start):
    seen = []
    for line in process.stderr:
        if line.startswith(start):
            return
        seen.append(line)
    raise RuntimeError(f"{process.args} ended early:\n{''.join(seen)}")


def bytes_per_cpu_second(command, ready=None, longer=1, **options):
    """Loopback's own byte counter over the CPU time of a process and its children, in a steady stretch."""

    def sample():
        cpu = sum(sum(member.cpu_times()[:2]) for member in family(process.pid))
        return psutil.net_io_counters(pernic=True)["lo"].bytes_recv, cpu

    with started([*ON_CLIENT_CORE, *command], **options) as process:
        if ready:
            wait_for_line(process, ready)
        idle = sample()[0]
        while sample()[0] < idle + 2**20 and process.poll() is None:
            time.sleep(0.05)
        time.sleep(WARM_UP * longer)
        before = sample()
        time.sleep(WINDOW * longer)
        after = sample()
        if process.poll() is not None:
            raise RuntimeError(f"{command} ended early:\n{process.stderr.read()}")
    return (after[0] - before[0]) / (after[1] - before[1])


def fill_rate(command, folder, size, **options):
    """How fast a command fills a RAM folder, between a tenth and nine tenths of `size`."""
    start, marks = psutil.disk_usage(str(folder)).used, []
    with started([*ON_CLIENT_CORE, *command], **options) as process:
        for share in (0.1, 0.9):
            while (used := psutil.disk_usage(str(folder)).used - start) < share * size:
                if process.poll() is not None:
                    raise RuntimeError(f"{command} ended early:\n{process.stderr.read()}")
                time.sleep(0.005)
            marks.append((time.monotonic(), used))
    return (marks[1][1] - marks[0][1]) / (marks[1][0] - marks[0][0])


def memory_of(process, field="VmHWM"):
    with contextlib.suppress(OSError, TypeError):
        return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024
    return 0


def run_watched(iobench, pattern, launcher=()):
    """A run's metrics, and the peak memory of its main process and of its largest worker."""
    main = worker = 0
    with (iobench.folder / "summary").open("w+") as out:
        command = [*launcher, *PROGRAM, "run", iobench.write(pattern), "--json"]
        with subprocess.Popen(command, cwd=iobench.folder, stdout=out, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None:
                peaks = list(map(memory_of, family(process.pid)))
                main, worker = max([main, *peaks[:1]]), max([worker, *peaks[1:]])
                time.sleep(0.2)
        out.seek(0)
        summary = json.load(out)
    if summary["error"]:
        raise RuntimeError(summary["error"])
    return summary["metrics"], main, worker
