"""The system calls that read samples in a row from open files, as strace sees and disturbs them."""

import re
from collections import Counter

import pytest

from tests.support.needs import need_programs
from tests.support.workloads import SAMPLES, SMALL, small

pytestmark = pytest.mark.usefixtures("without_html")


def traced(tmp_path, *options):
    need_programs("strace")
    return [
        "strace",
        "-ff",
        "--seccomp-bpf",
        "-qq",
        "-y",
        "-s0",
        "-o",
        tmp_path / "trace",
        "-e",
        "trace=preadv,preadv2",
        *options,
    ]


def calls(tmp_path):
    """Each read of a shard: its file, its offset, and what it gave."""
    text = "".join(path.read_text() for path in tmp_path.glob("trace.*"))
    return re.findall(r"(shard-\d+)\.\w+>, \[.*\], 1, (\d+)(?:, 0)?\) += (-?\d+)", text)


@pytest.mark.parametrize(
    "keys", [{"processes": 1}, {"processes": 2}, {"gpus": 2, "processes": 1, "prefetch": 0}], ids=str
)
def test_every_sample_is_one_system_call_in_each_epoch(iobench, tmp_path, keys):
    summary = iobench.run(SAMPLES | keys | {"epochs": 3, "target": "data"}, launcher=traced(tmp_path)).json
    expected = {(f"shard-{shard:09d}", str(4096 * sample), "4096"): 3 for shard in range(4) for sample in range(200)}
    assert Counter(calls(tmp_path)) == expected
    metrics = summary["metrics"]
    assert (metrics["read.requests"], metrics["steps"]) == (2400, 300 // keys.get("gpus", 1))
    assert [epoch["metrics"]["read.bytes"] for epoch in summary["epochs"]] == [800 * 4096] * 3


def test_a_run_by_the_clock_counts_every_read_that_it_made(iobench, tmp_path):
    metrics = iobench.run(SAMPLES | {"duration": 0.5, "target": "data"}, launcher=traced(tmp_path)).metrics
    assert metrics["read.requests"] == len(calls(tmp_path)) >= 8 * metrics["steps"]


def test_a_slow_read_shows_in_its_own_time_and_in_the_wait_for_its_batch(iobench, tmp_path):
    late = traced(tmp_path, "-e", "inject=preadv,preadv2:delay_exit=400000:when=30")
    pattern = SAMPLES | {"readers": 1, "steps": 10, "step_time": "1ms", "target": "data"}
    summary = iobench.run(pattern, "--out", "result", launcher=late).json
    metrics = summary["metrics"]
    assert metrics["read.latency_max"] >= 0.4 > 2 * metrics["read.latency_p95"]
    assert metrics["gpu.utilization"] < 0.01 / 0.39


@pytest.mark.parametrize(
    "pattern", [SAMPLES | {"readers": 1}, small("throughput"), small("model-load")], ids=lambda p: p["pattern"]
)
@pytest.mark.parametrize("error", ["ESTALE", "EIO"])
def test_an_error_on_the_quick_path_is_counted_and_never_hidden(iobench, tmp_path, pattern, error):
    failing = traced(tmp_path, "-e", f"inject=preadv,preadv2:error={error}:when=3")
    pattern = pattern | {"target": "data", "verify": "sampled", "processes": 1}
    outcome = iobench.run(pattern, launcher=failing, expect=0 if error == "ESTALE" else 3)
    injected = sum(path.read_text().count("INJECTED") for path in tmp_path.glob("trace.*"))
    if error == "EIO":
        assert "Input/output error" in outcome.complaint and outcome.metrics["requests.errors"] >= 1
    else:
        expected = SMALL[pattern["pattern"]][1] if "order" not in pattern else 800 * 4096
        assert outcome.metrics["requests.retries"] == injected > 0 and outcome.metrics["read.bytes"] == expected
