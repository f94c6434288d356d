"""What a plan says of a bucket that keeps versions, without asking it."""

import pytest

from iobench import plan
from tests.support.workloads import MIB

BUCKET = "s3://bucket/trial"
SAVES = {"pattern": "checkpoint", "size_per_gpu": "1MiB", "count": 6, "keep": 1}
WRITES = {"pattern": "throughput", "operation": "write", "objects": 2, "object_size": "1MiB", "target": BUCKET}


@pytest.mark.parametrize(
    ("pattern", "space", "with_versions"),
    [
        (SAVES | {"target": BUCKET}, 2, 6),
        (SAVES | {"target": "/mnt/a"}, 2, None),
        (
            SAVES
            | {"tiers": [{"name": "a", "target": "/mnt/a"}, {"name": "b", "target": BUCKET, "every": 2}], "backlog": 1},
            5,
            6,
        ),
        ({"pattern": "shuffle", "size_per_gpu": "1MiB", "rounds": 3, "target": BUCKET}, 1, 3),
        (WRITES, 2, None),
    ],
)
def test_a_plan_counts_what_versions_would_take(pattern, space, with_versions):
    metrics = plan(pattern)
    assert metrics["plan.space"] == space * MIB
    assert metrics.get("plan.space_with_versions") == (with_versions and with_versions * MIB)
