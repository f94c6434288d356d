"""--set, --gpus and --target."""

from pathlib import Path

import pytest

from iobench.config.shipped import shipped
from tests.support.files import call, in_empty_folder, planned, refused, sets, write  # noqa: F401

TRAINING = """\
pattern: training-read
Batch-Size: 4
epochs: 2
dataset: {shards: 64, sample_size: 1MiB}
target:
  url: s3://bucket/old
  endpoint: http://127.0.0.1:9
require:
  gpu: {utilization: ">= 90%"}
"""
TIERS = """\
pattern: checkpoint
size_per_gpu: 1MiB
tiers:
  - {name: nvme, target: /mnt/nvme}
  - {name: object, target: /mnt/shared}
"""


def pattern(text, *flags):
    return planned(write(text), *flags)["pattern"]


def test_settings_change_add_and_remove_keys():
    settings = sets("batch_size=8", "DATASET.Sample-Size = 2 MB", "job.mttf=2h", "name=a=b #1", "probes=no")
    found = pattern(TRAINING, "--gpus", "4", *settings, *sets("readers=2", "readers=3", "target.endpoint=null"))
    assert [found[key] for key in ("batch_size", "gpus", "name", "probes", "readers")] == [8, 4, "a=b #1", False, 3]
    assert (found["dataset"]["sample_size"], found["dataset"]["shards"], found["job"]["mttf"]) == (2e6, 64, 7200)
    assert "endpoint" not in found["target"]


def test_requirements_keep_their_dots():
    assert pattern(TRAINING, *sets("require.gpu.utilization=>= 50%"))["require"] == {"gpu.utilization": ">= 50%"}
    settings = sets("require.gpu.utilization=null", "require.read.latency_p99=<=1s")
    assert pattern(TRAINING, *settings)["require"] == {"read.latency_p99": "<= 1s"}


def test_a_setting_replaces_its_alternatives():
    found = pattern(TRAINING, *sets("steps=7"))
    assert (found["steps"], "epochs" in found) == (7, False)
    assert pattern(TIERS, *sets("model.name=llama3-8b"))["gpus"] == 8
    metrics = planned(write(TIERS), "--gpus", 3, *sets("size=1000"))["metrics"]
    assert [metrics[f"checkpoint.bytes{end}"] for end in ("", "_smallest_gpu", "_largest_gpu")] == [1000, 333, 334]


def test_settings_reach_into_shorthands_and_lists():
    found = pattern(
        TIERS, *sets("model=llama3-8b", "model.layers=2", "tiers.nvme.target.direct=true", "tiers.1.every=3")
    )
    assert (found["model"]["layers"], found["model"]["hidden_size"]) == (2, 4096)
    assert (found["tiers"][0]["target"]["direct"], found["tiers"][1]["every"]) == (True, 3)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (sets("reders=2"), "--set: reders: unknown key. Did you mean 'readers'?"),
        (sets("readers"), "write KEY=VALUE"),
        (sets("dataset..shards=2"), "write KEY=VALUE"),
        (sets("target="), "the value is empty"),
        (sets("target=null"), "null://"),
        (sets("epochs.many=2"), "has no keys inside"),
        (sets("dataset.shards=1,500"), "--set: dataset.shards: '1,500' is ambiguous"),
        (sets("dataset={shards: 2"), "not valid YAML"),
        (["--gpus", "0"], "--gpus: gpus: '0' must be more than zero"),
        (["--gpus", "1e6"], "--gpus: gpus: the limit is 262,144"),
        (["--target", ""], "--target: target.url: expected a folder or a URL"),
        (["--target", "absent.yaml"], "cannot read absent.yaml"),
        (["--target", "job.yaml"], "job.yaml:1: target.pattern: unknown key"),
        (["--target", "coreweve"], "Did you mean 'coreweave'? For a folder, write ./coreweve"),
        (["--target", "null"], "Did you mean 'null://'?"),
        (["--target", "s3://bucket/a/../b"], "'..'"),
        (["--target", "https://127.0.0.1/bucket"], "as endpoint"),
    ],
)
def test_a_bad_flag_is_named(flags, words):
    assert words in refused("plan", write(TRAINING), *flags)


@pytest.mark.parametrize("flag", [lambda text: ["--target", text], lambda text: sets(f"target={text}")])
def test_a_target_keeps_settings_only_for_the_same_kind_of_storage(flag, tmp_path):
    target = pattern(TRAINING, *flag("S3://other/new/"))["target"]
    assert (target["url"], target["endpoint"]) == ("s3://other/new", "http://127.0.0.1:9")
    target = pattern(TRAINING, *flag("my data/"))["target"]
    assert (target["url"], "endpoint" in target) == (str(tmp_path / "my data"), False)
    assert [tier["target"]["url"] for tier in pattern(TIERS, *flag("/mnt/new"))["tiers"]] == ["/mnt/nvme", "/mnt/new"]


