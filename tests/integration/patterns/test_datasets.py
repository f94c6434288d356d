"""Runs on existing datasets, against their own files."""

import io
import json
import os
import tarfile

import psutil
import pyarrow
import pyarrow.feather
import pyarrow.parquet
import pytest
from pytest import approx

import iobench as api
from tests.support.command import finish, tree
from tests.support.datasets import make, reading, samples_of
from tests.support.faults import workers_of
from tests.support.in_process import commands_in_process  # noqa: F401
from tests.support.namespaces import wait_until

pytestmark = pytest.mark.usefixtures("without_html")


@pytest.mark.parametrize("format_", ["tar", "parquet"])
def test_a_kept_dataset_opens_elsewhere_and_reads_as_an_existing_one(iobench, tmp_path, format_):
    dataset = {
        "shards": 3,
        "samples_per_shard": 8,
        "sample_size": "100kB",
        "sample_size_stdev": "20kB",
        "format": format_,
    }
    pattern = reading("") | {"dataset": dataset, "verify": "full", "request_size": "64KiB"}
    made = iobench.run(pattern, "--keep").json
    files = sorted(tmp_path.glob(f"iobench-data/*/*.{format_}"))
    assert [len(samples_of(format_, file.read_bytes())) for file in files] == [8, 8, 8]
    assert (
        made["metrics"]["read.bytes"] == made["metrics"]["dataset.bytes"] == sum(file.stat().st_size for file in files)
    )
    assert iobench.run(reading(files[0].parent)).metrics["dataset.samples"] == 24


def test_a_folder_of_files_is_read_once_and_left_as_it_was(iobench, tmp_path):
    samples = {"a b.jpg": 10, "é/[x]*.jpg": 20, "deep/er/c.png": 30}
    others = {"_SUCCESS": 5, ".hidden": 5, "empty.jpg": 0, "_tmp/x": 5, "README.md": 5}
    for name, size in (samples | others).items():
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / name).write_bytes(os.urandom(size))
    (tmp_path / "data/loop").symlink_to(tmp_path / "data")
    (tmp_path / "link").symlink_to(tmp_path / "data")
    before = tree(tmp_path / "data"), (tmp_path / "data").stat().st_mtime_ns
    for url, size in (("data", 60), ("link/", 60), ("data/**/*.jpg", 30), ("data/a b.jpg", 10)):
        assert iobench.run(reading(url)).metrics["read.bytes"] == size
    assert (tree(tmp_path / "data"), (tmp_path / "data").stat().st_mtime_ns) == before
    (tmp_path / "mine").mkdir()
    assert "matches no file" in iobench.run(reading("data/*.png"), "--out", "mine", expect=2).complaint
    assert list((tmp_path / "mine").iterdir()) == []


def test_linked_folders_are_read_once_and_a_link_upwards_is_not_followed(tmp_path):
    for name, size in {"data/dog/a.jpg": 1, "store/cat/b.jpg": 10, "beside/c.jpg": 100}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(bytes(size))
    for link, to in {
        "data/cat": "store/cat",
        "data/again": "data/dog",
        "data/up": ".",
        "store/cat/back": "data",
    }.items():
        (tmp_path / link).symlink_to(tmp_path / to)
    (tmp_path / "data/dog/self.jpg").symlink_to("self.jpg")
    for index, glob in enumerate(("", "/**/*.jpg", "/*/*.jpg")):
        result = api.run(reading(f"{tmp_path}/data{glob}"), out=tmp_path / f"result-{index}")
        assert result.metrics["read.bytes"] == 11


def test_brackets_are_a_glob_only_where_no_name_has_them(tmp_path):
    for name, size in {"set[1]": 1, "set1": 10, "set2": 100}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.jpg").write_bytes(bytes(size))
    for name, size in {"set[1]": 1, "set[12]": 110}.items():
        assert api.run(reading(f"{tmp_path}/{name}"), out=tmp_path / f"result-{size}").metrics["read.bytes"] == size


def test_parquet_is_read_by_footer_and_wanted_columns(iobench, tmp_path):
    table = pyarrow.table(
        {"text": [os.urandom(500) for _ in range(100)], "label": range(100), "image": [os.urandom(900)] * 100}
    )
    path = tmp_path / "part-0.parquet"
    pyarrow.parquet.write_table(table, path, row_group_size=30)
    metadata = pyarrow.parquet.read_metadata(path)
    wanted = sum(
        metadata.row_group(group).column(column).total_compressed_size for group in range(4) for column in (0, 1)
    )
    footer = int.from_bytes(path.read_bytes()[-8:-4], "little") + 8
    metrics = iobench.run(reading(tmp_path / "*.parquet", columns=["text", "label"])).metrics
    assert (metrics["read.bytes"], metrics["read.requests"], metrics["steps"]) == (wanted + footer, 5, 100)
    assert "Did you mean 'label'" in iobench.run(reading(path, columns=["lable"]), expect=2).complaint


