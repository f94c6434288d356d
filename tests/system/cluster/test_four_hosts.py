"""Hosts with no launcher and no MPI of their own: over a real sshd, and as the pods of the shipped manifests."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import yaml

import iobench.cluster as package
from tests.support import cluster as clusters
from tests.support.command import finish
from tests.support.contracts import NO_ERRORS, verdicts
from tests.support.manifests import manifest, variables_of
from tests.support.namespaces import wait_until
from tests.support.needs import need_modules
from tests.support.servers import SECRET_KEY
from tests.support.workloads import SMALL, small

NODES = ["node-0", "node-1", "node-2", "node-3"]
SCRIPTS = Path(sys.executable).parent
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
# Four tasks and their workers start at once on two busy cores, so less would lose sound hosts.
IMPATIENT = {"IOBENCH_HOST_TIMEOUT": "8s"}
FEW_PORTS = {"FI_TCP_PORT_LOW_RANGE": "40000", "FI_TCP_PORT_HIGH_RANGE": "40009"}
READ, SAVED = SMALL["training-read"][1], 4 * 1_000_001


@pytest.fixture
def cluster(tmp_path_factory):
    """The fifth host is one to log in to."""
    need_modules("mpi4py")
    with clusters.cluster(tmp_path_factory.mktemp("etc"), 5, "iobench-{0}.iobench iobench-worker-{0}.iobench") as made:
        yield made


@pytest.fixture
def proxy(minio, cluster):
    with clusters.ProxyOnSwitch(minio.url, cluster.switch) as running:
        yield running


def contract(target=None, reads=NO_ERRORS):
    keys = {"gpus": 4, "processes": 1} | ({"target": target} if target else {})
    tests = [
        {"name": "reads", "run": small("training-read", **keys, batch_size=5), "require": reads},
        {"name": "saves", "run": small("checkpoint", **keys, size_per_gpu=1_000_001, count=1), "require": NO_ERRORS},
    ]
    return {"repeats": 1, "tests": tests}


def endless(target):
    return small("training-read", target=target, gpus=4, processes=1, epochs=100_000, step_time="100ms")


def result_in(folder):
    (file,) = folder.glob("iobench-results/*/summary.json")
    return json.loads(file.read_text()), file.parent


def hosts_of_runs(folder):
    runs = [json.loads(file.read_text()) for file in folder.glob("*/summary.json")]
    return [[host["name"] for host in run["hosts"]] for run in runs], sum(run["metrics"]["read.bytes"] for run in runs)


def assert_idle(hosts):
    wait_until(lambda: not any(host.processes() for host in hosts), "the last processes to end", 15)


def start_pods(cluster, folder, command, indexes, variables):
    container = manifest("indexed-job.yaml")["Job"]["spec"]["template"]["spec"]["containers"][0]
    return {
        index: subprocess.Popen(
            [*cluster.hosts[index].prefix(folder), *command(container["command"])],
            env=os.environ | variables_of(container, index) | variables,
            **PIPES,
        )
        for index in indexes
    }


def test_a_contract_runs_over_ssh_from_one_of_the_hosts(iobench, tmp_path, cluster, bucket, proxy):
    """No other host has the contract or the keys."""
    for host in (cluster.hosts[index] for index in (0, 1, 3)):
        host.own_folder(tmp_path)
    file = iobench.write(contract(bucket.target(proxy.url)))
    (tmp_path / "hosts").write_text("node-0 slots=8\nroot@node-1:8\n10.77.0.12\nnode-3  # the last\n")
    outcome = iobench("validate", file, "--hostfile", "hosts", "--json", launcher=cluster.hosts[2].prefix(tmp_path))
    assert verdicts(outcome.json) == {"reads": "pass", "saves": "pass"}
    in_order = ["node-2", "node-0", "node-1", "node-3"]
    assert hosts_of_runs(result_in(tmp_path)[1]) == ([in_order] * 2, READ + SAVED)
    assert (proxy.bytes_down, bucket.objects()) == (READ + SAVED, {})
    assert_idle(cluster.hosts)


def test_the_mpijobs_launcher_runs_a_contract_that_fails(tmp_path, cluster, bucket, proxy):
    specs = manifest("mpijob.yaml")["MPIJob"]["spec"]["mpiReplicaSpecs"]
    (container,) = specs["Launcher"]["template"]["spec"]["containers"]
    (tmp_path / "hostfile").write_text("".join(f"iobench-worker-{index}.iobench:1\n" for index in range(4)))
    (tmp_path / "own.yaml").write_text(yaml.safe_dump(contract(reads={"read.bytes": "> 1 TB"})))
    script = container["args"][0].replace("/etc/mpi/", "").replace("pre-contract --gpus 32", "own.yaml")
    command = [*cluster.hosts[4].prefix(tmp_path), *container["command"], script.replace("my-bucket", bucket.name)]
    outcome = finish(subprocess.Popen(command, env=os.environ | {"AWS_ENDPOINT_URL": proxy.url}, **PIPES), 200)
    summary, folder = result_in(tmp_path)
    assert (outcome.code, verdicts(summary)) == (1, {"reads": "fail", "saves": "pass"}), outcome.err
    assert "FAIL" in outcome.out and hosts_of_runs(folder) == ([NODES] * 2, proxy.bytes_down)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["hostfile", "iobench-results", "own.yaml"]


def test_a_contract_runs_with_the_indexed_jobs_command_and_variables(tmp_path, cluster, bucket, proxy):
    """The last pod comes first, no volume is shared, and strangers knock."""
    first, *_ = [host.own_folder(tmp_path) for host in cluster.hosts[:4]]
    (first / "own.yaml").write_text(yaml.safe_dump(contract()))
    own = {"pre-contract": "own.yaml", "32": "4", "s3://my-bucket/trial": f"s3://{bucket.name}/trial"}

    def start(*indexes):
        command = lambda words: [own.get(word, word) for word in words]  # noqa: E731
        return start_pods(cluster, tmp_path, command, indexes, {"AWS_ENDPOINT_URL": proxy.url} | FEW_PORTS)

    tap, pods = cluster.tap(0), start(3)
    assert pods[3].stderr.readline().startswith("Waiting for rank 0 at iobench-0.iobench:29500")
    pods |= start(0)
    wait_until(lambda: "Waiting for ranks 1, 2 of 4" in pods[3].stderr.readline(), "the note on who is missing")
    assert cluster.hosts[0].open_ports() == {29500}
    strangers = [cluster.connect(cluster.hosts[0], 29500) for _ in range(3)]
    strangers[0].sendall(b"GET")
    strangers[1].sendall(b"iobench\0\0\0\1" + bytes(32))
    pods |= start(2, 1)
    wait_until(lambda: proxy.attempts, "the first request")
    assert 29500 not in cluster.hosts[0].open_ports()
    for host in cluster.hosts[:4]:
        ports = host.open_ports()
        assert ports and ports <= set(range(40000, 40010))
        for port in ports:
            with cluster.connect(host, port) as stranger:
                stranger.sendall(b"GET / HTTP/1.1\r\nHost: scanner\r\n\r\n" * 9)
    outcomes = [finish(pod, 200) for pod in pods.values()]
    assert [outcome.code for outcome in outcomes] == [0] * 4, [outcome.err for outcome in outcomes]
    assert [stranger.recv(1) for stranger in strangers] == [b""] * 3
    on_the_cable = clusters.frames_of(tap)
    assert b'["end", 0' in on_the_cable and SECRET_KEY.encode() not in on_the_cable
    assert hosts_of_runs(result_in(first)[1]) == ([NODES] * 2, READ + SAVED)
    assert (proxy.bytes_down, bucket.objects()) == (READ + SAVED, {})
    assert_idle(cluster.hosts)


@pytest.mark.parametrize(("lost", "harm"), [(2, "kill"), (0, "power_off")])
def test_a_pod_that_is_lost_is_named_and_nothing_is_left(iobench, tmp_path, cluster, bucket, proxy, lost, harm):
    file = iobench.write(endless(bucket.target(proxy.url)))
    pods = start_pods(cluster, tmp_path, lambda _: ["iobench", "run", file], range(4), IMPATIENT)
    wait_until(lambda: proxy.bytes_down > READ / 4, "the first steps", 120)
    getattr(cluster.hosts[lost], harm)()
    finish(pods.pop(lost))
    outcomes = [finish(pod) for pod in pods.values()]
    assert [outcome.code for outcome in outcomes] == [3] * 3
    assert f"host node-{lost}" in outcomes[0].complaint and "is left" not in outcomes[0].complaint
    assert [outcome.complaint for outcome in outcomes[1:]] == ["", ""] and "MPI" not in outcomes[0].err
    assert bucket.objects() == {}
    assert_idle(host for host in cluster.hosts if host is not cluster.hosts[lost])


@pytest.mark.parametrize(
    ("harm", "count", "code"), [("kill a host", 3, 3), ("interrupt", 2, 130), ("kill the launcher", 2, None)]
)
def test_however_a_run_over_ssh_ends_nothing_is_left(iobench, tmp_path, cluster, bucket, proxy, harm, count, code):
    login, hosts = cluster.hosts[4], cluster.hosts[:count]
    process = iobench.start(
        endless(bucket.target(proxy.url)),
        *("--hosts", ",".join(NODES[:count])),
        launcher=login.prefix(tmp_path),
        env=os.environ | IMPATIENT | {"GITHUB_TOKEN": "not for the hosts"},
    )
    wait_until(lambda: proxy.bytes_down > READ / 4, "the first steps", 120)
    everyone = [one for host in cluster.hosts for one in host.processes()]
    assert login.open_ports() == set() and not any(SECRET_KEY in " ".join(one.cmdline()) for one in everyone)
    assert not any("GITHUB_TOKEN" in one.environ() for host in hosts for one in host.processes())
    if harm == "kill a host":
        hosts.pop(0).kill()
    else:
        (launcher,) = psutil.Process(process.pid).children()
        launcher.send_signal(signal.SIGINT if harm == "interrupt" else signal.SIGKILL)
    outcome = finish(process)
    assert_idle([*hosts, login])
    assert code in (None, outcome.code) and ("host node-0" in outcome.complaint) == (harm == "kill a host")
    assert bucket.objects() == {} and "is left" not in outcome.complaint


def test_hosts_that_are_not_ready_are_named_before_anything_is_written(iobench, tmp_path, cluster, bucket, proxy):
    def complaint(hosts, code):
        arguments = ["--hosts", hosts, "--set", f"endpoint={proxy.url}"]
        launcher, variables = cluster.hosts[4].prefix(tmp_path), os.environ | {"IOBENCH_HOST_TIMEOUT": "4s"}
        return iobench(
            "check", f"s3://{bucket.name}", *arguments, launcher=launcher, env=variables, expect=code
        ).complaint

    _, without, older, changed, _ = cluster.hosts
    without.own_folder(SCRIPTS)
    (program := older.own_folder(SCRIPTS) / "iobench").write_text("#!/bin/sh\necho No such command >&2; exit 2\n")
    program.chmod(0o755)
    said = complaint("node-0,switched-off,node-1,node-2,10.77.0.13", 3)
    assert "switched-off cannot be reached" in said and "node-1 has no iobench" in said and "node-0" not in said
    assert "node-2 has another version" in said and "Log in once with `ssh 10.77.0.13`" in said

    (tmp_path / "edited.py").write_text("'Another commit.'\n")
    changed.shell(f"mount --bind {tmp_path}/edited.py {package.__file__}")
    assert ", but node-3 has 0." in complaint("node-0,node-3", 2)

    cluster.hosts[0].own_folder(tmp_path)
    assert "none of the hosts sees this folder" in complaint("node-0", 2)
    assert not proxy.attempts
    assert_idle(cluster.hosts)


@pytest.mark.parametrize(
    "firewall",
    ["ip route add blackhole 10.77.0.12", "ip neighbour add 10.77.0.12 lladdr 02:00:00:00:00:01 dev eth0"],
    ids=["refuses", "drops"],
)
def test_hosts_that_cannot_reach_each_other_say_so(iobench, tmp_path, cluster, firewall):
    cluster.hosts[1].shell(firewall)
    options = {"launcher": cluster.hosts[0].prefix(tmp_path), "env": os.environ | {"IOBENCH_HOST_TIMEOUT": "3s"}}
    outcome = iobench("check", "data", "--hosts", "node-0,node-1,node-2", **options, expect=3)
    assert "reach each other" in outcome.complaint and not (tmp_path / "data").exists()
    assert_idle(cluster.hosts)
