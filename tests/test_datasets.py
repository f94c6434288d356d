"""Generated formats against tarfile and pyarrow, and existing datasets against their own files."""

import io
import os
import statistics
import tarfile

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import iobench as api
from iobench.patterns.datasets.generated import GeneratedShards
from iobench.patterns.datasets.spec import DatasetSpec
from tests.support.command import tree


def generated(**keys):
    return GeneratedShards(DatasetSpec(**keys), seed=0)


def bytes_of(blob, offset=0, length=None):
    data = bytearray(blob.size - offset if length is None else length)
    blob.content.fill(offset, memoryview(data))
    return bytes(data)


def samples_of(format_, data):
    if format_ == "parquet":
        return pyarrow.parquet.read_table(io.BytesIO(data))["sample"].to_pylist()
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return [archive.extractfile(member).read() for member in archive]


@given(
    format_=st.sampled_from(["tar", "parquet"]),
    per_shard=st.integers(1, 7),
    size=st.integers(1, 3000),
    spread=st.floats(0, 1),
    cut=st.floats(0, 0.99),
)
def test_generated_shards_are_real_files_that_hold_their_samples(format_, per_shard, size, spread, cut):
    data = generated(
        shards=3, samples_per_shard=per_shard, sample_size=size, sample_size_stdev=int(size * spread), format=format_
    )
    found = [sample for shard in range(3) for sample in samples_of(format_, bytes_of(data.blob(shard)))]
    assert found == [bytes_of(*data.sample(index)) for index in range(3 * per_shard)]
    assert sum(map(len, found)) == 3 * per_shard * size
    assert sum(data.blob(shard).size for shard in range(3)) == data.total_bytes
    blob = data.blob(1)
    assert bytes_of(blob, int(cut * blob.size)) == bytes_of(blob)[int(cut * blob.size) :]


def test_parquet_shards_have_row_groups_of_about_8_mib():
    data = generated(shards=1, samples_per_shard=5, sample_size="3MiB", sample_size_stdev="1MiB", format="parquet")
    file = pyarrow.parquet.ParquetFile(io.BytesIO(bytes_of(data.blob(0))))
    assert [file.read_row_group(group).num_rows for group in range(file.num_row_groups)] == [2, 2, 1]


def test_sample_sizes_have_the_mean_and_spread_that_were_asked_for():
    data = generated(shards=4000, sample_size=2_828_486, sample_size_stdev=71_311)
    sizes = [data.blob(shard).size for shard in range(4000)]
    assert (statistics.mean(sizes), statistics.stdev(sizes)) == (2_828_486, approx(71_311, rel=0.05))


@pytest.mark.parametrize(
    ("name", "megabytes"),
    {
        "unet3d-a100": 1613.5,
        "unet3d-h100": 3177.1,
        "unet3d-b200": 6334.6,
        "resnet50-a100": 105.4,
        "resnet50-h100": 204.8,
        "cosmoflow-a100": 513.3,
        "cosmoflow-h100": 808.1,
        "retinanet-b200": 163.0,
    }.items(),
)
def test_shipped_workloads_have_the_demand_of_mlperf(name, megabytes):
    assert api.plan(name)["read.demand_per_gpu"] / 1e6 == approx(megabytes, abs=0.06)


def reading(url, **dataset):
    keys = {"batch_size": 1, "step_time": 0, "readers": 1, "processes": 1, "probes": False}
    return {"pattern": "training-read", "dataset": {"url": str(url), **dataset}} | keys


@pytest.mark.parametrize("format_", ["tar", "parquet"])
@pytest.mark.usefixtures("without_html")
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


@pytest.mark.usefixtures("without_html")
def test_a_folder_of_files_is_read_once_and_left_as_it_was(iobench, tmp_path):
    samples = {"a b.jpg": 10, "é/[x]*.jpg": 20, "deep/er/c": 30}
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


def test_a_prefix_of_over_1000_keys_is_only_ever_read(iobench, bucket, proxy):
    for index in range(1010):
        bucket.put(f"data/{index} +é.bin", b"x" * 7)
    for key in ("data/_SUCCESS", "data-old/0.bin", "data/folder/"):
        bucket.put(key, b"" if key.endswith("/") else b"other")
    before, methods = bucket.objects(), set()
    proxy.rule = lambda request: methods.add(request.method)
    metrics = iobench.run(
        reading(f"s3://{bucket.name}/data") | {"target": bucket.target(proxy.url), "readers": 4}
    ).metrics
    assert (metrics["read.requests"], metrics["read.bytes"], proxy.bytes_down) == (1010, 7070, 7070)
    assert (methods, bucket.objects()) == ({"GET"}, before)


@pytest.mark.usefixtures("without_html")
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
    assert "did you mean 'label'" in iobench.run(reading(path, columns=["lable"]), expect=2).complaint


@pytest.mark.usefixtures("without_html")
def test_a_webdataset_sample_is_all_members_with_one_stem(iobench, tmp_path):
    with tarfile.open(tmp_path / "shard.tar", "w") as archive:
        for name in (f"{'long' * 40}/{index}.{extension}" for index in range(6) for extension in ("jpg", "meta.json")):
            member = tarfile.TarInfo(name)
            member.size = 700
            archive.addfile(member, io.BytesIO(os.urandom(700)))
    metrics = iobench.run(reading(tmp_path / "*.tar")).metrics
    assert (metrics["steps"], metrics["read.bytes"]) == (6, (tmp_path / "shard.tar").stat().st_size)
