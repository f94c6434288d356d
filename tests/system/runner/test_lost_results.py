"""A signal in a probe, or a full disk, does not lose a run that has been measured."""

import json
import signal
import subprocess

import pytest

from tests.support.command import finish
from tests.support.files import call
from tests.support.namespaces import wait_until
from tests.support.workloads import paced, small

pytestmark = pytest.mark.usefixtures("without_html")
READING = small("training-read", target="null://", processes=1, require={"read.bytes": ">= 1"})


def stored(folder):
    return json.loads((folder / "summary.json").read_text())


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
