"""`together` among the commands."""

import signal

import pytest

import iobench as api
from iobench.results.files.measurement_file import load_raw
from iobench.results.measured.measurement import NEIGHBOURS_CPU
from iobench.runner.output.reopening import analysed_again
from tests.support.command import finish
from tests.support.in_process import commands_in_process  # noqa: F401
from tests.support.together import MIXED, assert_whole, jobs, loader, weights
from tests.support.workloads import SMALL, small


def test_a_real_run_is_saved_whole_and_can_be_analysed_again(iobench, tmp_path):
    summary = iobench.run(MIXED, "--target", tmp_path / "trial", "--out", "out").json
    assert_whole(summary["metrics"])
    assert not (tmp_path / "trial").exists() and summary["gpus"] == 6
    assert api.load_result(tmp_path / "out/jobs.save").metrics["write.bytes"] == SMALL["checkpoint"][2]
    assert "./jobs.train/report.html" in (tmp_path / "out/report.html").read_text()
    exported = iobench("report", "out", "--format", "prometheus").out
    assert 'member="jobs.save.alone"' in exported and "iobench_jobs" not in exported
    assert "subfolders: jobs.train, jobs.save" in iobench("goodput", "out", "--mttf", "8h", expect=2).err
    assert "each of its jobs has its own need" in iobench("needs", "shared-storage", expect=2).err
    (tmp_path / "out/summary.json").unlink()
    again = analysed_again(str(tmp_path / "out"))
    assert again.metrics == pytest.approx(summary["metrics"]) and again.summary["headline"] == summary["headline"]


def test_a_stop_before_a_late_job_begins_keeps_what_was_measured(iobench, tmp_path, without_html):
    pattern = jobs(starts={"late": "10min"}, train=loader(2000), late=weights(1e6)) | {"target": "null://"}
    process = iobench.start(pattern, "--out", "out")
    next(line for line in process.stderr if line.startswith("Measuring: "))
    process.send_signal(signal.SIGINT)
    assert finish(process).code == 130
    result = api.load_result(tmp_path / "out")
    assert result.summary["status"] == "interrupted" and result.summary["problems"] == []
    assert result.metrics["jobs.train.steps"] > 0 and "jobs.late.read.bytes" not in result.metrics


def test_a_neighbours_cpu_time_counts_once_however_many_runs_follow(iobench, without_html, tmp_path):
    load = small("throughput", target="null://", processes=1, duration="0.4s")
    jobs = [{"name": name, "run": load} for name in "ab"]
    iobench.run({"pattern": "together", "alone": True, "jobs": jobs}, "--out", "out")
    (ours,), (theirs,) = (load_raw(tmp_path / f"out/jobs.{name}").measurement.workers for name in "ab")
    assert 0 < ours.load.total(NEIGHBOURS_CPU).sum() <= 1.001 * theirs.load.total("cpu").sum()
