"""Several endpoints of one store, each behind a proxy that counts for itself."""

import contextlib

import pytest
from pytest import approx

from tests.support.proxy import Fault, Proxy
from tests.support.workloads import SMALL, moved, paced, small

pytestmark = pytest.mark.usefixtures("without_html")
READS = {"pattern": "throughput", "objects": 30, "object_size": "300KB", "request_size": "30KB", "probes": False}


@pytest.fixture
def proxies(minio):
    with contextlib.ExitStack() as stack:
        yield sorted((stack.enter_context(Proxy(minio.url)) for _ in range(3)), key=lambda proxy: proxy.url)


def through(bucket, proxies, **keys):
    return bucket.target([proxy.url for proxy in proxies], **keys)


def named(summary):
    return {finding["id"]: finding for finding in summary["findings"]}


@pytest.mark.parametrize("client", ["native", "s3fs"])
def test_each_endpoints_figures_are_its_proxys(iobench, bucket, proxies, client):
    summary = iobench.run(small("checkpoint", target=through(bucket, proxies, client=client, part_size="5MiB"))).json
    assert moved(summary["metrics"]) == SMALL["checkpoint"][1:] and (bucket.objects(), bucket.uploads()) == ({}, [])
    figures = [(one["endpoint"], one["metrics"].get("read.bytes", 0)) for one in summary["endpoints"]]
    assert figures == [(proxy.url, proxy.bytes_down) for proxy in proxies]
    written = [one["metrics"]["write.bytes"] for one in summary["endpoints"]]
    assert written == approx([proxy.bytes_up for proxy in proxies], abs=1000)


@pytest.mark.paced
def test_sound_endpoints_share_the_requests_and_none_is_blamed(iobench, bucket, proxies):
    for proxy in proxies:
        proxy.delay = 0.01
    pattern = READS | {"warmup": 0.3, "target": bucket.target(",".join(proxy.url for proxy in proxies))}
    summary = iobench.run(pattern).json
    requests = [one["metrics"]["read.requests"] for one in summary["endpoints"]]
    assert sum(requests) == 300 and requests == approx([100] * 3, abs=2) and "slow-endpoint" not in named(summary)


@pytest.mark.paced
def test_a_slow_endpoint_is_named_with_what_it_costs(iobench, bucket, proxies):
    for proxy, delay in zip(proxies, (0.03, 0.15, 0.03), strict=True):
        proxy.delay = delay
    finding = named(iobench.run(READS | {"concurrency": 10, "target": through(bucket, proxies)}).json)["slow-endpoint"]
    assert finding["title"] == f"Requests are slow at {proxies[1].url}"
    # The slow one adds 40 ms to the mean request. The others take 30 ms, and up to 15 ms more on a busy machine.
    assert 40 / 85 < finding["gpu_time_lost"] < 40 / 67


@pytest.mark.paced
def test_a_loaders_stall_goes_to_the_slow_endpoint_alone(iobench, bucket, proxies):
    proxies[2].delay = 0.6
    summary = iobench.run(paced(through(bucket, proxies), steps=40)).json
    assert [finding["id"] for finding in summary["findings"] if finding["severity"] != "info"] == ["slow-endpoint"]
    assert summary["findings"][0]["gpu_time_lost"] == approx(1 - summary["metrics"]["gpu.utilization"], abs=0.02)


def test_an_endpoint_that_fails_is_passed_over_and_named(iobench, bucket, proxies):
    proxies[1].rule = lambda request: Fault(status=500) if request.is_data and request.method == "GET" else None
    summary = iobench.run(READS | {"objects": 6, "target": through(bucket, proxies)}).json
    assert summary["endpoints"][1]["metrics"]["requests.retries"] == proxies[1].faults
    assert named(summary)["slow-endpoint"]["title"] == f"Requests fail at {proxies[1].url}"


def test_an_endpoint_of_another_store_gets_no_data(iobench, bucket, moto):
    moto.client.create_bucket(Bucket=bucket.name)
    outcome = iobench.run(READS | {"target": bucket.target([bucket.server.url, moto.url])}, expect=3)
    assert "List only endpoints of one store" in outcome.complaint
    assert (bucket.objects(), moto.client.list_objects_v2(Bucket=bucket.name)["KeyCount"]) == ({}, 0)
