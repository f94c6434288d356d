"""A probe of the limits on an existing dataset whose objects are fewer or smaller than the probe wants."""

from functools import partial

import pytest
from pytest import approx

from iobench.config.patterns import open_pattern
from iobench.engine.io.payload import Blob
from iobench.engine.load_test.limit_search import Demand, check_limits
from tests.support.simulation import Store, limited, raw_run


def bandwidth_level(demand, existing, evict_seconds):
    pattern = open_pattern({"pattern": "limits", "target": "null://"}).build()
    store = Store(limited(wait=0.001, bandwidth=4e6), evict_seconds=evict_seconds)
    levels = raw_run(pattern, {"target": store}, work=partial(check_limits, demand, 2**30, existing)).measurement.levels
    return next(level for level in levels if level.kind == "bandwidth")


@pytest.mark.parametrize("evict_seconds", [None, 0.0], ids=["a store", "a folder with a page cache"])
def test_it_gets_no_more_than_the_link_carries(evict_seconds):
    level = bandwidth_level(Demand("target", "read", 400_000, 1, 4e6, 20e6), [Blob("only", 400_000)], evict_seconds)
    assert level.rate == approx(4e6, rel=0.1)


def test_it_finds_the_link_full_with_files_that_are_smaller_than_its_requests():
    files = [Blob(f"file-{number}", 50_000) for number in range(640)]
    level = bandwidth_level(Demand("target", "read", 200_000, 3, 4e6, 8e6), files, evict_seconds=0.0)
    assert (level.size, level.rate, level.is_full) == (50_000, approx(4e6, rel=0.1), True)
