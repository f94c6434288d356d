"""Contracts and sweeps on a real MinIO."""

import pytest

from tests.support.workloads import paced, small


def test_a_contract_repeats_its_tests_on_one_dataset_and_judges_each_clause(iobench, tmp_path, bucket, proxy):
    (tmp_path / "inner").mkdir()
    iobench.write(small("training-read"), "inner/reads.yaml")
    clauses = {"read.bytes": ">= 2 MB", "read.requests": "<= 1", "read.latency_p999": "<= 1h"}
    tests = [{"run": "reads.yaml", "set": {"gpus": 2, "step_time": "15ms"}, "require": clauses}]
    contract = iobench.write(
        {"contract": "Trial", "target": bucket.target(proxy.url), "repeats": 2, "tests": tests}, "inner/c.yaml"
    )
    summary = iobench("validate", contract, "--json", "--out", "result", expect=1).json
    assert [check["verdict"] for check in summary["checks"]] == ["pass", "fail", "inconclusive"]
    assert summary["checks"][0]["values"] == [2_400_000, 2_400_000]
    assert (proxy.bytes_up, proxy.bytes_down, bucket.objects()) == (1_200_000, 4_800_000, {})
    assert len(list(tmp_path.glob("result/**/report.html"))) == 3
    assert summary["command"].startswith("iobench validate")


def test_a_grid_runs_on_one_prepared_dataset(iobench, bucket, proxy):
    pattern = iobench.write(small("training-read", target=bucket.target(proxy.url), processes=1))
    summary = iobench("sweep", pattern, "--vary", "readers=1,2", "--vary", "batch_size=4,8", "--json").json
    assert [(*point["settings"].values(), point["metrics"]["steps"]) for point in summary["points"]] == [
        (readers, batch, 80 // int(batch)) for readers in "12" for batch in "48"
    ]
    assert (proxy.bytes_up, bucket.objects()) == (1_200_000, {})
    assert "Did you mean" in iobench("sweep", pattern, "--vary", "reeders=1,2", expect=2).complaint


def scaling(bucket, proxy, gpus):
    """A link that feeds 5.2 GPUs of 1 MB/s each."""
    proxy.down.rate = 5.2e6
    dataset = {"shards": 8, "samples_per_shard": 100, "sample_size": 50_000}
    return paced(bucket.target(proxy.url), gpus, dataset=dataset, request_size=50_000) | {"steps": 60}


@pytest.mark.paced
def test_a_link_that_feeds_five_and_a_bit_gpus_has_five(iobench, bucket, proxy):
    pattern = scaling(bucket, proxy, 8) | {"require": {"gpu.utilization": ">= 95%"}}
    assert iobench("sweep", iobench.write(pattern), "--max-gpus", "--json").json["max_gpus"] == 5


@pytest.mark.paced
def test_a_sweep_past_the_link_marks_the_knee_and_projects_less_for_the_job(iobench, bucket, proxy):
    pattern = scaling(bucket, proxy, 24) | {"job": {"gpus": 24}}
    sweep = iobench("sweep", iobench.write(pattern), "--vary", "gpus=2,8", "--json").json
    assert [point["knee"] for point in sweep["points"]] == [True, False]
    assert 0 < sweep["scaling"]["utilization"] < sweep["points"][1]["metrics"]["gpu.utilization"] / 2
