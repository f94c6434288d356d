"""Datasets as people keep them, written by each format's own library where one installs."""

import gzip
import io
import json
import lzma
import os
import pickle
import struct
import tarfile

import psutil
import pyarrow
import pyarrow.feather
import pyarrow.parquet
import pytest
import zstandard
from pytest import approx

import iobench as api
from iobench.cli.main import invoke
from iobench.engine.shared_bytes import SharedBytes
from iobench.patterns.datasets import scanning
from tests.support import formats
from tests.support.command import finish, tree
from tests.support.formats import Shape, written
from tests.support.namespaces import wait_until
from tests.support.needs import need_modules

THREE_OF_20 = Shape(shards=3, per_shard=20, sample_size=2000)


def reading(url, **dataset):
    keys = {"batch_size": 1, "step_time": 0, "readers": 1, "processes": 1, "probes": False}
    return {
        "pattern": "training-read",
        "dataset": {"url": url if isinstance(url, list) else str(url), **dataset},
    } | keys


@pytest.fixture
def look(tmp_path, capsys):
    """What `plan --inspect` found, or its complaint."""

    def inspect(url, target=None, **dataset):
        (file := tmp_path / "look.json").write_text(json.dumps(reading(url, **dataset) | {"target": target or "x"}))
        capsys.readouterr()
        code = invoke(["plan", str(file), "--inspect", "--json"])
        out, complaint = capsys.readouterr()
        if code:
            assert code == 2, complaint
            return " ".join(complaint.split())
        plan = json.loads(out)
        return plan["dataset"] | {"assumptions": " ".join(plan["assumptions"])}

    return inspect


def counts(found):
    assert isinstance(found, dict), found
    return found["format"], found["shards"], found["samples"]


