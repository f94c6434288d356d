"""DLIO workload files run."""

import pytest

from tests.support.command import tree
from tests.support.dlio import PARAMETERS, TRANSFORMER, VOLUMES, notes
from tests.support.files import in_empty_folder, sets, write  # noqa: F401


@pytest.mark.usefixtures("without_html")
def test_a_training_file_runs_and_leaves_its_data_folder_alone(iobench, tmp_path):
    write("irreplaceable", "precious/volumes/img_0.npz")
    before = tree(tmp_path / "precious")
    flags = sets("dataset.shards=12", "probes=false", "processes=1")
    summary = iobench("run", VOLUMES, "--gpus", 2, "--json", *flags, expect=None).json
    assert summary["status"] == "complete"
    metrics = summary["metrics"]
    assert (metrics["read.bytes"], metrics["checkpoint.bytes"]) == (4 * 12 * 200_000, 100_001)
    assert metrics["checkpoint.count"] == 2
    assert 0 < metrics["mlperf.au"] <= 1
    assert metrics["mlperf.size_rule_met"] == 0
    assert [check["metric"] for check in summary["checks"]] == ["mlperf.au"]
    assert "record_length_bytes_resize" in notes(summary)
    assert tree(tmp_path / "precious") == before


@pytest.mark.usefixtures("without_html")
def test_a_checkpoint_file_runs_scaled_down(iobench):
    metrics = iobench("run", TRANSFORMER, "--json", *sets("scale=0.5", "processes=1")).metrics
    assert metrics["restore.bytes"] == metrics["checkpoint.bytes"] == pytest.approx(7 * PARAMETERS, abs=8)
