"""Runs that need more files, memory or time than a host gives."""

import json

import pytest

from iobench.cluster import pool
from tests.support.in_process import commands_in_process  # noqa: F401
from tests.support.open_files import MANY, with_files

pytestmark = pytest.mark.usefixtures("without_html")


def test_running_out_of_files_is_a_clear_error_with_a_saved_result(iobench, tmp_path):
    outcome = iobench.run(MANY | {"target": "data"}, "--out", "result", launcher=with_files("-n 128"), expect=3)
    assert "too many open files (the limit is 128)" in outcome.complaint
    summary = json.loads((tmp_path / "result/summary.json").read_text())
    assert (summary["status"], summary["left_behind"]) == ("failed", [])
    assert not (tmp_path / "data").exists()


def test_too_few_files_for_the_workers_themselves_is_a_clear_error(iobench):
    outcome = iobench.run(MANY | {"target": "null://", "processes": 40}, launcher=with_files("-n 32"), expect=3)
    assert "too many open files" in outcome.complaint and outcome.json["status"] == "failed"


def test_a_low_soft_limit_is_raised(iobench):
    assert iobench.run(MANY | {"target": "data"}, launcher=with_files("-Sn 32")).metrics["requests.errors"] == 0


def test_a_run_too_large_for_the_host_is_refused_beforehand_with_the_cause(iobench, tmp_path):
    dataset = {"shards": 2**20, "samples_per_shard": 1000, "sample_size": 8}
    pattern = {"pattern": "training-read", "gpus": 262_144, "dataset": dataset, "steps": 2, "step_time": 60}
    assert "of memory on this host" in iobench.run(pattern | {"target": "null://", "readers": 4096}, expect=3).complaint
    few = pattern | {"target": "data", "gpus": 1024, "processes": 1, "request_size": "4KiB"}
    outcome = iobench.run(few, launcher=with_files("-n 1024"), expect=3)
    assert "4,096 readers" in outcome.complaint and not (tmp_path / "data").exists()


def test_a_worker_with_many_gpus_gets_longer_than_the_usual_deadline(iobench, monkeypatch):
    # Below the least that IOBENCH_HOST_TIMEOUT allows, so that fewer GPUs outlast it.
    monkeypatch.setattr(pool, "patience", lambda: 0.25)
    dataset = {"shards": 2**16, "samples_per_shard": 1000, "sample_size": "128KiB"}
    pattern = {
        "pattern": "training-read",
        "gpus": 1024,
        "readers": 16,
        "dataset": dataset,
        "steps": 16,
        "step_time": 0.01,
    }
    pattern |= {"target": "null://", "processes": 1, "probes": False}
    assert iobench.run(pattern).metrics["steps"] == 16
