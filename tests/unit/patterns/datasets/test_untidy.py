"""A file is one sample only with a reason, the same bytes count once, and a path is taken as its library takes it."""

import gzip
import io
import json
import os
import struct
import tarfile
import wave

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import zstandard

from tests.support.datasets import counts, look, make, tar_of, tar_of_20

ASKS = "give dataset.samples_per_shard"
UUID = "0f8fad5b-d9cb-469f-a165-70867728950e"


def lines(count):
    return b"".join(b'{"text": "line %d"}\n' % number for number in range(count))


def parquet(rows):
    pyarrow.parquet.write_table(pyarrow.table(rows), content := io.BytesIO())
    return content.getvalue()


def sound():
    with wave.open(content := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(20_000))
    return content.getvalue()


ROWS = parquet({"n": range(20)})


@pytest.mark.parametrize(
    "name", ["{}.npy", "{}.npz", "{}.h5", "{}.bin", "{}.pt", "{}.csv", "{}.txt.gz", "{}.new", "a.zarr/c/{}/0", "{}"]
)
def test_a_file_of_no_known_kind_is_one_sample_only_on_the_users_word(tmp_path, name):
    data = make(tmp_path / "d", {name.format(n): bytes(5000) for n in range(3)})
    assert ASKS in look(data) and "dataset.format: raw" in look(data)
    assert counts(look(data, samples_per_shard=20)) == counts(look(data, sample_size=250)) == ("raw", 3, 60)
    assert counts(look(data, format="raw")) == counts(look(data, samples_per_shard=1)) == ("raw", 3, 3)


def test_the_question_about_an_array_gives_its_shape_and_a_preview_does_not_answer_it(tmp_path):
    np.save(make(tmp_path / "d", {"a.png": 100}) / "a.npy", np.zeros((1000, 8), "uint8"))
    assert "uint8 with the shape (1000, 8)" in look(tmp_path / "d")


