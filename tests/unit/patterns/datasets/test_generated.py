"""Generated formats against tarfile and pyarrow, and where their samples lie."""

import io
import statistics

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import iobench as api
from iobench.engine.io.payload import Blob
from iobench.patterns.datasets.formats import Shard
from iobench.patterns.datasets.generated import GeneratedShards
from iobench.patterns.datasets.index import ExistingShards
from iobench.patterns.datasets.spec import DatasetSpec
from tests.support.datasets import samples_of


def generated(**keys):
    return GeneratedShards(DatasetSpec(**keys), seed=0)


def bytes_of(blob, offset=0, length=None):
    data = bytearray(blob.size - offset if length is None else length)
    blob.content.fill(offset, memoryview(data))
    return bytes(data)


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


DATASETS = [
    GeneratedShards(DatasetSpec(shards=7, samples_per_shard=9, sample_size=1000, **keys), 1)
    for keys in ({}, {"sample_size_stdev": 400}, {"format": "tar"})
] + [
    ExistingShards(
        "raw", [Shard(Blob(f"f{count}", size), count) for size, count in ((1001, 3), (2**45 + 7, 999_983), (50, 50))]
    )
]


@given(st.sampled_from(DATASETS), st.data())
def test_samples_located_together_lie_where_each_does_alone(data, draw):
    indexes = draw.draw(st.lists(st.integers(0, data.samples - 1), min_size=1, max_size=12))
    blocks = data.samples_at(np.array(indexes))
    for row, index in enumerate(indexes):
        (blob, *place), (alone, *expected) = blocks.request(row), data.sample(index)
        assert (blob.key, place) == (alone.key, expected) and place[1] <= data.longest_sample
