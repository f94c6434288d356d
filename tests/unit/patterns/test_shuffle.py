"""`shuffle` on a virtual clock."""

from itertools import count

import pytest
from pytest import approx

from tests.support.simulation import Store, shared_link, simulate


def test_one_wave_of_requests_is_no_decay():
    pattern = {"pattern": "shuffle", "gpus": 16, "size_per_gpu": "1MiB", "concurrency": 16}
    waits = count()
    summary = simulate(pattern, Store(lambda *_: 0.2 + next(waits) % 256 * 1e-3))
    assert "read.throughput_decay" not in summary["metrics"]


@pytest.mark.parametrize("layout", ["indexed", "file-per-partition"])
@pytest.mark.parametrize(("processes", "hosts"), [(1, 1), (6, 1), (1, 3)])
def test_a_shuffle_reads_each_byte_once_after_all_are_written(layout, processes, hosts):
    store = Store(shared_link(1000))
    pattern = {"pattern": "shuffle", "gpus": 3, "size_per_gpu": 1000, "partitions_per_gpu": 2, "layout": layout}
    metrics = simulate(pattern, store, processes, hosts)["metrics"]
    read = [(key, at) for _, key, offset, size, *_ in store.of("read") for at in range(offset, offset + size)]
    assert sorted(read) == sorted((key, at) for key, size in store.objects.items() for at in range(size))
    assert (metrics["shuffle.time"], metrics["read.requests"]) == (approx(6), 18)
