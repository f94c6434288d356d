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
from tests.support.faults import workers_of
from tests.support.namespaces import wait_until

MIB = 2**20
TASKS, PROJECTED_TO = (2, 4, 8, 16, 32, 64), 128
STEP_TIME = 0.0035
# In seconds.
SETTLING, WAITING, STEPPING = 3, 4, 12
# The tasks share two cores here, so task 0 gets one of them to itself.
ON_THEIR_CORES = f'exec taskset -c $([ "$PMI_RANK" = 0 ] && echo {outside.CORES[0]} || echo {outside.CORES[-1]}) "$@"'
ON_LOOPBACK = {"UCX_TLS": "self,sysv,posix", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo", "IOBENCH_HOST_TIMEOUT": "2min"}


def task(launcher, rank):
    (found,) = (
        member
        for member in outside.family(launcher.pid)
        if member.cmdline()[:3] == PROGRAM and member.environ().get("PMI_RANK") == str(rank)
    )
    return found


class Meter:
    """A process's CPU time, in all its threads, and the clock's."""

    def __init__(self, process):
        self._process = process
        self._cpu, self._began = self._cpu_now(), time.monotonic()

    def _cpu_now(self):
        threads = Path(f"/proc/{self._process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def read(self):
        return np.array([self._cpu_now() - self._cpu, time.monotonic() - self._began])


def steps_so_far(port):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
        found = re.search(rb"(?m)^iobench_\w*steps\S* (\S+)", answer.read())
    return float(found[1]) if found else 0.0


def cost_of_task_0(iobench, tasks):
    """Its CPU seconds and the clock's for one step, and its share of a core while it waits for a stopped worker."""
    dataset = {"shards": 100_000 * tasks, "sample_size": 2_828_486}
    pattern = {"pattern": "training-read", "gpus": tasks, "target": "null://", "dataset": dataset, "batch_size": 1}
    file, port = iobench.write(pattern | {"step_time": STEP_TIME, "probes": False}), servers.free_port()
    command = ["mpiexec", "-n", tasks, "sh", "-c", ON_THEIR_CORES, "sh", *PROGRAM, "run", file, "--metrics-port", port]
    with outside.started(command, cwd=iobench.folder, env=os.environ | ON_LOOPBACK) as launcher:
        outside.wait_for_line(launcher, "Measuring...")
        wait_until(lambda: steps_so_far(port), "the first step", seconds=600)
        root, (worker,) = task(launcher, 0), workers_of(task(launcher, 1))

        def stop_and_wait():
            """Steps are counted only while none is made, so that the count is exact."""
            worker.suspend()
            time.sleep(SETTLING)
            steps, meter = steps_so_far(port), Meter(root)
            time.sleep(WAITING)
            return steps, meter.read()

        time.sleep(SETTLING)
        before, waited = stop_and_wait()
        meter = Meter(root)
        worker.resume()
        time.sleep(STEPPING)
        stepped = meter.read()
        after, waited_again = stop_and_wait()
        worker.resume()
        root.terminate()
        launcher.communicate()
    cpu, seconds = stepped / (after - before)
    waiting_cpu, waiting_seconds = waited + waited_again
    return cpu, seconds, waiting_cpu / waiting_seconds


def print_hosts(iobench):
    print(
        "\n| Tasks | CPU a step, ms | A step lasted, ms | CPU while waiting, ms a second | CPU a step of 3.5 ms, ms |"
    )
    print("|---|---|---|---|---|")
    at_pace = []
    for tasks in TASKS:
        cpu, seconds, while_waiting = cost_of_task_0(iobench, tasks)
        # Where the other tasks cannot keep the pace on their one core, task 0 also waits for longer.
        at_pace.append(cpu - while_waiting * max(0.0, seconds - STEP_TIME))
        cells = (cpu, seconds, while_waiting, at_pace[-1])
        print(f"| {tasks} | {' | '.join(f'{1000 * cell:.2f}' for cell in cells)} |", flush=True)
    for name, scaled in (("the number of tasks", np.array), ("its logarithm", np.log2)):
        projected = np.polyval(np.polyfit(scaled(TASKS), at_pace, 1), scaled(PROJECTED_TO))
        print(f"\nA straight line over {name} gives {1000 * projected:.2f} ms at {PROJECTED_TO} tasks.")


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
