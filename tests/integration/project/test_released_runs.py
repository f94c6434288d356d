"""What users wrote or kept with a release still runs."""

import shutil
import subprocess
import sys

import pytest

import iobench as api
from iobench.cli.main import invoke
from tests.support.paths import FIXTURES
from tests.support.plugins import with_package
from tests.support.workloads import moved

RESULT = FIXTURES / "result-1"


def keys_in(value, path=""):
    if isinstance(value, list):
        return {key for item in value for key in keys_in(item, path)}
    if isinstance(value, dict):
        return {key for name, item in value.items() for key in {f"{path}.{name}", *keys_in(item, f"{path}.{name}")}}
    return set()


def test_a_summary_keeps_every_released_key(iobench):
    released = api.load_result(RESULT).summary
    summary = iobench.run(released["pattern"]).json
    # The metric needs time away from saves, which so short a run may not have. The version needs the `mpi` extra.
    optional = {".metrics.checkpoint.loader_stall", ".versions.mpi4py"}
    # A pattern shows only the keys that it has.
    assert {key for key in keys_in(released) - keys_in(summary) if not key.startswith(".pattern.")} <= optional
    assert summary["format"] == 1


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
