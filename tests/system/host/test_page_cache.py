"""What the page cache holds of a run on a real disk."""

import re
from pathlib import Path

import pytest
from pytest import approx

import iobench as api
from tests.support.needs import need_privilege
from tests.support.workloads import small

pytestmark = pytest.mark.usefixtures("without_html")


@pytest.mark.parametrize("name", ["training-read", "checkpoint"])
@pytest.mark.parametrize(("policy", "share"), [("evict", 0), ("keep", 1)])
def test_the_page_cache_is_emptied_and_what_stayed_is_measured(iobench, tmp_path, name, policy, share):
    need_privilege(iobench("check", ".", "--json").json["kind"] != "RAM", "a temporary folder on a disk")
    outcome = iobench.run(small(name, page_cache=policy, require={"read.throughput": ">= 1 kB/s"}), expect=share)
    assert outcome.metrics["page_cache.resident_share"] == approx(share, abs=0.01)
    assert ("page-cache" in [finding["id"] for finding in outcome.json["findings"]]) == bool(share)
    assert outcome.json["checks"][0]["verdict"] == ("inconclusive" if share else "pass")


def test_replicas_that_share_the_page_cache_prove_no_read_rate(tmp_path):
    clauses = {"read.throughput": ">= 1 kB/s", "model_load.time": "<= 1h"}
    pattern = {"pattern": "model-load", "gpus": 16, "size": "8MiB", "request_size": "1MiB", "require": clauses}
    summary = api.run(pattern | {"target": str(tmp_path / "data")}, out=tmp_path / "result").summary
    need_privilege(summary["targets"][0]["kind"] != "RAM", "a temporary folder on a disk")
    assert [check["verdict"] for check in summary["checks"]] == ["inconclusive", "pass"]
    evidence = {finding["id"]: finding["evidence"] for finding in summary["findings"]}
    # Each of the two nodes fetches the weights once for its eight replicas.
    assert "88% of all bytes" in evidence["page-cache"] and "straggler" not in evidence


def test_every_lap_of_a_flat_out_read_comes_from_the_disk(tmp_path):
    def disk_bytes():
        return int(re.search(r"^read_bytes: (\d+)", Path("/proc/self/io").read_text(), re.MULTILINE)[1])

    before = disk_bytes()
    pattern = {"pattern": "throughput", "object_size": "2MiB", "request_size": "1MiB", "duration": 0.5}
    result = api.run(pattern | {"target": str(tmp_path / "data")}, out=tmp_path / "result")
    need_privilege(result.summary["targets"][0]["file_system"] in ("ext4", "xfs"), "a temporary folder on ext4 or XFS")
    assert result.metrics["read.bytes"] > 2 * result.metrics["dataset.bytes"]
    # The kernel adds the counts of children that have ended to their parent's.
    assert disk_bytes() - before >= result.metrics["read.bytes"]
