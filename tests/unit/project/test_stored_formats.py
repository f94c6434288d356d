"""What was stored or written with a release must work in every later one. These fixtures are never made again."""

import json
import shutil

import pytest
from pytest import approx

import iobench as api
from iobench.cli.main import invoke
from iobench.config.patterns import open_pattern
from iobench.reports import FORMATS
from tests.support.command import tree
from tests.support.files import call
from tests.support.paths import FIXTURES

RESULT = FIXTURES / "result-1"
# What the report of each must show.
OTHER_RESULTS = {
    "contract-1": ["2 of 2 clauses held", "files.load_time"],
    "sweep-1": ["Scaling is unproven beyond 2 GPUs", "GPUs proven by measurement"],
    "half-contract-1": ["was killed", "iobench validate --resume"],
    "half-sweep-1": ["was killed", "The search did not finish"],
    "profile-1": ["It wrote 3 bursts", "Checkpoint bursts"],
}


def test_a_result_of_format_1_opens_whole():
    result = api.load_result(RESULT)
    timeline = result.table("timeline")
    assert (
        result.metrics["read.bytes"]
        == 40_000
        == approx(timeline["value"][timeline["series"] == "read/load/target"].sum())
    )
    assert len(result.table("histograms")["count"]) > 0 < len(result.table("requests")["key"])


@pytest.mark.parametrize(
    "command", [["goodput"], ["compare", str(RESULT)], *(["report", "--format", name] for name in FORMATS)]
)
def test_every_command_takes_a_result_of_format_1(command, capsys):
    assert invoke([*command, str(RESULT)]) == 0
    assert "could not" not in capsys.readouterr().out


@pytest.mark.parametrize("format_", FORMATS)
@pytest.mark.parametrize("name", OTHER_RESULTS)
def test_every_kind_of_result_renders_and_stays_as_it_is(name, format_):
    before = tree(FIXTURES / name)
    outcome = call("report", FIXTURES / name, "--format", format_)
    assert (outcome.code, outcome.err, tree(FIXTURES / name)) == (0, "", before)
    assert "could not" not in outcome.out
    if format_ in ("markdown", "html"):
        assert [part for part in OTHER_RESULTS[name] if part not in outcome.out] == []


def test_a_result_of_format_1_keeps_its_patterns_own_words_and_sections():
    text = call("report", RESULT, "--format", "html").out
    parts = ["A save of 1.91 MiB stopped training for 7.99 ms", "Blocked per save", 'data-chart="saves"', "Read at"]
    assert [part for part in parts if part not in text] == []
    assert (
        'iobench_tier_durable_time_seconds{name="stored",target="null://",tier="safe"}'
        in call("report", RESULT, "--format", "prometheus").out
    )
    assert api.goodput(RESULT)["goodput"] == approx(api.load_result(RESULT).metrics["job.goodput"])


def test_a_measurement_of_format_1_is_analysed_whole(tmp_path):
    folder = shutil.copytree(FIXTURES / "measurement-1", tmp_path / "result")
    assert call("report", folder).code == 0
    result = api.load_result(folder)
    assert (result.summary["status"], result.summary["analysis"]) == ("complete", "whole")
    # Forty samples of 1 kB are read. Two GPUs save 1 MB twice, drain both saves, and restore from both tiers.
    names = ("steps", "read.bytes", "write.bytes", "restore.bytes")
    assert [result.metrics[name] for name in names] == [20, 40_000, 8_000_000, 4_000_000]


def test_a_plugins_result_of_format_1_renders_and_compares_without_the_plugin():
    folder = FIXTURES / "plugin-result-1"
    text = call("report", folder).out
    assert [part for part in ("slow-handover", "## Rollouts", "rollouts.handover_time") if part not in text] == []
    headlines = {change["metric"] for change in api.compare(folder, folder)["changes"] if change["headline"]}
    assert "rollouts.handover_time" in headlines


def test_a_contract_of_format_1_has_its_medians_and_compares():
    result = api.load_result(FIXTURES / "contract-1")
    assert (result.metrics["tests.files.read.requests"], result.summary["metrics"]) == (50, {})
    headlines = {change["metric"] for change in api.compare(result, result)["changes"] if change["headline"]}
    assert {"files.load_time", "checkpoint.blocked_time"} <= headlines


def test_defaults_that_only_one_release_lists_are_no_difference(tmp_path):
    stored = FIXTURES / "half-contract-1/01-reads-1"
    summary = api.load_result(stored).summary
    today = open_pattern(summary["pattern"]).build().model_dump(mode="json", exclude_none=True)
    assert "sharing" in today.keys() - summary["pattern"].keys()
    assert "direct" in summary["pattern"]["target"].keys() - today["target"].keys()
    (tmp_path / "summary.json").write_text(json.dumps(summary | {"pattern": today}))
    assert [note for note in api.compare(stored, tmp_path)["unlike"] if "differs" in note] == []
