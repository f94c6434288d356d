"""Latencies, CPU time and memory, against planted delays and what the kernel shows."""

import contextlib
import time

import psutil
import pytest
from pytest import approx

from tests.support.command import finish
from tests.support.faults import workers_of
from tests.support.firsts import assert_firsts_are_marked
from tests.support.namespaces import wait_until
from tests.support.needs import need_programs
from tests.support.plugins import with_pattern

pytestmark = pytest.mark.usefixtures("without_html")


def flat_out(operation, **keys):
    return {"pattern": "throughput", "operation": operation, "object_size": "1MB", "concurrency": 1} | keys


@pytest.mark.paced
@pytest.mark.parametrize("client", ["native", "aiofiles"])
def test_an_open_takes_its_own_delay_and_a_read_takes_both(iobench, tmp_path, client):
    need_programs("strace")
    (tmp_path / "data").mkdir()
    strace = ["strace", "-f", "--seccomp-bpf", "-o", "/dev/null", "-e", "trace=openat,read,preadv,preadv2"]
    strace += ["-e", "inject=openat:delay_exit=200ms", "-e", "inject=read,preadv,preadv2:delay_exit=300ms"]
    for name in "abc":
        (tmp_path / "data" / name).write_bytes(bytes(1000))
        strace += ["-P", tmp_path / "data" / name, "-P", name]
    pattern = {"pattern": "training-read", "dataset": {"url": str(tmp_path / "data"), "format": "raw"}, "epochs": 1}
    pattern |= {"batch_size": 1, "step_time": 0.01, "readers": 1, "processes": 1, "probes": False}
    metrics = iobench.run(pattern | {"target": {"url": "data", "client": client}}, launcher=strace).metrics
    seen = [metrics[name] for name in ("open.latency_p50", "open.latency_p99", "read.latency_p50")]
    assert seen == approx([0.2, 0.2, 0.5], abs=0.05)


BLOCKING = """
import time
from iobench import Pattern

class Custom(Pattern):
    async def run(self, gpu):
        async with gpu.phase():
            await gpu.compute(0.2)
            time.sleep(1)
            await gpu.storage().write(gpu.blob("one", 1000))
            await gpu.compute(0.2)
"""


@pytest.mark.paced
def test_a_blocked_event_loop_runs_late_by_as_long(iobench, tmp_path):
    environment = with_pattern(tmp_path, "blocking", BLOCKING)
    metrics = iobench.run({"pattern": "blocking", "target": "null://"}, env=environment).metrics
    # The block begins anywhere within a tick of 0.05 s.
    assert metrics["client.loop_lag_p99"] == approx(1, abs=0.1)


@pytest.mark.paced
def test_the_first_byte_comes_after_the_delay_and_the_last_after_the_link(iobench, bucket, proxy):
    proxy.delay, proxy.down.rate = 0.2, 2e6
    metrics = iobench.run(flat_out("read", objects=3, target=bucket.target(proxy.url), processes=1)).metrics
    seen = [metrics[f"read.{name}"] for name in ("first_byte_p50", "first_byte_p99", "latency_p50")]
    assert seen == approx([0.2, 0.2, 0.7], abs=0.1)


@pytest.mark.paced
def test_only_a_miss_waits_for_the_origin(iobench, tmp_path, bucket, proxy):
    proxy.delay = 0.2
    cache = {"directory": str(tmp_path / "cache"), "capacity": "10MB", "block_size": "128KiB"}
    pattern = {"pattern": "training-read", "dataset": {"shards": 5, "sample_size": "128KiB"}, "epochs": 3}
    pattern |= {"batch_size": 1, "step_time": 0.01, "readers": 1, "processes": 1}
    metrics = iobench.run(pattern | {"target": bucket.target(proxy.url, cache=cache)}).metrics
    assert (metrics["cache.miss_requests"], metrics["cache.hit_requests"]) == (5, 10)
    seen = [metrics[f"cache.{kind}_latency_{name}"] for kind in ("miss", "hit") for name in ("p50", "p99")]
    assert seen == approx([0.2, 0.2, 0, 0], abs=0.1)


@pytest.mark.paced
def test_a_worker_reports_the_cpu_and_memory_that_the_kernel_shows(iobench):
    process = iobench.start(flat_out("read", target="null://", duration=4, processes=1))
    (worker,) = wait_until(lambda: workers_of(process), "the worker")
    cpu = memory = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        while worker.status() != psutil.STATUS_ZOMBIE:
            cpu, memory = sum(worker.cpu_times()[:2]), max(memory, worker.memory_info().rss)
            time.sleep(0.02)
    metrics = finish(process).metrics
    assert metrics["client.peak_memory"] == approx(memory, rel=0.1)
    # The kernel's figure also has the worker's start-up.
    assert cpu - 1.5 < metrics["client.cpu_time"] < cpu


@pytest.mark.parametrize("client", ["native", "s3fs"])
def test_reads_that_are_an_objects_or_a_connections_first_are_marked(iobench, tmp_path, bucket, proxy, client):
    target = bucket.target(proxy.url, client=client)
    assert_firsts_are_marked(iobench, tmp_path, target, proxy, lambda one: one.is_data and one.method == "GET")
