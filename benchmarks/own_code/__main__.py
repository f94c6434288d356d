"""Prints every case as a row. It needs root, since it moves into a network namespace from which nothing gets out."""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from benchmarks.own_code import cases
from benchmarks.own_code.storages import opened
from tests.support import namespaces, servers
from tests.support.command import Command
from tests.support.users_code import with_traceback

FUNCTIONS, PLAIN_LOOP = (Path(__file__).with_name(name) for name in ("functions.py", "plain_loop.py"))
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "GLOO_SOCKET_IFNAME": "lo", "UCX_TLS": "self,sysv,posix", "FI_TCP_IFACE": "lo"}
# The goals: in points of utilization, and as a share of a time.
POINTS, SHARE = 1.5, 0.05
# In seconds. Runs of one job differ by more than the goal in a time below this, so it is shown and not judged.
SHORTEST_JUDGED = 0.5


def environment(case, endpoint):
    own = {name: str(value) for name, value in case.variables.items()}
    return os.environ | QUIET | own | {"AWS_ENDPOINT_URL": endpoint}


def without_iobench(case, keys, place, python):
    variables = environment(case, place.endpoint) | {"WORLD_SIZE": str(keys["gpus"]), "MASTER_ADDR": "127.0.0.1"}
    variables |= {"MASTER_PORT": str(servers.free_port())} | ({"OMP_NUM_THREADS": "1"} if keys["gpus"] > 1 else {})
    ranks, command = [], [python, PLAIN_LOOP, json.dumps(keys | {"place": f"{place.url}/plain"})]
    for rank, end in enumerate(socket.socketpair()[: keys["gpus"]]):
        own = variables | {"RANK": str(rank)} | ({"PEER": str(end.fileno())} if keys["gpus"] > 1 else {})
        with end:
            options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            ranks.append(subprocess.Popen(command, env=own, pass_fds=[end.fileno()], **options))
    first, *_ = [with_traceback(rank) for rank in ranks]
    assert first.code == 0, first.err
    return json.loads(re.findall(r'(?m)^\{".*', first.out)[-1])


def with_iobench(iobench, case, keys, place, python):
    launcher = ["mpiexec", "-n", str(case.tasks)] if case.tasks > 1 else []
    pattern, variables = keys | {"target": f"{place.url}/trial"}, environment(case, place.endpoint)
    started = iobench.start(pattern, "--code", FUNCTIONS, "--python", python, launcher=launcher, env=variables)
    out, err = started.communicate()
    assert started.returncode == 0 and not json.loads(out)["problems"], (out, err)
    return json.loads(out)


def prepared(case, other_python):
    python = other_python if case.needs_other_python else sys.executable
    with opened(case.storage, case.form, case.shape, other_python) as place:
        yield case.keys | ({"dataset": {"url": place.data}} if place.data else {}), place, python


def accuracy(iobench, other_python, scale, only):
    print("| Code | Storage | Figure | Without iobench | With it | Difference |\n|---|---|---|---|---|---|")
    met = []
    for case in filter(only, cases.beside_the_same_code(scale)):
        for keys, place, python in prepared(case, other_python):
            theirs = without_iobench(case, keys, place, python)
            ours = with_iobench(iobench, case, keys | {"probes": False}, place, python)["metrics"]
        if "async" not in case.keys["code"].get("save", ""):
            theirs.pop("checkpoint.durable_time", None)
        for name, real in theirs.items():
            if name == "gpu.utilization":
                met.append(100 * abs(ours[name] - real) <= POINTS)
                cells = f"{real:.1%} | {ours[name]:.1%} | {100 * (ours[name] - real):+.1f}"
            else:
                met += [abs(ours[name] / real - 1) <= SHARE] if real >= SHORTEST_JUDGED else []
                cells = f"{real:.3f} s | {ours[name]:.3f} s | {ours[name] / real - 1:+.1%}"
            print(f"| {case} | `{name}` | {cells} |", flush=True)
    print(f"\nOf {len(met)} figures, {sum(met)} are within {POINTS} points or {SHARE:.0%}.")


def blame(iobench, other_python, scale, only):
    print("| Code | Storage | Planted | Named | Busy | Remedy |\n|---|---|---|---|---|---|")
    right = []
    for case, planted in cases.planted(scale):
        if not only(case):
            continue
        for keys, place, python in prepared(case, other_python):
            result = with_iobench(iobench, case, keys, place, python)
        top = next(iter(result["findings"]), {"id": "nothing", "evidence": ""})
        named = re.search("The limit is (.+?)\\.", top["evidence"])[1] if top["id"] == "checkpoint-stall" else top["id"]
        remedy = f"{top['change']['set']}: {top['change']['utilization']:.0%}" if top.get("change") else ""
        right.append(named == planted)
        print(f"| {case} | {planted} | {named} | {result['metrics']['gpu.utilization']:.0%} | {remedy} |", flush=True)
        print(top["evidence"], file=sys.stderr)
    print(f"\nOf {len(right)} runs, {sum(right)} got the right blame.")


def overhead(iobench, *_):
    """The loader costs nothing, so all that a step takes beyond its length is iobench's."""
    print("| GPUs | MPI tasks | Step | Booked beyond a step | By the clock |\n|---|---|---|---|---|")
    for gpus, tasks, step_time in ((1, 1, 0.0), (1, 1, 0.002), (2, 1, 0.002), (2, 2, 0.005), (8, 1, 0.01)):
        steps, launcher = round(3 / max(step_time, 0.001)), ["mpiexec", "-n", str(tasks)] if tasks > 1 else []
        pattern = {"pattern": "training-read", "code": {"loader": "trivial"}, "probes": False}
        pattern |= {"gpus": gpus, "step_time": step_time, "steps": steps}
        started = iobench.start(pattern, "--code", FUNCTIONS, launcher=launcher, env=os.environ | QUIET)
        metrics = with_traceback(started).metrics
        booked = f"{1000 * step_time * (1 / metrics['gpu.utilization'] - 1):.3f} ms" if step_time else ""
        by_clock = 1000 * (metrics["elapsed"] / steps - step_time)
        print(f"| {gpus} | {tasks} | {1000 * step_time:g} ms | {booked} | {by_clock:.3f} ms |", flush=True)


TABLES = {table.__name__: table for table in (accuracy, blame, overhead)}


@click.command()
@click.argument("table", type=click.Choice(list(TABLES)))
@click.option("--python", default=sys.executable, help="An interpreter with ray[data], pylance and orbax-checkpoint.")
@click.option("--scale", default=1.0, show_default=True, help="It multiplies the links' rates and the planted waits.")
@click.option("--only", default="", help="A regular expression for the cases to run.")
def main(table, python, scale, only):
    if "IS_ISOLATED" not in os.environ:
        with namespaces.namespace() as name:
            again = [*namespaces.inside(name), *sys.orig_argv]
            sys.exit(subprocess.run(again, env=os.environ | {"IS_ISOLATED": "1"}, check=False).returncode)
    servers.isolate_environment()
    with tempfile.TemporaryDirectory() as folder:
        TABLES[table](Command(folder), python, scale, lambda case: re.search(only, str(case)))


main()
