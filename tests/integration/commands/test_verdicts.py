"""A verdict that a buyer signs: it is of one storage, keeps every run, and was earned."""

import json

import pytest
import yaml

from iobench.analysis.summary import summarize
from iobench.base.units import format_money, format_share
from iobench.cli.terminal import documents as terminal
from iobench.config.contracts import load_contract
from iobench.patterns.pattern import Pattern
from iobench.reports.outline import outline
from iobench.reports.verdict import verdict_of
from iobench.results.parts import TargetFacts
from tests.support.command import tree
from tests.support.contracts import a_test, verdicts
from tests.support.files import call, in_empty_folder, refused  # noqa: F401
from tests.support.planted import Job
from tests.support.proxy import Proxy
from tests.support.simulation import Store, limited, raw_run
from tests.support.stored import saved_contract

pytestmark = pytest.mark.usefixtures("without_html")
FAILING = a_test("Slow") | {"require": {"read.bytes": "<= 1"}}


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_resume_in_a_shell_with_another_endpoint_is_refused(iobench, moto, tmp_path, monkeypatch, is_recorded):
    contract = {"target": f"s3://{moto.new_bucket().name}/trial", "tests": [a_test("One"), a_test("Two")]}
    monkeypatch.setenv("AWS_ENDPOINT_URL", moto.url)
    summary = iobench("validate", iobench.write(contract), "--only", "One", "--out", "out", "--json").json
    assert list(summary.pop("resolved").values()) == [moto.url]
    if not is_recorded:
        (tmp_path / "out/summary.json").write_text(json.dumps(summary))
    before = tree(tmp_path / "out")
    with Proxy(moto.url) as other:
        monkeypatch.setenv("AWS_ENDPOINT_URL", other.url)
        complaint = iobench("validate", "--resume", "out", expect=2).complaint
        assert f"was at {moto.url}, and this shell sends it to {other.url}" in complaint
        assert (other.attempts, tree(tmp_path / "out")) == ({}, before)
    monkeypatch.setenv("AWS_ENDPOINT_URL", moto.url)
    assert verdicts(iobench("validate", "--resume", "out", "--json").json) == {"One": "pass", "Two": "pass"}


EDITS = {
    "deleted": lambda keys: keys["tests"].pop(1),
    "renamed": lambda keys: keys["tests"][1].update(name="Other"),
    "moved": lambda keys: keys["tests"].append(keys["tests"].pop(1)),
    "repeated less": lambda keys: keys.update(repeats=1),
}


def test_no_edit_of_the_contract_loses_a_run(iobench, tmp_path):
    contract = iobench.write({"repeats": 2, "tests": [a_test("One"), FAILING, a_test("Last")]})
    iobench("validate", contract, "--only", "Slow", "--out", "out", expect=1)
    file = tmp_path / "out/contract.yaml"
    written = file.read_text()
    for name, edit in EDITS.items():
        edit(keys := yaml.safe_load(written))
        file.write_text(yaml.safe_dump(keys))
        assert "no longer has the run of 'Slow'" in refused("validate", "--resume", "out"), name
    (keys := yaml.safe_load(written))["tests"].pop()
    file.write_text(yaml.safe_dump(keys | {"tests": [keys["tests"][0] | {"repeats": 1}, keys["tests"][1]]}))
    text = " ".join(iobench("validate", "--resume", "out", expect=1).out.split())
    assert "had been taken out of the contract by then: Last" in text and "Verdict: Fail" in text


def test_a_contract_that_passes_shows_an_outage_in_any_of_its_repeats(capsys):
    outage = limited(extra=lambda key, now: 12 - now if 4 <= now < 12 else 0.0)
    timings = iter([limited(extra=lambda key, now: 0.6 * key.endswith("05.bin")), outage, limited()])
    test = {"name": "Reads", "run": Job().pattern(), "require": {"requests.errors": "<= 0"}}
    result = saved_contract("out", load_contract({"tests": [test], "repeats": 3}), lambda: next(timings))
    found = {one["id"]: (one["severity"], one["repeats"]) for one in result.summary["tests"][0]["findings"]}
    assert found == {"outage": ("critical", [2]), "hot-object": ("critical", [1])}
    terminal.show(outline(result.record))
    text = " ".join(capsys.readouterr().out.split())
    assert "outage in Reads" in text and "The storage stopped answering, in run 2" in text
    assert verdict_of(result.record).text == "Pass"


class ReadsBack(Pattern):
    of_another: bool = False

    async def run(self, gpu):
        async with gpu.phase("writing"):
            await gpu.storage().write(gpu.blob(str(gpu.rank), 1000))
        async with gpu.phase("reading"):
            await gpu.storage().read(
                [(gpu.blob(str(gpu.far_rank if self.of_another else gpu.rank), 1000), 0, 1000)] * 9
            )


@pytest.mark.parametrize(
    ("hosts", "of_another", "direct", "verdict"),
    [
        (1, True, False, "inconclusive"),
        (2, False, False, "inconclusive"),
        (2, True, False, "pass"),
        (1, False, True, "pass"),
    ],
)
def test_a_plugin_earns_no_pass_on_reads_of_its_own_hosts_writes(hosts, of_another, direct, verdict):
    require = {"read.throughput": ">= 1", "phase.reading.time": "<= 1h", "phase.writing.time": "<= 1h"}
    pattern = ReadsBack(pattern="reads-back", gpus=2, of_another=of_another, require=require)
    raw = raw_run(pattern, Store(limited()), 1, hosts)
    raw.summary.targets = [TargetFacts(name="target", url="/mnt", client="native", mount_point="/mnt", direct=direct)]
    assert [check.verdict for check in summarize(raw, pattern).checks] == [verdict, verdict, "pass"]


def test_a_name_cannot_steer_the_terminal_from_a_progress_line(iobench):
    outcome = iobench("validate", iobench.write({"tests": [a_test("a\x1b[2Jb\nVerdict: Pass")]}))
    assert "\x1b" not in outcome.err + outcome.out and r"run 1: a\x1b[2Jb\nVerdict: Pass" in outcome.err


def test_no_sum_is_minus_zero():
    assert (format_money(-1e-12, "USD"), format_share(-1e-17)) == ("0.00 USD", "0.0%")
