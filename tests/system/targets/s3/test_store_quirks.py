"""MinIO behind a proxy that behaves as the documentation of AWS, R2 and CoreWeave says that those stores do."""

import contextlib
import socket
from urllib.parse import urlsplit

import pytest
import uvloop
import yaml

import iobench as api
from iobench.config.shipped import shipped
from iobench.engine.io.target_registry import target_at
from iobench.engine.runtime import Runtime, together
from iobench.runner.storage import preflight
from tests.support.proxy import Fault
from tests.support.workloads import MIB, SAVE, small

pytestmark = pytest.mark.usefixtures("without_html", "forked_workers")
CLIENTS = ["native", "s3fs"]


@contextlib.contextmanager
def dead_address(how, port):
    """At 127.0.0.2."""
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.socket())
        listener.bind(("127.0.0.2", port))
        if how != "refuses":
            listener.listen(0 if how == "drops" else 100)
        if how == "drops":
            # With its queue full, the kernel answers no SYN.
            stack.enter_context(socket.create_connection(("127.0.0.2", port)))
        yield


@pytest.mark.parametrize(("how", "retries"), [("refuses", 0), ("drops", 0), ("is silent", 1)])
def test_a_dead_address_is_tried_once_and_then_left_alone(bucket, proxy, monkeypatch, how, retries):
    port, tried, retried = urlsplit(proxy.url).port, [], []
    bucket.put("trial/object", b"x")
    addresses = [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (host, port)) for host in ("127.0.0.1", "127.0.0.2")]
    # Every answer ends its connection, so that each request must choose an address.
    proxy.rule = lambda request: (
        Fault(status=200, headers={"connection": "close"}) if request.method == "HEAD" else None
    )

    async def main():
        connection = await preflight.connect(target_at(**bucket.target(proxy.url, timeout=3)), Runtime())
        pool = connection.target._pool
        connect_to = pool._connect_to
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: addresses)
        monkeypatch.setattr(
            pool, "_connect_to", lambda at, patience: tried.append(at[4][0]) or connect_to(at, patience)
        )
        await connection.target.warm_up()
        for _ in range(5):
            sizes = (
                connection.persist(lambda: connection.target.size("object"), lambda *why: retried.append(why))
                for _ in range(2)
            )
            await together(sizes)
        await preflight.disconnect(connection)

    with dead_address(how, port):
        uvloop.run(main())
    assert (tried.count("127.0.0.2"), len(retried)) == (1, retries)


def test_a_refused_part_is_not_sent(iobench, bucket, proxy):
    proxy.rule = lambda request: (
        Fault(status=503, code="SlowDown", is_early=True) if request.method == "PUT" and request.number == 2 else None
    )
    metrics = iobench.run(SAVE | {"target": bucket.target(proxy.url, part_size="5MiB")}).metrics
    assert (metrics["requests.retries"], metrics["write.bytes"], proxy.bytes_up) == (1, 11 * MIB, 11 * MIB)
    assert proxy.bytes_after_refusals == [0]


@pytest.mark.parametrize("status", [None, 417])
def test_a_store_that_ignores_or_refuses_the_question_is_asked_once(iobench, bucket, proxy, status):
    asked = []

    def rule(request):
        if "expect" in request.headers:
            asked.append(request)
            return Fault(status=status, is_early=True)
        return None

    proxy.rule = rule
    metrics = iobench.run(SAVE | {"writers": 1, "target": bucket.target(proxy.url, part_size="5MiB")}).metrics
    assert (len(asked), metrics["write.bytes"]) == (1, 11 * MIB)


CLAUSES = {"cold.read.throughput": ">= 1 kB/s", "warm.read.throughput": ">= 1 kB/s", "read.throughput": ">= 1 kB/s"}


@pytest.mark.parametrize(
    ("keys", "verdicts", "sends_no_store"),
    [
        ({}, "? pass ?", False),
        ({"headers": {"cache-control": "No-Store"}}, "pass pass pass", True),
        ({"provider_cache": "bypass", "prestage": True}, "pass pass pass", True),
        ({"prestage": True}, "? pass pass", False),
    ],
    ids=str,
)
def test_behind_a_providers_cache_a_cold_pass_needs_no_store(tmp_path, bucket, proxy, keys, verdicts, sends_no_store):
    seen = []
    proxy.rule = seen.append
    target = bucket.target(proxy.url, provider_cache=True) | keys
    summary = api.run(small("training-read", target=target, require=CLAUSES), out=tmp_path / "result").summary
    assert " ".join(check["verdict"] for check in summary["checks"]).replace("inconclusive", "?") == verdicts
    sent = {(request.method, "cache-control" in request.headers) for request in seen if request.is_data}
    assert sent == {("GET", sends_no_store), ("PUT", "headers" in keys)}
    assert ("hidden-cache" in [finding["id"] for finding in summary["findings"]]) == (not keys)
    assert summary["headline"][0].startswith("First epoch, which may not have been cold") == (not keys)
    said = " ".join(summary["assumptions"])
    assert ("4 MB or less" in said, "price tier" in said) == (not sends_no_store, keys == {"prestage": True})


def test_with_the_cache_bypassed_a_missed_warm_clause_is_inconclusive(tmp_path, bucket):
    target, require = bucket.target(provider_cache="bypass"), {"warm.read.throughput": ">= 1 TB/s"}
    (check,) = api.run(small("training-read", target=target, require=require), out=tmp_path / "result").summary[
        "checks"
    ]
    assert (check["verdict"], check["reason"]) == (
        "inconclusive",
        "the cache was bypassed, so warm reads may be faster",
    )


def test_a_node_local_cache_is_never_bypassed(tmp_path, bucket):
    target = bucket.target(provider_cache="bypass", cache={"directory": str(tmp_path / "cache"), "capacity": "99MB"})
    metrics = api.run(small("training-read", target=target), out=tmp_path / "result").metrics
    assert (metrics["cold.read.bytes"], metrics["warm.read.bytes"]) == (1_200_000, 1_200_000)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"provider_cache": True, "prestage": True},
        {"provider_cache": True, "headers": {"Cache-Control": "no-store"}},
    ],
    ids=str,
)
def test_the_shipped_contracts_cold_and_warm_clauses_can_pass(tmp_path, bucket, keys):
    contract = yaml.safe_load(shipped("contract")["pre-contract"].read_text())
    contract["tests"] = [test for test in contract["tests"] if "target.provider_cache" in test.get("set", {})]
    for test in contract["tests"]:
        test["run"] |= {"dataset": {"shards": 8, "samples_per_shard": 100, "sample_size": 1000}, "batch_size": 8}
        test["run"] |= {"step_time": "10ms", "readers": 2, "probes": False}
        test["require"] = {name.replace("gpu.utilization", "read.throughput"): ">= 0" for name in test["require"]}
    summary = api.validate(contract, {"target": bucket.target(**keys), "gpus": 1}, out=tmp_path / "result").summary
    assert [check["verdict"] for check in summary["checks"]] == ["pass"] * 3
