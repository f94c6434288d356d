"""A run that has every phase, faults that are planted by phase, and ways to end it."""

import json
import signal

import psutil

from iobench.cli.main import invoke
from tests.support.command import finish
from tests.support.namespaces import wait_until
from tests.support.workloads import MIB

PHASES = ["prepare", "run", "save", "drain", "restore", "clean up"]
READ, WRITTEN = 12 * MIB, 12 * MIB


def every_phase(target):
    """Two shards of two parts are prepared and read. One save of two parts is drained, and restored twice."""
    tiers = [{"name": "first", "target": target}, {"name": "second", "target": target}]
    return {
        "pattern": "training-read",
        "target": target,
        "processes": 1,
        "verify": "full",
        "probes": False,
        "dataset": {"shards": 2, "samples_per_shard": 6, "sample_size": "1MiB"},
        "request_size": "2MiB",
        "batch_size": 1,
        "readers": 2,
        "step_time": "1ms",
        "checkpoint": {"size_per_gpu": "6MiB", "every": 12, "request_size": "2MiB", "tiers": tiers},
    }


class Phases:
    """Tells from the requests alone which phase a run of `every_phase` is in."""

    def __init__(self):
        self.now, self._commits = "start", 0

    def see(self, request):
        if "preflight" in request.path or "marker" in request.path:
            return self.now if self.now == "clean up" else None
        if "list-type" in request.path and self.now != "start":
            self.now = "clean up"
        elif self.now != "clean up" and "/shard-" in request.path:
            self.now = "run" if request.method == "GET" else "prepare"
        elif self.now != "clean up" and "checkpoint-" in request.path:
            self.now = ("save", "drain", "restore")[self._commits]
        return self.now

    def committed(self, request):
        self._commits += request.method == "PUT" and request.path.endswith(".committed")


def planting(plant):
    """A proxy rule that calls `plant(phase, request)`."""
    phases = Phases()

    def rule(request):
        phase = phases.see(request)
        fault = plant(phase, request) if phase in PHASES else None
        if not fault:
            phases.committed(request)
        return fault

    return rule


KILLS = {"SIGINT": 130, "SIGTERM": 143, "worker": 3, "SIGKILL": -9}


def workers_of(task):
    """They are the children of its fork server."""
    return [worker for server in psutil.Process(task.pid).children() for worker in server.children()]


def strike(process, kill):
    """Returns the workers that were alive, and their fork server."""
    workers, servers = workers_of(process), psutil.Process(process.pid).children()
    workers[0].kill() if kill == "worker" else process.send_signal(getattr(signal, kill))
    return workers + servers


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def check_ending(iobench, tmp_path, process, kill, workers, target, measured):
    outcome = finish(process)
    assert outcome.code == KILLS[kill], outcome.err
    wait_until(lambda: all(map(is_gone, workers)), "the workers to end", 10)
    summary = json.loads((tmp_path / "result/summary.json").read_text())
    assert summary["status"] == ("interrupted" if kill in ("SIGINT", "SIGTERM") else "failed") or measured is None
    if kill == "SIGKILL":
        assert invoke(["clean", str(iobench.write(target))]) == 0
    elif kill == "worker":
        assert "killed by SIGKILL" in outcome.complaint
    elif measured:
        assert "steps" in summary["metrics"] and (tmp_path / "result/report.html").exists()
