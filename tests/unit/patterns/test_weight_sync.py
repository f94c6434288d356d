"""`weight-sync` on a virtual clock, against answers worked out by hand."""

import pytest
from pytest import approx

from iobench import InputError, plan
from tests.support.simulation import ScriptedTarget, Store, shared_link, simulate

SYNCS = {"pattern": "weight-sync", "size": "100MB", "trainers": 2, "servers": 4, "gpus_per_replica": 2}
SYNCS |= {"count": 3, "interval": 9, "target": "s3://bucket/a"}


def test_a_sync_is_one_write_and_a_read_for_each_replica():
    store = Store(shared_link(100e6))
    summary = simulate(SYNCS | {"job": {"gpus": 100, "price_per_gpu_hour": 2}}, store)
    metrics = summary["metrics"]
    assert [metrics[f"sync.{name}"] for name in ("publish_time", "load_time", "time")] == approx([1, 2, 3])
    assert (metrics["write.throughput"], metrics["read.throughput"]) == approx((100e6, 100e6))
    assert metrics["gpu.utilization"] == approx(9 / 12)
    assert metrics["job.lost_cost_per_day"] == approx(100 * 2 * 24 * 3 / 12)
    finding = summary["findings"][0]
    assert (finding["id"], finding["gpu_time_lost"]) == ("slow-sync", approx(3 / 12))
    assert "Loading took 2 s" in finding["evidence"]
    assert [one["evidence"][:14] for one in summary["findings"][1:]] == ["It had 3 syncs"]
    planned = plan(SYNCS)
    assert (planned["write.bytes"], planned["read.bytes"]) == (metrics["write.bytes"], metrics["read.bytes"])


def test_only_the_last_two_versions_are_kept():
    simulate(SYNCS | {"count": 5}, store := Store(shared_link(100e6)))
    assert {key.split(".")[0] for key in store.objects if key.startswith("v")} == {"version-000004", "version-000005"}


def test_emptying_the_page_cache_is_no_part_of_the_wait():
    metrics = simulate(SYNCS, Store(shared_link(100e6), evict_seconds=5))["metrics"]
    assert (metrics["sync.time"], metrics["gpu.utilization"]) == approx((3, 9 / 12))


def test_a_server_notices_at_its_next_look(monkeypatch):
    """It looks at 0, 0.7 and 1.4 s, and the publish ends at 1 s."""
    monkeypatch.setattr(ScriptedTarget, "stores_bytes", True)
    metrics = simulate(SYNCS | {"poll_time": 0.7, "size": "10kB"}, Store(shared_link(10e3)))["metrics"]
    assert (metrics["sync.notice_time"], metrics["sync.time"]) == approx((0.4, 3.4))


def test_on_a_file_system_each_node_fetches_the_weights_once():
    on_a_folder = SYNCS | {"target": "a", "servers": 16, "count": 1}
    assert plan(on_a_folder)["read.bytes"] == 2 * 100e6
    assert simulate(on_a_folder | {"job": {"gpus_per_node": 4}}, Store())["metrics"]["read.bytes"] == 4 * 100e6


@pytest.mark.parametrize(
    ("keys", "cause"),
    [({"gpus": 8}, "Set those two"), ({"servers": 3}, "no whole replicas"), ({"model": "llama3-8b"}, "either a model")],
)
def test_keys_that_disagree_are_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        plan(SYNCS | keys)
