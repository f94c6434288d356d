"""`weight-sync` on a link of known speed."""

import pytest
from pytest import approx

from tests.support.proxy import Link


@pytest.mark.paced
@pytest.mark.usefixtures("without_html")
def test_a_sync_takes_as_long_as_its_bytes_need_on_the_link(iobench, bucket, proxy):
    """40 MB go up at 40 MB/s, and then down to two replicas at 50."""
    proxy.up, proxy.down = Link(40e6), Link(50e6)
    pattern = {"pattern": "weight-sync", "size": "40MB", "trainers": 4, "servers": 4, "gpus_per_replica": 2}
    metrics = iobench.run(pattern | {"count": 2, "interval": 0.1, "target": bucket.target(proxy.url)}).metrics
    assert (metrics["sync.publish_time"], metrics["sync.time"]) == approx((1.0, 2.6), rel=0.1)
    assert bucket.objects() == {}
