"""A series that is killed keeps the runs that it had finished, and a sweep goes on from them."""

import shutil

import pytest

import iobench as api
from tests.support.command import tree
from tests.support.files import call, in_empty_folder, refused  # noqa: F401
from tests.support.killing import kill_after, stamps
from tests.support.paths import FIXTURES
from tests.support.workloads import paced, small

pytestmark = pytest.mark.usefixtures("without_html")
# Each step lasts 50 ms, so a run of so many is still under way when it is killed.
LONG = 40
NO_ERRORS = {"requests.errors": "<= 0"}


def loader(target="./data", **keys):
    return paced(target, 1, LONG, processes=1) | keys


def test_a_sweep_killed_in_its_third_point_reports_two_and_resumes_without_touching_them(iobench, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/mine").write_text("keep this")
    file = iobench.write(loader())
    process = iobench.begin("sweep", file, "--vary", f"steps=2,3,{LONG},4", "--out", "out", with_workers=True)
    kill_after(process, "Point 3", "Measuring")
    file.unlink()
    killed, before = api.load_result("out"), stamps("out", "0[12]-*/*")
    assert [point["metrics"]["steps"] for point in killed.summary["points"]] == [2, 3]
    text = call("report", "out").out
    assert "2 points measured" in text and "iobench sweep --resume" in text and len(tree("data")) > 1

    summary = iobench("sweep", "--resume", "out", "--json").json
    assert [point["metrics"]["steps"] for point in summary["points"]] == [2, 3, LONG, 4]
    assert (summary["status"], summary["command"]) == ("complete", killed.summary["command"])
    assert summary["earlier_attempts"] == [{"folder": "unfinished/03-steps=40-attempt-1", "error": "it was killed"}]
    assert stamps("out", "0[12]-*/*") == before and len(before) >= 10
    assert tree("data") == {"mine": b"keep this"} and "A run was made again" in call("report", "out").out
    whole = tree("out")
    assert "nothing left to run" in iobench("sweep", "--resume", "out").err and tree("out") == whole


def test_a_released_search_goes_on_from_its_folder(iobench):
    """It was killed in its second point. Each replica of two GPUs reads 1 MB, and at most 3 MB are allowed."""
    shutil.copytree(FIXTURES / "half-sweep-1", "out")
    assert api.load_result("out").summary["max_gpus"] is None
    before = stamps("out", "01-*/*")
    summary = iobench("sweep", "--resume", "out", "--json").json
    assert (summary["max_gpus"], [point["gpus"] for point in summary["points"]]) == (6, [4, 6, 8])
    assert stamps("out", "01-*/*") == before != {}


def test_a_released_contract_goes_on_from_its_folder(iobench):
    shutil.copytree(FIXTURES / "half-contract-1", "out")
    before = stamps("out", "01-*/*")
    summary = iobench("validate", "--resume", "out", "--json").json
    assert [(check["test"], check["verdict"]) for check in summary["checks"]] == [("reads", "pass"), ("steps", "pass")]
    assert stamps("out", "01-*/*") == before != {}


def test_together_killed_in_a_run_alone_keeps_what_ran_at_once(iobench):
    jobs = [{"name": "a", "run": loader("null://", steps=3)}, {"name": "b", "run": loader("null://", steps=20)}]
    process = iobench.start({"pattern": "together", "alone": True, "jobs": jobs}, "--out", "out", with_workers=True)
    kill_after(process, "Measuring jobs.b.alone")
    result = api.load_result("out")
    steps = {name: value for name, value in result.metrics.items() if name.endswith(".steps")}
    assert steps == {"jobs.a.steps": 3, "jobs.b.steps": 20, "jobs.a.alone.steps": 3}
    assert (result.summary["status"], api.load_result("out/jobs.b").summary["status"]) == ("failed", "complete")
    assert "was killed" in call("report", "out").out


def test_an_explanation_killed_in_the_jobs_run_keeps_the_recipes(iobench):
    recipe, job = iobench.write(small("throughput", processes=1)), iobench.write(loader())
    kill_after(iobench.begin("explain", recipe, job, "--out", "out", with_workers=True), "Run 2", "Measuring")
    (rung,) = api.load_result("out").summary["rungs"]
    assert (rung["name"], rung["metrics"]["read.bytes"]) == ("recipe", 5_000_005)
    assert "was killed" in call("report", "out").out


def test_a_night_removes_what_a_killed_night_left_and_nothing_else(iobench):
    iobench.run(small("throughput", target="./data", processes=1), "--keep")
    kill_after(iobench.start(loader(seed=1), with_workers=True), "Measuring")
    of_others = tree("data")
    limits = {"pattern": "limits", "size_per_gpu": "16MiB", "duration": "0.2s", "processes": 1}
    contract = iobench.write(
        {"target": "./data", "tests": [{"run": loader("./data"), "require": NO_ERRORS}, {"run": limits}]}
    )
    kill_after(iobench.begin("nightly", contract, "--history", "nights", with_workers=True), "Measuring")
    assert tree("data").keys() > of_others.keys()
    outcome = iobench("nightly", contract, "--history", "nights", "--set", "tests.0.run.steps=2")
    assert "which an earlier attempt left" in outcome.err and tree("data") == of_others
