"""The Python API's contracts and sweeps."""

import pytest

import iobench as api
from tests.support.files import call
from tests.support.workloads import small

pytestmark = pytest.mark.usefixtures("without_html")
READING = small("training-read", target="null://", processes=1)


def test_a_contracts_metrics_are_its_tests_medians(tmp_path):
    tests = [{"name": "my reads", "run": READING, "require": {"read.bytes": ">= 1MB"}}]
    result = api.validate({"tests": tests}, {"repeats": 3, "epochs": 1}, out=tmp_path)
    (test,) = result.summary["tests"]
    times = sorted(run["metrics"]["elapsed"] for run in test["runs"])
    assert (result.metrics["tests.my reads.read.bytes"], result.metrics["tests.my reads.elapsed"]) == (
        1_200_000,
        times[1],
    )
    assert result.metrics == result.summary["metrics"] == api.load_result(tmp_path).metrics
    assert result.summary["checks"][0]["verdict"] == "pass"
    # A test's name is a label there, and never part of a metric's name.
    assert "iobench_tests" not in call("report", tmp_path, "--format", "prometheus").out


def test_a_sweep_takes_values_of_any_kind(tmp_path):
    vary = {"batch_size": range(4, 9, 4), "step_time": [0.001], "request_size": ["1MiB"], "mlperf": [True]}
    points = api.sweep(READING, vary, {"epochs": 1}, out=tmp_path).summary["points"]
    assert [(point["metrics"]["steps"], "mlperf.au" in point["metrics"]) for point in points] == [(10, True), (5, True)]


def test_a_sweep_finds_the_most_gpus(tmp_path):
    pattern = {"pattern": "model-load", "size": "1MB", "gpus": 8, "gpus_per_replica": 2, "target": "null://"}
    settings = {"require.read.bytes": "<= 3MB", "processes": 1}
    assert api.sweep(pattern, settings=settings, max_gpus=True, out=tmp_path).summary["max_gpus"] == 6
