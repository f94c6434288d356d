"""The `limits` pattern, against storage whose four limits are known."""

import pytest
from pytest import approx

from tests.support.simulation import Store, limited, simulate

NAMES = ("storage.latency", "storage.stream_rate", "storage.bandwidth", "storage.request_rate")
# The wait, one stream's rate, the bandwidth and the request rate.
STORES = [(0.03, 8e6, 30e6, 200), (0.1, 2e6, 5e6, 80), (0.01, 90e6, 600e6, 500)]


def found_in(store, *layout, **keys):
    return simulate({"pattern": "limits", "duration": "24s"} | keys, store, *layout)


@pytest.mark.parametrize("operation", ["read", "write"])
@pytest.mark.parametrize("limits", STORES)
def test_it_finds_each_of_four_limits(limits, operation):
    summary = found_in(Store(limited(*limits)), operation=operation)
    assert [summary["metrics"][name] for name in NAMES] == approx(limits, rel=0.05)
    assert summary["findings"] == []


def test_several_gpus_on_several_hosts_find_the_same_totals():
    summary = found_in(Store(limited(*STORES[0])), 2, 2, gpus=4)
    assert [summary["metrics"][name] for name in NAMES] == approx(STORES[0], rel=0.05)


def test_no_byte_is_read_twice_and_the_room_is_kept():
    store = Store(limited(*STORES[0]))
    found_in(store, size_per_gpu="64MiB")
    ranges = [(key, offset) for _, key, offset, *_ in store.of("read")]
    assert len(ranges) == len(set(ranges)) > 500
    sizes, most = {}, 0
    for operation, key, _, size, *_ in store.log:
        if operation in ("write", "delete"):
            sizes[key] = size
            most = max(most, sum(sizes.values()))
    assert 0 < most <= 64 * 2**20


def test_a_limit_that_was_not_reached_cannot_fail_a_clause():
    require = {"storage.bandwidth": ">= 1GB/s", "storage.request_rate": ">= 1000"}
    summary = found_in(Store(limited(0.05, 2e6, request_rate=200)), size_per_gpu="16MiB", require=require)
    assert [check["verdict"] for check in summary["checks"]] == ["inconclusive", "fail"]
    assert "at least" in summary["headline"][1]


def test_the_total_is_never_below_one_stream_where_streams_get_in_each_others_way():
    """As on a disk that seeks: one request gets 40 MB/s, and several get 25 MB/s in all."""
    store = Store()
    store.seconds = lambda operation, key, size, now: (
        0.01 + size * store.in_flight / (40e6 if store.in_flight == 1 else 25e6)
    )
    metrics = found_in(store)["metrics"]
    assert metrics["storage.stream_rate"] <= metrics["storage.bandwidth"] == approx(40e6, rel=0.05)


def test_a_quick_storage_is_not_called_full_because_its_second_request_is_slower():
    capped = limited(0.001, 90e6, 600e6, 2000)

    def seconds(operation, key, size, now):
        return capped(operation, key, size, now) + (0.0009 if store.in_flight > 1 else 0.0)

    store = Store(seconds)
    summary = simulate({"pattern": "limits", "duration": 6}, store)
    assert summary["metrics"]["storage.request_rate"] == approx(2000, rel=0.05)
