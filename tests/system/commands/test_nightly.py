"""`iobench nightly` on a real MinIO, from a wheel behind a link, and its trend in a browser."""

import os
import subprocess
import sys
import zipfile

import pytest
from pytest import approx

from iobench.config.contracts import load_contract
from tests.support.browser import Browser
from tests.support.files import in_empty_folder  # noqa: F401
from tests.support.needs import need_programs
from tests.support.nights import READS, Nights
from tests.support.paths import ROOT
from tests.support.workloads import paced

EXPORTS = {"report.html", "report.md", "junit.xml", "metrics.csv", "metrics.prom"}


def test_with_no_target_it_starts_a_minio_and_stops_it(iobench, tmp_path):
    need_programs("minio")
    limits = {"pattern": "limits", "size_per_gpu": "16MiB", "duration": "1s"}
    contract = iobench.write({"tests": [{"run": limits, "require": {"requests.errors": "<= 0"}}]})
    (scratch := tmp_path / "scratch").mkdir()
    summary = iobench("nightly", contract, "--history", "h", "--json", env=os.environ | {"TMPDIR": str(scratch)}).json
    assert (summary["targets"][0]["url"], len(summary["tests"])) == ("s3://iobench/iobench", 1)
    assert list(scratch.iterdir()) == [] and (tmp_path / "h/baseline/summary.json").exists()


@pytest.mark.paced
@pytest.mark.long
def test_from_a_wheel_two_equal_nights_pass_and_a_third_of_the_bandwidth_fails(iobench, tmp_path, bucket, proxy):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    environment, iobench.forked = os.environ | {"PYTHONPATH": str(tmp_path / "site")}, False
    where = subprocess.check_output(
        [sys.executable, "-c", "import iobench; print(iobench.__file__)"], cwd=tmp_path, env=environment
    )
    assert where.decode().startswith(str(tmp_path))
    # One GPU takes 4 MB/s. The flags are those of `make nightly`.
    contract = iobench.write({"tests": [READS | {"run": paced("./data", 1, 40, processes=1)}]})
    flags = [
        "--minio",
        "--endpoint",
        proxy.url,
        "--bucket",
        bucket.name,
        "--contract",
        contract,
        "--folder",
        "h",
        "--json",
    ]
    proxy.delay, proxy.requests.rate, proxy.stream_rate = 0.01, 150, 6e6
    outcomes = []
    for rate in (21e6, 21e6, 7e6):
        proxy.down.rate = rate
        outcomes.append(iobench("nightly", *flags, expect=None, env=environment))
    assert [outcome.code for outcome in outcomes] == [0, 0, 1], outcomes[-1].err
    changes = {change["metric"]: change for change in outcomes[2].json["comparison"]["changes"]}
    assert (changes["gpu.utilization"]["verdict"], changes["storage.bandwidth"]["verdict"]) == (
        "within tolerance",
        "regression",
    )
    assert changes["storage.bandwidth"]["change"] == approx(-2 / 3, abs=0.1)
    *_, last, baseline, trend = sorted(tmp_path.glob("h/*"))
    assert baseline.name == "baseline" and last.name in trend.read_text() and bucket.objects() == {}
    assert EXPORTS | {"comparison.md"} < {path.name for path in last.iterdir()}


def test_the_trend_shows_the_night_on_which_a_change_began(tmp_path):
    need_programs("chromium")
    nights = Nights(tmp_path / "history")
    for rate in (60e6, 20e6, 50e6, 30e6):
        nights(rate)
    nights(60e6, contract=load_contract({"tests": [READS]}), status="failed")
    nights(20e6)
    began = "The change began on the night of 2026-01-04 (20260104-030000)."
    with Browser() as browser:
        page = browser.open(nights.folder / "trend.html")
    assert began in page.text and (page.console, page.requests, page.overflow) == ([], [], 0)
    assert "Changed since 2026-01-04" in page.charts["trend-0"]["text"]
    assert [chart["cut_off"] + chart["crowded"] for chart in page.charts.values()] == [[]] * 5
    assert [page.text.count(word) for word in ("REGRESSION", "PASS", "DID NOT FINISH")] == [1 + 3, 2, 1]
