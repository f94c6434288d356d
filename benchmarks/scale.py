"""What many hosts cost task 0, and many GPUs one host.

The machine's speed drifts, so each run of many tasks is measured at the same time as a run of few. Most of task 0's
time goes to polling MPI, and so follows the step's length and not the number of tasks.
"""

import contextlib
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
FEW, MANY = 4, (16, 64)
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


def give_the_first_core(root, launcher):
    """To task 0 and its worker. All other tasks share the last."""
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


@contextlib.contextmanager
def stepping(iobench, tasks):
    """Yields task 0 of a run that has begun its steps, and the port of its live figures."""
    dataset = {"shards": 100_000 * tasks, "sample_size": 2_828_486}
    pattern = {"pattern": "training-read", "gpus": tasks, "target": "null://", "dataset": dataset, "batch_size": 1}
    file, port = iobench.write(pattern | {"step_time": STEP_TIME, "probes": False}), servers.free_port()
    command = ["mpiexec", "-n", tasks, *PROGRAM, "run", file, "--metrics-port", port]
    with outside.started(command, cwd=iobench.folder, env=os.environ | OVER_TCP | PATIENT) as launcher:
        outside.wait_for_line(launcher, "Measuring...")
        wait_until(lambda: steps_so_far(port), "the first step", seconds=600)
        root = task(launcher, 0)
        give_the_first_core(root, launcher)
        yield root, port
        root.terminate()
        launcher.communicate()


def costs_of_task_0(iobench, tasks, rounds):
    """Its CPU seconds and wake-ups for a step, by window, and the steps made and due, for `tasks` and for a few.

    A poll's cost drifts by half with the state of the machine, so both runs are measured at the same time.
    """
    with stepping(iobench, tasks) as (root, port), stepping(iobench, FEW) as (root_of_few, port_of_few):
        roots, ports = (root, root_of_few), (port, port_of_few)
        time.sleep(SETTLING)
        steps_before = np.array(list(map(steps_so_far, ports)))
        readings = [list(map(use_so_far, roots))]
        for _ in range(rounds):
            time.sleep(WINDOW)
            readings.append(list(map(use_so_far, roots)))
        made = np.array(list(map(steps_so_far, ports))) - steps_before
    cpu, wake_ups, seconds = np.diff(readings, axis=0).T
    due = seconds / STEP_TIME
    return cpu / due, wake_ups / due, made, due.sum(axis=1)


def with_range(values):
    return f"{np.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def print_hosts(iobench, rounds):
    print(f"\nA step lasts {STEP_TIME} s. The {rounds} rounds are windows of {WINDOW} s in one launch for each row.\n")
    print(
        f"| Tasks | Task 0's CPU a step, ms | With {FEW} tasks at the same time | Ratio (range) | "
        f"Wake-ups a step | With {FEW} tasks | Steps made |\n|---|---|---|---|---|---|---|"
    )
    for tasks in MANY:
        (cpu, cpu_of_few), wake_ups, made, due = costs_of_task_0(iobench, tasks, rounds)
        costs = " | ".join(map(with_range, (1000 * cpu, 1000 * cpu_of_few, cpu / cpu_of_few)))
        counts = " | ".join(f"{np.median(counted):.0f}" for counted in wake_ups)
        print(f"| {tasks} | {costs} | {counts} | {made.sum():.0f} of {due.sum():.0f} |", flush=True)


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
