"""An imitated library's stream from a real store, with every byte checked."""

import pytest

from tests.support.proxy import Fault
from tests.support.workloads import MB, streaming

pytestmark = pytest.mark.usefixtures("without_html")
CLIENTS = ["native", "s3fs"]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_stream_that_breaks_goes_on_from_where_it_was(iobench, bucket, proxy, client):
    ranges = []

    def cut_the_first(request):
        if request.is_data and request.method == "GET":
            ranges.append(request.headers.get("range"))
            return Fault(truncate=0.5) if len(ranges) == 1 else None
        return None

    proxy.rule = cut_the_first
    metrics = iobench.run(streaming(bucket.target(proxy.url) | {"client": client})).metrics
    assert (metrics["steps"], metrics["read.bytes"], metrics["requests.retries"]) == (40, 40 * MB, 1)
    assert ranges[0] is None and ranges[1].endswith(f"-{40 * MB - 1}") and not ranges[1].startswith("bytes=0-")


@pytest.mark.parametrize("client", CLIENTS)
def test_a_stream_that_its_reader_holds_back_does_not_time_out(iobench, bucket, minio, client):
    target = bucket.target(minio.url) | {"client": client, "timeout": "2s"}
    pattern = streaming(target, batch_size=8, prefetch=0, step_time="3s", steps=2)
    metrics = iobench.run(pattern).metrics
    assert (metrics["read.requests"], metrics["requests.retries"]) == (1, 0)
    # It was still open after the first step.
    assert metrics["read.latency_max"] > 3


@pytest.mark.paced
def test_a_streams_first_batch_does_not_wait_for_more_than_its_own_bytes(iobench, bucket, proxy):
    """The head comes alone. A shard of six batches then takes 5% longer to come than to use."""
    dataset = {"shards": 8, "samples_per_shard": 12, "sample_size": 75_000}
    pattern = {"pattern": "training-read", "library": "webdataset", "dataset": dataset, "batch_size": 2, "readers": 1}
    proxy.down.rate = 0.95 * 1.9e6
    metrics = iobench.run(pattern | {"step_time": 0.08, "target": bucket.target(proxy.url), "probes": False}).metrics
    assert metrics["gpu.utilization"] > 0.88
