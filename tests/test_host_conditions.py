"""Limits on a host, hosts that differ, and what a killed run says that it left."""

import contextlib
import json
import os
import secrets
import signal
from pathlib import Path

import psutil
import pytest

from iobench.runner import cgroups, conditions
from tests.support.command import finish
from tests.support.namespaces import wait_until
from tests.support.proxy import Fault
from tests.support.workloads import small

pytestmark = pytest.mark.usefixtures("without_html")
GIB = 2**30
V1 = """1 1 0:1 {root} {at}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
2 1 0:2 {root} {at}/memory rw - cgroup cgroup rw,memory"""
V2 = "1 1 0:1 {root} {at} rw - cgroup2 cgroup2 rw"
UNLIMITED = "9223372036854771712"


@pytest.mark.parametrize(
    ("mountinfo", "root", "groups", "files", "expected"),
    [
        (
            V1,
            "/",
            "4:memory:/slurm/job\n3:cpu,cpuacct:/slurm/job\n0::/",
            {
                "cpu,cpuacct/slurm/job/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/slurm/job/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/slurm/cpu.cfs_quota_us": "75000",
                "cpu,cpuacct/slurm/cpu.cfs_period_us": "50000",
                "memory/slurm/job/memory.limit_in_bytes": str(GIB),
                "memory/memory.limit_in_bytes": UNLIMITED,
            },
            (1.5, GIB),
        ),
        (V1, "/pod/a", "4:memory:/pod/a\n3:cpu,cpuacct:/pod/a", {"memory/memory.limit_in_bytes": "4096"}, (None, 4096)),
        (V1, "/", "4:memory:/", {"memory/memory.limit_in_bytes": UNLIMITED}, (None, None)),
        (
            V2,
            "/",
            "0::/a/b",
            {"a/b/cpu.max": "max 100000", "a/cpu.max": "200000 100000", "a/memory.max": "max"},
            (2, None),
        ),
        (V2, "/", "0::/", {"memory.max": "8192"}, (None, 8192)),
    ],
)
def test_limits_are_read_from_both_versions_of_cgroups(tmp_path, mountinfo, root, groups, files, expected):
    for name, text in (files | {"cgroup": groups, "mountinfo": mountinfo.format(root=root, at=tmp_path)}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cgroups.limits(tmp_path) == expected


@contextlib.contextmanager
def limited(controller, file, value):
    """Yields a launcher that starts a command in a new group below this process's own."""
    group = next(cgroups._groups(controller, Path("/proc/self")), Path("/nowhere"))
    if not os.access(group / file, os.W_OK):
        pytest.skip("this host has no cgroups of version 1 that may be changed")
    (group := group / f"iobench-{secrets.token_hex(4)}").mkdir()
    try:
        (group / file).write_text(str(value))
        yield ["sh", "-c", f'echo $$ > {group}/cgroup.procs && exec "$@"', "sh"]
    finally:
        wait_until(lambda: not (group / "cgroup.procs").read_text(), "the group's processes to end")
        group.rmdir()


def test_real_limits_of_version_1_are_warned_of_and_heeded(iobench):
    with limited("cpu", "cpu.cfs_quota_us", 100_000) as launcher:
        summary = iobench.run(small("training-read", target="null://", processes="auto"), launcher=launcher).json
    assert summary["hosts"][0]["processes"] == 1
    assert any("a cgroup limits iobench to the time of 1 of" in note for note in summary["assumptions"])
    with limited("memory", "memory.limit_in_bytes", GIB) as launcher:
        assert "limits memory to 1 GiB" in iobench("check", "data", launcher=launcher).out
        large = {"pattern": "throughput", "object_size": "256MiB", "request_size": "256MiB", "concurrency": 8}
        assert "which has 1 GiB" in iobench.run(large | {"target": "data"}, launcher=launcher, expect=3).complaint


def test_check_warns_for_every_host(iobench, tmp_path, hosts):
    (tmp_path / "data").mkdir()
    launcher = hosts(
        "mount --bind data data",
        "mount --bind data data; mount -o remount,bind,noexec data; ulimit -n 1024",
        "mount --bind data data; ulimit -Sn 1024; taskset -pc 0 $$ > /dev/null",
    )
    outcome = iobench("check", "data", "--json", launcher=launcher).json
    files, bound, mount = (text for text in outcome["warnings"] if "cgroup" not in text)
    assert files.startswith("On node-1, the hard limit of 1,024 open files")
    assert bound.startswith("On node-2, iobench is bound to 1 of")
    assert "none of these on node-0, node-2; noexec on node-1" in mount


def test_tasks_that_share_a_hosts_cores_are_not_bound_but_versions_may_differ():
    task = conditions.Conditions(frozenset({0}), 2, GIB, cgroups.Limits(None, None), 65536, "iobench 1", {})
    other = task._replace(cores=frozenset({1}))
    assert conditions.warnings([("a", task), ("a", other)]) == []
    newer = task._replace(cores=frozenset({0, 1}), version="iobench 2")
    assert conditions.warnings([("a", task), ("a", other), ("b", newer)]) == [
        "The hosts differ in version: iobench 1 on a; iobench 2 on b. Install the same on all."
    ]


def with_files(option):
    return ["sh", "-c", f'ulimit {option}; exec "$@"', "sh"]


MANY = {
    "pattern": "throughput",
    "objects": 300,
    "object_size": "4KiB",
    "concurrency": 300,
    "duration": 1,
    "processes": 1,
}


@pytest.mark.parametrize("client", ["folder", "native", "s3fs"])
def test_running_out_of_files_is_a_clear_error_with_a_saved_result(iobench, tmp_path, bucket, proxy, client):
    target = "data" if client == "folder" else bucket.target(proxy.url, client=client)
    proxy.rule = lambda request: Fault(delay=0.2) if request.is_data and request.method == "GET" else None
    outcome = iobench.run(MANY | {"target": target}, "--out", "result", launcher=with_files("-n 128"), expect=3)
    assert "too many open files (the limit is 128)" in outcome.complaint
    summary = json.loads((tmp_path / "result/summary.json").read_text())
    assert (summary["status"], summary["left_behind"], bucket.objects()) == ("failed", [], {})
    assert not (tmp_path / "data").exists()


def test_too_few_files_for_the_workers_themselves_is_a_clear_error(iobench):
    outcome = iobench.run(MANY | {"target": "null://", "processes": 40}, launcher=with_files("-n 32"), expect=3)
    assert "too many open files" in outcome.complaint and outcome.json["status"] == "failed"


def test_a_low_soft_limit_is_raised(iobench):
    assert iobench.run(MANY | {"target": "data"}, launcher=with_files("-Sn 32")).metrics["requests.errors"] == 0


def kill_all(process):
    for member in [*psutil.Process(process.pid).children(recursive=True), psutil.Process(process.pid)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            member.send_signal(signal.SIGKILL)
    finish(process)


MOMENTS = {
    "preparing": (lambda request: request.method == "PUT" and "/iobench-dataset-" in request.path and request.is_data),
    "measuring": lambda request: request.method == "GET" and request.number > 3,
    "between the two clean-ups": lambda request: request.method == "POST" and "delete" in request.path,
}


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_killed_run_lists_just_what_it_left(iobench, tmp_path, bucket, proxy, moment):
    reached = []

    def rule(request):
        if MOMENTS[moment](request):
            reached.append(request)
            return Fault(delay=60)
        return None

    proxy.rule = rule
    process = iobench.start(small("training-read", target=bucket.target(proxy.url)), "--out", "result")
    wait_until(lambda: reached, moment)
    kill_all(process)
    there = {f"s3://{bucket.name}/trial/{key.split('/')[1]}" for key in bucket.objects()}
    left = json.loads((tmp_path / "result/summary.json").read_text())["left_behind"]
    assert {text.split()[0] for text in left} == there and len(there) == (1 if "clean" in moment else 2)


def test_a_killed_contract_lists_each_hosts_own_folders(iobench, tmp_path, hosts):
    for name in ("local", "of-0", "of-1"):
        (tmp_path / name).mkdir()
    pattern = small("training-read", target={"url": "local", "shared": False}, require={"steps": ">= 1"})
    tests = [{"name": "short", "run": pattern}, {"name": "long", "run": pattern | {"epochs": 10_000}}]
    contract = iobench.write({"repeats": 1, "tests": tests})
    launcher = hosts("mount --bind of-0 local", "mount --bind of-1 local")
    process = iobench.begin("validate", contract, "--out", "result", launcher=launcher)
    for stage in ("Test 2", "Measuring"):
        assert any(line.startswith(stage) for line in process.stderr)
    kill_all(process)
    left = json.loads((tmp_path / "result/summary.json").read_text())["left_behind"]
    there = [(f"node-{path.parent.name[-1]},", path.name) for path in tmp_path.glob("of-?/*")]
    assert sorted((text.split()[7], Path(text.split()[0]).name) for text in left) == sorted(there)


def test_a_run_too_large_for_the_host_is_refused_beforehand_with_the_cause(iobench, tmp_path):
    dataset = {"shards": 2**20, "samples_per_shard": 1000, "sample_size": 8}
    pattern = {"pattern": "training-read", "gpus": 262_144, "dataset": dataset, "steps": 2, "step_time": 60}
    assert "of memory on this host" in iobench.run(pattern | {"target": "null://", "readers": 4096}, expect=3).complaint
    few = pattern | {"target": "data", "gpus": 1024, "processes": 1, "request_size": "4KiB"}
    outcome = iobench.run(few, launcher=with_files("-n 1024"), expect=3)
    assert "4,096 readers" in outcome.complaint and not (tmp_path / "data").exists()


def test_a_worker_with_many_gpus_gets_longer_than_the_usual_deadline(iobench):
    dataset = {"shards": 2**16, "samples_per_shard": 1000, "sample_size": "128KiB"}
    pattern = {
        "pattern": "training-read",
        "gpus": 4096,
        "readers": 16,
        "dataset": dataset,
        "steps": 16,
        "step_time": 0.01,
    }
    pattern |= {"target": "null://", "processes": 1, "probes": False}
    assert iobench.run(pattern, env=os.environ | {"IOBENCH_HOST_TIMEOUT": "2s"}).metrics["steps"] == 16
