"""Saves, drains, retention and restores on a virtual clock, against answers worked out by hand."""

import pytest
from pytest import approx

import iobench
from tests.support.simulation import Store, at_rate, shared_link, simulate

GIB = 2**30
TIERS = [
    {"name": "ram", "target": "null://", "survives_node_loss": False},
    {"name": "object", "target": "null://"},
]


def checkpoint(**keys):
    return {"pattern": "checkpoint", "gpus": 2, "size_per_gpu": "100MB", "count": 4, "interval": 5} | keys


@pytest.mark.parametrize("layout", ["per-gpu", "shared-file", "rank-zero"])
@pytest.mark.parametrize(("processes", "hosts"), [(1, 1), (2, 1), (6, 1), (2, 2)])
def test_a_synchronous_save_blocks_as_long_as_the_link_needs(layout, processes, hosts):
    store = Store(shared_link(100e6))
    metrics = simulate(checkpoint(layout=layout), store, processes, hosts)["metrics"]
    assert [metrics[f"checkpoint.{name}_time"] for name in ("blocked", "durable")] == approx([2, 2])
    assert metrics["restore.time"] == approx(2)
    assert metrics["gpu.utilization"] == approx(5 / 7)
    assert metrics["write.throughput"] == approx(100e6)
    assert (metrics["checkpoint.bytes"], metrics["write.bytes"], metrics["read.bytes"]) == (200e6, 800e6, 200e6)
    shards = ["gpu-000000", "gpu-000001"] if layout == "per-gpu" else ["all"]
    assert sorted(store.objects) == sorted(
        f"checkpoint-00000{n}.{end}" for n in (3, 4) for end in [*shards, "committed"]
    )


@pytest.mark.parametrize("every", [1, 2])
def test_three_saves_cannot_pass_on_room_that_later_ones_would_lack(every):
    tiers = [{"name": "fast", "target": "a"}, {"name": "slow", "target": "b", "every": every}]
    pattern = {"pattern": "checkpoint", "size": "4MB", "interval": 0.5, "tiers": tiers}
    pattern["require"] = {"checkpoint.blocked_time": "<= 200ms"}
    short, long = (
        simulate(pattern | {"count": saves}, {"fast": Store(at_rate(100e6)), "slow": Store(at_rate(1e6, ["write"]))})
        for saves in (3, 400)
    )
    assert (short["metrics"]["checkpoint.blocked_time"], short["checks"][0]["verdict"]) == (
        approx(0.04),
        "inconclusive",
    )
    (foreseen,) = (finding["worst_case"] for finding in short["findings"] if finding["id"] == "drain-backlog")
    assert foreseen["checkpoint.blocked_time"] == approx(4.04 / every - 0.5)
    assert long["metrics"]["checkpoint.blocked_time"] == approx(foreseen["checkpoint.blocked_time"], rel=0.03)


def test_bad_luck_on_some_requests_is_no_straggler():
    def seconds(operation, key, size, now):
        unlucky = "gpu-000002" in key and "checkpoint-000001" not in key
        return 1.0 if operation == "write" and unlucky else 0.1

    pattern = {"pattern": "checkpoint", "gpus": 4, "size_per_gpu": "1MB", "count": 3, "interval": 1}
    assert [finding["id"] for finding in simulate(pattern, Store(seconds))["findings"]] == ["checkpoint-stall"]


def test_the_marker_is_written_after_every_shard_and_deleted_before_any():
    store = Store(lambda operation, key, size, now: 3.0 if key.endswith("gpu-000001") else 0.1)
    simulate(checkpoint(size_per_gpu="1MB", keep=1), store, processes=2)
    for number in range(1, 5):
        own = [entry for entry in store.log if entry[1].startswith(f"checkpoint-00000{number}")]
        (commit,) = [entry for entry in own if entry[0] == "commit"]
        assert commit[4] >= max(entry[5] for entry in own if entry[0] == "write")
        deletes = [entry for entry in own if entry[0] == "delete"]
        assert [entry[1].endswith("committed") for entry in deletes] == ([True, False, False] if number < 4 else [])
        assert all(entry[4] >= deletes[0][5] for entry in deletes[1:])
    commits = store.of("commit")
    assert all(entry[4] >= commits[int(entry[1][11:17])][5] for entry in store.of("delete"))


def test_an_asynchronous_save_blocks_only_for_staging():
    summary = simulate(checkpoint(mode="async", staging_rate="1 GB/s"), Store(shared_link(100e6)))
    assert summary["metrics"]["checkpoint.blocked_time"] == approx(0.1)
    assert summary["metrics"]["checkpoint.durable_time"] == approx(2.1)
    assert "1 GB/s" in summary["assumptions"][0]
    assert summary["findings"] == []


def test_an_asynchronous_save_waits_for_the_one_before():
    summary = simulate(checkpoint(mode="async", staging_rate="1 GB/s", interval=0.5), Store(shared_link(100e6)))
    # The first blocks for staging. Each later one also waits 2 - 0.5 s.
    assert summary["metrics"]["checkpoint.blocked_time"] == approx((0.1 + 3 * 1.6) / 4)
    assert summary["findings"][0]["id"] == "drain-backlog"
    assert summary["findings"][0]["gpu_time_lost"] == approx(3 * 1.5 / (4 * 0.5 + 4.9))


