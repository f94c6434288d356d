"""Imitated libraries on a real store and a real folder, with every byte checked."""

import pytest

from iobench.patterns.training_read.libraries import FOLDER
from tests.support.proxy import Fault

pytestmark = pytest.mark.usefixtures("without_html")
MB = 10**6
CLIENTS = ["native", "s3fs"]


def streaming(target, **keys):
    """One shard, which is far larger than the sockets' buffers."""
    dataset = {"shards": 1, "samples_per_shard": 40, "sample_size": MB, "format": "raw"}
    usual = {"batch_size": 1, "step_time": "1ms", "readers": 1, "processes": 1, "verify": "full", "probes": False}
    return {"pattern": "training-read", "library": "webdataset", "dataset": dataset, "target": target} | usual | keys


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


@pytest.mark.parametrize("library", [name for name, kind in FOLDER.libraries.items() if kind.reads_folders])
def test_a_library_reads_a_folder_once(iobench, tmp_path, library):
    dataset = {"shards": 8, "samples_per_shard": 12, "sample_size": 100_000}
    pattern = streaming(str(tmp_path / "trial"), library=library, dataset=dataset, gpus=2, readers=2, batch_size=4)
    metrics = iobench.run(pattern).metrics
    assert metrics["steps"] == 12
    assert metrics["read.bytes"] == pytest.approx(metrics["dataset.bytes"], rel=0.06)
