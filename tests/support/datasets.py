"""Existing datasets: their files, a pattern that reads them, and what iobench finds in them."""

import io
import json
import os
import tarfile
import tempfile

import pyarrow
import pyarrow.parquet

from tests.support.files import call
from tests.support.formats import Shape


def samples_of(format_, data):
    if format_ == "parquet":
        return pyarrow.parquet.read_table(io.BytesIO(data))["sample"].to_pylist()
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return [archive.extractfile(member).read() for member in archive]


THREE_OF_20 = Shape(shards=3, per_shard=20, sample_size=2000)


def reading(url, **dataset):
    keys = {"batch_size": 1, "step_time": 0, "readers": 1, "processes": 1, "probes": False}
    return {
        "pattern": "training-read",
        "dataset": {"url": url if isinstance(url, list) else str(url), **dataset},
    } | keys


def look(url, target=None, **dataset):
    """What `plan --inspect` found, or its complaint."""
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(reading(url, **dataset) | {"target": target or "x"}, file)
        file.flush()
        outcome = call("plan", file.name, "--inspect", "--json")
    if outcome.code:
        assert outcome.code == 2, outcome.err
        return " ".join(outcome.err.split())
    return outcome.json["dataset"] | {"assumptions": " ".join(outcome.json["assumptions"])}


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
