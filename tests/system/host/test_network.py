"""`host-network`, on a host in a namespace of its own, whose link to a MinIO is full, drops packets, or is sound."""

import contextlib
import os
import subprocess

import pytest
from pytest import approx

from tests.support import namespaces
from tests.support.cable import cable
from tests.support.needs import need_privilege, need_programs
from tests.support.workloads import paced

pytestmark = [pytest.mark.paced, pytest.mark.usefixtures("without_html")]
TARGET = {"url": "s3://trial", "endpoint": "http://10.77.2.1:9000"}
FLAT_OUT = {"pattern": "throughput", "objects": 4, "object_size": "1MB", "duration": 2.5, "probes": False}
READS = FLAT_OUT | {"target": TARGET, "duration": 4, "require": {"read.throughput": ">= 1 GB/s"}}
WRITES = FLAT_OUT | {"target": TARGET, "operation": "write"}


@pytest.fixture
def across(iobench, ram):
    need_programs("tc", "minio")
    need_privilege(os.access("/dev/net/tun", os.W_OK), "tap devices")

    def run(pattern, queue=(), **link):
        (ram / "minio/trial").mkdir(parents=True)
        with contextlib.ExitStack() as stack:
            host, server = (stack.enter_context(namespaces.namespace()) for _ in range(2))
            stack.enter_context(cable(host, server, **link))
            if queue:
                namespaces.call("tc", "-n", host, "qdisc", "add", "dev", "eth0", "root", *queue.split())
            command = ["minio", "server", "--quiet", "--address", "10.77.2.1:9000", "--certs-dir", ram, ram / "minio"]
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            stack.callback(stack.enter_context(subprocess.Popen([*namespaces.inside(server), *command], **quiet)).kill)
            patient = pattern | {"target": TARGET | {"retries": 10}}
            summary = iobench.run(patient, launcher=namespaces.inside(host), expect=None).json
        return summary, {finding["id"]: finding for finding in summary["findings"]}

    return run


def test_a_full_link_is_not_the_storages_failure(across):
    summary, named = across(READS, megabits=80)
    (link,) = summary["hosts"][0]["network"]["links"]
    assert (link["name"], link["speed"]) == ("eth0", 1e7)
    assert link["received"] == approx(summary["metrics"]["read.bytes"], rel=0.03)
    assert "host-network" in named and "bandwidth-limit" not in named, summary["hosts"][0]["network"]
    assert "is full" in named["host-network"]["title"]
    assert summary["checks"][0]["verdict"] == "inconclusive"


def test_a_loader_behind_a_full_link_loses_its_time_to_that(across):
    # In 40 steps, the four prefetched batches would be worth the two points at which `too-short` is named.
    summary, named = across(paced(TARGET, steps=100), megabits=32)
    assert named["host-network"]["gpu_time_lost"] == approx(1 - summary["metrics"]["gpu.utilization"], abs=0.01)
    assert list(named) == ["host-network"] and summary["metrics"]["gpu.utilization"] < 0.6


def test_the_limits_of_a_full_link_are_not_taken_for_the_storages(across):
    clauses = {"storage.bandwidth": ">= 1 GB/s", "storage.latency": "<= 1us"}
    summary, _ = across(
        {"pattern": "limits", "duration": 12, "size_per_gpu": "32MiB", "require": clauses}, megabits=200
    )
    assert [check["verdict"] for check in summary["checks"]] == ["inconclusive", "fail"]


def test_a_narrow_point_beyond_a_wide_link_is_not_the_hosts(across):
    summary, named = across(READS, megabits=80, says=1000)
    assert "host-network" not in named and summary["checks"][0]["verdict"] == "fail"


def test_a_limit_that_the_host_puts_on_its_link_is_seen(across):
    _, named = across(WRITES, "tbf rate 40mbit burst 64k latency 1s", megabits=1000)
    assert "It can send 5 MB/s" in named["host-network"]["evidence"]


def test_a_queue_that_drops_packets_is_named(across):
    _, named = across(WRITES, "tbf rate 1gbit burst 10k limit 10k", megabits=1000, says=10_000)
    assert "drops packets" in named["host-network"]["title"]


def test_packets_that_get_lost_further_on_are_told_apart(across):
    summary, named = across(WRITES, megabits=400, says=10_000, loses_every=20)
    network = summary["hosts"][0]["network"]
    assert network["retransmits"] / network["segments_sent"] == approx(0.05, abs=0.015)
    assert "get lost" in named["host-network"]["title"] and not named["host-network"]["doubts"]
