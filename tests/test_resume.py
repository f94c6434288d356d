"""A trial survives a kill and a test that fails to run, and its folder can repeat it."""

import json
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
import yaml

from iobench.config.contracts import load_contract
from iobench.config.overrides import Setting
from iobench.config.shipped import shipped
from iobench.config.writing import to_yaml
from tests.support.command import tree
from tests.support.files import call, in_empty_folder, refused  # noqa: F401
from tests.support.needs import need_programs
from tests.support.proxy import Fault
from tests.support.workloads import small

FIXTURES = Path(__file__).parent / "fixtures"
NO_ERRORS = {"requests.errors": "<= 0"}


def a_test(name, kind="throughput", **keys):
    return {"name": name, "run": small(kind, processes=1, **keys), "require": NO_ERRORS}


def verdicts(summary):
    return {check["test"]: check["verdict"] for check in summary["checks"]}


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


def test_without_keep_going_a_failure_stops_the_contract(iobench, without_html, tmp_path):
    (tmp_path / "file").write_text("")
    tests = [a_test("Bad", target="./file/below"), a_test("Last")]
    summary = iobench("validate", iobench.write({"tests": tests}), "--json", expect=3).json
    assert verdicts(summary)["Last"] == "inconclusive"


def test_only_runs_some_tests_and_does_not_look_like_the_whole(iobench, without_html, tmp_path):
    contract = iobench.write({"tests": [a_test("One"), a_test("Two"), a_test("Three")]})
    assert "did you mean 'Three'" in refused("validate", contract, "--only", "Thre")
    text = iobench("validate", contract, "--only", "three", "--only", "1", "--out", "out").out
    assert "Pass, in part" in text and "left out: Two" in text
    assert sorted(path.name for path in tmp_path.glob("out/0*")) == ["01-One-1", "03-Three-1"]
    file = tmp_path / "out/contract.yaml"
    file.write_text((written := file.read_text()).replace("gpus: 3", "gpus: 2", 1))
    assert "another `gpus` for the test 'One'" in refused("validate", "--resume", "out")
    file.write_text(written.replace("gpus: 3", "gpus: 3\n    hosts: 1", 1))
    assert "another `hosts`" in refused("validate", "--resume", "out")
    file.write_text(written)
    run = tmp_path / "out/01-One-1/summary.json"
    on_two_hosts = json.loads(saved := run.read_text())
    run.write_text(json.dumps(on_two_hosts | {"hosts": 2 * on_two_hosts["hosts"]}))
    assert "ran on 2 hosts, and now has 1" in refused("validate", "--resume", "out")
    run.write_text(saved)
    assert "Verdict: Pass." in iobench("validate", "--resume", "out").out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give a contract, or --resume"),
        (["--resume", FIXTURES / "contract-1"], "has no contract.yaml"),
        (["--resume", FIXTURES / "result-1"], "holds a run"),
        (["--resume", "nowhere"], "no result folder"),
        (["--resume", "x", "--gpus", "2"], "takes all from its folder"),
    ],
)
def test_what_cannot_be_resumed_is_refused(arguments, cause):
    assert cause in refused("validate", *arguments)


def keys(contract):
    return [(test.name, test.repeats, test.notes, test.pattern.model_dump()) for test in contract.tests]


@pytest.mark.parametrize("source", [*shipped("contract"), *shipped("pattern"), *FIXTURES.glob("dlio/*.yaml")], ids=str)
def test_a_written_contract_means_the_same_from_anywhere(tmp_path, monkeypatch, source):
    monkeypatch.setenv("IOBENCH_BUCKET", "bucket")
    as_a_test = {"tests": [{"run": str(source), "repeats": 2, "require": NO_ERRORS}]}
    target = Setting("target", "coreweave-lota", "--target") if source in ("laptop", "llama3-8b") else None
    first = load_contract(source if source in shipped("contract") else as_a_test, target)
    (file := tmp_path / "contract.yaml").write_text(to_yaml(first.written_out({}), ""))
    monkeypatch.delenv("IOBENCH_BUCKET")
    monkeypatch.chdir("/")
    assert keys(load_contract(str(file))) == keys(first)


