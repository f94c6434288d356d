"""What was stored or written with a release must work in every later one. These fixtures are never made again."""

import gzip
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

import iobench as api
from iobench.cli.main import invoke
from iobench.reports import FORMATS
from tests.support import scenarios
from tests.support.command import tree
from tests.support.files import call
from tests.support.needs import need_modules
from tests.support.plugins import with_package
from tests.support.workloads import moved

FIXTURES = Path(__file__).parent / "fixtures"
RESULT = FIXTURES / "result-1"
# What the report of each must show.
OTHER_RESULTS = {
    "contract-1": ["2 of 2 clauses held", "files.load_time"],
    "sweep-1": ["Scaling is unproven beyond 2 GPUs", "GPUs proven by measurement"],
    "profile-1": ["It wrote 3 bursts", "Checkpoint bursts"],
}
# The release took these over the slowest GPU's time, which made them too low. test_metrics.py has the right values.
OWN_RATES = {"read.throughput", "write.throughput", "read.requests_per_second", "write.requests_per_second"}
ADDED_SINCE = (
    "_p95",
    "queue.depth",
    ".read_amplification",
    ".full_size_time",
    ".full_size_blocked_time",
    ".full_size_durable_time",
    ".lost_cost_per_day",
    "_unscaled",
)
WORST_RATES = {"read.throughput_worst_gpu", "write.throughput_worst_gpu"}


@pytest.fixture(scope="module")
def released_figures():
    return json.loads(gzip.decompress((FIXTURES / "figures-1.json.gz").read_bytes()))


def test_a_result_of_format_1_opens_whole():
    result = api.load_result(RESULT)
    timeline = result.table("timeline")
    assert (
        result.metrics["read.bytes"]
        == 40_000
        == approx(timeline["value"][timeline["series"] == "read/load/target"].sum())
    )
    assert len(result.table("histograms")["count"]) > 0 < len(result.table("requests")["key"])


@pytest.mark.parametrize(
    "command", [["goodput"], ["compare", str(RESULT)], *(["report", "--format", name] for name in FORMATS)]
)
def test_every_command_takes_a_result_of_format_1(command, capsys):
    assert invoke([*command, str(RESULT)]) == 0
    assert "could not" not in capsys.readouterr().out


@pytest.mark.parametrize("format_", FORMATS)
@pytest.mark.parametrize("name", OTHER_RESULTS)
def test_every_kind_of_result_renders_and_stays_as_it_is(name, format_):
    before = tree(FIXTURES / name)
    outcome = call("report", FIXTURES / name, "--format", format_)
    assert (outcome.code, outcome.err, tree(FIXTURES / name)) == (0, "", before)
    assert "could not" not in outcome.out
    if format_ in ("markdown", "html"):
        assert [part for part in OTHER_RESULTS[name] if part not in outcome.out] == []


def test_a_result_of_format_1_keeps_its_patterns_own_words_and_sections():
    text = call("report", RESULT, "--format", "html").out
    parts = ["A save of 1.91 MiB stopped training for 7.99 ms", "Blocked per save", 'data-chart="saves"', "Read at"]
    assert [part for part in parts if part not in text] == []
    assert (
        'iobench_tier_durable_time_seconds{name="stored",tier="safe"}'
        in call("report", RESULT, "--format", "prometheus").out
    )
    assert api.goodput(RESULT)["goodput"] == approx(api.load_result(RESULT).metrics["job.goodput"])


def test_a_measurement_of_format_1_is_analysed_whole(tmp_path):
    folder = shutil.copytree(FIXTURES / "measurement-1", tmp_path / "result")
    assert call("report", folder).code == 0
    result = api.load_result(folder)
    assert (result.summary["status"], result.summary["analysis"]) == ("complete", "whole")
    # Forty samples of 1 kB are read. Two GPUs save 1 MB twice, drain both saves, and restore from both tiers.
    names = ("steps", "read.bytes", "write.bytes", "restore.bytes")
    assert [result.metrics[name] for name in names] == [20, 40_000, 8_000_000, 4_000_000]


def test_a_plugins_result_of_format_1_renders_and_compares_without_the_plugin():
    folder = FIXTURES / "plugin-result-1"
    text = call("report", folder).out
    assert [part for part in ("slow-handover", "## Rollouts", "rollouts.handover_time") if part not in text] == []
    headlines = {change["metric"] for change in api.compare(folder, folder)["changes"] if change["headline"]}
    assert "rollouts.handover_time" in headlines


