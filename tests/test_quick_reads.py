"""The quick ways to read: samples in a row from open files, and the plain answer to a small GET."""

import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from iobench.engine.payload import Blob
from iobench.engine.permutation import Permutation
from iobench.engine.target import Read
from iobench.patterns.datasets.formats import Shard
from iobench.patterns.datasets.generated import GeneratedShards
from iobench.patterns.datasets.index import ExistingShards
from iobench.patterns.datasets.spec import DatasetSpec
from iobench.targets.s3.plain_answer import PlainAnswer
from tests.support.needs import need_programs
from tests.support.workloads import SMALL, small

pytestmark = pytest.mark.usefixtures("without_html")
SAMPLES = {"pattern": "training-read", "order": "random-samples", "batch_size": 8, "step_time": 0, "probes": False}
SAMPLES["dataset"] = {"shards": 4, "samples_per_shard": 200, "sample_size": 4096}


def traced(tmp_path, *options):
    need_programs("strace")
    return ["strace", "-ff", "-qq", "-y", "-s0", "-o", tmp_path / "trace", "-e", "trace=preadv,preadv2", *options]


def calls(tmp_path):
    """Each read of a shard: its file, its offset, and what it gave."""
    text = "".join(path.read_text() for path in tmp_path.glob("trace.*"))
    return re.findall(r"(shard-\d+)\.\w+>, \[.*\], 1, (\d+)(?:, 0)?\) += (-?\d+)", text)


@pytest.mark.parametrize(
    "keys", [{"processes": 1}, {"processes": 2}, {"gpus": 2, "processes": 1, "prefetch": 0}], ids=str
)
def test_every_sample_is_one_system_call_in_each_epoch(iobench, tmp_path, keys):
    summary = iobench.run(SAMPLES | keys | {"epochs": 3, "target": "data"}, launcher=traced(tmp_path)).json
    expected = {(f"shard-{shard:09d}", str(4096 * sample), "4096"): 3 for shard in range(4) for sample in range(200)}
    assert Counter(calls(tmp_path)) == expected
    metrics = summary["metrics"]
    assert (metrics["read.requests"], metrics["steps"]) == (2400, 300 // keys.get("gpus", 1))
    assert [epoch["metrics"]["read.bytes"] for epoch in summary["epochs"]] == [800 * 4096] * 3


def test_a_run_by_the_clock_counts_every_read_that_it_made(iobench, tmp_path):
    metrics = iobench.run(SAMPLES | {"duration": 0.5, "target": "data"}, launcher=traced(tmp_path)).metrics
    assert metrics["read.requests"] == len(calls(tmp_path)) >= 8 * metrics["steps"]


def test_a_slow_read_shows_in_its_own_time_and_in_the_wait_for_its_batch(iobench, tmp_path):
    late = traced(tmp_path, "-e", "inject=preadv,preadv2:delay_exit=400000:when=30")
    pattern = SAMPLES | {"readers": 1, "steps": 10, "step_time": "1ms", "target": "data"}
    summary = iobench.run(pattern, "--out", "result", launcher=late).json
    metrics = summary["metrics"]
    assert metrics["read.latency_max"] >= 0.4 > 2 * metrics["read.latency_p95"]
    assert metrics["gpu.utilization"] < 0.01 / 0.39


@pytest.mark.parametrize(
    "pattern", [SAMPLES | {"readers": 1}, small("throughput"), small("model-load")], ids=lambda p: p["pattern"]
)
@pytest.mark.parametrize("error", ["ESTALE", "EIO"])
def test_an_error_on_the_quick_path_is_counted_and_never_hidden(iobench, tmp_path, pattern, error):
    failing = traced(tmp_path, "-e", f"inject=preadv,preadv2:error={error}:when=3")
    pattern = pattern | {"target": "data", "verify": "sampled", "processes": 1}
    outcome = iobench.run(pattern, launcher=failing, expect=0 if error == "ESTALE" else 3)
    injected = sum(path.read_text().count("INJECTED") for path in tmp_path.glob("trace.*"))
    if error == "EIO":
        assert "Input/output error" in outcome.complaint and outcome.metrics["requests.errors"] >= 1
    else:
        expected = SMALL[pattern["pattern"]][1] if "order" not in pattern else 800 * 4096
        assert outcome.metrics["requests.retries"] == injected > 0 and outcome.metrics["read.bytes"] == expected


@pytest.mark.parametrize(("harm", "complaint"), [("swap", "wrong bytes"), ("cut", "the storage lost data")])
def test_samples_that_are_wrong_or_missing_stop_the_run(iobench, tmp_path, harm, complaint):
    # One shard in the middle of so many is not among those whose size is looked at before a dataset is reused.
    pattern = SAMPLES | {"target": "data", "dataset": {"shards": 40, "samples_per_shard": 8, "sample_size": 4096}}
    iobench.run(pattern, "--keep")
    shards = sorted(tmp_path.glob("data/*/shard-*"))
    shards[1].write_bytes(shards[2].read_bytes() if harm == "swap" else shards[1].read_bytes()[:-100])
    outcome = iobench.run(pattern, expect=3)
    assert complaint in outcome.complaint and shards[1].name in outcome.complaint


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


def test_a_shuffle_is_the_same_with_its_rounds_looked_up(monkeypatch):
    looked_up = Permutation(70_001, 7).between(0, 70_001)
    monkeypatch.setattr("iobench.engine.permutation._MOST_BITS_LOOKED_UP", 0)
    assert (Permutation(70_001, 7).between(0, 70_001) == looked_up).all()
    assert sorted(looked_up) == list(range(70_001))


RANGE, LENGTH = b"Content-Range: bytes 40-44/100\r\n", b"content-LENGTH: 5\r\n"


@pytest.mark.parametrize(
    ("answer", "is_plain"),
    [
        (b"HTTP/1.1 206 Partial Content\r\n" + RANGE + LENGTH + b"\r\nhello", True),
        (b"HTTP/1.1 206 \r\n" + LENGTH + RANGE + b"\r\nhe", True),
        (b"HTTP/1.1 200 OK\r\n" + LENGTH + b"\r\nhello", False),
        (b"HTTP/1.0 206 OK\r\n" + RANGE + LENGTH + b"\r\nhello", False),
        (b"HTTP/1.1 206 OK\r\n" + RANGE.replace(b"40-", b"400-") + LENGTH + b"\r\nhello", False),
        (b"HTTP/1.1 206 OK\r\n" + RANGE + LENGTH.replace(b"5", b"50") + b"\r\nhello", False),
        (b"HTTP/1.1 206 OK\r\n" + RANGE + LENGTH + b"Connection: Close\r\n\r\nhello", False),
        (b"HTTP/1.1 206 OK\r\n" + RANGE + LENGTH + b"Transfer-Encoding: chunked\r\n\r\n5\r\nhe", False),
        (b"HTTP/1.1 206 OK\r\n" + RANGE + LENGTH + b"\r\nhello!", False),
        (b"HTTP/1.1 206 OK\r\n" + RANGE + LENGTH, False),
    ],
)
def test_only_an_answer_that_is_just_what_was_asked_for_counts_as_plain(answer, is_plain):
    # An earlier answer is still in the buffer.
    read = Read("key", Blob("key", 100), 40, 5, memoryview(bytearray(b"\r\n" * 4096)))
    plain = PlainAnswer(read, is_ranged=True)
    plain.space[: len(answer)], plain.filled = answer, len(answer)
    assert plain.take_head() == is_plain
    assert read.into[: plain.delivered] == (answer.partition(b"\r\n\r\n")[2] if is_plain else b"")