def test_secrets_become_variables_and_come_back_from_them(monkeypatch, tmp_path):
    monkeypatch.setenv("MY_TOKEN", "tok-0123456789abcdef")
    headers = {"X-Api-Key": "short", "X-Auth": "Bearer ${MY_TOKEN}", "Cache-Control": "no-store"}
    options = {"password": 1234, "port": 22, "client": {"secret": "nested-value"}}
    targets = [{"url": "s3://b", "headers": headers}, {"url": "memory://me:hunter2@host/x", "options": options}]
    first = load_contract({"tests": [a_test(str(number), target=one) for number, one in enumerate(targets)]})
    (file := tmp_path / "contract.yaml").write_text(text := to_yaml(first.written_out({}), ""))
    assert [word for word in ("short", "tok-0", "1234", "nested-value", "hunter2", "***") if word in text] == []
    assert "IOBENCH_TARGET_HEADERS_X_API_KEY is not set" in refused("validate", file)
    secrets = {"HEADERS_X_API_KEY": "short", "URL": targets[1]["url"], "OPTIONS_PASSWORD": "1234"}
    for name, value in (secrets | {"OPTIONS_CLIENT_SECRET": "nested-value"}).items():
        monkeypatch.setenv(f"IOBENCH_TARGET_{name}", value)
    s3, other = (test.pattern.target for test in load_contract(str(file)).tests)
    assert (s3, other.url, other.options) == (
        first.tests[0].pattern.target,
        targets[1]["url"],
        options | {"password": "1234"},
    )


def test_a_replays_trace_goes_along(iobench, without_html, tmp_path):
    shutil.copytree(FIXTURES / "trace-1", tmp_path / "job")
    contract = iobench.write({"target": "./data", "tests": [{"run": "job/pattern.yaml", "require": NO_ERRORS}]})
    first = iobench("validate", contract, "--out", "first", "--json").metrics
    shutil.rmtree(tmp_path / "job")
    again = iobench("validate", "first/contract.yaml", "--json").metrics
    assert (
        [again[name] for name in again if name.endswith("d.bytes")]
        == [first[name] for name in first if name.endswith("d.bytes")]
        != []
    )


def test_a_dry_run_adds_up_the_time_of_every_repeat(iobench):
    saves = {"pattern": "checkpoint", "size_per_gpu": "1MB", "count": 4, "interval": "1min"}
    tests = [{"run": saves, "require": NO_ERRORS}, {"run": {"pattern": "limits"}, "repeats": 1}]
    contract = iobench.write({"repeats": 3, "tests": tests})
    assert call("validate", contract, "--dry-run", "--json").metrics == {"plan.time": 3 * 240 + 60}
    assert "The total time is at least 13 min." in call("validate", contract, "--dry-run").out


def test_a_run_that_failed_its_clause_is_not_shown_in_green(iobench, tmp_path):
    test = a_test("Slow") | {"require": {"read.bytes": "<= 1"}}
    iobench("validate", iobench.write({"tests": [test]}), "--out", "out", expect=1)
    page = (tmp_path / "out/report.html").read_text()
    assert 'badge good"' not in page and page.count('<span class="badge bad">fail') == 2
    assert 'badge good">complete' not in call("report", FIXTURES / "contract-1", "--format", "html").out


def test_two_providers_secrets_never_share_a_variable():
    targets = [{"url": "s3://b", "headers": {"X-Key": key}} for key in ("first", "second", "first")]
    targets.append({"url": "memory://x", "options": {"passwords": [1122], "pin": 123456, "port": 22}})
    contract = load_contract({"tests": [a_test(str(number), target=one) for number, one in enumerate(targets)]})
    *on_s3, other = (test["run"]["target"] for test in yaml.safe_load(to_yaml(contract.written_out({}), ""))["tests"])
    name = "IOBENCH_TARGET_HEADERS_X_KEY"
    assert [one["headers"]["X-Key"] for one in on_s3] == [f"${{{name}}}", f"${{{name}_2}}", f"${{{name}}}"]
    assert re.findall(r"\d{2,}", str(other)) == ["22"]


def test_a_test_that_does_not_measure_the_target_says_so(iobench):
    reads = {"run": {"pattern": "training-read", "dataset": {"url": "/data"}}, "require": NO_ERRORS}
    text = call("validate", iobench.write({"tests": [reads]}), "--target", "s3://bucket", "--dry-run").out
    assert "reads its own `dataset.url`" in text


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
