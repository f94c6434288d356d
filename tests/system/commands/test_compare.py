"""`iobench compare` on runs through a link of known speed."""

import pytest


@pytest.mark.paced
def test_an_unchanged_link_passes_and_half_of_it_fails(iobench, bucket, proxy):
    pattern = {
        "pattern": "training-read",
        "gpus": 2,
        "processes": 1,
        "probes": False,
        "target": bucket.target(proxy.url),
        "dataset": {"shards": 8, "samples_per_shard": 80, "sample_size": "16KiB"},
        "request_size": "128KiB",
        "batch_size": 8,
        "step_time": "50ms",
    }
    # The demand is 5.2 MB/s.
    for name, rate in (("first", 6e6), ("second", 6e6), ("halved", 3e6)):
        proxy.down.rate = rate
        iobench.run(pattern, "--out", name)
    assert iobench("compare", "first", "second", "--json").json["unlike"] == []
    changes = iobench("compare", "first", "halved", "--json", expect=1).json["changes"]
    assert {row["metric"] for row in changes if row["verdict"] == "regression"} == {
        "gpu.utilization",
        "read.throughput",
    }
