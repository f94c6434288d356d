"""`throughput` on a folder."""

import pytest

from tests.support.command import tree
from tests.support.in_process import commands_in_process  # noqa: F401
from tests.support.workloads import BLOCKS


@pytest.mark.usefixtures("without_html")
def test_writes_in_place_never_reach_a_kept_dataset(iobench, tmp_path):
    pattern = BLOCKS | {"objects": 2, "object_size": "64KiB", "target": "./trial"}
    iobench.run(pattern, "--keep")
    before, times = tree(tmp_path / "trial"), [path.stat().st_mtime_ns for path in tmp_path.glob("trial/*/object-*")]
    assert iobench.run(pattern | {"operation": "mixed"}, "--keep").json["kept"] == []
    assert tree(tmp_path / "trial") == before
    assert [path.stat().st_mtime_ns for path in tmp_path.glob("trial/*/object-*")] == times
