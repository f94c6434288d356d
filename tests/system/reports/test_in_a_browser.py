"""Reports of real runs, as a browser shows them."""

from functools import partial

import pytest

from iobench.config.patterns import open_pattern
from tests.support.browser import Browser
from tests.support.needs import need_programs
from tests.support.simulation import shared_link
from tests.support.stored import saved_run

TRAINING = {
    "pattern": "training-read",
    "gpus": 2,
    "processes": 1,
    "probes": False,
    "dataset": {"shards": 8, "samples_per_shard": 16, "sample_size": "16KiB"},
    "request_size": "64KiB",
    "batch_size": 4,
    "step_time": "20ms",
}
HOSTILE = "<script>alert(1)</script><img src=x.png> $\\frac{1$ 名前"


@pytest.fixture(scope="module")
def browser():
    need_programs("chromium")
    with Browser() as running:
        yield running


def opened(browser, folder, *charts):
    page = browser.open(folder / "report.html")
    assert (page.console, page.requests, page.scripts, page.overflow) == ([], [], 0, 0)
    assert "could not be drawn" not in page.text
    assert set(charts) <= set(page.charts)
    for name, chart in page.charts.items():
        assert chart["width"] > 800 and chart["height"] > 50 and chart["marks"] > 0, name
        assert chart["cut_off"] == chart["crowded"] == [], name
    return page


def test_the_browser_notices_errors_and_requests(browser, tmp_path):
    (tmp_path / "bad.html").write_text("<!doctype html><img src=missing.png><script>undefined_name</script>")
    page = browser.open(tmp_path / "bad.html")
    assert len(page.console) == 2
    assert (page.requests, page.scripts) == ([(tmp_path / "missing.png").as_uri()], 1)


def test_healthy_run(browser, iobench, tmp_path):
    iobench.run(TRAINING | {"name": HOSTILE, "epochs": 2}, "--out", "out")
    page = opened(browser, tmp_path / "out", "gpu-time", "throughput", "latency")
    assert HOSTILE in page.text
    assert not {"saves", "goodput"} & set(page.charts)
    # Two GPUs each take 4 samples of 16 KiB every 20 ms.
    assert {"Demand, 6.55 MB/s", "epoch 2"} <= {text.strip() for text in page.charts["throughput"]["text"]}
    assert browser.pdf().startswith(b"%PDF")


def test_starved_run(browser, iobench, tmp_path, bucket, proxy):
    proxy.down.rate = 1.5e6
    summary = iobench.run(TRAINING | {"target": bucket.target(proxy.url)}, "--out", "out").json
    page = opened(browser, tmp_path / "out", "gpu-time", "throughput", "stalls", "latency")
    assert page.text.index(summary["findings"][0]["id"]) < page.text.index("Where GPU time went")
    assert f"{summary['metrics']['gpu.utilization']:.1%}" in page.charts["gpu-time"]["text"]


def test_tiered_checkpoint(browser, iobench, tmp_path, bucket):
    tiers = [
        {"name": "nvme", "target": str(tmp_path / "nvme"), "survives_node_loss": False},
        {"name": "object", "target": bucket.target(), "every": 2},
    ]
    pattern = {"pattern": "checkpoint", "gpus": 2, "processes": 1, "size_per_gpu": "1MiB", "interval": "100ms"}
    iobench.run(pattern | {"tiers": tiers, "job": {"mttf": "8h", "restart": "5min"}}, "--out", "out")
    page = opened(browser, tmp_path / "out", "gpu-time", "throughput", "latency", "saves", "goodput")
    assert {"nvme", "object", "Save", "Drain", "Restore"} <= set(page.charts["saves"]["text"])
    assert "Goodput, modelled" in page.charts["goodput"]["text"]


def test_an_axis_of_minutes_and_hours_keeps_its_labels_apart(browser, iobench, tmp_path):
    """The best interval is about two hours."""
    pattern = {"pattern": "checkpoint", "size_per_gpu": "1MiB", "count": 1, "interval": "10ms", "mode": "async"}
    iobench.run(pattern | {"staging_rate": "1MB/s", "job": {"mttf": "7000h"}}, "--out", "out")
    page = opened(browser, tmp_path / "out", "goodput")
    assert {"20 min", "60 min", "2 h"} <= set(page.charts["goodput"]["text"])


def test_a_ranking_of_ten_unlike_providers_prints_on_one_sheet(browser, iobench, tmp_path):
    job = {"gpus": 1024, "price_per_gpu_hour": 2, "mttf": "8h"}
    names = [f"provider-number-{number}" for number in range(10)]
    for number, name in enumerate(names, 1):
        pattern = {"pattern": "checkpoint", "size_per_gpu": "100MB", "count": 2, "writers": number, "job": job}
        saved_run(tmp_path / name, open_pattern(pattern).build(), partial(shared_link, number * 1e6))
    iobench("rank", *names, "--out", "page.html")
    page = browser.open(tmp_path / "page.html")
    assert "USD a year" in page.text and list(page.charts) == ["costs"]
    assert browser.pdf().count(b"/Type /Page\n") == 1


def test_contract(browser, iobench, tmp_path):
    require = {"read.bytes": "== 2MiB", "read.latency_p50": "<= 1ns", "read.latency_p999": "<= 10s"}
    tests = [{"name": HOSTILE, "run": TRAINING, "require": require}]
    contract = iobench.write({"contract": "Trial", "repeats": 2, "tests": tests})
    summary = iobench("validate", contract, "--out", "out", "--json", expect=1).json
    page = opened(browser, tmp_path / "out", "clauses")
    assert "1 of 3 clauses held" in page.text
    assert "a p999 needs 1,000 requests, and there were 32" in page.text
    assert summary["command"] in page.text
    assert {"2 MiB", "required <= 1ns"} <= set(page.charts["clauses"]["text"])
