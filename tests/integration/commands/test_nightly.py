"""`iobench nightly`: its history on the virtual clock."""

import shutil
from functools import partial
from pathlib import Path

import pytest

from iobench import load_result
from iobench.config.contracts import load_contract
from iobench.config.nightly import limit_tests, names_a_target, with_limits
from tests.support.command import tree
from tests.support.files import in_empty_folder, refused  # noqa: F401
from tests.support.nights import READS, Nights
from tests.support.paths import FIXTURES
from tests.support.workloads import small


@pytest.fixture
def nights(tmp_path):
    """Drawing takes longer than a night does, so only a night with `charts=True` has its charts drawn."""

    class Quick(Nights):
        def __call__(self, *arguments, charts=False, **options):
            with pytest.MonkeyPatch.context() as patch:
                if not charts:
                    patch.setattr("iobench.reports.charts.draw", lambda chart, result: None)
                return super().__call__(*arguments, **options)

    return Quick(tmp_path / "history")


def test_the_night_on_which_a_change_began_is_named(nights):
    """A dip that passed is not its beginning, and a night that did not finish does not end it."""
    codes = [nights(rate).exit_code for rate in (60e6, 20e6, 50e6, 30e6)]
    assert (
        codes == [0, 1, 0, 1]
        and nights(60e6, contract=load_contract({"tests": [READS]}), status="failed").exit_code == 3
    )
    last = nights(20e6, charts=True)
    began = "The change began on the night of 2026-01-04 (20260104-030000)."
    (onset,) = last.onsets
    assert onset.startswith("Storage limits: storage.bandwidth got worse") and onset.endswith(f"to 20 MB/s. {began}")
    assert began in (nights.folder / "20260106-030000/comparison.md").read_text()


def test_a_baseline_without_limits_stays_as_it_is_until_another_is_accepted(nights):
    old, _ = nights.run(60e6, load_contract({"tests": [READS]}))
    before = tree(shutil.copytree(old.folder, nights.folder / "baseline"))
    assert "no limits to compare with. Add --accept" in nights().notes[0]
    assert nights(5e6).exit_code == 1 and tree(nights.folder / "baseline") == before
    assert [nights(accept=True).exit_code, nights(20e6).exit_code] == [0, 1]


def test_a_released_history_is_compared_with_the_limits_that_its_baseline_had_gained(nights):
    shutil.copytree(FIXTURES / "history-1", nights.folder)
    (stored,) = nights.folder.glob("2026*")
    had = load_result(nights.folder / "baseline/later-limits").metrics["storage.bandwidth"]
    tests = [{"name": "files", "run": small("small-files"), "require": {"requests.errors": "<= 0"}}]
    judged = nights(contract=with_limits(load_contract({"tests": tests})))
    old = {change.metric: change.old for change in judged.comparison.changes}
    assert old["storage.bandwidth"] == had and "files.load_time" in old and judged.notes == []
    assert stored.name in (nights.folder / "trend.html").read_text()


def test_a_baseline_of_format_1_is_compared_with(nights):
    stored = FIXTURES / "contract-1"
    shutil.copytree(stored, nights.folder / "baseline")
    tests = [{"name": "files", "run": small("small-files"), "require": {"files.load_time": "<= 1h"}}]
    judged = nights(contract=with_limits(load_contract({"tests": tests})), charts=True)
    assert [change.verdict for change in judged.comparison.changes if change.metric == "files.load_time"]
    assert "files.load_time" in (nights.folder / "trend.html").read_text()


def test_accept_begins_anew_and_keeps_the_old_baseline(nights):
    assert [nights(60e6).exit_code, nights(20e6, accept=True).exit_code, nights(20e6).exit_code] == [0, 0, 0]
    assert nights.names() == ["01", "02", "03", "baseline", "baseline-until-20260102", "trend.html"]
    other = with_limits(load_contract({"tests": [READS | {"name": "Other"}]}))
    judged = nights(20e6, other)
    assert judged.exit_code == 2 and "Add --accept" in str(judged.problem)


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
        (["nitely"], "Did you mean 'nightly'"),
    ],
)
def test_bad_options_are_refused_before_anything_starts(arguments, cause):
    assert cause in refused("nightly", *arguments) and not Path("iobench-results").exists()


def test_nights_that_did_not_finish_push_out_none_that_did(nights):
    for bandwidth in (60e6, 20e6, 20e6):
        nights(bandwidth)
    for _ in range(2):
        nights(20e6, keep=1, status="failed")
    assert nights.names()[:5] == ["01", "02", "03", "04", "05"]
    (onset,) = nights(20e6, keep=2, charts=True).onsets
    assert nights.names() == ["03", "04", "05", "06", "baseline", "trend.html"]
    assert "began on or before the night of 2026-01-03" in onset
    assert "20260102" not in (nights.folder / "trend.html").read_text()


def test_a_damaged_baseline_costs_only_the_comparison(nights):
    nights()
    (nights.folder / "baseline/summary.json").write_text("{")
    assert (nights().exit_code, nights(accept=True, status="failed", charts=True).exit_code) == (2, 3)
    assert "20260103" in (nights.folder / "trend.html").read_text()


def test_the_trend_reads_no_table_of_an_earlier_night(nights):
    nights()
    for table in nights.folder.glob("2026*/*/timeline.parquet"):
        table.write_text("damaged")
    assert nights(status="failed").exit_code == 3 and "20260102" in (nights.folder / "trend.html").read_text()
