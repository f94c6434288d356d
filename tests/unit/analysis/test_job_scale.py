"""A trial's figures at the size, interval and failure rate of the job, against answers worked out by hand."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import iobench
from iobench.cli.main import invoke
from iobench.config.patterns import open_pattern
from iobench.reports.outline.set_up import pattern_table
from tests.support.simulation import Store, at_rate, shared_link, simulate

MIB, HOUR, DAY = 2**20, 3600, 86_400
SHAPE = {"hidden_size": 8, "ffn_size": 16, "layers": 2, "heads": 2, "vocabulary": 10}
PARAMETERS = 2 * 10 * 8 + 8 + 2 * (2 * 8 + 8 * 24 + 64 + 3 * 8 * 16)


def two_second_saves(**keys):
    pattern = {"pattern": "checkpoint", "gpus": 2, "size_per_gpu": "100MB", "count": 4, "interval": 5} | keys
    return simulate(pattern, Store(shared_link(100e6)))


def named(summary, id_):
    (finding,) = (finding for finding in summary["findings"] if finding["id"] == id_)
    return finding


def goodput_of(summary, folder, capsys, *arguments):
    (folder / "summary.json").write_text(json.dumps(summary))
    assert invoke(["goodput", str(folder), "--json", *arguments]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("name", "gpus", "job_gpus", "mib"), [("8b", 8, 256, 418.8), ("70b", 8, 1024, 911.2), ("70b", 4, 32, 29158.7)]
)
def test_a_models_shards_are_those_of_the_job(name, gpus, job_gpus, mib):
    metrics = iobench.plan(f"llama3-{name}", {"gpus": gpus, "job.gpus": job_gpus})
    assert metrics["checkpoint.bytes_largest_gpu"] / MIB == approx(mib, rel=0.001)
    assert metrics["checkpoint.bytes"] == gpus * metrics["checkpoint.bytes_largest_gpu"]


def test_beside_a_loader_too():
    saves = {"model": "llama3-8b", "every": 1}
    pattern = {"pattern": "training-read", "dataset": {"shards": 64, "sample_size": 1}, "checkpoint": saves}
    assert iobench.plan(pattern | {"job": {"gpus": 256}})["checkpoint.bytes"] == 8_030_261_248 * 14 // 256


def test_a_saved_result_is_cut_anew_for_another_job(tmp_path, capsys):
    pattern = {"pattern": "checkpoint", "model": SHAPE, "gpus": 2, "job": {"gpus": 2, "mttf": "3h"}}
    summary = simulate(pattern, Store(at_rate(7 * PARAMETERS / 64)))
    assert summary["goodput"]["blocked_time"] == approx(64)
    assert goodput_of(summary, tmp_path, capsys, "--gpus", "64")["blocked_time"] == approx(
        64 * (14 * PARAMETERS // 64) / (7 * PARAMETERS)
    )


def test_rank_zero_would_gather_from_the_whole_job():
    required = {"checkpoint.blocked_time": "<= 1min"}
    summary = two_second_saves(layout="rank-zero", job={"gpus": 128}, require=required)
    assert summary["metrics"]["checkpoint.full_size_blocked_time"] == approx(128)
    assert summary["checks"][0]["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    ("gpus", "per_node", "hours"), [(16_384, 8, 1.803), (1024, 8, 28.85), (1024, 4, 14.42), (3, 8, 3692.3)]
)
def test_a_failure_rate_scales_with_the_nodes(gpus, per_node, hours):
    job = {"gpus": gpus, "gpus_per_node": per_node, "failures_per_1000_node_days": 6.5}
    assert two_second_saves(job=job)["goodput"]["mttf"] / HOUR == approx(hours, rel=0.001)


@pytest.mark.parametrize(("name", "nodes"), [("8b", 1), ("70b", 8), ("405b", 64), ("1t", 128)])
def test_shipped_patterns_fail_as_often_as_their_size_makes_them(name, nodes, tmp_path, capsys):
    pattern = open_pattern(f"llama3-{name}").document.data | {"gpus": 1, "scale": 1e-6}
    summary = simulate(pattern, Store(at_rate(1e9)))
    assert summary["goodput"]["mttf"] == approx(1000 * DAY / 6.5 / nodes)
    assert goodput_of(summary, tmp_path, capsys, "--mttf", "3h")["mttf"] == 3 * HOUR


def test_without_a_job_the_stall_is_that_of_the_patterns_interval():
    stall = named(two_second_saves(job={"gpus": 1024}), "checkpoint-stall")
    assert (stall["severity"], stall["gpu_time_lost"], "job_interval" in stall) == ("critical", approx(2 / 7), False)


@pytest.mark.parametrize(
    ("job", "lost", "severity"),
    [
        ({"interval": "1h"}, 2 / 3602, "info"),
        ({"interval": 18}, 2 / 20, "warning"),
        # Daly's best interval for a save of 2 s is 336 s, and no save is made during a restart of 302 s.
        ({"mttf": "7.9h"}, 2 / 338 * math.exp(-302 / (7.9 * HOUR)), "info"),
    ],
)
def test_with_one_it_is_that_of_the_jobs(job, lost, severity):
    summary = two_second_saves(job=job | {"gpus": 100, "price_per_gpu_hour": 1})
    stall, share = named(summary, "checkpoint-stall"), approx(lost, rel=0.002)
    assert (stall["severity"], stall["gpu_time_lost"], stall["cost_per_day"] / 2400) == (severity, share, share)
    assert stall["cost_per_day"] == approx(summary["metrics"]["job.storage_cost_per_day"])
    assert summary["metrics"]["gpu.checkpoint_stall"] == approx(2 / 7)


def test_beside_a_loader_the_jobs_interval_counts_too():
    pattern = {"pattern": "training-read", "dataset": {"shards": 20, "sample_size": 1}, "batch_size": 1, "step_time": 1}
    pattern |= {"checkpoint": {"size": "2MB", "every": 5}, "job": {"interval": 198, "mfu": 0.5}}
    summary = simulate(pattern, Store(at_rate(1e6, ["write"])))
    assert named(summary, "checkpoint-stall")["gpu_time_lost"] == approx(0.01)
    assert summary["metrics"]["job.mfu"] == approx(0.5 * 0.99)


def test_a_stall_that_only_the_full_size_has_is_found():
    stall = named(two_second_saves(scale=0.01, job={"interval": 6}), "checkpoint-stall")
    assert (stall["severity"], stall["gpu_time_lost"]) == ("critical", approx(2 / 8))


@pytest.mark.parametrize(("interval", "lost"), [(3600, 0), (1, 1 / 2.01)])
def test_a_backlog_costs_a_job_only_if_it_would_have_one(interval, lost):
    summary = two_second_saves(mode="async", interval=0.5, job={"interval": interval})
    assert named(summary, "drain-backlog")["gpu_time_lost"] == approx(lost)


def test_a_missed_clause_is_still_explained_by_a_stall_that_costs_the_job_little():
    summary = two_second_saves(job={"interval": "1h"}, require={"checkpoint.blocked_time": "<= 1s"})
    assert [(finding["id"], finding["severity"]) for finding in summary["findings"]] == [
        ("checkpoint-stall", "warning")
    ]


@pytest.mark.parametrize("layout", ["per-gpu", "shared-file", "rank-zero"])
@pytest.mark.parametrize(("stage", "bytes_a_parameter"), [(0, 3 * 14), (1, 3 * 2 + 12), (2, 3 * 2 + 12), (3, 14)])
def test_every_replica_restores_what_it_needs(layout, stage, bytes_a_parameter):
    pattern = {"pattern": "checkpoint", "model": SHAPE | {"zero_stage": stage}, "gpus": 3, "layout": layout}
    summary = simulate(pattern, Store(at_rate(1e9)))
    assert summary["metrics"]["restore.bytes"] == approx(bytes_a_parameter * PARAMETERS, abs=2)
    assert iobench.plan(pattern)["read.bytes"] == summary["metrics"]["restore.bytes"]
    if stage == 0:
        assert [gpu["metrics"]["read.bytes"] for gpu in summary["per_gpu"]] == [14 * PARAMETERS] * 3


def test_a_host_never_reads_another_hosts_local_copy():
    tiers = [{"name": "nvme", "target": "a", "survives_node_loss": False}]
    pattern = {"pattern": "checkpoint", "model": SHAPE | {"zero_stage": 0}, "gpus": 4, "tiers": tiers}
    summary = simulate(pattern, Store(at_rate(1e9)), hosts=2)
    assert [gpu["metrics"]["read.bytes"] / PARAMETERS for gpu in summary["per_gpu"]] == [14, 14, 0, 0]


@given(gpus=st.integers(1, 6), restore_gpus=st.integers(1, 9), size=st.integers(9, 200), processes=st.integers(1, 8))
def test_any_number_of_gpus_restores_each_byte_once(gpus, restore_gpus, size, processes):
    store = Store(at_rate(1e3))
    pattern = {"pattern": "checkpoint", "gpus": gpus, "restore_gpus": restore_gpus, "size": size, "count": 1}
    metrics = simulate(pattern | {"request_size": 7}, store, processes)["metrics"]
    read = [(key, at) for _, key, offset, length, *_ in store.of("read") for at in range(offset, offset + length)]
    assert (len(read), len(set(read)), metrics["restore.read_amplification"]) == (size, size, 1)


def test_twice_the_gpus_restore_in_half_the_time_where_each_stream_is_slow():
    pattern = {"pattern": "checkpoint", "gpus": 2, "size_per_gpu": "8MB", "writers": 1, "request_size": "1MB"}
    times = [simulate(pattern | {"restore_gpus": n}, Store(at_rate(1e6)))["metrics"]["restore.time"] for n in (1, 2, 4)]
    assert times == approx([16, 8, 4])


def test_a_scaled_save_is_modelled_at_full_size_and_passes_no_clause_on_time():
    required = {
        "checkpoint.blocked_time": "<= 1s",
        "tier.target.restore_time": "<= 1s",
        "checkpoint.full_size_blocked_time": "<= 1h",
        "gpu.utilization": ">= 90%",
        "checkpoint.durable_time": "<= 1ms",
        "tier.target.write_throughput": ">= 1MB/s",
        "requests.errors": "<= 0",
    }
    summary = two_second_saves(scale=0.1, require=required)
    assert [check["verdict"] for check in summary["checks"]] == [*["inconclusive"] * 4, "fail", "pass", "pass"]
    full_size = {name: summary["metrics"][name] for name in summary["modelled"]}
    names = ("checkpoint.full_size_blocked_time", "checkpoint.full_size_durable_time", "restore.full_size_time")
    assert full_size == approx(dict.fromkeys(names, 2))


@pytest.mark.parametrize(("scale", "verdict"), [(1, "pass"), (0.01, "inconclusive")])
def test_nor_does_a_scaled_load(scale, verdict):
    pattern = {"pattern": "model-load", "size": "100MB", "scale": scale, "require": {"model_load.time": "<= 10s"}}
    summary = simulate(pattern, Store(shared_link(50e6)))
    assert summary["checks"][0]["verdict"] == verdict
    assert summary["metrics"].get("model_load.full_size_time") == (None if scale == 1 else approx(2))


def test_a_models_dimensions_are_not_shown_as_bytes():
    table = pattern_table({"size": 8192, "model": {"hidden_size": 8192, "ffn_size": 28672}})
    assert [row[1] for row in table.rows] == ["size: 8 KiB", "hidden_size: 8192, ffn_size: 28672"]


def test_a_slow_gpu_stays_a_warning_however_seldom_the_job_saves():
    pattern = {"pattern": "checkpoint", "gpus": 4, "size_per_gpu": "1MB", "interval": 1, "job": {"interval": 3599}}
    straggler = named(simulate(pattern, Store(lambda _, key, *__: 1.0 if "gpu-000002" in key else 0.0001)), "straggler")
    assert (straggler["severity"], straggler["gpu_time_lost"]) == ("warning", approx(1 / 3600, rel=0.01))


def test_a_stall_has_one_price_however_often_the_run_saves():
    """The loader gets half of its demand. Saves take most of the run's time, and the job makes one an hour."""
    pattern = {"pattern": "training-read", "dataset": {"shards": 400, "sample_size": "1MB"}, "batch_size": 1}
    pattern |= {
        "step_time": 1,
        "readers": 1,
        "checkpoint": {"size": "36MB", "writers": 1, "every": 10, "restore": False},
    }
    pattern |= {"prefetch": 0, "job": {"interval": 3564, "price_per_gpu_hour": 100, "mfu": 0.5}}
    summary = simulate(pattern, Store(at_rate(1e6)))
    metrics, stall = summary["metrics"], summary["findings"][0]
    assert metrics["gpu.utilization"] == approx(10 / 56, abs=0.001)
    assert (
        stall["cost_per_day"] == approx(2400 * summary["costs"]["scaled"]["stalls"]) == approx(2400 * 0.495, rel=0.002)
    )
    assert (
        metrics["job.storage_cost_per_day"]
        == approx(metrics["job.lost_cost_per_day"])
        == approx(2400 * 0.505, rel=0.002)
    )
    assert metrics["job.mfu"] == approx(0.5 * 0.495, rel=0.002)


def test_the_jobs_dataset_counts_for_the_capacity_and_the_bill():
    target = {"url": "s3://b", "prices": {"per_gb_month": 730}}
    pattern = {
        "pattern": "training-read",
        "dataset": {"shards": 20, "sample_size": 1},
        "batch_size": 1,
        "target": target,
    }
    metrics = simulate(pattern | {"job": {"dataset_size": "5GiB"}}, Store())["metrics"]
    assert (metrics["need.capacity"], metrics["job.storage_bill_per_day"]) == approx((5 * 2**30, 5 * 24))
