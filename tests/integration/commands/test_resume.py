"""A trial can run in part and be resumed, and its folder can repeat it."""

import json
import shutil

from tests.support.contracts import NO_ERRORS, a_test, verdicts
from tests.support.files import call, in_empty_folder, refused  # noqa: F401
from tests.support.paths import FIXTURES


def test_without_keep_going_a_failure_stops_the_contract(iobench, without_html, tmp_path):
    (tmp_path / "file").write_text("")
    tests = [a_test("Bad", target="./file/below"), a_test("Last")]
    summary = iobench("validate", iobench.write({"tests": tests}), "--json", expect=3).json
    assert verdicts(summary)["Last"] == "inconclusive"


def test_only_runs_some_tests_and_does_not_look_like_the_whole(iobench, without_html, tmp_path):
    contract = iobench.write({"tests": [a_test("One"), a_test("Two"), a_test("Three")]})
    assert "Did you mean 'Three'" in refused("validate", contract, "--only", "Thre")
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


def test_a_run_that_failed_its_clause_is_not_shown_in_green(iobench, tmp_path):
    test = a_test("Slow") | {"require": {"read.bytes": "<= 1"}}
    iobench("validate", iobench.write({"tests": [test]}), "--out", "out", expect=1)
    page = (tmp_path / "out/report.html").read_text()
    assert 'badge good"' not in page and page.count('<span class="badge bad">fail') == 2
    assert 'badge good">complete' not in call("report", FIXTURES / "contract-1", "--format", "html").out
