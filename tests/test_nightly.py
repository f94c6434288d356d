"""`iobench nightly`: its history on the virtual clock, and from a wheel on a MinIO behind a link."""

import os
import shutil
import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path

import pytest
from pytest import approx

from iobench.analysis.nights import Tolerances
from iobench.config.contracts import load_contract
from iobench.config.nightly import limit_tests, names_a_target, with_limits
from iobench.runner.history import History
from iobench.runner.nightly import conclude_night
from tests.support.browser import Browser
from tests.support.command import tree
from tests.support.files import in_empty_folder, refused  # noqa: F401
from tests.support.needs import need_programs
from tests.support.simulation import limited
from tests.support.stored import saved_contract
from tests.support.workloads import paced, small

ROOT = Path(__file__).parent.parent
# Its two GPUs take 8 MB/s.
READS = {"name": "Reads", "run": paced("./data", steps=40), "require": {"gpu.utilization": ">= 10%"}}
EXPORTS = {"report.html", "report.md", "junit.xml", "metrics.csv", "metrics.prom"}


class Nights:
    def __init__(self, folder):
        self.folder, self.history, self.day = folder, History(folder), 0

    def run(self, bandwidth, contract=None, **ending):
        self.day += 1
        contract = contract or with_limits(load_contract({"tests": [READS]}))
        timing = partial(limited, wait=0.02, stream_rate=10e6, bandwidth=bandwidth, request_rate=300)
        folder = self.folder / f"202601{self.day:02d}-030000"
        return saved_contract(folder, contract, timing, f"2026-01-{self.day:02d}T03:00:00Z", **ending), contract

    def __call__(self, bandwidth=60e6, contract=None, accept=False, keep=None, **ending):
        result, contract = self.run(bandwidth, contract, **ending)
        return conclude_night(self.history, result, Tolerances(0.1, 0.4, limit_tests(contract)), accept, keep)

    def names(self):
        return sorted(path.name.removeprefix("202601").removesuffix("-030000") for path in self.folder.iterdir())


@pytest.fixture
def nights(tmp_path):
    return Nights(tmp_path / "history")


def test_the_night_on_which_a_change_began_is_named(nights):
    """A dip that passed is not its beginning, and a night that did not finish does not end it."""
    codes = [nights(rate).exit_code for rate in (60e6, 20e6, 50e6, 30e6)]
    assert (
        codes == [0, 1, 0, 1]
        and nights(60e6, contract=load_contract({"tests": [READS]}), status="failed").exit_code == 3
    )
    last = nights(20e6)
    began = "The change began on the night of 2026-01-04 (20260104-030000)."
    (onset,) = last.onsets
    assert onset.startswith("Storage limits: storage.bandwidth got worse") and onset.endswith(f"to 20 MB/s. {began}")
    assert began in (nights.folder / "20260106-030000/comparison.md").read_text()
    need_programs("chromium")
    with Browser() as browser:
        page = browser.open(nights.folder / "trend.html")
    assert began in page.text and (page.console, page.requests, page.overflow) == ([], [], 0)
    assert "Changed since 2026-01-04" in page.charts["trend-0"]["text"]
    assert [chart["cut_off"] + chart["crowded"] for chart in page.charts.values()] == [[]] * 5
    assert [page.text.count(word) for word in ("REGRESSION", "PASS", "DID NOT FINISH")] == [1 + 3, 2, 1]


def test_a_baseline_without_limits_gains_them_and_keeps_its_own_files(nights):
    old, _ = nights.run(60e6, load_contract({"tests": [READS]}))
    before = tree(shutil.copytree(old.folder, nights.folder / "baseline"))
    assert nights(5e6).exit_code == 1 and tree(nights.folder / "baseline") == before
    assert [nights(rate).exit_code for rate in (60e6, 60e6, 20e6)] == [0, 0, 1]
    assert before.items() < tree(nights.folder / "baseline").items()


def test_a_baseline_of_format_1_is_compared_with(nights):
    stored = ROOT / "tests/fixtures/contract-1"
    shutil.copytree(stored, nights.folder / "baseline")
    tests = [{"name": "files", "run": small("small-files"), "require": {"files.load_time": "<= 1h"}}]
    judged = nights(contract=with_limits(load_contract({"tests": tests})))
    assert [change.verdict for change in judged.comparison.changes if change.metric == "files.load_time"]
    assert "files.load_time" in (nights.folder / "trend.html").read_text()


def test_accept_begins_anew_and_keeps_the_old_baseline(nights):
    assert [nights(60e6).exit_code, nights(20e6, accept=True).exit_code, nights(20e6).exit_code] == [0, 0, 0]
    assert nights.names() == ["01", "02", "03", "baseline", "baseline-until-20260102", "trend.html"]
    other = with_limits(load_contract({"tests": [READS | {"name": "Other"}]}))
    judged = nights(20e6, other)
    assert judged.exit_code == 2 and "add --accept" in str(judged.problem)


