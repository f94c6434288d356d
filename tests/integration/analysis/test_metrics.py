"""Counts and latencies that only real files give."""

import pytest

pytestmark = pytest.mark.usefixtures("without_html")


def test_a_file_that_is_read_whole_is_opened_once(iobench):
    metrics = iobench.run({"pattern": "small-files", "files": 30, "target": "data", "processes": 1}).metrics
    assert metrics["open.requests"] == 30
    assert 0 < metrics["open.latency_p50"] <= metrics["open.latency_p99"] <= metrics["read.latency_max"] * 1.01
