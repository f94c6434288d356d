"""What `plan --inspect` finds in datasets as people keep them."""

import gzip
import lzma
import os
import struct

import pyarrow
import pyarrow.feather
import pyarrow.parquet
import pytest
import zstandard
from pytest import approx

from iobench.patterns.datasets import scanning
from tests.support import formats
from tests.support.datasets import THREE_OF_20, counts, look, make, tar_of, tar_of_20
from tests.support.formats import written


@pytest.mark.parametrize("side", ["{}.bin.md5", "{}.sha256", "{}.bin.sha256sum", "{}.meta", "{}.json"])
def test_a_small_file_beside_each_shard_is_no_shard(tmp_path, side):
    data = make(
        tmp_path / "d", {name.format(n): size for n in "abc" for name, size in (("{}.bin", 20_000), (side, 65))}
    )
    found = look(data, samples_per_shard=20)
    assert (*counts(found), found["bytes"], found["samples_source"]) == ("raw", 3, 60, 60_000, "given")
    assert f"{side.format('d/a')}, {side.format('d/b')} and 1 more" in found["left_out"]


def test_indexes_and_manifests_beside_samples_are_listed_as_left_out(tmp_path):
    sides = ["SHA256SUMS", "manifest.json", "index.json", "dataset_info.json", "metadata.jsonl", "labels.parquet"]
    for side in sides:
        found = look(make(tmp_path / side.replace(".", "-"), {"a.jpg": 900, "b.jpg": 900, side: 50}))
        assert counts(found) == ("raw", 2, 2) and side in found["left_out"]


def test_arrow_files_count_their_rows(tmp_path):
    for name in "abc":
        pyarrow.feather.write_feather(pyarrow.table({"n": range(20)}), tmp_path / f"{name}.arrow", chunksize=7)
    assert counts(look(tmp_path / "*.arrow")) == ("arrow", 3, 60)


def test_the_members_that_macos_adds_to_a_tar_are_no_samples(tmp_path):
    names = [f"d/{hidden}{n}.{kind}" for n in range(20) for kind in ("jpg", "txt") for hidden in ("._", "")]
    assert counts(look(make(tmp_path / "d", {"a.tar": tar_of(["._d", *names])}))) == ("tar", 1, 20)


def test_megatrons_index_gives_its_sequences(tmp_path):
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
def test_compressed_shards_are_counted(tmp_path, format_, content, suffix):
    packed = PACKERS[suffix](content)
    data = make(tmp_path / "d", {f"{name}.{format_}.{suffix}": packed for name in "abc"})
    assert counts(look(data)) == (format_, 3, 60)
    (data / f"b.{format_}.{suffix}").write_bytes(packed[: len(packed) // 2])
    assert f"b.{format_}.{suffix} is cut short" in look(data)


def test_json_lines_are_counted_and_a_json_list_is_not(tmp_path):
    assert counts(look(make(tmp_path / "d", {"a.jsonl": b"\xef\xbb\xbf" + LINES}))) == ("jsonl", 1, 20)
    assert "samples_per_shard" in look(make(tmp_path / "e", {"a.json.gz": gzip.compress(b"[1, 2]")}))


def test_a_shard_that_cannot_be_counted_is_never_one_sample(tmp_path):
    for name in ("a.zip", "a.avro", "a.tar", "a.arrow", "a_text_document.bin"):
        data = make(tmp_path / name.replace(".", "-"), {name: 5000})
        assert f"{name}: " in look(data) and "give dataset.samples_per_shard" in look(data)
        assert counts(look(data, samples_per_shard=20))[1:] == (1, 20)


def test_a_large_datasets_count_is_an_estimate_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(scanning, "EXACT_BYTES", 1000)
    monkeypatch.setattr(scanning, "SAMPLED_BYTES", 1000)
    found = look(make(tmp_path / "d", dict.fromkeys((f"{n}.tar" for n in range(20)), tar_of(map(str, range(300))))))
    assert (found["samples"], found["samples_source"]) == (approx(6000, rel=0.05), "estimated")


def test_parquet_without_an_extension_is_known_by_its_magic(tmp_path):
    data = written(formats.write_parquet, tmp_path / "d", THREE_OF_20)
    for path, name in zip(sorted(data.iterdir()), ("000000_0", "000001_0", "part-2-ab.c000"), strict=True):
        path.rename(data / name)
    found = look(make(data, {"notes": b"not Parquet"}))
    assert counts(found) == ("parquet", 3, 60) and "d/notes" in found["left_out"]


@pytest.mark.parametrize("kept", [10_000, 512 * 8, 512 * 9 + 100])
@pytest.mark.parametrize("given", [{}, {"samples_per_shard": 20}])
def test_a_tar_that_is_cut_short_is_named(tmp_path, kept, given):
    data = make(tmp_path / "d", {"a.tar": tar_of_20(), "b.tar": tar_of_20()[:kept], "c.tar": tar_of_20()})
    assert "d/b.tar is cut short" in look(data, **given)


def test_a_tar_that_ends_between_two_members_is_named_and_read(tmp_path):
    found = look(make(tmp_path / "d", {"a.tar": tar_of_20(), "b.tar": tar_of_20()[: 3 * 1536]}))
    assert counts(found) == ("tar", 2, 23) and "missing in d/b.tar" in found["assumptions"]


def test_a_doubled_scheme_is_named():
    assert "the scheme is written twice" in look("s3://s3://bucket/data")
    assert "the scheme is written twice" in look("data", target="s3://s3://bucket")


def test_each_file_is_looked_up_once(tmp_path, monkeypatch):
    data, asked = make(tmp_path / "d", {f"{n % 3}/{n}.jpg": 10 for n in range(9)}), []

    def counting(function):
        return lambda path, **options: asked.append(str(path)) or function(path, **options)

    for name in ("stat", "lstat"):
        monkeypatch.setattr(os, name, counting(getattr(os, name)))
    assert counts(look(data)) == ("raw", 9, 9)
    assert sorted(path for path in asked if path.endswith(".jpg")) == sorted(map(str, data.glob("*/*")))
