"""The `limits` pattern, where iobench itself is the limit."""

import pytest

import iobench as api

NAMES = ("storage.latency", "storage.stream_rate", "storage.bandwidth", "storage.request_rate")


@pytest.mark.usefixtures("without_html")
def test_it_says_which_limits_were_iobenchs_own(tmp_path):
    pattern = {"pattern": "limits", "target": "null://", "duration": "2s", "size_per_gpu": "16MiB", "processes": 1}
    summary = api.run(pattern | {"require": {"storage.request_rate": ">= 1e9"}}, out=tmp_path / "result").summary
    assert (summary["findings"][0]["id"], summary["findings"][0]["doubts"]) == ("client-bound", list(NAMES))
    assert summary["checks"][0]["verdict"] == "inconclusive"