def make(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(os.urandom(content) if isinstance(content, int) else content)
    return folder


def tar_of(names, size=700):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as archive:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = size
            archive.addfile(member, io.BytesIO(os.urandom(size)))
    return content.getvalue()


def tar_of_20(size=700):
    return tar_of((f"{index}.jpg" for index in range(20)), size)


@pytest.mark.parametrize("side", ["{}.bin.md5", "{}.sha256", "{}.bin.sha256sum", "{}.meta", "{}.json"])
def test_a_small_file_beside_each_shard_is_no_shard(look, tmp_path, side):
    data = make(
        tmp_path / "d", {name.format(n): size for n in "abc" for name, size in (("{}.bin", 20_000), (side, 65))}
    )
    found = look(data, samples_per_shard=20)
    assert (*counts(found), found["bytes"], found["samples_source"]) == ("raw", 3, 60, 60_000, "given")
    assert f"{side.format('d/a')}, {side.format('d/b')} and 1 more" in found["left_out"]


def test_indexes_and_manifests_beside_samples_are_listed_as_left_out(look, tmp_path):
    sides = ["SHA256SUMS", "manifest.json", "index.json", "dataset_info.json", "metadata.jsonl", "labels.parquet"]
    for side in sides:
        found = look(make(tmp_path / side.replace(".", "-"), {"a.jpg": 900, "b.jpg": 900, side: 50}))
        assert counts(found) == ("raw", 2, 2) and side in found["left_out"]


def test_a_dataset_that_hugging_face_saved_and_mapped_counts_its_rows_once(look, tmp_path):
    need_modules("datasets")
    import datasets

    datasets.Dataset.from_dict({"text": [str(n) for n in range(60)]}).save_to_disk(tmp_path / "d", num_shards=3)
    datasets.load_from_disk(tmp_path / "d").map(lambda row: {"more": row["text"] * 99})
    assert list(tmp_path.glob("d/cache-*.arrow"))
    found = look(tmp_path / "d")
    assert counts(found) == ("arrow", 3, 60)
    assert "caches of Hugging Face" in found["left_out"] and "dataset_info.json" in found["left_out"]


def test_arrow_files_count_their_rows(look, tmp_path):
    for name in "abc":
        pyarrow.feather.write_feather(pyarrow.table({"n": range(20)}), tmp_path / f"{name}.arrow", chunksize=7)
    assert counts(look(tmp_path / "*.arrow")) == ("arrow", 3, 60)


def test_the_members_that_macos_adds_to_a_tar_are_no_samples(look, tmp_path):
    names = [f"d/{hidden}{n}.{kind}" for n in range(20) for kind in ("jpg", "txt") for hidden in ("._", "")]
    assert counts(look(make(tmp_path / "d", {"a.tar": tar_of(["._d", *names])}))) == ("tar", 1, 20)


@pytest.mark.parametrize("order", ["shuffled-shards", "random-samples"])
@pytest.mark.usefixtures("without_html")
def test_files_that_share_a_stem_are_one_sample_and_are_all_read(tmp_path, order):
    files = {f"{n}.{kind}": size for n in range(4) for kind, size in (("jpg", 1000), ("txt", 10), ("meta.json", 1))}
    data = make(tmp_path / "d", files | {"v1.1.jpg": 100, "v1.2.jpg": 100, "other/0.jpg": 100, "part.001": 100})
    pattern = reading(data) | {"order": order, "batch_size": 2, "step_time": 0.001}
    metrics = api.run(pattern, out=tmp_path / "out").metrics
    assert [metrics[name] for name in ("dataset.samples", "steps", "read.requests", "read.bytes")] == [8, 4, 16, 4444]
    assert metrics["read.demand_per_gpu"] == approx(4444 / 4 / 0.001)


@pytest.mark.parametrize("compression", [None, "zstd"])
@pytest.mark.parametrize(
    ("name", "module", "writer"),
    [("mds", "streaming", formats.write_mds), ("litdata", "litdata", formats.write_litdata)],
)
def test_an_index_gives_the_samples_of_each_shard(look, tmp_path, name, module, writer, compression):
    need_modules(module, "torch")
    data = written(writer, tmp_path / "d", THREE_OF_20, compression=compression)
    assert counts(look(data)) == (name, 3, 60)
    first, *_ = sorted(path for path in data.iterdir() if path.name != "index.json")
    assert counts(look(first)) == (name, 1, 20)
    if not compression:
        first.write_bytes(first.read_bytes()[:-1])
        assert f"{first.name} is cut short" in look(data)
    (data / "index.json").unlink()
    assert "give dataset.samples_per_shard" in look(data)


def tfrecords(path, count):
    need_modules("tfrecord")
    from tfrecord.writer import TFRecordWriter

    writer = TFRecordWriter(str(path))
    for index in range(count):
        writer.write({"image": (os.urandom(100 + index), "byte")})
    writer.close()
    return path.read_bytes()


@pytest.mark.parametrize("name", ["{}.tfrecord", "train-0000{}-of-00003", "x.tfrecord-0000{}-of-00003"])
def test_tfrecord_shards_count_their_records(look, tmp_path, name):
    content = tfrecords(tmp_path / "one", 20)
    data = make(tmp_path / "d", {name.format(n): content for n in range(3)})
    assert counts(look(data)) == ("tfrecord", 3, 60)
    (data / name.format(1)).write_bytes(content[:-5])
    assert f"{name.format(1)} is cut short" in look(data)


def test_a_tfrecord_is_counted_through_gzip_where_its_name_says_so(look, tmp_path):
    packed = gzip.compress(tfrecords(tmp_path / "one", 20))
    assert counts(look(make(tmp_path / "d", {"a.tfrecord.gz": packed}))) == ("tfrecord", 1, 20)
    assert "give dataset.samples_per_shard" in look(make(tmp_path / "e", {"a.tfrecord": packed}))


def test_megatrons_index_gives_its_sequences(look, tmp_path):
    """Megatron installs only with a compiler, so its index is written here: 20 sequences of 50 tokens, 4 documents."""
    index = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, 20, 5)
    index += struct.pack("<20i20q5q", *[50] * 20, *range(0, 2000, 100), *range(0, 21, 5))
    data = make(tmp_path / "d", {"a.bin": 2000, "a.idx": index, "b.bin": 2000, "b.idx": index})
    assert counts(look(data)) == counts(look(data / "*.bin")) == ("megatron", 2, 40)
    assert counts(look(data, sample_size=500)) == ("megatron", 2, 8)
    (data / "b.idx").unlink()
    assert "b.bin: it has no .idx" in look(data)


