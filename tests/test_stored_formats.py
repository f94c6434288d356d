"""What version 0.1 stored must open in every later version. These fixtures are never made again."""

import shutil
from pathlib import Path

import pytest
from pytest import approx

import iobench as api
from iobench.cli.main import invoke
from iobench.reports import FORMATS

FIXTURES = Path(__file__).parent / "fixtures"
RESULT = FIXTURES / "result-1"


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


@pytest.mark.parametrize("format_", ["raw", "tar", "parquet"])
def test_a_kept_dataset_of_format_1_is_reused_verified_and_cleaned(tmp_path, format_):
    target = shutil.copytree(FIXTURES / "datasets-1", tmp_path / "data")
    dataset = {"shards": 2, "samples_per_shard": 3, "sample_size": 2000, "sample_size_stdev": 600, "format": format_}
    pattern = {"pattern": "training-read", "dataset": dataset, "batch_size": 1, "step_time": 0, "verify": "full"}
    summary = api.run(pattern | {"target": str(target), "processes": 1}, out=tmp_path / "result").summary
    assert summary["status"] == "complete" and summary["reused_dataset"]
    assert (invoke(["clean", str(target)]), list(target.iterdir())) == (0, [])
