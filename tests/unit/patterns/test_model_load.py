"""`model-load` and its libraries on a virtual clock, against answers worked out by hand."""

import pytest
from pytest import approx

from iobench import InputError, plan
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
    assert metrics["read.bytes"] == 2 * metrics["dataset.bytes"] == approx(24e9, rel=0.001)
    assert len({entry[1:4] for entry in store.of("read")}) == metrics["read.requests"] / 2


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
