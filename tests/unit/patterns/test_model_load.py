"""`model-load` and its libraries on a virtual clock, against answers worked out by hand."""

from collections import Counter

import pytest
from pytest import approx

from iobench import InputError, needs, plan
from iobench.analysis.models.tensor_groups import ModelTensor
from iobench.patterns.model_load.slices import Slice, Split, slices_of
from tests.support.libraries import one_load, transformer
from tests.support.simulation import Store, at_rate, limited, shared_link, simulate


def test_a_model_loads_when_its_slowest_gpu_has():
    pattern = {"pattern": "model-load", "size": "100MB", "gpus": 4, "gpus_per_replica": 2}
    metrics = simulate(pattern, Store(shared_link(50e6)), processes=8)["metrics"]
    assert (metrics["read.bytes"], metrics["model_load.time"]) == (200e6, approx(4))


MIB = 2**20
# 21 tensors of parameters.
SMALL = transformer(hidden_size=8, ffn_size=16, layers=2, vocabulary=21) | {"optimizer_bytes": 12}


def loaded(library, settings, target="null://", seconds=None, **keys):
    store = Store(seconds or at_rate(10 * MIB))
    pattern = one_load(library, None, {"start_time": 0, "load_rate": 1e18} | settings, size="256MiB", target=target)
    return simulate(pattern | keys, store)["metrics"], store


@pytest.mark.parametrize(
    ("library", "settings", "target", "seconds", "in_flight"),
    [
        ("tensorizer", {}, "null://", 12.8, 2),
        ("tensorizer", {"num_readers": 4, "start_time": 1}, "null://", 7.4, 4),
        ("tensorizer", {}, "a", 3.2, 8),
        ("safetensors", {}, "a", 25.6, 1),
        # The header moves every tensor off the multiples of 8 MiB, so each of the 16 is cut into four.
        ("runai-streamer", {}, "null://", 0.8, 64),
    ],
)
def test_a_load_has_as_many_streams_as_its_library(library, settings, target, seconds, in_flight):
    metrics, store = loaded(library, settings, target)
    assert (metrics["model_load.time"], store.most_in_flight) == (approx(seconds, rel=0.01), in_flight)


@pytest.mark.parametrize(
    ("library", "target"), [("tensorizer", "null://"), ("runai-streamer", "null://"), ("safetensors", "a")]
)
def test_each_replica_reads_each_byte_once(library, target):
    keys = {"size": "12GB", "gpus": 4, "gpus_per_replica": 2}
    metrics, store = loaded(library, {}, target, shared_link(1e9), **keys)
    reads = Counter(entry[1:4] for entry in store.of("read"))
    assert sum(size for _, _, size in reads) == metrics["dataset.bytes"] == approx(12e9, rel=0.001)
    # GPUs that take their slices from the same files each read the headers.
    assert {times for (_, offset, _), times in reads.items() if offset or library != "safetensors"} == {2}


@pytest.mark.parametrize(
    ("library", "target"), [("tensorizer", "null://"), ("runai-streamer", "null://"), ("safetensors", "a")]
)
def test_on_instant_storage_a_load_takes_its_librarys_cpu_time(library, target):
    """256 MiB at 32 MiB/s, however many streams bring it."""
    metrics, _ = loaded(library, {"load_rate": 32 * MIB}, target, at_rate(1e18))
    assert metrics["model_load.time"] == approx(8, rel=0.01)


def test_safetensors_refuses_a_bucket():
    with pytest.raises(InputError, match="maps a local file"):
        plan(one_load("safetensors", SMALL, target="s3://bucket/a"))


@pytest.mark.parametrize("library", ["tensorizer", "runai-streamer"])
def test_neither_two_long_requests_nor_one_wave_of_many_is_a_fault(library):
    pattern = one_load(library, None, size="256MiB", gpus=2, target="null://")
    assert simulate(pattern, Store(shared_link(100e6)))["findings"] == []


def test_a_burst_on_a_steady_store_is_no_passing_slowdown():
    pattern = one_load("runai-streamer", transformer(1024, 2048, 6, 32000), gpus=2, target="null://")
    pattern |= {"probes": True, "require": {"model_load.time": "<= 0.5s"}}
    summary = simulate(pattern, Store(limited(wait=0.03, bandwidth=2e9)), probes=True)
    assert summary["probes"] and "passing-slowdown" not in [finding["id"] for finding in summary["findings"]]


