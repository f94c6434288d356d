"""`throughput`'s mixes, ranges, paces and warm-ups on the virtual clock, and its system calls on a folder."""

import errno
import re
import subprocess
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import yaml
from pytest import approx

from iobench.engine.payload import Payload, spot_checks
from tests.support.command import tree
from tests.support.files import call, in_empty_folder, planned, refused, write  # noqa: F401
from tests.support.forbid import forbidding
from tests.support.needs import need_privilege, need_programs
from tests.support.simulation import Store, at_rate, simulate

KIB, MIB = 2**10, 2**20
BLOCKS = {"pattern": "throughput", "object_size": "4MiB", "request_size": "4KiB", "probes": False}


def taking(seconds):
    return Store(lambda operation, key, size, now: seconds)


def test_the_depth_and_the_percentiles_are_those_of_the_store():
    # One request in ten takes 100 ms, and the others 10 ms.
    numbers = iter(range(10**6))
    store = Store(lambda *_: 0.1 if next(numbers) % 10 == 0 else 0.01)
    metrics = simulate(BLOCKS | {"concurrency": 8, "gpus": 2, "duration": 20}, store)["metrics"]
    assert (metrics["read.latency_p50"], metrics["read.latency_p95"]) == approx((0.01, 0.1), rel=0.01)
    assert metrics["queue.depth"] == approx(8, rel=0.01)


@pytest.mark.parametrize("moves", ["blocks", "objects"])
def test_a_warm_up_is_left_out_of_every_figure(moves):
    store = Store(lambda operation, key, size, now: 0.5 if now < 2 else 0.1)
    pattern = BLOCKS | {"object_size": "4KiB", "moves": moves, "concurrency": 1, "warmup": 2, "duration": 2.95}
    metrics = simulate(pattern, store)["metrics"]
    assert (metrics["warmup.requests"], metrics["warmup.bytes"], metrics["read.requests"]) == (4, 16 * KIB, 30)
    assert (metrics["elapsed"], metrics["read.latency_max"], len(store.of("read"))) == approx((3, 0.1, 34))


@pytest.mark.parametrize(
    "keys",
    [
        {"rate": "409600 B/s"},
        {"rate": "100/s"},
        {"rate": "400 KiB/s", "operation": "write", "object_size": "4KiB"},
        {"requests_per_second": 100, "moves": "objects", "object_size": "4KiB", "duration": None, "laps": 250},
    ],
)
@pytest.mark.parametrize("processes", [1, 4])
def test_a_pace_holds_each_gpu_to_its_rate_evenly(keys, processes):
    store, operation = taking(0.001), keys.get("operation", "read")
    metrics = simulate(BLOCKS | {"gpus": 2, "duration": 10} | keys, store, processes)["metrics"]
    assert metrics[f"{operation}.throughput_per_gpu"] == approx(409_600, rel=0.005)
    starts = sorted(entry[4] for entry in store.of(operation))
    assert max(later - earlier for earlier, later in pairwise(starts)) < 0.0101


@pytest.mark.parametrize("access", ["sequential", "random"])
@pytest.mark.parametrize("size", ["64KiB-1MiB", "64KiB..1MiB", ["64KiB", "1MiB"], {"min": "64K", "max": "1M"}])
def test_requests_from_a_range_cover_each_block_once(access, size):
    store = taking(0.001)
    simulate(BLOCKS | {"request_size": size, "access": access, "objects": 3, "object_size": "32MiB"}, store)
    blocks = Counter(
        (key, at) for _, key, offset, length, *_ in store.log for at in range(offset, offset + length, 64 * KIB)
    )
    assert (len(blocks), set(blocks.values())) == (3 * 512, {1})
    assert {entry[3] for entry in store.log} == set(range(64 * KIB, MIB + 1, 64 * KIB))


def test_objects_from_a_range_are_read_whole_and_add_up_to_the_plan():
    pattern, store = {"pattern": "throughput", "objects": 1500, "object_size": "1MB-3MB"}, at_rate(1e9)
    metrics = simulate(pattern, Store(store))["metrics"]
    assert (metrics["read.requests"], metrics["read.bytes"]) == (1500, metrics["dataset.bytes"])
    assert metrics["read.bytes"] == approx(3e9, rel=0.005)


