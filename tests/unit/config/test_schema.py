"""The JSON Schemas under docs/schema are current, and agree with the files that iobench ships."""

import json
from functools import cache

import pytest
import yaml
from jsonschema import Draft202012Validator

from iobench.config import schema
from iobench.config.shipped import KINDS, shipped
from tests.support import scenarios
from tests.support.files import call
from tests.support.paths import FIXTURES, ROOT

FOLDER = ROOT / "docs" / "schema"
SAVES = {"pattern": "checkpoint", "size_per_gpu": "1GiB"}
READS = {"pattern": "training-read", "dataset": {"shards": 8, "sample_size": 4096}}


@cache
def validator(kind):
    return Draft202012Validator(json.loads(call("schema", kind).out))


@pytest.mark.parametrize("kind", schema.KINDS)
def test_the_committed_schema_is_current(kind):
    Draft202012Validator.check_schema(validator(kind).schema)
    committed = json.loads((FOLDER / f"{kind}.json").read_text())
    assert committed == validator(kind).schema, f"run: iobench schema {kind} > docs/schema/{kind}.json"


@pytest.mark.parametrize("kind", KINDS)
def test_every_shipped_file_is_valid(kind):
    assert shipped(kind)
    for path in shipped(kind).values():
        assert [error.message for error in validator(kind).iter_errors(yaml.safe_load(path.read_text()))] == [], path


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        ("pattern", SAVES | {"target": "s3://bucket", "x-base": {}, "$schema": "pattern.json"}),
        ("pattern", {"pattern": "checkpoint", "model": "llama3-8b"}),
        ("pattern", {"pattern": "checkpoint", "model": {"name": "llama3-8b", "layers": 2}}),
        ("pattern", READS | {"checkpoint": {}, "require": {"gpu": {"utilization": ">= 90%"}}}),
        ("contract", {"target": "/mnt", "tests": [{"run": "quickstart"}, {"run": SAVES, "set": {"gpus": 2}}]}),
        ("target", {"target": {"url": "s3://bucket", "headers": {"X-Number": 1}}}),
    ],
)
def test_shorthands_are_valid(kind, data):
    assert validator(kind).is_valid(data)


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        ("pattern", READS | {"reders": 2}),
        ("pattern", READS | {"dataset": {"shard": 8}}),
        ("pattern", READS | {"order": "random"}),
        ("pattern", READS | {"size_per_gpu": "1GiB"}),
        ("pattern", READS | {"pattern": "training"}),
        ("pattern", READS | {"require": {"gpu.utilization": "90%"}}),
        ("pattern", SAVES | {"target": {"url": "/mnt", "drect": True}}),
        ("pattern", {"pattern": "checkpoint", "model": {"layers": 2}}),
        ("contract", {"repeat": 2, "tests": [{"run": "quickstart"}]}),
        ("contract", {"tests": [{"run": SAVES | {"cont": 2}}]}),
        ("target", {"url": "s3://bucket", "endpont": "http://127.0.0.1:9"}),
    ],
)
def test_mistakes_are_not(kind, data):
    assert not validator(kind).is_valid(data)


@pytest.mark.parametrize("file", sorted(FIXTURES.rglob("summary.json")), ids=lambda file: file.parent.name)
def test_every_stored_summary_is_valid(file):
    summary = json.loads(file.read_text())
    assert [error.message for error in validator("result").iter_errors(summary)] == []
    for wrong in ({"status": "done"}, {"metrics": {"steps": "many"}}, {"findings": [{}]}, {"kind": "other"}):
        assert not validator("result").is_valid(summary | wrong)


@pytest.mark.parametrize("name", scenarios.PATTERNS)
def test_every_patterns_summary_is_valid_and_has_no_key_that_the_schema_lacks(name):
    summary = scenarios.summary_of(name, "narrow link")
    assert [error.message for error in validator("result").iter_errors(summary)] == []
    assert summary.keys() <= validator("result").schema["$defs"]["RunSummary"]["properties"].keys()
