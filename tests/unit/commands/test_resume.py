"""A contract that is written out means the same, and what cannot be resumed is refused."""

import re

import pytest
import yaml

from iobench.config.contracts import load_contract
from iobench.config.overrides import Setting
from iobench.config.shipped import shipped
from iobench.config.writing import to_yaml
from tests.support.contracts import NO_ERRORS, a_test
from tests.support.files import call, in_empty_folder, refused  # noqa: F401
from tests.support.paths import FIXTURES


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


def test_a_dry_run_adds_up_the_time_of_every_repeat(iobench):
    saves = {"pattern": "checkpoint", "size_per_gpu": "1MB", "count": 4, "interval": "1min"}
    tests = [{"run": saves, "require": NO_ERRORS}, {"run": {"pattern": "limits"}, "repeats": 1}]
    contract = iobench.write({"repeats": 3, "tests": tests})
    assert call("validate", contract, "--dry-run", "--json").metrics == {"plan.time": 3 * 240 + 60}
    assert "The total time is at least 13 min." in call("validate", contract, "--dry-run").out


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