def test_with_tiers_the_targets_keys_are_those_of_the_last():
    assert [tier["target"]["direct"] for tier in pattern(TIERS, *sets("target.direct=true"))["tiers"]] == [False, True]


@pytest.mark.parametrize(
    "text", ["url: /mnt/a\nretries: 9\n", "target: {url: /mnt/a, retries: 9}\n", '{"url": "/mnt/a", "retries": 9}']
)
def test_a_target_file(text):
    target = pattern(TRAINING, "--target", write(text, "store.yaml"), *sets("target.timeout=5"))["target"]
    assert (target["url"], target["retries"], target["timeout"], "endpoint" in target) == ("/mnt/a", 9, 5, False)


def test_a_target_file_is_found_beside_its_pattern_and_has_its_own_lines():
    write("pattern: checkpoint\nsize_per_gpu: 1MiB\ntarget: store.yaml\n", "jobs/job.yaml")
    write("url: /mnt/a\n", "jobs/store.yaml")
    assert planned("jobs/job.yaml")["pattern"]["target"]["url"] == "/mnt/a"
    write("url: /mnt/a\nretrys: 2\n", "jobs/store.yaml")
    assert "store.yaml:2: target.retrys: unknown key" in refused("plan", "jobs/job.yaml")


@pytest.mark.parametrize("profile", shipped("target"))
def test_every_shipped_profile_plans(profile, monkeypatch):
    monkeypatch.setenv("IOBENCH_BUCKET", "mine")
    monkeypatch.setenv("IOBENCH_FOLDER", "/mnt/mine")
    url = pattern(TRAINING, "--target", profile.upper().replace("-", "_"))["target"]["url"]
    assert url in ("s3://mine/iobench", "/mnt/mine", str(Path("iobench-data").absolute()))


def test_a_profile_asks_for_its_variable_unless_the_url_is_set(monkeypatch):
    monkeypatch.delenv("IOBENCH_BUCKET", raising=False)
    message = refused("plan", write(TRAINING), "--target", "coreweave")
    assert "profile 'coreweave'" in message
    assert "IOBENCH_BUCKET is not set" in message
    assert (
        pattern(TRAINING, "--target", "coreweave", *sets("target.url=s3://mine"))["target"]["addressing"] == "virtual"
    )


def test_a_folder_wins_over_a_profile_of_its_name(tmp_path):
    Path("minio").mkdir()
    assert pattern(TRAINING, "--target", "minio")["target"]["url"] == str(tmp_path / "minio")


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("{url: data, endpoint: 'http://127.0.0.1:9'}", "target.endpoint: applies only to s3:// targets"),
        ("{url: 's3://a', direct: true}", "target.direct: applies only to folders"),
        ("{url: data, client: aiofiles, direct: true}", "target.direct: O_DIRECT needs"),
        ("{url: 'null://', options: {a: b}}", "target.options: applies only to fsspec and plugin targets"),
        ("{url: 's3://a', part_size: 1MiB}", "target.part_size: S3 takes parts"),
        ("{url: 's3://a', endpont: x}", "target.endpont: unknown key. Did you mean 'endpoint'"),
        ("{url: data, drect: true}", "Did you mean 'direct'"),
        ("{url: [a], region: x}", "target.url: expected one value"),
    ],
)
def test_a_key_belongs_to_the_target_that_has_it(target, cause):
    assert cause in refused("plan", write(f"{{pattern: shuffle, size_per_gpu: 1MB, target: {target}}}"))


@pytest.mark.parametrize("url", ["data", "s3://a", "null://", "memory://a"])
def test_another_targets_keys_may_stand_unset(url):
    unset = "Direct: 'no', anonymous: false, headers: {}, options: {}, prestage: false, endpoint: null"
    found = planned(write(f"{{pattern: shuffle, size_per_gpu: 1MB, target: {{url: '{url}', {unset}}}}}"))
    assert found["pattern"] == planned(write(f"{{pattern: shuffle, size_per_gpu: 1MB, target: '{url}'}}"))["pattern"]


def test_a_datasets_url_is_checked_as_a_targets_is():
    assert "as endpoint" in refused("plan", write("{pattern: training-read, dataset: {url: 'https://127.0.0.1/a'}}"))