@pytest.mark.parametrize("objects", [2, 64])
def test_a_mix_asks_only_for_objects_that_exist_and_stays_within_its_space(objects):
    mix = {"read": "45%", "stat": "30%", "write": "15%", "delete": "10%"}
    pattern = {"pattern": "throughput", "mix": mix, "objects": objects, "object_size": 1000, "concurrency": 8}
    store = Store(lambda operation, key, size, now: 0.03 if operation == "read" else 0.01)
    store.objects = {f"object-{index:09d}": 1000 for index in range(objects)}
    existing = set(store.objects)
    simulate(pattern | {"duration": 30}, store)
    for operation, key, *_ in store.log:
        assert operation == "write" or key in existing
        (existing.remove if operation == "delete" else existing.add)(key)
        assert len(existing) <= 2 * objects + 8
    shares = [len(store.of(operation)) / len(store.log) for operation in mix]
    assert shares == approx([0.45, 0.3, 0.15, 0.1], abs=0.005)


def test_teams_have_their_own_loads_and_none_is_called_a_straggler():
    teams = [{"gpus": 3}, {"operation": "write", "request_size": "1MiB"}]
    pattern = BLOCKS | {"gpus": 4, "teams": teams, "sharing": "own", "concurrency": 1, "duration": 5}
    summary = simulate(pattern, Store(at_rate(1e6)))
    rates = ("read.throughput_per_gpu", "read.throughput_worst_gpu", "write.throughput_worst_gpu")
    assert [summary["metrics"][name] for name in rates] == approx([1e6] * 3, rel=0.05)
    assert "straggler" not in [finding["id"] for finding in summary["findings"]]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"mix": {"read": "70%", "write": "20%"}}, "must add up to 100%"),
        ({"operation": "write", "mix": {"write": 1}}, "only to `operation: mixed`"),
        ({"request_size": "1MiB-4KiB"}, "begins with its smaller size"),
        ({"fresh_bytes": False}, "reads are checked"),
        ({"operation": "mixed", "moves": "blocks", "target": "s3://bucket"}, "cannot be written in place"),
        ({"teams": [{"gpus": 2}]}, "the teams have 2 GPUs"),
        ({"target": {"url": "s3://bucket", "client": "io_uring"}}, "'io_uring' is no client"),
    ],
)
def test_keys_that_do_not_go_together_are_refused(keys, message):
    assert message in refused("plan", write(yaml.safe_dump(BLOCKS | keys)))


