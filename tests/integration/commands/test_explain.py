"""`iobench explain` on a folder."""

import csv
import signal
import subprocess

import pytest

from tests.support.command import finish
from tests.support.explanations import LOADER, QUICK, WARP, rates
from tests.support.files import call, in_empty_folder, refused, sets, write  # noqa: F401
from tests.support.in_process import commands_in_process  # noqa: F401
from tests.support.recipes import FIO


@pytest.mark.usefixtures("without_html")
def test_a_save_is_reached_through_durability_and_the_result_renders_in_every_format(iobench, tmp_path):
    job = iobench.write({"pattern": "checkpoint", "size_per_gpu": "8MiB", "count": 1, "interval": 0, "writers": 2})
    summary = iobench("explain", write(FIO["together"], "a.fio"), job, "--json", "--out", "result", *QUICK).json
    changes = {rung["name"]: rung["change"] for rung in summary["rungs"] if rung["folder"]}
    assert list(changes.values()) == ["as it is", "with fsync", "4 MiB", "2 on 1 GPU", "the job as it is"]
    commits = [rung["metrics"].get("commit.requests", 0) for rung in summary["rungs"] if rung["folder"]]
    assert (summary["recipe"], commits[:2]) == ("a: write", [0, 2])
    for kind in ("html", "markdown", "junit", "prometheus"):
        assert call("report", "result", "--format", kind).code == 0
    assert any("durability" in row for row in csv.reader(call("report", "result", "--format", "csv").out.splitlines()))
    assert "an explanation cannot be compared" in refused("compare", "result", "result")
    assert not (tmp_path / "iobench-data").exists()


@pytest.mark.parametrize("recipe", ["nebius", "mixed", "put"])
@pytest.mark.usefixtures("without_html")
def test_any_recipe_leads_to_a_librarys_loader(iobench, recipe):
    # Each later run prepares as much data as the one before could read, so a pace keeps that small.
    flags = QUICK if recipe in FIO else [*QUICK[:2], *sets("recipe.rate=50MB/s")]
    job = iobench.write(LOADER | {"library": "webdataset", "order": "shuffled-shards", "step_time": "5ms"})
    summary = iobench("explain", write(FIO.get(recipe, WARP % recipe), "recipe"), job, "--json", *flags).json
    assert list(rates(summary))[-3:] == ["in_flight", "library", "step_barrier"] and all(rates(summary).values())
    assert ("operation" in rates(summary)) == (recipe != "nebius")


@pytest.mark.usefixtures("without_html")
def test_an_interrupted_explanation_keeps_its_rungs_and_draws_no_conclusion(iobench, tmp_path):
    command = [*iobench.program, "explain", write(FIO["coreweave"], "a.fio"), iobench.write(LOADER), "--json", *QUICK]
    process = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    while "Run 2" not in process.stderr.readline():
        assert process.poll() is None
    process.send_signal(signal.SIGINT)
    outcome = finish(process)
    assert (outcome.code, outcome.json["status"], list(rates(outcome.json))) == (130, "interrupted", ["recipe"])
    assert outcome.json["metrics"] == {} and not (tmp_path / "iobench-data").exists()
