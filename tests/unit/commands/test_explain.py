"""The pairs of a recipe and a job that `iobench explain` takes."""

import yaml

from iobench.analysis.compare.gap import add_losses
from iobench.config.explaining import load_pair
from iobench.config.patterns import open_pattern
from iobench.reports.outline import outline
from iobench.results.summary import ExplainedRung, ExplanationSummary
from tests.support.explanations import LOADER
from tests.support.files import call, in_empty_folder, refused, write  # noqa: F401
from tests.support.recipes import FIO


def test_a_converted_recipe_runs_on_the_jobs_folder_in_its_own_way(tmp_path):
    recipe = open_pattern(write(call("convert", "--", "fio", "--size=1m", "--direct=1", "--ioengine=libaio").out))
    job = open_pattern(LOADER | {"target": {"url": "./trial", "timeout": 5, "cache": {"directory": "./cache"}}})
    ((built, _),) = load_pair(recipe, job, None, None).recipes.values()
    found = [getattr(built.target, key) for key in ("url", "timeout", "cache", "direct", "client")]
    assert found == [str(tmp_path / "trial"), 5, None, True, "io_uring"]


def test_the_reads_of_verify_are_not_added_to_a_recipes_figure():
    recipe = open_pattern(write("[a]\nrw=write\nsize=1m\nverify=md5\n", "a.fio"))
    ((built, _),) = load_pair(recipe, open_pattern(LOADER), None, None).recipes.values()
    assert (recipe.build().operations(), built.operations()) == ({"read", "write"}, {"write"})


def test_bad_pairs_are_refused_before_anything_runs(tmp_path):
    recipe, job = write(FIO["crusoe"], "a.fio"), write(yaml.safe_dump(LOADER))
    assert "is no recipe that moves bytes" in refused("explain", job, job)
    assert "Did you mean 'iops'" in refused("explain", recipe, job, "--only", "iop")
    assert "several tiers" in refused("explain", recipe, "checkpoint-tiers")
    assert "no steady load" in refused("explain", recipe, "limits")
    assert not (tmp_path / "iobench-results").exists()


def test_steps_that_changed_nothing_are_left_out():
    steps = [("Recipe", 100, "1"), ("Operation", 100, None), ("Cold", 98, "2"), ("Size", 40, "3"), ("Job", 40, "4")]
    rungs = [
        ExplainedRung(name=title, title=title, change="x", folder=folder, metrics={"read.throughput": rate})
        for title, rate, folder in steps
    ]
    summary = ExplanationSummary(name="job", status="complete", recipe="theirs", rungs=rungs)
    add_losses(summary, "read", None)
    chart, table, note = outline(summary).sections[0].blocks
    assert [row[0].text for row in table.rows] == chart.labels == ["Recipe", "Size", "Job"]
    assert note.text == "Left out, since each changed less than 5%: cold."
