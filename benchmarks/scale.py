"""What many hosts cost task 0, and many GPUs one host."""

import json
import os
import time

import numpy as np

from benchmarks import outside, planned_memory
from tests.support.command import PROGRAM

MIB = 2**20
TASKS, PROJECTED_TO = (2, 4, 8, 16, 32, 64), 128
STEPS, STEP_TIME = 2000, 0.0035
# The tasks share two cores here, so task 0 gets one of them to itself.
ON_THEIR_CORES = f'exec taskset -c $([ "$PMI_RANK" = 0 ] && echo {outside.CORES[0]} || echo {outside.CORES[-1]}) "$@"'
ON_LOOPBACK = {"UCX_TLS": "self,sysv,posix", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo", "IOBENCH_HOST_TIMEOUT": "5min"}


def task_0(launcher):
    (found,) = (
        member
        for member in outside.family(launcher.pid)
        if member.cmdline()[:3] == PROGRAM and member.environ().get("PMI_RANK") == "0"
    )
    return found


def cost_of_task_0(iobench, tasks, steps, step_time):
    """Its CPU seconds and the clock's, for the whole measurement."""
    dataset = {"shards": tasks * steps, "sample_size": 2_828_486}
    pattern = {"pattern": "training-read", "gpus": tasks, "target": "null://", "dataset": dataset, "batch_size": 1}
    pattern |= {"step_time": step_time, "steps": steps, "probes": False}
    command = ["mpiexec", "-n", tasks, "sh", "-c", ON_THEIR_CORES, "sh", *PROGRAM, "run", iobench.write(pattern)]
    with outside.started(command, cwd=iobench.folder, env=os.environ | ON_LOOPBACK) as launcher:
        outside.wait_for_line(launcher, "Measuring...")
        root = task_0(launcher)
        cpu, began = sum(root.cpu_times()[:2]), time.monotonic()
        assert any(line.startswith("Measuring:") and " in " in line for line in launcher.stderr)
        found = sum(root.cpu_times()[:2]) - cpu, time.monotonic() - began
        launcher.wait()
    return found


def print_hosts(iobench):
    print("\n| Tasks | CPU a step, ms | A step lasted, ms | CPU at rest, ms a second | CPU a step of 3.5 ms, ms |")
    print("|---|---|---|---|---|")
    at_pace = []
    for tasks in TASKS:
        cpu, seconds = cost_of_task_0(iobench, tasks, STEPS, STEP_TIME)
        resting_cpu, resting_seconds = cost_of_task_0(iobench, tasks, 1, 15.0)
        at_rest = resting_cpu / resting_seconds
        # Where the other tasks cannot keep the pace on their one core, task 0 also rests for longer.
        at_pace.append((cpu - at_rest * (seconds - STEPS * STEP_TIME)) / STEPS)
        cells = (cpu / STEPS, seconds / STEPS, at_rest, at_pace[-1])
        print(f"| {tasks} | {' | '.join(f'{1000 * cell:.2f}' for cell in cells)} |", flush=True)
    projected = np.polyval(np.polyfit(TASKS, at_pace, 1), PROJECTED_TO)
    print(f"\nA straight line through the last column gives {1000 * projected:.2f} ms at {PROJECTED_TO} tasks.")


def print_gpus(iobench):
    print("\n| GPUs | Utilization | Whole command, s | Planned memory, MiB | Peak |\n|---|---|---|---|---|")
    for gpus in (16_384, 65_536):
        dataset = {"shards": 4 * gpus, "samples_per_shard": 1000, "sample_size": "128KiB"}
        pattern = {"pattern": "training-read", "gpus": gpus, "target": "null://", "dataset": dataset}
        file, out = iobench.write(pattern | {"step_time": 10, "steps": 10}), iobench.folder / f"gpus-{gpus}"
        planned, began = iobench("plan", file, "--json").metrics["plan.memory"], time.monotonic()
        peak = planned_memory.peak_of([*PROGRAM, "run", file, "--out", out], iobench.folder)
        seconds, metrics = time.monotonic() - began, json.loads((out / "summary.json").read_text())["metrics"]
        memory = f"{planned / MIB:,.0f} | {peak / MIB:,.0f}"
        print(f"| {gpus:,} | {metrics['gpu.utilization']:.1%} | {seconds:.0f} | {memory} |")
