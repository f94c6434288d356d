"""A contract's faults are found before it runs, and its tests' own keys win."""

import pytest

from iobench.cli.main import invoke
from iobench.config.contracts import load_contract
from iobench.config.overrides import Setting
from tests.support.workloads import small


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        ("{run: quickstart, require: {gpu.utilisation: '>= 90%'}}", "Did you mean 'gpu.utilization'"),
        ("{run: quickstart, require: {read.latency_p99: '<= 1 GB'}}", "a time belongs here"),
        ("{run: quickstart, require: {tier.nvme.durable_time: '<= 1s'}}", "unknown metric"),
        ("{run: quickstart, set: {reeders: 2}}", "Did you mean 'readers'"),
        ("{run: {pattern: shuffle, size_per_gpu: 5s}}", "is a time"),
        ("{run: nowhere.yaml}", "neither a file nor"),
    ],
)
def test_a_fault_in_the_last_test_is_refused_before_the_first_runs(tmp_path, monkeypatch, capsys, test, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.yaml").write_text(f"tests:\n  - {{run: quickstart, require: {{steps: '> 1'}}}}\n  - {test}\n")
    assert invoke(["validate", "c.yaml"]) == 2
    complaint = capsys.readouterr().err
    assert "c.yaml:3" in complaint and cause in complaint
    assert [path.name for path in tmp_path.iterdir()] == ["c.yaml"]


def test_what_a_test_writes_itself_wins_over_the_contract_and_over_its_pattern(iobench):
    own = small("checkpoint", gpus=3, target="/own", require={"steps": "> 5"})
    tests = [{"run": own, "require": {"steps": "> 1"}}, {"run": "quickstart"}]
    tests += [{"run": "quickstart", "set": {"target": {"url": "/set"}, "gpus": 4}}]
    contract = str(iobench.write({"gpus": 2, "target": "/all", "tests": tests}))

    def places(*flags):
        return [(test.pattern.gpus, test.pattern.target.url) for test in load_contract(contract, *flags).tests]

    assert places() == [(3, "/own"), (2, "/all"), (4, "/set")]
    assert places(Setting("target", "/flag", "--target"), (Setting("gpus", 1, "--gpus"),)) == [(1, "/flag")] * 3
    first = load_contract(contract).tests[0]
    assert first.pattern.require == {"steps": "> 1"} and "which was > 5" in first.notes[0]