def test_pruning_removes_only_nights_that_are_just_as_it_wrote_them(nights, tmp_path):
    quick = partial(nights, contract=load_contract({"tests": [READS]}))
    for _ in range(7):
        quick()
    folders = sorted(nights.folder.glob("2026*"))
    (folders[1] / "01-Reads-1/notes.txt").write_text("mine")
    (folders[2] / "report.md").write_text("edited")
    (folders[3] / "night.json").unlink()
    folders[4].rename(elsewhere := tmp_path / folders[4].name)
    folders[4].symlink_to(elsewhere)
    shutil.copytree(folders[0], nights.folder / "20250101-030000")
    (nights.folder / "notes").mkdir()
    before = tree(tmp_path)
    quick()
    assert before.keys() <= tree(tmp_path).keys()
    assert "Removed 4 old nights." in quick(keep=1).notes
    gone = {name.split("/")[1] for name in before.keys() - tree(tmp_path).keys()}
    assert gone == {folders[index].name for index in (0, 5, 6)} and not (nights.folder / "20260108-030000").exists()


@pytest.mark.parametrize(
    ("run", "is_named"),
    [
        (small("shuffle"), False),
        (small("shuffle", target={"part_size": "8MiB"}), False),
        (small("shuffle", target="./iobench-data"), True),
        (small("checkpoint", tiers=[{"name": "a", "target": "/a"}]), True),
        ({"pattern": "training-read", "dataset": {"url": "s3://data/set"}}, True),
    ],
)
def test_a_target_that_is_named_anywhere_is_used(run, is_named):
    assert names_a_target(load_contract({"tests": [READS | {"run": run}]})) == is_named


def test_limits_are_never_measured_where_data_is_only_read():
    existing = READS | {"run": {"pattern": "training-read", "dataset": {"url": "s3://data/set"}}}
    assert limit_tests(with_limits(load_contract({"tests": [existing]}))) == []
    added = with_limits(load_contract({"tests": [existing, READS | {"run": small("shuffle", target="/saves")}]})).tests[
        -1
    ]
    assert (added.pattern.pattern, added.pattern.target.url, added.pattern.gpus) == ("limits", "/saves", 3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--target", "./x", "--minio"], "names the storage already"),
        (["laptop", "--contract", "nightly"], "given twice"),
        (["--history", __file__], "is no folder"),
        (["--keep-nights", "0"], "not in the range"),
        (["nitely"], "did you mean 'nightly'"),
    ],
)
def test_bad_options_are_refused_before_anything_starts(arguments, cause):
    assert cause in refused("nightly", *arguments) and not Path("iobench-results").exists()


def test_with_no_target_it_starts_a_minio_and_stops_it(iobench, tmp_path):
    need_programs("minio")
    limits = {"pattern": "limits", "size_per_gpu": "16MiB", "duration": "1s"}
    contract = iobench.write({"tests": [{"run": limits, "require": {"requests.errors": "<= 0"}}]})
    (scratch := tmp_path / "scratch").mkdir()
    summary = iobench("nightly", contract, "--history", "h", "--json", env=os.environ | {"TMPDIR": str(scratch)}).json
    assert (summary["targets"][0]["url"], len(summary["tests"])) == ("s3://iobench/iobench", 1)
    assert list(scratch.iterdir()) == [] and (tmp_path / "h/baseline/summary.json").exists()


@pytest.mark.paced
def test_from_a_wheel_two_equal_nights_pass_and_a_third_of_the_bandwidth_fails(iobench, tmp_path, bucket, proxy):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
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


def test_nights_that_did_not_finish_push_out_none_that_did(nights):
    for bandwidth in (60e6, 20e6, 20e6):
        nights(bandwidth)
    for _ in range(2):
        nights(20e6, keep=1, status="failed")
    assert nights.names()[:5] == ["01", "02", "03", "04", "05"]
    (onset,) = nights(20e6, keep=2).onsets
    assert nights.names() == ["03", "04", "05", "06", "baseline", "trend.html"]
    assert "began on or before the night of 2026-01-03" in onset
    assert "20260102" not in (nights.folder / "trend.html").read_text()


def test_a_damaged_baseline_costs_only_the_comparison(nights):
    nights()
    (nights.folder / "baseline/summary.json").write_text("{")
    assert (nights().exit_code, nights(accept=True, status="failed").exit_code) == (2, 3)
    assert "20260103" in (nights.folder / "trend.html").read_text()
