"""`consistency` on a local folder."""

import errno

import pytest

from iobench.analysis.summary import summarize
from iobench.config.patterns import open_pattern
from iobench.results.files.measurement_file import load_raw
from tests.support.consistency import PATTERN, is_sound, results
from tests.support.forbid import forbidding
from tests.support.in_process import commands_in_process  # noqa: F401

pytestmark = pytest.mark.usefixtures("without_html")


@pytest.mark.parametrize("keys", [{"processes": 1}, {"target": {"url": "./iobench-data", "direct": True}}])
def test_a_local_folder_is_sound(iobench, tmp_path, keys):
    summary = iobench.run(PATTERN | keys).json
    assert is_sound(summary, checks=3 * (2 * 7 + 4)) and set(results(summary).values()) == {"sound"}
    assert "run this on two hosts" in summary["headline"][-1] and not (tmp_path / "iobench-data").exists()


def test_what_the_storage_refuses_is_no_violation(iobench):
    summary = iobench.run(PATTERN, launcher=forbidding("flock", errno.ENOSYS)).json
    assert (results(summary)["Locks (flock)"], summary["metrics"]["consistency.not_offered"]) == ("not offered", 1)
    assert is_sound(summary, checks=3 * (2 * 7 + 3))


@pytest.mark.parametrize(("option", "violations"), [({"local_lock": "flock"}, 0), ({"local_lock": "none"}, 3)])
def test_a_lock_that_the_mount_keeps_local_is_not_offered(iobench, tmp_path, option, violations):
    iobench.run(PATTERN, "--out", "result")
    raw = load_raw(tmp_path / "result")
    raw.measurement.sums["violations/FLOCK", 0] = 3
    raw.summary.targets[0].mount_options = option
    assert summarize(raw, open_pattern(PATTERN).build()).metrics["consistency.violations"] == violations


def test_one_host_cannot_pass_a_clause_on_what_hosts_share(iobench, tmp_path):
    pattern = PATTERN | {"require": {"consistency.violations": "<= 0"}}
    (check,) = iobench.run(pattern, "--out", "result", expect=1).json["checks"]
    assert (check["verdict"], check["value"]) == ("inconclusive", 0) and "it takes two" in check["reason"]
    raw = load_raw(tmp_path / "result")
    raw.gpu_hosts = ["a", "b"]
    assert summarize(raw, open_pattern(pattern).build()).checks[0].verdict == "pass"
    raw.gpu_hosts, raw.measurement.sums["violations/FLOCK", 0] = ["a", "a"], 3
    assert summarize(raw, open_pattern(pattern).build()).checks[0].verdict == "fail"