def test_a_contract_of_format_1_has_its_medians_and_compares():
    result = api.load_result(FIXTURES / "contract-1")
    assert (result.metrics["tests.files.read.requests"], result.summary["metrics"]) == (50, {})
    headlines = {change["metric"] for change in api.compare(result, result)["changes"] if change["headline"]}
    assert {"files.load_time", "checkpoint.blocked_time"} <= headlines


def assert_same_but_for(corrected, metrics, released):
    assert {name for name in metrics if not name.endswith(ADDED_SINCE)} == released.keys()
    for name, value in released.items():
        assert metrics[name] == approx(value, rel=1e-9) or (name in corrected and metrics[name] > value), name


@pytest.mark.parametrize("storage", scenarios.STORAGE)
@pytest.mark.parametrize("pattern", scenarios.PATTERNS)
def test_each_pattern_gives_the_released_figures_on_the_virtual_clock(released_figures, pattern, storage):
    released, summary = released_figures[f"{pattern} / {storage}"], scenarios.summary_of(pattern, storage)
    assert_same_but_for(WORST_RATES, summary["metrics"], released["metrics"])
    for row, metrics in zip(summary["per_gpu"], released["per_gpu"], strict=True):
        assert_same_but_for(OWN_RATES, row["metrics"], metrics)
    for row, metrics in zip(summary["epochs"], released["epochs"], strict=True):
        assert_same_but_for((), row["metrics"], metrics)
    found = [[finding["id"], finding["severity"], finding["gpu_time_lost"]] for finding in summary["findings"]]
    if storage == "some slow objects" and found and found[0][0] == "hot-object":
        # The release called these a tail, or said nothing.
        found = [["tail-latency", *found[0][1:]], *found[1:]] if released["findings"] else found[1:]
    expected = [[id_, severity, approx(lost, rel=1e-9)] for id_, severity, lost in released["findings"]]
    # The release priced saves at the run's own interval. test_job_scale.py has the values at the job's.
    repriced = {finding["id"] for finding in summary["findings"] if "job_interval" in finding}
    assert {one[0] for one in found} == {one[0] for one in expected}
    assert [one for one in found if one[0] not in repriced] == [one for one in expected if one[0] not in repriced]


def keys_in(value, path=""):
    if isinstance(value, list):
        return {key for item in value for key in keys_in(item, path)}
    if isinstance(value, dict):
        return {key for name, item in value.items() for key in {f"{path}.{name}", *keys_in(item, f"{path}.{name}")}}
    return set()


def test_a_summary_keeps_every_released_key(tmp_path):
    released = api.load_result(RESULT).summary
    summary = api.run(released["pattern"], out=tmp_path).summary
    # The metric needs time away from saves, which so short a run may not have. The version needs the `mpi` extra.
    optional = {".metrics.checkpoint.loader_stall", ".versions.mpi4py"}
    assert keys_in(released) - keys_in(summary) <= optional
    assert summary["format"] == 1


def test_a_summary_keeps_the_version_of_mpi4py_where_that_is_installed(tmp_path, without_html):
    need_modules("mpi4py")
    import mpi4py

    summary = api.run(api.load_result(RESULT).summary["pattern"], out=tmp_path).summary
    assert summary["versions"]["mpi4py"] == mpi4py.__version__


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="the released plugin calls sqlite3 in a way that 3.15 removed")
def test_the_released_plugin_and_script_run_unchanged(iobench, tmp_path):
    environment = with_package(tmp_path, FIXTURES / "plugin-1")
    pattern = {
        "pattern": "rollouts",
        "rollout_size": "10kB",
        "steps": 5,
        "gpus": 2,
        "target": f"sqlite://{tmp_path}/db",
    }
    metrics = iobench.run(pattern, env=environment).metrics
    assert moved(metrics) == (100_000, 100_000) and 0 < metrics["gpu.utilization"] < 1
    script = [sys.executable, FIXTURES / "plugin-1/script.py"]
    assert "complete" in subprocess.run(script, cwd=tmp_path, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("format_", ["raw", "tar", "parquet"])
def test_a_kept_dataset_of_format_1_is_reused_verified_and_cleaned(tmp_path, format_):
    target = shutil.copytree(FIXTURES / "datasets-1", tmp_path / "data")
    dataset = {"shards": 2, "samples_per_shard": 3, "sample_size": 2000, "sample_size_stdev": 600, "format": format_}
    pattern = {"pattern": "training-read", "dataset": dataset, "batch_size": 1, "step_time": 0, "verify": "full"}
    summary = api.run(pattern | {"target": str(target), "processes": 1}, out=tmp_path / "result").summary
    assert summary["status"] == "complete" and summary["reused_dataset"]
    assert (invoke(["clean", str(target)]), list(target.iterdir())) == (0, [])