def test_a_webdataset_sample_is_all_members_with_one_stem(iobench, tmp_path):
    with tarfile.open(tmp_path / "shard.tar", "w") as archive:
        for name in (f"{'long' * 40}/{index}.{extension}" for index in range(6) for extension in ("jpg", "meta.json")):
            member = tarfile.TarInfo(name)
            member.size = 700
            archive.addfile(member, io.BytesIO(os.urandom(700)))
    metrics = iobench.run(reading(tmp_path / "*.tar")).metrics
    assert (metrics["steps"], metrics["read.bytes"]) == (6, (tmp_path / "shard.tar").stat().st_size)


@pytest.mark.parametrize("order", ["shuffled-shards", "random-samples"])
def test_files_that_share_a_stem_are_one_sample_and_are_all_read(tmp_path, order):
    files = {f"{n}.{kind}": size for n in range(4) for kind, size in (("jpg", 1000), ("txt", 10), ("meta.json", 1))}
    data = make(tmp_path / "d", files | {"v1.1.jpg": 100, "v1.2.jpg": 100, "other/0.jpg": 100, "part.001.jpg": 100})
    pattern = reading(data) | {"order": order, "batch_size": 2, "step_time": 0.001}
    metrics = api.run(pattern, out=tmp_path / "out").metrics
    assert [metrics[name] for name in ("dataset.samples", "steps", "read.requests", "read.bytes")] == [8, 4, 16, 4444]
    assert metrics["read.demand_per_gpu"] == approx(4444 / 4 / 0.001)


@pytest.mark.parametrize("client", ["native", "s3fs"])
def test_keys_with_two_slashes_are_read_as_they_are(moto, tmp_path, client):
    """MinIO refuses such keys."""
    bucket = moto.new_bucket()
    for key, size in {"data//a.jpg": 1, "data//deep//b.jpg": 10, "data/a.jpg": 100}.items():
        bucket.put(key, bytes(size))
    for path, size in {"data": 111, "data//*.jpg": 1, "data//deep": 10}.items():
        pattern = reading(f"s3://{bucket.name}/{path}") | {"target": bucket.target(client=client)}
        assert api.run(pattern, out=tmp_path / str(size)).metrics["read.bytes"] == size


def test_iobenchs_own_folders_are_not_data_and_a_run_says_what_it_found_first(iobench, tmp_path):
    data = make(tmp_path / "d", {"a.jpg": 1, "b.jpg": 10})
    iobench.run(
        reading("") | {"dataset": {"shards": 2, "sample_size": 5000}, "target": "d"}, "--keep", "--out", "d/old"
    )
    before = tree(data / "old")
    shown = iobench("run", iobench.write(reading(data)), "--out", "d/new")
    assert "format is raw: 2 shards, 2 samples (counted), 11 B" in " ".join(shown.err.split())
    summary = json.loads((data / "new/summary.json").read_text())
    assert summary["metrics"]["read.bytes"] == 11 and "and 1 more (iobench's own)" in summary["assumptions"][0]
    assert tree(data / "old") == before


def test_all_workers_of_a_host_map_one_index(iobench, tmp_path, monkeypatch):
    data = make(tmp_path / "d", {f"{n}.jpg": 10 for n in range(8)})
    monkeypatch.setenv("TMPDIR", str(temporary := make(tmp_path / "temporary", {"other": 1})))
    process = iobench.start(reading(data) | {"gpus": 2, "processes": 2, "step_time": 0.5, "duration": 2})

    def indexes():
        everyone = [psutil.Process(process.pid), *workers_of(process)]
        found = [[one.path for one in some.memory_maps() if str(temporary) in one.path] for some in everyone]
        return len(found) == 3 and all(found) and found

    task, first, second = wait_until(indexes, "the workers")
    assert task == first == second and len(task) == 1
    finish(process)


def test_goodput_keeps_the_reads_that_a_run_found_an_existing_dataset_to_need(iobench, tmp_path):
    (tmp_path / "data").mkdir()
    for number in range(8):
        (tmp_path / f"data/{number}.jpg").write_bytes(bytes(1000))
    keys = {"gpus": 1, "step_time": "10ms", "checkpoint": {"size_per_gpu": "1MB", "every": 4}}
    run = iobench.run(reading("data") | keys | {"job": {"gpus": 100, "mttf": "8h"}}, "--out", "result")
    again, larger = (iobench("goodput", "result", "--json", *flags) for flags in ([], ["--set", "job.gpus=200"]))
    # At least 95% of 100 GPUs, each with 1,000 bytes in 10 ms.
    assert again.metrics["need.read_throughput"] == run.metrics["need.read_throughput"] >= 9.5e6
    assert again.metrics["need.capacity"] == run.metrics["need.capacity"]
    assert "need.read_throughput" not in larger.metrics


def test_a_dataset_on_another_file_system_than_the_folder_above_is_described_by_its_own(iobench, tmp_path, ram):
    (ram / "a.jsonl").write_text('{"text": "a"}\n' * 20)
    (tmp_path / "data").symlink_to(ram)
    (target,) = iobench.run(reading(tmp_path / "data")).json["targets"]
    assert (target["mount_point"], target["device"]) == ("/dev/shm", ram.stat().st_dev)
