"""Real PyTorch jobs that know nothing of iobench, and real memory maps, against counts taken outside it."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
from pytest import approx

from iobench import load_result
from tests.support import namespaces
from tests.support.command import finish
from tests.support.mounts import slow_mount
from tests.support.needs import need_modules, need_programs
from tests.support.unedited import JOB, job, own_figures, variables

pytestmark = pytest.mark.usefixtures("without_html")
# Every way in which the hook touches PyTorch, in one process, since importing it takes most of the time.
ALL_AT_ONCE = """
import pickle, time, torch, safetensors.torch, torch.distributed.checkpoint as checkpoint
from torch.utils.data import DataLoader
class Slowly:
    def __reduce__(self):
        time.sleep(1)
        return int, ()
weights = [torch.nn.Parameter(torch.ones(2)) for _ in range(2)]
optimizers = [torch.optim.SGD([weight], 0.1) for weight in weights]
sum(weights).sum().backward()
def compiled(value):
    return value + 1
torch.compile(compiled, backend="eager", fullgraph=True)(torch.ones(2))
torch.compile(lambda: torch.optim.SGD.step(optimizers[0]), backend="eager")()
for number, _ in enumerate(DataLoader(range(24), 2), 1):
    pickle.dumps(torch.ones(2))
    if number % 3 == 0:
        [optimizer.step() for optimizer in optimizers]
    if number == 4:
        list(DataLoader(range(50)))
        torch.save(Slowly(), "a.pt")
        safetensors.torch.save_file({"a": torch.ones(2)}, "b.safetensors")
        checkpoint.save({"a": torch.ones(2)}, checkpoint_id="c", no_dist=True)
"""
WINDOWS = """
import iobench, numpy, random, sys, time
tokens = numpy.memmap(sys.argv[1], numpy.uint8, "r")
print("ready", flush=True)
input()
began = time.monotonic()
for _ in range(40):
    tokens = numpy.memmap(sys.argv[1], numpy.uint8, "r") if sys.argv[2] == "mapped anew" else tokens
    for start in random.sample(range(len(tokens) - 8192), 12):
        tokens[start : start + 8192].sum()
    iobench.step()
print(time.monotonic() - began, file=open(sys.argv[3], "w"), flush=True)
"""


@pytest.mark.long
def test_the_hook_finds_steps_and_whole_saves_and_leaves_the_job_alone(iobench, tmp_path):
    need_modules("torch", "safetensors")
    metrics = iobench(
        "profile", "--no-trace", "--json", "--step=__main__:compiled", sys.executable, "-c", ALL_AT_ONCE
    ).metrics
    assert (metrics["steps"], metrics["checkpoint.count"]) == (4, 3)
    # Serializing takes a second, and all else next to nothing.
    assert metrics["gpu.checkpoint_stall"] > 0.5


@pytest.mark.long
def test_two_hosts_give_one_report_that_names_the_slow_one(iobench, tmp_path):
    need_modules("torch")
    need_programs("strace", "unshare", "hostname", "mount")
    (tmp_path / "names").write_text("127.0.0.1 localhost\n10.77.0.10 quick\n10.77.0.11 slow\n")
    settings = json.dumps({"sources": [0, 0.2], "steps": 12, "batch": 2, "workers": 1, "step_time": 0.1})
    with namespaces.network(2) as (_, hosts):
        processes = []
        for rank, (host, name) in enumerate(zip(hosts, ("quick", "slow"), strict=True)):
            as_host = ["unshare", "-um", "sh", "-c", f'hostname {name}; mount --bind names /etc/hosts; exec "$@"', "sh"]
            own = {"RANK": str(rank), "WORLD_SIZE": "2", "MASTER_ADDR": "10.77.0.10", "MASTER_PORT": "29500"}
            words = ["profile", "--out", "out", "--", sys.executable, JOB, settings]
            launcher, env = [*namespaces.inside(host), *as_host], variables() | own | {"GLOO_SOCKET_IFNAME": "eth0"}
            processes.append(iobench.begin(*words, launcher=launcher, env=env))
        outcomes = [finish(process, timeout=200) for process in processes]
    assert [outcome.code for outcome in outcomes] == [0, 0]
    summary, own = load_result(tmp_path / "out").summary, own_figures("".join(one.out for one in outcomes))
    assert [(gpu["rank"], gpu["host"]) for gpu in summary["per_gpu"]] == [(0, "quick"), (1, "slow")]
    assert (summary["findings"][0]["id"], "rank 1 on slow" in summary["findings"][0]["title"]) == ("straggler", True)
    # Other tests share the cores, and what they delay in a collective is compute to the one and not to the other.
    assert (summary["metrics"]["steps"], summary["metrics"]["gpu.utilization"]) == (
        12,
        approx(own["utilization"], abs=0.15),
    )


def test_a_running_job_is_watched_and_outlives_a_killed_profiler(iobench, tmp_path):
    need_modules("torch")
    words = job(sources=[0.3], batch=1, workers=0, step_time=0.1, steps=10**5, ready=str(tmp_path / "ready"))
    with subprocess.Popen(words, cwd=tmp_path) as process:
        try:
            namespaces.wait_until((tmp_path / "ready").exists, "the job's first step")
            metrics = iobench("profile", "--pid", process.pid, "--duration", "4s", "--json").metrics
            assert metrics["gpu.data_stall"] == approx(0.75, abs=0.15) and 0 < metrics["profile.sampling_error"] < 0.15

            with iobench.begin("profile", "--pid", process.pid) as watcher:
                samplers = namespaces.wait_until(psutil.Process(watcher.pid).children, "py-spy")
                watcher.send_signal(signal.SIGKILL)
            namespaces.wait_until(lambda: not any(map(is_alive, samplers)), "py-spy to end")
            (tmp_path / "ready").unlink()
            namespaces.wait_until((tmp_path / "ready").exists, "the job's next step")
        finally:
            process.kill()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("how", ["started", "mapped anew", "running"])
def test_mapped_reads_are_what_the_server_sent(iobench, tmp_path, how):
    need_programs("strace")
    (tmp_path / "files").mkdir()
    (tmp_path / "files/tokens").touch()
    os.truncate(tmp_path / "files/tokens", 2**30)
    with slow_mount(tmp_path, delay=0.01) as (mount, sent):
        words = [sys.executable, "-c", WINDOWS, mount / "tokens", how, tmp_path / "seconds"]
        if how == "running":
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            with subprocess.Popen(words, **pipes) as process:
                process.stdout.readline()
                watcher = iobench.begin("profile", "--json", "--pid", process.pid)
                files = psutil.Process(watcher.pid).open_files
                namespaces.wait_until(lambda: any(file.path.endswith("tokens") for file in files()), "iobench's look")
                process.communicate("\n")
            summary = finish(watcher).json
        else:
            summary = iobench("profile", "--json", "--", *words, input="\n").json
        metrics = summary["metrics"]
        assert metrics["read.bytes"] == approx(sent(), rel=0.1) == metrics["profile.mapped_bytes"]
    # It does nothing but wait for 480 faults of 10 ms.
    assert metrics["profile.fault_time"] > 3 and metrics["gpu.utilization"] < 0.4
    # A busy machine adds to the job's own clock, so that bounds the faults only from above.
    assert metrics["profile.fault_time"] < 1.1 * float((tmp_path / "seconds").read_text())
    assert summary["findings"][0]["id"] == "page-faults"