COLD_START = {"pattern": "model-load", "size": "100MB", "gpus": 64, "target": "a"}


def test_simulated_nodes_share_no_file():
    summary = simulate(COLD_START | {"job": {"gpus_per_node": 16}}, store := Store(evict_seconds=0))
    assert len({entry[1] for entry in store.of("read")}) == 4
    assert [finding["doubts"] for finding in summary["findings"]] == [["read."]]
    assert plan(COLD_START)["plan.space"] == 8 * 100e6
    assert plan(COLD_START | {"hosts": 8})["plan.space"] == 100e6
    assert plan(COLD_START | {"target": "s3://bucket/a"})["plan.space"] == 100e6


def test_the_streamers_nodes_need_no_copies_unless_the_user_turns_o_direct_off():
    streamed = COLD_START | {"library": "runai-streamer"}
    assert plan(streamed)["plan.space"] == approx(100e6, rel=0.001)
    for keys in ({"direct": False}, {"client": "aiofiles"}):
        assert plan(streamed | {"target": {"url": "a"} | keys})["plan.space"] == approx(8 * 100e6, rel=0.001)


def test_a_restore_that_nodes_would_not_share_is_in_doubt():
    model = SMALL | {"zero_stage": 0, "data_parallel": 16}
    summary = simulate({"pattern": "checkpoint", "model": model, "count": 1}, Store(at_rate(1e3), evict_seconds=0))
    (finding,) = [finding for finding in summary["findings"] if finding["id"] == "page-cache"]
    assert "the job would gain less" in finding["evidence"] and "tier.target.restore_time" in finding["doubts"]


@pytest.mark.parametrize(
    ("keys", "copies"),
    [({}, 256), ({"gpus_per_replica": 16}, 128), ({"target": "s3://bucket/a", "gpus_per_replica": 4}, 512)],
)
def test_a_cold_start_needs_what_the_jobs_nodes_fetch_within_the_goal(keys, copies):
    pattern = COLD_START | keys | {"job": {"gpus": 2048}}
    assert needs(pattern, load_time="20s")["need.read_throughput"] == copies * 100e6 / 20
    with_a_clause = pattern | {"require": {"model_load.time": "<= 10s"}}
    in_a_run = simulate(with_a_clause, Store(at_rate(1e9)))["metrics"]
    assert needs(with_a_clause)["need.read_throughput"] == in_a_run["need.read_throughput"] == copies * 100e6 / 10


def test_a_load_needs_a_goal_that_its_library_can_meet():
    pattern = COLD_START | {"job": {"gpus": 64}}
    with pytest.raises(InputError, match="--load-time"):
        needs(pattern)
    with pytest.raises(InputError, match="The library's own work takes 10 s"):
        needs(pattern | {"library": {"name": "safetensors", "load_rate": "10MB/s"}}, load_time=5)


@pytest.mark.parametrize(
    ("name", "shape", "experts", "expected"),
    [
        ("layers.0.mlp.up_proj.weight", (8, 6), None, [Slice(24, 24)]),
        ("layers.0.mlp.down_proj.weight", (6, 8), None, [Slice(4, 4, 6, 16)]),
        ("layers.0.input_layernorm.weight", (8,), None, [Slice(0, 16)]),
        ("layers.0.mlp.gate.weight", (8, 6), None, [Slice(0, 96)]),
        ("layers.0.mlp.gate_proj.weight", (8, 6), None, [Slice(24, 24)]),
        ("layers.0.mlp.experts.3.down_proj.weight", (6, 8), 8, [Slice(0, 96)]),
        ("layers.0.mlp.experts.4.down_proj.weight", (6, 8), 8, []),
        ("layers.0.mlp.experts.gate_up_proj", (8, 4, 2), 8, [Slice(32, 32)]),
        ("layers.0.mlp.experts.gate_up_proj", (8, 4, 2), None, [Slice(4, 4, 8, 16)]),
    ],
)
def test_the_second_of_four_gpus_takes_its_slice(name, shape, experts, expected):
    assert list(slices_of(ModelTensor(name, shape, "BF16"), Split(1, 4, experts))) == expected
