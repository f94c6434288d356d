"""Whatever goes wrong after a run has been measured, its result is not lost."""

import json
import signal
import subprocess
import time
from pathlib import Path

import pytest

import iobench as api
from iobench.analysis import diagnosis
from iobench.analysis.summary import summarize
from iobench.config.patterns import open_pattern
from iobench.results.raw import load_raw, save_raw
from tests.support import scenarios
from tests.support.command import finish, tree
from tests.support.files import call
from tests.support.namespaces import wait_until
from tests.support.plugins import with_pattern
from tests.support.simulation import raw_run
from tests.support.workloads import SMALL, moved, paced, small

pytestmark = pytest.mark.usefixtures("without_html")
READING = small("training-read", target="null://", processes=1, require={"read.bytes": ">= 1"})


def crash(*_):
    raise KeyError("planted")


def stored(folder):
    return json.loads((folder / "summary.json").read_text())


@pytest.mark.parametrize("name", scenarios.PATTERNS)
def test_a_saved_measurement_gives_the_same_summary(tmp_path, name):
    pattern = open_pattern(scenarios.PATTERNS[name]).build()
    raw = raw_run(pattern, scenarios.stores("slowing down"), processes=2)
    save_raw(tmp_path, raw)
    assert summarize(load_raw(tmp_path), pattern) == summarize(raw, pattern)


def test_report_analyses_a_run_whose_analysis_failed(iobench, tmp_path, monkeypatch):
    folder = tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr("iobench.analysis.metrics.per_gpu", crash)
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


def test_each_general_rule_is_found_once():
    rules = diagnosis.general_rules()
    assert (
        len({rule.__module__ for rule in rules})
        == len(rules)
        == len(list(Path(diagnosis.general_findings.__path__[0]).glob("[!_]*.py")))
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


def start_probing(iobench, tmp_path, bucket, proxy):
    proxy.down.rate = 2e6
    pattern = paced(bucket.target(proxy.url), steps=16, probes=True, processes=1, require={"read.bytes": "== 6.4MB"})
    process, log = iobench.start(pattern, "--out", "out"), tmp_path / "out/iobench.log"
    wait_until(lambda: log.exists() and "Probing" in log.read_text(), "the first probe")
    wait_until(lambda: proxy.bytes_down > 6_400_000, "the probe's first read")
    return process


def test_ctrl_c_during_a_probe_keeps_the_finished_run(iobench, tmp_path, bucket, proxy):
    process = start_probing(iobench, tmp_path, bucket, proxy)
    process.send_signal(signal.SIGINT)
    outcome = finish(process)
    summary = outcome.json
    assert (outcome.code, summary["status"], summary["error"]) == (130, "complete", None)
    assert (summary["checks"][0]["verdict"], summary["findings"][0]["id"]) == ("pass", "bandwidth-limit")
    assert [probe["problem"] for probe in summary["probes"]] == [None, "interrupted by SIGINT"]
    assert (stored(tmp_path / "out"), bucket.objects()) == (summary, {})


def test_report_recovers_a_finished_run_that_was_killed_in_a_probe(iobench, tmp_path, bucket, proxy):
    process = start_probing(iobench, tmp_path, bucket, proxy)
    assert "STILL RUNNING" in call("report", tmp_path / "out").out
    process.kill()
    finish(process)
    assert stored(tmp_path / "out")["status"] == "failed"
    assert "iobench clean" in call("report", tmp_path / "out").out
    summary = stored(tmp_path / "out")
    assert (summary["status"], summary["checks"][0]["verdict"]) == ("complete", "pass") and summary["left_behind"]


@pytest.mark.parametrize("command", ["run", "validate"])
def test_a_full_disk_under_the_result_folder_leaves_the_json_output(iobench, small_disk, command):
    pattern = READING | {"step_time": "50ms"}
    file = iobench.write(pattern if command == "run" else {"repeats": 2, "tests": [{"name": "a", "run": pattern}]})
    words = [*iobench.program, command, file, "--json", "--out", small_disk / "out"]
    process = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    log = small_disk / "out/iobench.log"
    wait_until(lambda: log.exists() and "Measuring" in log.read_text(), "the measurement")
    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(bytes(2**27))
    outcome = finish(process)
    assert (outcome.code, outcome.json["status"], outcome.json["checks"][0]["verdict"]) == (3, "complete", "pass")
    assert outcome.metrics["read.bytes" if command == "run" else "tests.a.read.bytes"] == 2_400_000
    assert "No space left" in outcome.complaint and "No space left" in outcome.json["problems"][0]
    assert not list(small_disk.rglob("*.unfinished"))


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
