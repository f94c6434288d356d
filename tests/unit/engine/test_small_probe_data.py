"""A probe of the limits on an existing dataset that has fewer objects than the probe wants in flight."""

from functools import partial

import pytest
from pytest import approx

from iobench.config.patterns import open_pattern
from iobench.engine.io.payload import Blob
from iobench.engine.load_test.limit_search import Demand, check_limits
from tests.support.simulation import Store, limited, raw_run


@pytest.mark.parametrize("evict_seconds", [None, 0.0], ids=["a store", "a folder with a page cache"])
def test_it_gets_no_more_than_the_link_carries(evict_seconds):
    pattern = open_pattern({"pattern": "limits", "target": "null://"}).build()
    work = partial(check_limits, Demand("target", "read", 400_000, 1, 4e6, 20e6), 2**30, [Blob("only", 400_000)])
    store = Store(limited(wait=0.001, bandwidth=4e6), evict_seconds=evict_seconds)
    levels = raw_run(pattern, {"target": store}, work=work).measurement.levels
    assert next(level.rate for level in levels if level.kind == "bandwidth") == approx(4e6, rel=0.1)
