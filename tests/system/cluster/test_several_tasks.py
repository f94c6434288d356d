"""Several tasks under mpiexec: on one host, on hosts with names and links of their own, and on MooseFS."""

import json
import os
import subprocess
import sys

import psutil
import pytest
from pytest import approx

from tests.support import namespaces
from tests.support.command import finish
from tests.support.namespaces import wait_until
from tests.support.needs import need_programs
from tests.support.workloads import MIB, SMALL, moved, paced, small

pytestmark = pytest.mark.usefixtures("mpi")
SURVIVING = ["mpiexec", "-disable-auto-cleanup"]
# MPICH's launcher kills all tasks when one dies of a signal, unless a shell stands between.
SHIELD = ["sh", "-c", 'trap : USR1; "$@"; exit $?', "sh"]


def tasks(count):
    return ["mpiexec", "-n", str(count)]


@pytest.mark.parametrize(("name", "count"), [(name, 2 + index % 2) for index, name in enumerate(SMALL)])
@pytest.mark.usefixtures("without_html")
def test_patterns_move_the_bytes_of_a_one_host_run(iobench, tmp_path, bucket, proxy, name, count):
    outcome = iobench.run(small(name, target=bucket.target(proxy.url, part_size="5MiB")), launcher=tasks(count))
    assert moved(outcome.metrics) == SMALL[name][1:]
    assert (proxy.bytes_down, bucket.objects()) == (SMALL[name][1], {})
    assert len(list(tmp_path.glob("iobench-results/*"))) == 1


@pytest.mark.paced
@pytest.mark.alone
@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.usefixtures("without_html")
def test_half_the_bandwidth_gives_half_the_utilization(iobench, bucket, proxy, count):
    proxy.down.rate = 6e6
    outcome = iobench.run(paced(bucket.target(proxy.url), gpus=3, steps=60), launcher=tasks(count))
    assert outcome.metrics["gpu.utilization"] == approx(0.5, abs=0.03)


def test_validate_and_sweep_work_and_a_task_may_have_no_gpu(iobench):
    pattern = iobench.write(small("training-read", require={"read.bytes": ">= 1 TB"}))
    contract = iobench.write({"tests": [{"run": pattern.name}]})
    assert iobench("validate", contract, "--json", launcher=tasks(2), expect=1).json["checks"][0]["value"] == 2_400_000
    sweep = iobench("sweep", pattern, "--vary", "gpus=1,3", "--json", launcher=tasks(2), expect=1).json
    assert [point["metrics"]["read.bytes"] for point in sweep["points"]] == [2_400_000] * 2


ENDING = """
import os, signal, time
from iobench.cluster import hosts, mpi
from iobench.runner.event_loop import in_session

mpi._HEARTBEAT = 0
team = hosts.Hosts()
in_session(lambda session: team.gather(None), hosts=team)
if team.rank == 2:
    {last_act}
team.close({code})
"""


@pytest.mark.parametrize(
    ("last_act", "code"), [("time.sleep(0.2)", 0), ("os.kill(os.getpid(), signal.SIGSTOP)", 3)], ids=["late", "hung"]
)
def test_tasks_end_with_their_exit_code_while_heartbeats_are_on_the_way(last_act, code):
    command = [*tasks(3), sys.executable, "-c", ENDING.format(last_act=last_act, code=code)]
    environment = os.environ | {"IOBENCH_HOST_TIMEOUT": "4s", "MPIEXEC_TIMEOUT": "40"}
    process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert finish(process).code == code


def test_bad_input_is_said_once(iobench):
    outcome = iobench.run(small("training-read", reeders=1), launcher=tasks(2), expect=2)
    assert len(outcome.complaint.splitlines()) == 1


def test_a_launcher_that_mpi_does_not_see_is_refused(iobench, tmp_path):
    environment = os.environ | {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}
    assert "MPI sees 1" in iobench("run", "quickstart", env=environment, expect=2).complaint
    (tmp_path / "hidden").mkdir()
    (tmp_path / "hidden/mpi4py.py").write_text("raise ImportError")
    environment["PYTHONPATH"] = str(tmp_path / "hidden")
    assert "[mpi] extra" in iobench("run", "quickstart", env=environment, expect=2).complaint


@pytest.mark.usefixtures("without_html")
def test_a_target_that_is_not_shared_is_caught_and_local_ones_are_per_host(iobench, tmp_path, hosts, bucket, proxy):
    (tmp_path / "local").mkdir()
    launcher = hosts(*[f"mount -t tmpfs tmpfs {tmp_path}/local"] * 2)
    complaint = iobench.run(small("training-read", target="local"), launcher=launcher, expect=3).complaint
    assert "on node-1" in complaint and "is not shared" in complaint
    cache = {"directory": "local", "capacity": "10MB", "block_size": "64KiB", "prestage": True}
    tiers = [
        {"name": "nvme", "target": "local", "survives_node_loss": False},
        {"name": "s3", "target": bucket.target()},
    ]
    saves = {"size_per_gpu": "1MB", "every": 5, "tiers": tiers}
    pattern = small("training-read", target=bucket.target(proxy.url, cache=cache), checkpoint=saves)
    summary = iobench.run(pattern, launcher=launcher).json
    assert [gpu["host"] for gpu in summary["per_gpu"]] == ["node-0", "node-0", "node-1"]
    assert (proxy.bytes_down, summary["metrics"]["tier.s3.write_bytes"]) == (2 * 1_200_000, 12_000_000)
    alone = iobench.run(small("training-read", target=bucket.target(), hosts=1), launcher=launcher).json
    assert {gpu["host"] for gpu in alone["per_gpu"]} == {"node-0"}


