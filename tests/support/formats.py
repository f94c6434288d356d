"""Datasets written by each format's own library. A sample has two fields: `image`, and a `text` a third as long."""

import importlib
import importlib.util
import json
import os
import sys
import types
from dataclasses import dataclass
from pathlib import Path

import pyarrow
import pyarrow.parquet


@dataclass(frozen=True)
class Shape:
    shards: int
    per_shard: int
    sample_size: int
    groups: int = 4

    def samples(self):
        """Those of one shard."""
        text = self.sample_size // 4
        return [{"image": os.urandom(self.sample_size - text), "text": os.urandom(text)} for _ in range(self.per_shard)]


def mosaic():
    """`streaming.base`. The package's top level needs torchvision and transformers, for datasets that no test uses."""
    if "streaming" not in sys.modules:
        sys.modules["streaming"] = importlib.util.module_from_spec(importlib.util.find_spec("streaming"))
        for name in ("transformers", "transformers.tokenization_utils_base", "transformers.feature_extraction_utils"):
            sys.modules[name] = stand_in = types.ModuleType(name)
            stand_in.BatchEncoding = stand_in.BatchFeature = type("Unused", (), {})
        try:
            importlib.import_module("streaming.base")
        finally:
            for name in [name for name in sys.modules if name.startswith("transformers")]:
                del sys.modules[name]
    return sys.modules["streaming.base"]


def write_files(folder, shape):
    for shard in range(shape.shards):
        for index in range(shape.per_shard):
            (folder / f"{shard:03}-{index:05}.jpg").write_bytes(os.urandom(shape.sample_size))


def write_tar(folder, shape):
    import webdataset

    for shard in range(shape.shards):
        with webdataset.TarWriter(str(folder / f"shard-{shard:04}.tar"), encoder=False) as archive:
            for index, sample in enumerate(shape.samples()):
                # Hugging Face datasets decodes a member that is named so.
                text = sample["text"].hex()[: len(sample["text"])].encode()
                archive.write({"__key__": f"{shard}-{index}", **sample, "text": text})


def write_parquet(folder, shape):
    for shard in range(shape.shards):
        table = pyarrow.Table.from_pylist(shape.samples())
        rows = shape.per_shard // shape.groups
        pyarrow.parquet.write_table(table, folder / f"{shard:04}.parquet", row_group_size=rows, write_statistics=False)


def write_arrow(folder, shape):
    for shard in range(shape.shards):
        table = pyarrow.Table.from_pylist(shape.samples())
        with pyarrow.ipc.new_stream(str(folder / f"{shard:04}.arrow"), table.schema) as stream:
            stream.write_table(table, max_chunksize=shape.per_shard // shape.groups)


def write_json_lines(folder, shape):
    for shard in range(shape.shards):
        rows = ({key: value[: len(value) // 2].hex() for key, value in sample.items()} for sample in shape.samples())
        (folder / f"{shard:04}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def write_mds(folder, shape, **options):
    # The limit is in bytes. Half a sample covers the offsets and the header, and is too little for one more.
    limit = shape.per_shard * (shape.sample_size + 12) + shape.sample_size // 2
    columns = {"image": "bytes", "text": "bytes"}
    with mosaic().MDSWriter(out=str(folder), columns=columns, size_limit=limit, **options) as writer:
        for _ in range(shape.shards):
            for sample in shape.samples():
                writer.write(sample)


def write_litdata(folder, shape, **options):
    from litdata.streaming.cache import Cache

    cache = Cache(str(folder), chunk_size=shape.per_shard, **options)
    for shard in range(shape.shards):
        for index, sample in enumerate(shape.samples()):
            cache[shard * shape.per_shard + index] = sample
    cache.done()
    cache.merge()


def written(writer, folder, shape, **options):
    (folder := Path(folder)).mkdir(parents=True)
    writer(folder, shape, **options)
    return folder


def upload(bucket, folder, prefix):
    for path in folder.rglob("*"):
        if path.is_file():
            bucket.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())
    return f"s3://{bucket.name}/{prefix}"
