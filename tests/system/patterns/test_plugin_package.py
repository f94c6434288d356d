"""The example plugin, built and installed as a user would."""

import csv
import json
import sqlite3

import pytest
from pytest import approx

from iobench.reports import FORMATS
from tests.support.paths import ROOT
from tests.support.plugins import with_package
from tests.support.workloads import moved

pytestmark = pytest.mark.usefixtures("without_html")
EXAMPLE = ROOT / "examples/plugin"
HANDOVER = "rollouts.handover_time"


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    return with_package(tmp_path_factory.mktemp("example"), EXAMPLE)


def test_a_package_adds_a_pattern_and_a_target(iobench, tmp_path, example):
    pattern = {
        "pattern": "rollouts",
        "rollout_size": "10kB",
        "steps": 5,
        "gpus": 2,
        "target": f"sqlite://{tmp_path}/db",
    }
    assert "not a pattern" in iobench.run(pattern, expect=2).complaint
    metrics = iobench.run(pattern, env=example).metrics
    assert moved(metrics) == (100_000, 100_000) and 0 < metrics["gpu.utilization"] < 1
    assert sqlite3.connect(tmp_path / "db").execute("SELECT count(*) FROM objects").fetchone() == (0,)


def test_a_plugins_metric_is_checked_before_the_run(iobench, example):
    pattern = {"pattern": "rollouts", "rollout_size": "10kB"}
    misspelt = iobench.run(pattern | {"require": {"rollouts.handover": "<= 1s"}}, env=example, expect=2)
    assert f"Did you mean '{HANDOVER}'" in misspelt.complaint
    assert "a time belongs" in iobench.run(pattern | {"require": {HANDOVER: "<= 1GB"}}, env=example, expect=2).complaint


@pytest.mark.paced
def test_a_plugins_metric_finding_and_table_outlast_the_plugin(iobench, tmp_path, example, bucket, proxy):
    pattern = {"pattern": "rollouts", "rollout_size": "500kB", "step_time": "100ms", "processes": 1}
    file = iobench.write(pattern | {"target": bucket.target(proxy.url), "require": {HANDOVER: "<= 200ms"}})
    iobench("run", file, "--out", "quick", env=example)
    proxy.up.rate = 1e6
    shown = iobench("run", file, "--out", "slow", env=example, expect=1).out
    summary = json.loads((tmp_path / "slow/summary.json").read_text())
    assert summary["metrics"][HANDOVER] == approx(0.5, abs=0.1)
    assert [finding["id"] for finding in summary["findings"]] == ["bandwidth-limit", "slow-handover"]
    assert all(part in shown for part in ("slow-handover", "Rollouts", "Time in all", "FAIL"))

    # From here on the plugin is not installed.
    texts = {name: iobench("report", "slow", "--format", name).out for name in FORMATS}
    for name in ("markdown", "html"):
        assert all(part in texts[name] for part in ("slow-handover", "Rollouts", "Time in all")), name
    assert "Handover of a rollout" in texts["html"] and "could not" not in texts["html"]
    assert "iobench_rollouts_handover_time_seconds{" in texts["prometheus"]
    assert [row["unit"] for row in csv.DictReader(texts["csv"].splitlines()) if row["metric"] == HANDOVER] == [
        "seconds"
    ]
    assert f"fail: {HANDOVER} is" in texts["junit"]
    changes = iobench("compare", "quick", "slow", "--json", expect=1).json["changes"]
    assert [change["verdict"] for change in changes if change["metric"] == HANDOVER] == ["regression"]