@pytest.mark.parametrize("name", ["train-{}.json", "{}.txt", "{}.json.gz", "part-{}", "{}.log.1"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_json_lines_are_known_by_their_content(tmp_path, name, pack):
    files = {name.format(n): pack(lines(count)) for n, count in enumerate((1000, 1000, 1))}
    found = look(make(tmp_path / "d", files | {"config.json": b'{\n  "a": 1\n}\n'}))
    assert counts(found) == ("jsonl", 3, 2001) and "config.json" in found["left_out"]


@pytest.mark.parametrize("indent", [None, 0, 2])
@pytest.mark.parametrize("document", [[{"a": 1}] * 50, {"data": [{"a": 1}] * 50}], ids=["list", "object"])
def test_one_json_document_is_not_one_sample(tmp_path, document, indent):
    text = json.dumps(document, indent=indent).encode() + b"\n"
    assert ASKS in look(make(tmp_path / "d", {"a.json": text}))
    assert ASKS in look(make(tmp_path / "e", {"a.json.gz": gzip.compress(text)}))


@pytest.mark.parametrize(
    ("format_", "content"),
    [("parquet", ROWS), ("tar", tar_of_20()), ("tar", gzip.compress(tar_of_20()))],
    ids=["parquet", "tar", "gzip"],
)
@pytest.mark.parametrize("name", ["{}.data", "{}.parquet.gzip", "{}.bin"])
def test_shards_are_known_under_another_extension(tmp_path, format_, content, name):
    assert counts(look(make(tmp_path / "d", {name.format(n): content for n in range(3)}))) == (format_, 3, 60)


def test_media_without_an_extension_are_known_and_numbers_that_look_like_an_icon_are_not(tmp_path):
    assert counts(look(make(tmp_path / "d", dict.fromkeys("abc", sound())))) == ("raw", 3, 3)
    assert ASKS in look(make(tmp_path / "e", {"0.0": np.arange(999, dtype="<i2").tobytes()}))


def test_captions_and_labels_are_no_samples(tmp_path):
    files = {f"images/{n}.{kind}": size for n in range(5) for kind, size in (("jpg", 100), ("json", 900))}
    files |= {f"labels/{n}.txt": 20 for n in range(5)}
    files["labels.csv"] = b"".join(b"images/%d.jpg,0\n" % n for n in range(5))
    data = make(tmp_path / "d", files)
    assert counts(look(data)) == counts(look(data, samples_per_shard=1)) == ("raw", 5, 5)


def manifest(stretches, dump=lambda rows: "\n".join(map(json.dumps, rows)).encode()):
    return dump([{"audio": f"/old/{name}.wav", "offset": at} for name in ("ab", "cd") for at in range(stretches)])


MANIFESTS = {
    "manifest.json": manifest,
    "cuts.jsonl.gz": lambda stretches: gzip.compress(manifest(stretches)),
    "train.json": lambda stretches: manifest(stretches, lambda rows: json.dumps(rows, indent=1).encode()),
    "metadata.csv": lambda stretches: b"file_name,start\n" + b"wavs/ab.wav,0\nwavs/cd.wav,0\n" * stretches,
    "train.parquet": lambda stretches: parquet({"recording": ["ab", "cd"] * stretches}),
}


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_recording_is_one_sample_unless_its_manifest_cuts_it(tmp_path, name):
    data = make(tmp_path / "d", {"wavs/ab.wav": sound(), "wavs/cd.wav": sound()})
    for url in (data, data / "wavs", data / "wavs/*.wav"):
        make(data, {name: MANIFESTS[name](1)})
        assert counts(look(url)) == ("raw", 2, 2)
        make(data, {name: MANIFESTS[name](10)})
        assert f"{name} names" in look(url) and ASKS in look(url)
        assert counts(look(url, samples_per_shard=10)) == ("raw", 2, 20)


@pytest.mark.parametrize("beside", ["segments", "a.stm", "meta/info.json"])
def test_some_files_show_by_their_name_that_a_clip_holds_many_samples(tmp_path, beside):
    assert beside in (refusal := look(make(tmp_path / "d", {"a.mp4": 9000, beside: b"0 1"}))) and ASKS in refusal


def test_a_tar_of_shards_or_of_joined_archives_is_not_counted_by_its_members(tmp_path):
    assert "may each hold many" in look(make(tmp_path / "d", {"a.tar": tar_of(["train.jsonl", "test.jsonl"])}))
    joined = make(tmp_path / "e", {"a.tar": tar_of_20() * 2})
    assert "several files joined" in look(joined) and counts(look(joined, samples_per_shard=40)) == ("tar", 1, 40)


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_file_with_two_names_counts_once_unless_both_are_spelt_out(tmp_path, link):
    data = make(tmp_path / "d", {"a.jsonl": lines(20), "copy.jsonl": lines(20)})
    link(data / "a.jsonl", data / "latest.jsonl")
    assert counts(look(data)) == counts(look(data / "*.jsonl")) == ("jsonl", 2, 40)
    assert counts(look(data / "{a,latest}.jsonl")) == ("jsonl", 2, 40)


def test_a_shard_beside_its_compressed_self_counts_once(tmp_path):
    packed = gzip.compress(lines(20))
    files = {"a.jsonl": lines(20), "a.jsonl.gz": packed, "b.jsonl.gz": packed, "c.jsonl.gz": packed}
    data = make(tmp_path / "d", files | {"c.jsonl.zst": zstandard.compress(lines(20))})
    assert counts(look(data)) == counts(look(data, samples_per_shard=20)) == ("jsonl", 3, 60)


def test_a_hugging_face_cache_counts_as_its_current_snapshot(tmp_path):
    cache = make(
        tmp_path / "datasets--a--b", {"blobs/0a": ROWS, "blobs/1b": ROWS, "blobs/2c": ROWS, "refs/main": b"new"}
    )
    for name, blob in {"old/x": "0a", "old/y": "1b", "new/x": "0a", "new/y": "2c"}.items():
        (link := cache / f"snapshots/{name}.parquet").parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(f"../../blobs/{blob}")
    for url in (cache, tmp_path, cache / "**/*.parquet", cache / "snapshots/old"):
        assert counts(look(url)) == ("parquet", 2, 40)
    (cache / "refs/main").unlink()
    assert "Give one folder of datasets--a--b/snapshots/" in look(cache)


@pytest.mark.parametrize(
    ("name", "log", "data_file"),
    [
        ("Iceberg", "metadata/v1.metadata.json", "data/day=1/a.parquet"),
        ("Hudi", ".hoodie/hoodie.properties", f"2026/01/{UUID}-0_1-22-33_20260101000000000.parquet"),
        ("Paimon", "snapshot/snapshot-1", f"bucket-0/data-{UUID}-0.parquet"),
        ("Lance", "_versions/1.manifest", "data/a.lance"),
        ("Spark stream", "_spark_metadata/0", "part-0.parquet"),
        ("DuckLake", "notes", f"main/t/ducklake-{UUID}.parquet"),
        ("Hive ACID", "notes", "delta_0000001_0000001_0000/bucket_00000_0"),
    ],
)
def test_a_table_whose_live_files_are_not_known_is_refused_by_name(tmp_path, name, log, data_file):
    table = make(tmp_path / "t", {log: b"{}", data_file: ROWS})
    for url in (tmp_path, table, (table / data_file).parent / "*"):
        assert name in (refusal := look(url)) and "list them in dataset.url" in refusal
    assert counts(look(table / data_file, samples_per_shard=20))[1:] == (1, 20)


def test_folders_that_are_only_named_as_a_tables_are_none(tmp_path):
    data = make(tmp_path / "d", {"data/a.parquet": ROWS, "metadata/notes.txt": 9, "snapshot/notes.txt": 9})
    assert counts(look(data)) == counts(look(data / "data/*")) == ("parquet", 1, 20)


def test_a_zstd_frame_may_have_a_window_of_2_gib(tmp_path):
    settings = zstandard.ZstdCompressionParameters(window_log=31, hash_log=10, chain_log=10)
    packer = zstandard.ZstdCompressor(compression_params=settings).compressobj()
    frame = packer.compress(lines(100)) + packer.flush()
    assert zstandard.get_frame_parameters(frame).window_size == 2**31
    assert counts(look(make(tmp_path / "d", {"a.jsonl.zst": frame, "b.json.zst": frame * 2}))) == ("jsonl", 2, 300)


def test_a_sound_file_that_iobench_cannot_read_is_not_called_damaged(tmp_path):
    dictionary = zstandard.train_dictionary(1000, lines(1000).splitlines())
    packed = zstandard.ZstdCompressor(dict_data=dictionary).compress(lines(20))
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 12345\n" % (b"0" * 64)
    for name, content, why in (
        ("a.jsonl.zst", packed, ASKS),
        ("b.parquet", b"PARE" + bytes(100) + b"PARE", "encrypted"),
        ("c.parquet", pointer, "git lfs pull"),
    ):
        refusal = look(make(tmp_path, {name: content}) / name)
        assert why in refusal and "damaged" not in refusal


def test_a_tar_may_begin_with_a_name_that_looks_like_a_codecs_magic(tmp_path):
    assert counts(look(make(tmp_path / "d", {"a.tar": tar_of(["BZh9.jpg", "x.jpg"])}))) == ("tar", 1, 2)


def test_a_broken_header_is_not_a_tars_end(tmp_path):
    content = bytearray(tar_of_20())
    content[5 * 3 * tarfile.BLOCKSIZE] ^= 1
    assert "a.tar is cut short or damaged" in look(make(tmp_path / "d", {"a.tar": bytes(content)}))


def test_an_older_litdata_index_leaves_the_header_out_of_a_chunks_bytes(tmp_path):
    """Older releases ask PyPI for a newer one when they are imported, so the files are written here."""
    chunk = struct.pack("<7I", 5, *range(28, 529, 100)) + bytes(500)
    listed = {"filename": "chunk-0-0.bin", "chunk_size": 5, "chunk_bytes": 500}
    index = json.dumps({"config": {"compression": None}, "chunks": [listed]}).encode()
    assert counts(look(make(tmp_path / "d", {"index.json": index, "chunk-0-0.bin": chunk}))) == ("litdata", 1, 5)
    assert "cut short" in look(make(tmp_path / "d", {"chunk-0-0.bin": chunk[:-1]}))


def test_megatrons_prefix_names_its_tokens(tmp_path):
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, 10, 11)
    data = make(
        tmp_path, {f"{n}_text_document.{kind}": one for n in "ab" for kind, one in (("bin", 2000), ("idx", header))}
    )
    assert counts(look(data / "a_text_document")) == ("megatron", 1, 10)
    assert counts(look([f"{data}/{n}_text_document" for n in "ab"])) == ("megatron", 2, 20)
    assert "end the start of a name with *" in look(data / "a_text")


def test_webdatasets_pipe_is_refused_with_what_to_write():
    assert "Give only the URL" in look("pipe:aws s3 cp s3://bucket/{0..9}.tar -")


def test_what_a_glob_names_is_not_hidden(tmp_path):
    names = ["a.parquet", "_b.parquet", ".c.parquet", "_d/e.parquet", ".f/g.parquet", "_temporary/0/h.parquet"]
    data = make(tmp_path / "d", dict.fromkeys([*names, "_metadata"], ROWS) | {"._a.parquet": 99, "_SUCCESS": b"{}"})
    wanted = {
        "": 1,
        "*.parquet": 3,
        "_*.parquet": 1,
        ".*.parquet": 1,
        "*/*.parquet": 2,
        "**/*.parquet": 5,
        "_t*/*/*": 1,
    }
    assert {glob: counts(look(data / glob))[1] for glob in wanted} == wanted


def test_a_glob_may_ask_for_what_is_otherwise_a_side_file(tmp_path):
    data = make(tmp_path / "d", {"a_manifest.jsonl": lines(20), "b.jsonl": lines(5)})
    assert [counts(look(data / glob))[2] for glob in ("*_manifest.jsonl", "*.jsonl")] == [20, 5]


def test_a_cameras_names_are_not_hidden(tmp_path):
    assert counts(look(make(tmp_path / "d", {"_DSC1.JPG": 9, "a.jpg": 9, "._a.jpg": 9}))) == ("raw", 2, 2)
