"""Whatever goes wrong after a run has been measured, its result is not lost."""

import json
import time

import pytest

import iobench as api
from tests.support.command import finish, tree
from tests.support.files import call
from tests.support.namespaces import wait_until
from tests.support.plugins import with_pattern
from tests.support.workloads import SMALL, moved, small

pytestmark = pytest.mark.usefixtures("without_html")
READING = small("training-read", target="null://", processes=1, require={"read.bytes": ">= 1"})


def crash(*_):
    raise KeyError("planted")


def stored(folder):
    return json.loads((folder / "summary.json").read_text())


def test_report_analyses_a_run_whose_analysis_failed(iobench, tmp_path, monkeypatch):
    folder = tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr("iobench.analysis.metrics.general.per_gpu", crash)
        failed = call("run", iobench.write(READING), "--json", "--out", folder)
    assert (failed.code, failed.json["status"], failed.metrics) == (3, "failed", {})
    assert "a fault in iobench itself, not in your input" in failed.complaint and "iobench report" in failed.complaint
    assert "KeyError: 'planted'" in (folder / "iobench.log").read_text()
    assert "3 GPUs were busy" in call("report", folder).out
    summary = stored(folder)
    assert (summary["status"], summary["error"], summary["checks"][0]["verdict"]) == ("complete", None, "pass")
    assert moved(summary["metrics"]) == SMALL["training-read"][1:] and summary["metrics"]["client.cpu_time"] > 0
    before = tree(folder)
    assert call("report", folder).err == "" and tree(folder) == before


def test_report_rebuilds_a_summary_that_is_gone(tmp_path):
    first = api.run(READING, out=tmp_path / "out").summary
    (tmp_path / "out/summary.json").unlink()
    assert call("report", tmp_path / "out").code == 0
    assert stored(tmp_path / "out") == first


@pytest.mark.parametrize("name", ["measurement.json.gz", "timeline.parquet"])
def test_a_damaged_measurement_is_named(tmp_path, name):
    api.run(READING, out=tmp_path)
    (tmp_path / "summary.json").unlink()
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-20])
    outcome = call("report", tmp_path)
    assert outcome.code == 2 and f"{name} is damaged" in outcome.complaint


def test_a_failed_rule_that_could_doubt_the_run_lets_no_clause_on_speed_pass(tmp_path, monkeypatch):
    monkeypatch.setattr("iobench.analysis.findings.page_cache._cached_flows", crash)
    with pytest.warns(RuntimeWarning, match="left out the rule from_ram, because of a fault in iobench itself"):
        summary = api.run(READING, {"require.read.throughput": ">= 1"}, out=tmp_path).summary
    assert (summary["status"], [check["verdict"] for check in summary["checks"]]) == (
        "complete",
        ["pass", "inconclusive"],
    )


FAULTY = """
from iobench import Metric, Pattern

class Custom(Pattern):
    metric_definitions = {"custom.share": Metric("ratio")}

    async def run(self, gpu):
        await gpu.storage().write(gpu.blob("one", 1000))

    def own_metrics(self, run):
        return {"custom.share": 250 / run.requests("OPERATION").bytes}
"""


def test_report_adds_what_a_mended_plugin_gives(iobench, tmp_path):
    pattern = {"pattern": "custom", "target": "null://", "require": {"custom.share": "<= 50%"}}
    faulty = with_pattern(tmp_path, "custom", FAULTY.replace("OPERATION", "read"))
    outcome = iobench.run(pattern, "--out", "out", env=faulty, expect=1)
    assert (outcome.json["status"], outcome.metrics["write.bytes"]) == ("complete", 1000)
    assert "a fault in the plugin custom" in outcome.err
    before = tree(tmp_path / "out")
    assert "ZeroDivisionError" in iobench("report", "out").out and tree(tmp_path / "out") == before
    iobench("report", "out", env=with_pattern(tmp_path, "custom", FAULTY.replace("OPERATION", "write")))
    summary = stored(tmp_path / "out")
    assert (summary["metrics"]["custom.share"], summary["checks"][0]["verdict"], summary["problems"]) == (
        0.25,
        "pass",
        [],
    )


def test_a_heartbeat_tells_running_from_killed(iobench, tmp_path):
    process = iobench.start(READING | {"epochs": 100_000}, "--out", "out")
    log = tmp_path / "out/iobench.log"
    wait_until(log.exists, "the result folder")
    first = stored(tmp_path / "out")
    assert (first["status"], first["heartbeat"]["pid"]) == ("failed", process.pid)
    wait_until(lambda: stored(tmp_path / "out")["heartbeat"]["time"] > first["heartbeat"]["time"], "the next beat")
    assert api.load_result(tmp_path / "out").is_running
    process.kill()
    finish(process)
    killed = api.load_result(tmp_path / "out")
    assert (killed.summary["status"], killed.is_running) == ("failed", False)
    assert "The run was killed" in call("report", tmp_path / "out").out


@pytest.mark.parametrize(("age", "is_running"), [(10, True), (61, False)])
def test_on_another_machine_the_heartbeats_age_decides(tmp_path, age, is_running):
    finished = api.run(READING, out=tmp_path)
    assert (finished.summary["heartbeat"], finished.is_running) == (None, False)
    beat = {"time": time.time() - age, "stale_after": 60, "host": "far", "pid": 1, "machine": "far", "started": "1"}
    (tmp_path / "summary.json").write_text(json.dumps(finished.summary | {"status": "failed", "heartbeat": beat}))
    assert api.load_result(tmp_path).is_running == is_running