def test_checks_in_bulk_expect_the_words_that_are_stored():
    draw = np.random.default_rng(16)
    seeds, offsets = draw.integers(2**64, size=200, dtype=np.uint64), 8 * draw.integers(2**40, size=200)
    lengths = draw.integers(8, 20_000, size=200)
    for seed, offset, length, *places, expected in zip(
        *(column.tolist() for column in (seeds, offsets, lengths, *spot_checks(seeds, offsets, lengths))), strict=True
    ):
        data, places = memoryview(bytearray(length)), [0, *places]
        Payload(seed).fill(offset, data)
        first, middle, last = (data[: length // 8 * 8].cast("Q")[place] for place in places)
        assert first ^ middle ^ last == expected
        assert Payload(seed).spots(offset, length) == tuple(offset + 8 * place for place in places)


def traced(iobench, tmp_path, pattern, launcher=()):
    """The run's summary, and strace's count of the calls on its objects."""
    need_programs("strace")
    strace = ["strace", "-f", "-y", "-o", tmp_path / "calls", "-e", "/^(fsync|preadv|pwritev|rename)"]
    summary = iobench.run(pattern | {"processes": 1}, launcher=[*map(str, strace), *launcher]).json
    lines = (tmp_path / "calls").read_text().splitlines()
    return summary, Counter(
        re.search(r"(\w+?)(2|at2?)?\(", line)[1] for line in lines if re.search(r"\(.*object-", line)
    )


@pytest.mark.parametrize(
    ("keys", "calls"),
    [
        ({}, {"fsync": 2, "rename": 2}),
        ({"durable": False}, {"rename": 2}),
        ({"sharing": "own", "lay_out": "empty"}, {"pwritev": 32, "fsync": 2}),
        ({"sharing": "own", "lay_out": "empty", "fsync_every": 4}, {"pwritev": 32, "fsync": 8 + 2}),
        ({"sharing": "own", "lay_out": "reserved", "durable": False}, {"pwritev": 32}),
    ],
)
@pytest.mark.usefixtures("without_html")
def test_writes_are_flushed_as_asked_and_the_result_says_if_not(iobench, tmp_path, keys, calls):
    pattern = BLOCKS | {"operation": "write", "objects": 2, "object_size": "64KiB", "concurrency": 1} | keys
    summary, seen = traced(iobench, tmp_path, pattern)
    assert (seen, summary["metrics"]["write.bytes"]) == (calls, 128 * KIB)
    assert (
        ("were not durable" in " ".join(summary["headline"])) == ("fsync" not in calls) != summary["facts"]["durable"]
    )


@pytest.fixture
def io_uring():
    probe = "import ctypes, sys; sys.exit(ctypes.CDLL(None).syscall(425, 1, ctypes.create_string_buffer(120)) < 0)"
    need_privilege(subprocess.run(["python", "-c", probe], check=False).returncode == 0, "io_uring")
    return {"url": "./trial", "client": "io_uring", "direct": True}


@pytest.mark.usefixtures("without_html")
def test_a_ring_moves_every_block_without_a_call_for_each(iobench, tmp_path, io_uring):
    pattern = BLOCKS | {"operation": "mixed", "access": "random", "objects": 2, "concurrency": 32, "verify": "full"}
    summary, seen = traced(iobench, tmp_path, pattern | {"target": io_uring})
    metrics = summary["metrics"]
    assert (metrics["read.requests"] + metrics["write.requests"], summary["targets"][0]["client"]) == (2048, "io_uring")
    assert not seen["preadv"] + seen["pwritev"]
    assert 1 < metrics["queue.depth"] <= 32 and not (tmp_path / "trial").exists()


@pytest.mark.parametrize("number", [errno.EPERM, errno.ENOSYS])
@pytest.mark.usefixtures("without_html")
def test_where_io_uring_is_forbidden_threads_do_the_work_and_the_result_says_so(iobench, tmp_path, io_uring, number):
    pattern = BLOCKS | {"objects": 1, "sharing": "own", "concurrency": 8, "target": io_uring}
    summary, seen = traced(iobench, tmp_path, pattern, forbidding("io_uring_setup", number))
    assert (seen["preadv"], summary["metrics"]["read.requests"], summary["targets"][0]["client"]) == (
        1024,
        1024,
        "native",
    )
    assert any("forbids io_uring" in note for note in summary["assumptions"])


@pytest.mark.usefixtures("without_html")
def test_a_pattern_without_a_queue_does_not_claim_io_uring(iobench, io_uring):
    summary = iobench.run({"pattern": "small-files", "files": 4, "target": io_uring}).json
    assert summary["targets"][0]["client"] == "native" and "threads sent" in summary["targets"][0]["client_note"]


@pytest.mark.usefixtures("without_html")
def test_a_ring_copes_with_odd_sizes_and_more_files_than_can_be_open(iobench, io_uring):
    pattern = BLOCKS | {
        "operation": "mixed",
        "access": "random",
        "objects": 300,
        "object_size": 20_001,
        "concurrency": 64,
    }
    launcher = ["prlimit", "--nofile=100:100"]
    metrics = iobench.run(pattern | {"target": io_uring, "laps": 2, "verify": "full"}, launcher=launcher).metrics
    assert metrics["read.bytes"] + metrics["write.bytes"] == 2 * 300 * 20_001


@pytest.mark.parametrize("client", ["native", "io_uring"])
@pytest.mark.parametrize(("harm", "message"), [("swap", "at offset 8,192"), ("cut", "ends at byte")])
@pytest.mark.usefixtures("without_html")
def test_the_default_check_finds_a_wrong_or_missing_block(iobench, tmp_path, io_uring, client, harm, message):
    pattern = BLOCKS | {"objects": 40, "object_size": "16KiB", "target": io_uring | {"client": client}}
    iobench.run(pattern, "--keep")
    # A kept dataset is looked over before it is used, but not this object.
    (file,) = tmp_path.glob("trial/*/object-000000001")
    data = file.read_bytes()
    file.write_bytes(data[:8192] + data[:4096] + data[12288:] if harm == "swap" else data[:12288])
    assert message in iobench.run(pattern, expect=3).complaint


@pytest.mark.usefixtures("without_html")
def test_writes_in_place_never_reach_a_kept_dataset(iobench, tmp_path):
    pattern = BLOCKS | {"objects": 2, "object_size": "64KiB", "target": "./trial"}
    iobench.run(pattern, "--keep")
    before, times = tree(tmp_path / "trial"), [path.stat().st_mtime_ns for path in tmp_path.glob("trial/*/object-*")]
    assert iobench.run(pattern | {"operation": "mixed"}, "--keep").json["kept"] == []
    assert tree(tmp_path / "trial") == before
    assert [path.stat().st_mtime_ns for path in tmp_path.glob("trial/*/object-*")] == times
