"""Plugins as a user installs them, and what becomes of a result when their code is faulty."""

import csv
import json
import sqlite3
from pathlib import Path

import pytest
from pytest import approx

from iobench import Finding, Metric, Pattern, ReportSection, Table
from iobench.reports import FORMATS
from tests.support.command import PROGRAM
from tests.support.plugins import with_package, with_pattern
from tests.support.simulation import Store, simulate
from tests.support.workloads import moved

pytestmark = pytest.mark.usefixtures("without_html")
EXAMPLE = Path(__file__).parent.parent / "examples/plugin"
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
    assert f"did you mean '{HANDOVER}'" in misspelt.complaint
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


ONE_SIDED = """
from iobench import Pattern

class Custom(Pattern):
    async def run(self, gpu):
        if gpu.rank == 0:
            await gpu.barrier()
"""
PATIENT = """
import asyncio
from iobench import Pattern

class Custom(Pattern):
    async def run(self, gpu):
        await gpu.storage().write(gpu.blob(f"from-{gpu.rank}", 1000))
        await gpu.compute(0.5)
        if gpu.rank == 0:
            await asyncio.sleep(7)
        await gpu.compute(0.5)
"""


def test_a_pattern_whose_gpus_never_meet_is_stopped_and_told_why(iobench, tmp_path):
    environment = with_pattern(tmp_path, "one-sided", ONE_SIDED) | {"IOBENCH_HOST_TIMEOUT": "3s"}
    outcome = iobench.run({"pattern": "one-sided", "gpus": 2, "target": "data"}, env=environment, expect=3)
    assert "each must call the same barriers" in outcome.complaint
    assert list(tmp_path.glob("data/*")) == []


def test_a_long_wait_outside_the_storage_is_no_deadlock(iobench, tmp_path):
    environment = with_pattern(tmp_path, "patient", PATIENT) | {"IOBENCH_HOST_TIMEOUT": "3s"}
    metrics = iobench.run({"pattern": "patient", "gpus": 2, "target": "null://"}, env=environment).metrics
    assert metrics["gpu.utilization"] == approx(1 / 8, abs=0.02)


CRASHING = """
from iobench import Pattern

class Custom(Pattern):
    async def run(self, gpu):
        await gpu.storage().write(gpu.blob("one", 1000))
        return {}["missing"]
"""


def test_an_exception_in_a_plugin_is_named_as_the_plugins_and_logged(iobench, tmp_path):
    iobench.program = PROGRAM
    environment = with_pattern(tmp_path, "crashing", CRASHING)
    outcome = iobench.run({"pattern": "crashing", "target": "null://"}, "--out", "out", env=environment, expect=3)
    assert "a fault in the plugin custom, not in your input: KeyError: 'missing' (custom, line 7)" in outcome.complaint
    assert 'return {}["missing"]' in (tmp_path / "out/iobench.log").read_text()
    assert outcome.metrics["write.bytes"] == 1000


class Sound(Pattern):
    metric_definitions = {"sound.count": Metric("count")}

    async def run(self, gpu):
        for _ in range(10):
            await gpu.storage().write(gpu.blob("one", 10**6))
            await gpu.compute(0.1)

    def own_metrics(self, run):
        return {"sound.count": 7}

    def own_rules(self):
        return [lambda case: Finding("sound", "Title", "Evidence", "Remedy")]

    def own_sections(self, run):
        return [ReportSection("Sound", [Table(["Count"], [[7]])])]


def crash(*_):
    raise ZeroDivisionError("planted")


@pytest.mark.parametrize(
    ("hook", "faulty", "problem"),
    [
        ("own_metrics", crash, "planted"),
        ("own_metrics", lambda *_: {"other": 1}, "not in metric_definitions"),
        ("own_metrics", lambda *_: {"read.bytes": 1}, "not in metric_definitions"),
        ("own_metrics", lambda *_: {"sound.count": float("nan")}, "not a finite number"),
        ("own_metrics", lambda *_: None, "NoneType"),
        ("own_rules", crash, "planted"),
        ("own_rules", lambda _: [crash], "the rule crash"),
        ("own_rules", lambda _: [lambda case: "text"], "a Finding or None"),
        ("own_rules", lambda _: [lambda case: Finding("sound", "", None, "")], "evidence"),
        ("own_rules", lambda _: [lambda case: Finding("sound", "", "", "", float("nan"))], "gpu_time_lost"),
        ("own_sections", crash, "planted"),
        ("own_sections", lambda *_: [ReportSection("Sound", ["text"])], "sections"),
        ("own_sections", lambda *_: [ReportSection("Sound", [Table(["a", "b"], [[1]])])], "needs 2 cells"),
    ],
)
def test_a_faulty_hook_costs_only_its_own_part(hook, faulty, problem):
    section = type("Faulty", (Sound,), {hook: faulty, "__module__": __name__})
    pattern = section(pattern="sound", target="null://", require={"write.throughput": ">= 1"})
    summary = simulate(pattern, Store(lambda *_: 0.1), may_have_problems=True)
    found = {
        "own_metrics": "sound.count" in summary["metrics"],
        "own_rules": "sound" in [finding["id"] for finding in summary["findings"]],
        "own_sections": bool(summary["own_sections"]),
    }
    assert found == {name: name != hook for name in found}
    assert (summary["status"], summary["analysis"], summary["checks"][0]["verdict"]) == ("complete", "partial", "pass")
    assert summary["findings"][0]["id"] == "bandwidth-limit"
    (said,) = summary["problems"]
    assert problem in said and "iobench itself" not in said


@pytest.mark.parametrize(
    ("definitions", "cause"),
    [
        (lambda: {"read.bytes": Metric("bytes")}, "general metrics"),
        (lambda: {"My-Metric": Metric("bytes")}, "lower-case"),
        (lambda: {"mine": "seconds"}, "must be an iobench.Metric"),
        (lambda: {"mine": Metric("ms")}, "unit is one of 'bytes', 'seconds'"),
        (lambda: {"mine": Metric("seconds", better="less")}, "better is one of"),
    ],
)
def test_a_wrong_definition_is_refused_with_the_fix(definitions, cause):
    with pytest.raises((TypeError, ValueError), match=cause):

        class Wrong(Sound):
            metric_definitions = definitions()