ON_MOOSEFS = {name: ({}, SMALL[name][1:]) for name in SMALL} | {
    # Two clients that write in one 64 MiB chunk wait half a minute for its lock, so each gets a chunk of its own.
    "checkpoint": ({"gpus": 2, "size_per_gpu": "64MiB", "count": 2}, (128 * MIB, 256 * MIB))
}


@pytest.mark.parametrize("name", ON_MOOSEFS)
@pytest.mark.usefixtures("without_html")
def test_patterns_run_on_two_clients_of_a_distributed_file_system(iobench, tmp_path, hosts, moosefs, name):
    keys, expected = ON_MOOSEFS[name]
    (tmp_path / "shared").mkdir()
    before = sorted(moosefs[0].iterdir())
    launcher = hosts(*(f"mount --bind {mount} {tmp_path}/shared" for mount in moosefs))
    summary = iobench.run(small(name, target="shared", **keys), launcher=launcher).json
    assert (moved(summary["metrics"]), summary["targets"][0]["kind"]) == (expected, "MooseFS")
    assert sorted(moosefs[0].iterdir()) == before


@pytest.mark.paced
@pytest.mark.alone
@pytest.mark.usefixtures("without_html")
def test_a_host_on_a_slow_link_is_named(iobench, tmp_path, hosts):
    need_programs("tc", "minio")
    with namespaces.network(3) as (switch, spaces):
        namespaces.call(
            "tc",
            "-n",
            switch,
            "qdisc",
            "add",
            "dev",
            "port2",
            "root",
            "tbf",
            "rate",
            "16mbit",
            "burst",
            "32k",
            "latency",
            "400ms",
        )
        server = [
            "minio",
            "server",
            "--quiet",
            "--address",
            "10.77.0.1:9000",
            "--certs-dir",
            tmp_path,
            tmp_path / "minio",
        ]
        (tmp_path / "minio/trial").mkdir(parents=True)
        with subprocess.Popen(
            [*namespaces.inside(switch), *server], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as minio:
            try:
                target = {"url": "s3://trial", "endpoint": "http://10.77.0.1:9000", "retries": 10}
                launcher = hosts("", "", "", prefixes=[namespaces.inside(space) for space in spaces])
                summary = iobench.run(
                    paced(target, gpus=3, steps=40), launcher=launcher, env=os.environ | {"FI_TCP_IFACE": "eth0"}
                ).json
            finally:
                minio.kill()
    assert summary["findings"][0]["id"] == "straggler" and "host node-2" in summary["findings"][0]["evidence"]
    assert summary["metrics"]["gpu.utilization"] == approx(0.48, abs=0.05)


def task_of(process, rank):
    def is_it(child):
        return child.cmdline()[:3] == [sys.executable, "-m", "iobench"] and child.environ()["PMI_RANK"] == str(rank)

    return next(filter(is_it, psutil.Process(process.pid).children(recursive=True)))


@pytest.mark.parametrize(
    ("harm", "start"), [("kill", SURVIVING), ("suspend", ["mpiexec"]), ("kill", ["mpiexec"])], ids=str
)
def test_a_task_that_dies_or_hangs_ends_the_run_and_clean_leaves_nothing(iobench, tmp_path, hosts, harm, start):
    saves = {"size_per_gpu": "1MB", "every": 20}
    pattern = small("training-read", target="data", epochs=10_000, checkpoint=saves)
    environment = os.environ | {"IOBENCH_HOST_TIMEOUT": "4s"}
    process = iobench.start(
        pattern,
        "--out",
        "result",
        launcher=hosts("", "", "", start=start) + SHIELD * (start == SURVIVING),
        env=environment,
    )
    wait_until(lambda: list(tmp_path.glob("data/*/*.committed")), "the first save")
    everyone = psutil.Process(process.pid).children(recursive=True)
    getattr(task_of(process, 2), harm)()
    outcome = finish(process)
    assert outcome.code != 0 and not [
        p for p in psutil.wait_procs(everyone, 10)[1] if p.status() != psutil.STATUS_ZOMBIE
    ]
    summary = json.loads((tmp_path / "result/summary.json").read_text())
    assert summary["status"] == "failed"
    if (harm, start) == ("kill", ["mpiexec"]):
        # The launcher kills every task at once, so only the summary written at the start can tell.
        assert "was killed" in summary["error"]
    else:
        assert "host node-2" in outcome.complaint and summary["metrics"]["steps"] >= 20
    iobench("clean", "data")
    assert list(tmp_path.glob("data/*")) == []
