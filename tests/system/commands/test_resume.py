"""A trial on a real MinIO survives a kill and a test that fails to run."""

import json
import shutil
import subprocess
import time

import pytest

from tests.support.command import tree
from tests.support.contracts import NO_ERRORS, a_test, verdicts
from tests.support.files import call, in_empty_folder, refused  # noqa: F401
from tests.support.needs import need_programs
from tests.support.proxy import Fault
from tests.support.workloads import small


def stamps(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.glob("0[12]-*/*")}


def test_a_contract_killed_in_its_third_test_resumes_from_its_folder_alone(iobench, tmp_path, bucket, proxy):
    (home := tmp_path / "home").mkdir()
    iobench.write(bucket.target(proxy.url), "home/store.yaml")
    iobench.write(small("checkpoint", processes=1), "home/saves.yaml")
    tests = [a_test("One"), a_test("Two", "small-files"), {"name": "Three", "run": "saves.yaml", "require": NO_ERRORS}]
    iobench.write({"target": "store.yaml", "tests": tests}, "home/c.yaml")
    bucket.put("trial/mine", b"data")
    saving = []
    proxy.rule = lambda request: saving.append(1) or Fault(delay=60) if "checkpoint-" in request.path else None
    command = [*iobench.program, "validate", "c.yaml", "--out", "../result"]
    with subprocess.Popen(command, cwd=home, stderr=subprocess.DEVNULL) as process:
        while not saving and process.poll() is None:
            time.sleep(0.05)
        assert "still at work" in refused("validate", "--resume", "result")
        process.kill()
    proxy.rule = lambda request: None
    shutil.rmtree(home)
    folder = (tmp_path / "result").rename(tmp_path / "moved")
    killed, before = json.loads((folder / "summary.json").read_text()), stamps(folder)
    assert (killed["status"], verdicts(killed)) == ("failed", {"One": "pass", "Two": "pass", "Three": "inconclusive"})
    assert len(bucket.objects()) > 1 and "--resume" in call("report", folder).out
    assert "1 run" in call("validate", "--resume", folder, "--dry-run").out

    proxy.reset_counts()
    summary = iobench("validate", "--resume", folder, "--json").json
    assert (summary["status"], set(verdicts(summary).values()), len(summary["checks"])) == ("complete", {"pass"}, 3)
    assert stamps(folder) == before and len(before) > 10
    assert (proxy.bytes_up, list(bucket.objects()), bucket.uploads()) == (54_000_009, ["trial/mine"], [])
    assert summary["earlier_attempts"] == [{"folder": "unfinished/03-Three-1-attempt-1", "error": "it was killed"}]
    assert summary["started"] == killed["started"] and "A run was made again" in (folder / "report.html").read_text()
    whole = tree(folder)
    assert "nothing left to run" in iobench("validate", "--resume", folder).err and tree(folder) == whole


@pytest.mark.parametrize("launcher", [(), ("mpiexec", "-n", "2")], ids=["alone", "mpi"])
def test_keep_going_runs_the_rest_and_a_resume_makes_up_for_the_failure(iobench, without_html, bucket, proxy, launcher):
    need_programs(*launcher[:1])
    missing = {"pattern": "training-read", "gpus": 2, "dataset": {"url": "./nowhere"}}
    tests = [a_test("Saves", "checkpoint"), {"name": "Missing", "run": missing}, a_test("Last")]
    contract = iobench.write({"target": bucket.target(proxy.url), "tests": tests})
    proxy.rule = lambda request: Fault(status=403, code="AccessDenied") if "checkpoint-" in request.path else None
    outcome = iobench("validate", contract, "--keep-going", "--out", "out", "--json", expect=3, launcher=launcher)
    assert verdicts(outcome.json) == {"Saves": "fail", "Last": "pass"} and "2 tests failed to run" in outcome.complaint
    assert [bool(test.get("error")) for test in outcome.json["tests"]] == [True, True, False]
    proxy.rule = lambda request: None
    summary = iobench("validate", "--resume", "out", "--only", "last", "--json", expect=3, launcher=launcher).json
    assert verdicts(summary) == {"Saves": "fail", "Last": "pass"}
    summary = iobench("validate", "--resume", "out", "--only", "saves", "--json", expect=3, launcher=launcher).json
    assert verdicts(summary) == {"Saves": "pass", "Last": "pass"}
    assert [bool(test.get("error")) for test in summary["tests"]] == [False, True, False]
    assert "AccessDenied" in summary["earlier_attempts"][0]["error"] and bucket.objects() == {}


def test_what_a_resume_cannot_remove_stays_in_the_result(iobench, tmp_path, bucket, proxy):
    proxy.rule = lambda request: (
        Fault(status=403, code="AccessDenied") if "dataset" in request.path and request.method == "DELETE" else None
    )
    test = {"run": small("throughput", target=bucket.target(proxy.url)), "require": {"requests.errors": "<= 0"}}
    contract = iobench.write({"repeats": 1, "tests": [test]})
    first = iobench("validate", contract, "--out", "result", "--json", expect=3).json["left_behind"]
    iobench("validate", "--resume", "result", expect=3)
    again = json.loads((tmp_path / "result/summary.json").read_text())["left_behind"]
    assert [text.split()[0] for text in again] == [text.split()[0] for text in first] != []
