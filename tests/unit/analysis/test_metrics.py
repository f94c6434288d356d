"""Rates, latencies and counts, against answers worked out by hand."""

import pytest
from pytest import approx

from iobench import plan
from tests.support.simulation import Store, simulate

both_ways = pytest.mark.parametrize("operation", ["read", "write"])


def flat_out(operation, **keys):
    return {"pattern": "throughput", "operation": operation, "object_size": "1MB", "concurrency": 1} | keys


def taking(**seconds):
    return Store(lambda operation, *_: seconds.get(operation, 0.0))


def check(metrics, prefix, expected):
    """Histograms are right within 1%."""
    assert {name: metrics[prefix + name] for name in expected} == approx(expected, rel=0.01)


@both_ways
def test_each_percentile_falls_in_its_own_class_of_requests(operation):
    # The classes end at 70%, 95%, 99.5% and 99.95%, and take 28.48 s in all.
    latencies = iter([0.01] * 1400 + [0.02] * 500 + [0.04] * 90 + [0.08] * 9 + [0.16])
    store = Store(lambda kind, *_: next(latencies) if kind == operation else 0.0)
    metrics = simulate(flat_out(operation, objects=2000), store)["metrics"]
    check(metrics, f"{operation}.latency_", {"p50": 0.01, "p90": 0.02, "p99": 0.04, "p999": 0.08, "max": 0.16})
    check(metrics, f"{operation}.first_byte_", {"p50": 0.01, "p99": 0.04})
    assert metrics[f"{operation}.requests_per_second"] == approx(2000 / 28.48)


@both_ways
def test_a_gpu_with_less_to_move_is_not_the_slower_for_it(operation):
    # One GPU has three objects and the other two, so the run takes 0.3 s.
    metrics = simulate(flat_out(operation, objects=5, gpus=2), taking(read=0.1, write=0.1))["metrics"]
    check(metrics, f"{operation}.throughput", {"": 5e6 / 0.3, "_per_gpu": 2.5e6 / 0.3, "_worst_gpu": 10e6})


def test_each_gpus_rate_is_over_its_own_time():
    # Each GPU reads two objects. Those of the second take four times as long.
    store = Store(lambda operation, key, size, now: 0.4 if key.endswith(("2", "3")) else 0.1)
    summary = simulate(flat_out("read", objects=4, gpus=2), store)
    assert [gpu["metrics"]["read.throughput"] for gpu in summary["per_gpu"]] == approx([10e6, 2.5e6])
    check(summary["metrics"], "read.throughput", {"": 5e6, "_worst_gpu": 2.5e6})


@both_ways
def test_a_rate_that_falls_to_a_quarter_has_decayed_by_three(operation):
    store = Store(lambda kind, key, size, now: 0.01 if now < 6 else 0.04)
    metrics = simulate(flat_out(operation, duration=12), store)["metrics"]
    assert metrics[f"{operation}.throughput_decay"] == approx(0.75, abs=0.01)


def test_each_phase_of_small_files_has_its_time_rate_and_latency():
    # Each of two GPUs has 10 files, 5 look-ups that miss and 2 folders.
    keys = {"files": 20, "files_per_folder": 5, "missing_share": 1 / 3, "gpus": 2, "concurrency": 1}
    seconds = {"stat": 0.01, "miss": 0.03, "list": 0.04, "delete": 0.06}
    metrics = simulate({"pattern": "small-files"} | keys, taking(write=0.05, read=0.02, **seconds))["metrics"]
    phases = {"create": (20, 0.5), "stat": (30, 0.25), "read": (20, 0.2), "list": (4, 0.08), "delete": (20, 0.6)}
    for phase, (requests, duration) in phases.items():
        check(metrics, f"files.{phase}_", {"time": duration, "rate": requests / duration})
    assert metrics["files.load_time"] == approx(0.45)
    for operation, requests in {"stat": 20, "miss": 10, "list": 4, "delete": 20}.items():
        assert metrics[f"{operation}.requests"] == requests
        check(metrics, f"{operation}.latency_", dict.fromkeys(["p50", "p99"], seconds[operation]))


def test_a_shuffle_times_the_writes_and_reads_of_one_round():
    # Each GPU writes three blocks and reads three.
    keys = {"size_per_gpu": "3MB", "gpus": 3, "layout": "file-per-partition", "concurrency": 1, "rounds": 2}
    metrics = simulate({"pattern": "shuffle"} | keys, taking(write=0.2, read=0.1))["metrics"]
    check(metrics, "shuffle.", {"write_time": 0.6, "read_time": 0.3, "time": 0.9})


def test_markers_count_as_commits():
    pattern = {"pattern": "checkpoint", "size_per_gpu": "1MB", "gpus": 2, "count": 3, "interval": 1}
    metrics = simulate(pattern, taking(write=0.1, commit=0.07))["metrics"]
    check(metrics, "commit.", {"requests": 3, "latency_p50": 0.07, "latency_p99": 0.07})


def test_a_plan_gives_the_space_and_the_time_on_perfect_storage():
    dataset = {"shards": 100, "sample_size": "1MB"}
    pattern = {"pattern": "training-read", "dataset": dataset, "gpus": 2, "batch_size": 5, "step_time": 0.3}
    metrics = plan(pattern | {"epochs": 2})
    assert (metrics["plan.space"], metrics["plan.time"]) == (100e6, approx(2 * 10 * 0.3))