LINES = b'{"text": "a"}\r\n' * 19 + b'\n{"text": "no line end"}'
PACKERS = {"gz": gzip.compress, "xz": lzma.compress, "zst": zstandard.compress}


@pytest.mark.parametrize("suffix", PACKERS)
@pytest.mark.parametrize(("format_", "content"), [("tar", tar_of_20()), ("jsonl", LINES)], ids=["tar", "jsonl"])
def test_compressed_shards_are_counted(look, tmp_path, format_, content, suffix):
    packed = PACKERS[suffix](content)
    data = make(tmp_path / "d", {f"{name}.{format_}.{suffix}": packed for name in "abc"})
    assert counts(look(data)) == (format_, 3, 60)
    (data / f"b.{format_}.{suffix}").write_bytes(packed[: len(packed) // 2])
    assert f"b.{format_}.{suffix} is cut short" in look(data)


def test_json_lines_are_counted_and_a_json_list_is_not(look, tmp_path):
    assert counts(look(make(tmp_path / "d", {"a.jsonl": b"\xef\xbb\xbf" + LINES}))) == ("jsonl", 1, 20)
    assert "samples_per_shard" in look(make(tmp_path / "e", {"a.json.gz": gzip.compress(b"[1, 2]")}))


def test_a_shard_that_cannot_be_counted_is_never_one_sample(look, tmp_path):
    for name in ("a.zip", "a.avro", "a.tar", "a.arrow", "a_text_document.bin"):
        data = make(tmp_path / name.replace(".", "-"), {name: 5000})
        assert f"{name}: " in look(data) and "give dataset.samples_per_shard" in look(data)
        assert counts(look(data, samples_per_shard=20))[1:] == (1, 20)
    assert "taken to be one sample" in look(make(tmp_path / "d", {"a.npz": 5000}))["assumptions"]


def test_a_large_datasets_count_is_an_estimate_and_says_so(look, tmp_path, monkeypatch):
    monkeypatch.setattr(scanning, "EXACT_BYTES", 1000)
    monkeypatch.setattr(scanning, "SAMPLED_BYTES", 1000)
    found = look(make(tmp_path / "d", dict.fromkeys((f"{n}.tar" for n in range(20)), tar_of(map(str, range(300))))))
    assert (found["samples"], found["samples_source"]) == (approx(6000, rel=0.05), "estimated")


def test_parquet_without_an_extension_is_known_by_its_magic(look, tmp_path):
    data = written(formats.write_parquet, tmp_path / "d", THREE_OF_20)
    for path, name in zip(sorted(data.iterdir()), ("000000_0", "000001_0", "part-2-ab.c000"), strict=True):
        path.rename(data / name)
    found = look(make(data, {"notes": b"not Parquet"}))
    assert counts(found) == ("parquet", 3, 60) and "d/notes" in found["left_out"]


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_only_the_live_files_of_a_delta_table_count(look, tmp_path, has_checkpoint):
    need_modules("deltalake")
    import deltalake

    def write(rows, mode):
        table = pyarrow.table({"n": range(rows), "day": ["a b", "c"] * (rows // 2)})
        deltalake.write_deltalake(tmp_path / "d", table, mode=mode, partition_by="day")

    write(100, "error")
    write(40, "overwrite")
    if has_checkpoint:
        deltalake.DeltaTable(tmp_path / "d").create_checkpoint()
        (tmp_path / f"d/_delta_log/{0:020}.json").unlink()
    write(20, "append")
    found = look(tmp_path / "d")
    assert counts(found) == ("parquet", 4, 60) and "not live in the Delta table" in found["left_out"]
    for part in ("day=c", "day=c/*.parquet", "day=c/part-*"):
        assert counts(look(tmp_path / "d" / part)) == ("parquet", 2, 30)
    (tmp_path / f"d/_delta_log/{2:020}.json").write_text("{")
    assert "cannot tell the live files" in look(tmp_path / "d")


@pytest.mark.parametrize("kept", [10_000, 512 * 8, 512 * 9 + 100])
@pytest.mark.parametrize("given", [{}, {"samples_per_shard": 20}])
def test_a_tar_that_is_cut_short_is_named(look, tmp_path, kept, given):
    data = make(tmp_path / "d", {"a.tar": tar_of_20(), "b.tar": tar_of_20()[:kept], "c.tar": tar_of_20()})
    assert "d/b.tar is cut short" in look(data, **given)


def test_a_tar_that_ends_between_two_members_is_named_and_read(look, tmp_path):
    found = look(make(tmp_path / "d", {"a.tar": tar_of_20(), "b.tar": tar_of_20()[: 3 * 1536]}))
    assert counts(found) == ("tar", 2, 23) and "missing in d/b.tar" in found["assumptions"]


def test_ranges_and_lists_of_them_expand_as_in_webdataset(look, tmp_path):
    need_modules("webdataset", "torch")
    from webdataset.shardlists import expand_urls

    for folder in ("a", "b/c"):
        make(tmp_path / folder, {f"shard-{n:04}.tar": tar_of_20() for n in range(12)})
    one, other = f"{tmp_path}/a/shard-{{0000..0010}}.tar", f"{tmp_path}/b/c/shard-00{{01,11}}.tar"
    for url in (one, f"{one}::{other}", f"{other}::{other}", f"{tmp_path}/{{a,b/c}}/shard-{{0009..0011}}.tar"):
        shards = len(expand_urls(url))
        assert counts(look(url)) == ("tar", shards, 20 * shards)
    assert counts(look([one, other])) == ("tar", 13, 260)
    assert "shard-0012.tar, which does not exist" in look(f"{tmp_path}/a/shard-{{0000..0012}}.tar")
    assert "over 1,000,000 names" in look(f"{tmp_path}/a/{{0..99999999999}}.tar")
    assert "in one bucket" in look([one, "s3://bucket/a.tar"])
    assert counts(look(make(tmp_path / "{1,2}", {"a.jpg": 5}))) == ("raw", 1, 1)


def test_a_doubled_scheme_is_named(look):
    assert "the scheme is written twice" in look("s3://s3://bucket/data")
    assert "the scheme is written twice" in look("data", target="s3://s3://bucket")


@pytest.mark.parametrize("client", ["native", "s3fs"])
@pytest.mark.usefixtures("without_html")
def test_keys_with_two_slashes_are_read_as_they_are(moto, tmp_path, client):
    """MinIO refuses such keys."""
    bucket = moto.new_bucket()
    for key, size in {"data//a.jpg": 1, "data//deep//b.jpg": 10, "data/a.jpg": 100}.items():
        bucket.put(key, bytes(size))
    for path, size in {"data": 111, "data//*.jpg": 1, "data//deep": 10}.items():
        pattern = reading(f"s3://{bucket.name}/{path}") | {"target": bucket.target(client=client)}
        assert api.run(pattern, out=tmp_path / str(size)).metrics["read.bytes"] == size


@pytest.mark.usefixtures("without_html")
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


@pytest.mark.usefixtures("without_html")
def test_all_workers_of_a_host_map_one_index(iobench, tmp_path, monkeypatch):
    data = make(tmp_path / "d", {f"{n}.jpg": 10 for n in range(8)})
    monkeypatch.setenv("TMPDIR", str(temporary := make(tmp_path / "temporary", {"other": 1})))
    process = iobench.start(reading(data) | {"gpus": 2, "processes": 2, "step_time": 0.5, "duration": 2})

    def indexes():
        own = psutil.Process(process.pid)
        found = [
            [one.path for one in some.memory_maps() if str(temporary) in one.path] for some in (own, *own.children())
        ]
        return len(found) == 3 and all(found) and found

    task, first, second = wait_until(indexes, "the workers")
    assert task == first == second and len(task) == 1
    finish(process)


def test_a_task_gives_up_its_copy_for_the_hosts():
    first = SharedBytes.of(b"index")
    second = pickle.loads(pickle.dumps(first))
    second.give_way_to(first.handle._replace(path="/dev/null"))
    assert second.handle.name != first.handle.name
    second.give_way_to(first.handle)
    first.memory[:1] = b"I"
    assert second.memory[:] == b"Index"
