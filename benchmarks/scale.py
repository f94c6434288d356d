"""What many hosts cost task 0, and many GPUs one host."""

import json
import os
import re
import time
import urllib.request
from pathlib import Path

import numpy as np

from benchmarks import outside, planned_memory
from tests.support import servers
from tests.support.command import PROGRAM
from tests.support.namespaces import wait_until

MIB = 2**20
TASKS = (4, 16, 64)
# In seconds. The step is so long that 63 tasks keep its pace on one core, and a window is a whole number of steps.
STEP_TIME, SETTLING, WINDOW = 0.2, 2, 2
# As between hosts, and as iobench sets MPICH up for ssh and for copies that join.
OVER_TCP = {"MPIR_CVAR_CH4_NETMOD": "ofi", "MPIR_CVAR_NOLOCAL": "1", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
# So many tasks start slowly on two cores.
PATIENT = {"IOBENCH_HOST_TIMEOUT": "2min"}


def task(launcher, rank):
    (found,) = (
        member
        for member in outside.family(launcher.pid)
        if member.cmdline()[:3] == PROGRAM and member.environ().get("PMI_RANK") == str(rank)
    )
    return found


def give_a_core_of_its_own(root, launcher):
    """To task 0 and its worker. All other tasks share another."""
    own = outside.family(root.pid)
    for member in outside.family(launcher.pid):
        for thread in member.threads():
            os.sched_setaffinity(thread.id, {outside.CORES[0 if member in own else -1]})


def use_so_far(process):
    """The CPU seconds of all its threads, how often they woke, and the clock."""
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    nanoseconds, _, wake_ups = sum(np.array(thread.read_text().split(), float) for thread in threads)
    return np.array([nanoseconds / 1e9, wake_ups, time.monotonic()])


def steps_so_far(port):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
        found = re.search(rb"(?m)^iobench_\w*steps\S* (\S+)", answer.read())
    return float(found[1]) if found else 0.0


def cost_of_task_0(iobench, tasks, rounds):
    """Its CPU seconds and wake-ups for a step, in each window of one launch, and the steps made and due in all."""
    dataset = {"shards": 100_000 * tasks, "sample_size": 2_828_486}
    pattern = {"pattern": "training-read", "gpus": tasks, "target": "null://", "dataset": dataset, "batch_size": 1}
    file, port = iobench.write(pattern | {"step_time": STEP_TIME, "probes": False}), servers.free_port()
    command = ["mpiexec", "-n", tasks, *PROGRAM, "run", file, "--metrics-port", port]
    with outside.started(command, cwd=iobench.folder, env=os.environ | OVER_TCP | PATIENT) as launcher:
        outside.wait_for_line(launcher, "Measuring...")
        wait_until(lambda: steps_so_far(port), "the first step", seconds=600)
        root = task(launcher, 0)
        give_a_core_of_its_own(root, launcher)
        steps_before = steps_so_far(port)
        began = time.monotonic()
        time.sleep(SETTLING)
        readings = [use_so_far(root)]
        for _ in range(rounds):
            time.sleep(WINDOW)
            readings.append(use_so_far(root))
        made, due = steps_so_far(port) - steps_before, (time.monotonic() - began) / STEP_TIME
        root.terminate()
        launcher.communicate()
    cpu, wake_ups, seconds = np.diff(readings, axis=0).T
    steps = seconds / STEP_TIME
    return cpu / steps, wake_ups / steps, made, due


def with_range(values):
    return f"{np.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def print_hosts(iobench, rounds):
    print(f"\nA step lasts {STEP_TIME} s. The {rounds} rounds are windows of {WINDOW} s in one launch for each row.\n")
    print(f"| Tasks | Task 0's CPU a step, ms (range) | Ratio to {TASKS[0]} tasks (range) | Wake-ups a step | Steps |")
    print("|---|---|---|---|---|")
    cpu = {}
    for tasks in TASKS:
        cpu[tasks], wake_ups, made, due = cost_of_task_0(iobench, tasks, rounds)
        costs = f"{with_range(1000 * cpu[tasks])} | {with_range(cpu[tasks] / cpu[TASKS[0]])}"
        print(f"| {tasks} | {costs} | {np.median(wake_ups):.0f} | {made:.0f} of {due:.0f} |", flush=True)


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
