"""Payload, histograms, timelines, shuffles and layouts."""

import hashlib
import math

import numpy as np
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from iobench.engine.layout import Layout, Task
from iobench.engine.payload import Payload, derive_seed
from iobench.engine.permutation import Permutation
from iobench.engine.recorder import Recorder
from iobench.results.histogram import Histogram
from iobench.results.measurement import SAMPLED_REQUESTS, Flow
from iobench.results.timeline import BINS, Timeline


def content(seed, offset, length):
    data = bytearray(length)
    Payload(seed).fill(offset, memoryview(data))
    return data


WHOLE = content(7, 0, 700_000)


def test_payload_neither_compresses_nor_repeats():
    data = b"".join(content(derive_seed(name), 0, 2**23) for name in "ab")
    parameters = zstandard.ZstdCompressionParameters.from_level(9, window_log=25, enable_ldm=True)
    assert len(zstandard.ZstdCompressor(compression_params=parameters).compress(data)) >= len(data)
    assert len({hashlib.md5(data[at : at + 512]).digest() for at in range(0, len(data), 512)}) == len(data) // 512


@given(offset=st.integers(0, 300_000), length=st.integers(1, 400_000), flip=st.integers(0, 10**9))
def test_any_range_can_be_made_and_checked_alone(offset, length, flip):
    data, payload = content(7, offset, length), Payload(7)
    assert data == WHOLE[offset : offset + length]
    assert payload.first_difference(offset, memoryview(data)) is None
    if length >= 16:
        assert payload.looks_right(offset, memoryview(data))
        assert not payload.looks_right(offset + 4096, memoryview(data))
        assert not Payload(8).looks_right(offset, memoryview(data))
    data[flip % length] ^= 1
    assert payload.first_difference(offset, memoryview(data)) == offset + flip % length


@given(st.lists(st.lists(st.floats(1e-6, 1e5), min_size=1, max_size=50), min_size=1, max_size=4), st.floats(0, 1))
def test_merged_histograms_give_any_quantile_within_one_percent(parts, share):
    merged = Histogram()
    for part in parts:
        histogram = Histogram()
        histogram.add(np.array(part))
        merged.merge(histogram)
    values = sorted(value for part in parts for value in part)
    assert merged.quantile(share) == approx(values[max(1, math.ceil(share * len(values) - 1e-9)) - 1], rel=0.01)
    assert (merged.count, merged.maximum) == (len(values), values[-1])


@given(st.lists(st.tuples(st.integers(0, 3), st.floats(0, 1e5), st.floats(0, 500), st.integers(1, 10**9)), min_size=1))
def test_timeline_bins_sum_to_the_total_however_they_widen(requests):
    merged = Timeline(range(4))
    for gpu, start, seconds, size in requests:
        own = Timeline(range(gpu, gpu + 1))
        own.add("bytes", *(np.array([value]) for value in (gpu, start, start + seconds, size)))
        merged.merge(own)
    assert merged.series["bytes"].shape == (4, BINS)
    expected = [sum(size for gpu, *_, size in requests if gpu == rank) for rank in range(4)]
    assert merged.series["bytes"].sum(axis=1) == approx(expected)


def test_a_long_request_never_shows_as_a_burst():
    timeline = Timeline(range(1))
    timeline.add("bytes", np.array([0]), np.array([0.3]), np.array([10.3]), np.array([1000]))
    assert timeline.total("bytes").max() / timeline.width == approx(100)


def test_the_recorder_counts_every_request_and_keeps_few():
    recorder, channel = Recorder(range(2), 0.0), Flow("read", "load", "target")
    for index in range(10_000):
        latency = 5.0 if index == 1234 else 0.001
        recorder.rows[channel].append((index % 2, 0, index / 100, math.nan, index / 100 + latency, 10, f"k{index}", 0))
        if index % 3000 == 0:
            recorder.flush()
    recorder.flush()
    found = recorder.measurement
    assert [found.traffic[channel].by_gpu[gpu].bytes for gpu in (0, 1)] == [50_000, 50_000]
    assert (len(found.sampled), found.slowest[0].key) == (SAMPLED_REQUESTS, "k1234")
    assert np.mean([request.start for request in found.sampled]) == approx(50, abs=4)


@pytest.mark.parametrize("size", [1, 2, 3, 100, 4096, 4097, 70_001])
def test_a_permutation_has_every_item_once(size):
    items = Permutation(size, 1).between(0, size)
    assert sorted(items.tolist()) == list(range(size))
    assert size < 100 or abs(np.corrcoef(items, np.arange(size))[0, 1]) < 4 / math.sqrt(size)


@given(
    gpus=st.integers(1, 40),
    tasks=st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 9)), min_size=1, max_size=5),
    most_parts=st.integers(1, 4),
)
def test_a_layout_gives_every_part_of_every_gpu_one_worker(gpus, tasks, most_parts):
    layout = Layout(gpus, [Task(*task) for task in tasks], most_parts)
    lanes = [(gpu, worker.part) for worker in layout.workers for gpu in worker.gpus]
    parts = {gpu: worker.parts for worker in layout.workers for gpu in worker.gpus}
    assert lanes == [(gpu, part) for gpu in range(gpus) for part in range(parts[gpu])]
    assert layout.lanes(range(gpus)) == len(lanes) and max(parts.values()) <= most_parts
    assert all(layout.host_of(gpu) == worker.host for worker in layout.workers for gpu in worker.gpus)
    if len(layout.host_gpus) > 1 and 2 * layout.stride <= gpus:
        assert all(layout.host_of(gpu) != layout.host_of((gpu + layout.stride) % gpus) for gpu in range(gpus))