def test_each_tier_is_timed_from_the_start_of_the_save():
    stores = {"ram": Store(shared_link(2e9)), "object": Store(shared_link(100e6))}
    tiers = [TIERS[0], TIERS[1] | {"every": 2}]
    metrics = simulate(checkpoint(tiers=tiers, size_per_gpu="8MB", interval=1), stores)["metrics"]
    assert metrics["checkpoint.blocked_time"] == metrics["tier.ram.durable_time"] == approx(0.008)
    # The drain's first shard is read in 4 ms; the link then takes 160 ms for both.
    assert metrics["tier.object.durable_time"] == approx(0.008 + 0.004 + 0.16)
    assert (metrics["tier.ram.restore_time"], metrics["tier.object.restore_time"]) == approx((0.008, 0.16))
    assert (metrics["tier.object.write_bytes"], metrics["tier.ram.read_bytes"]) == (32e6, 48e6)
    assert {key[:17] for key in stores["object"].objects} == {"checkpoint-000002", "checkpoint-000004"}


def test_a_checkpoint_stays_until_its_drain_has_ended_and_a_backlog_holds_training_up():
    stores = {"ram": Store(), "object": Store(shared_link(10e6))}
    summary = simulate(checkpoint(tiers=TIERS, keep=1, backlog=2, count=8, interval=1), stores, processes=2)
    drained = {entry[1][:17]: entry[5] for entry in stores["object"].of("commit")}
    assert len(drained) == 8
    assert all(entry[4] >= drained[entry[1][:17]] for entry in stores["ram"].of("delete"))
    # Four checkpoints fit (keep + backlog + 1). The eighth waits for the fourth drain, at 1 + 4 × 20 s.
    assert summary["metrics"]["gpu.utilization"] == approx(8 / 81)
    assert summary["findings"][0]["id"] == "drain-backlog"


def test_a_shared_tier_is_restored_from_another_hosts_shard_and_a_local_one_from_its_own():
    def slow_shard(operation, key, size, now):
        return 9.0 if operation == "read" and key.endswith("gpu-000000") else 0.1

    for survives, reader in ((True, 2), (False, 0)):
        tiers = [{"name": "t", "target": "null://", "survives_node_loss": survives}]
        summary = simulate(checkpoint(gpus=4, size_per_gpu="1MB", tiers=tiers), {"t": Store(slow_shard)}, hosts=2)
        assert [gpu["rank"] for gpu in summary["per_gpu"] if gpu["metrics"]["read.latency_max"] > 1] == [reader]


def test_a_checkpoint_without_its_marker_is_never_restored(monkeypatch):
    class Forgetful(dict):
        def get(self, key):
            return None if key == "checkpoint-000004.committed" else super().get(key)

    monkeypatch.setattr("tests.support.simulation.ScriptedTarget.stores_bytes", True)
    store = Store(objects=Forgetful())
    simulate(checkpoint(size_per_gpu="1kB"), store)
    assert {entry[1][:17] for entry in store.of("read")} == {"checkpoint-000003"}


@pytest.mark.parametrize(
    ("name", "total", "smallest", "largest"),
    [
        ("8b", 104.70, 13.09, 13.09),
        ("70b", 911.21, 14.24, 14.24),
        ("405b", 5292.25, 8.86, 12.32),
        ("1t", 15426.59, 12.91, 17.97),
    ],
)
def test_named_models_have_the_checkpoint_sizes_of_mlperf(name, total, smallest, largest):
    metrics = iobench.plan(f"llama3-{name}")
    sizes = [metrics[f"checkpoint.bytes{end}"] / GIB for end in ("", "_smallest_gpu", "_largest_gpu")]
    assert sizes == approx([total, smallest, largest], rel=0.001)


def test_a_scaled_slice_of_a_job_says_so():
    summary = simulate({"pattern": "checkpoint", "model": "llama3-70b", "gpus": 2, "scale": 0.001}, Store(at_rate(1e9)))
    assert summary["metrics"]["checkpoint.bytes"] == approx(2 * 14.24 * GIB / 1000, rel=0.001)
    assert "slice of a 64-GPU job" in summary["assumptions"][0] and "scaled by 0.001" in summary["assumptions"][1]


def test_without_zero_only_the_first_replica_writes():
    shape = {"hidden_size": 8, "ffn_size": 16, "layers": 2, "heads": 2, "vocabulary": 10, "zero_stage": 0}
    summary = simulate({"pattern": "checkpoint", "model": shape, "gpus": 3, "count": 1}, Store(at_rate(1e9)))
    parameters = 2 * 10 * 8 + 8 + 2 * (2 * 8 + 8 * 24 + 64 + 3 * 8 * 16)
    assert [gpu["metrics"]["write.bytes"] for gpu in summary["per_gpu"]] == [14 * parameters, 0, 0]
