"""Real limits on a host, and hosts that differ."""

import contextlib
import json
import os
import secrets
from pathlib import Path

import pytest

from iobench.host import cgroups
from tests.support.namespaces import wait_until
from tests.support.open_files import MANY, with_files
from tests.support.proxy import Fault
from tests.support.workloads import small

pytestmark = pytest.mark.usefixtures("without_html")
GIB = 2**30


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


@pytest.mark.parametrize("client", ["native", "s3fs"])
def test_running_out_of_files_is_a_clear_error_with_a_saved_result(iobench, tmp_path, bucket, proxy, client):
    target = bucket.target(proxy.url, client=client)
    proxy.rule = lambda request: Fault(delay=0.2) if request.is_data and request.method == "GET" else None
    outcome = iobench.run(MANY | {"target": target}, "--out", "result", launcher=with_files("-n 128"), expect=3)
    assert "too many open files (the limit is 128)" in outcome.complaint
    summary = json.loads((tmp_path / "result/summary.json").read_text())
    assert (summary["status"], summary["left_behind"], bucket.objects()) == ("failed", [], {})
