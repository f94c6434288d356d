"""`iobench compare`: the noise, worked by hand, and the verdicts that follow from it."""

import math
from itertools import count

import numpy as np
import pytest

from iobench import compare
from iobench.analysis.compare.noise import RunNoise
from iobench.analysis.metrics.catalogue import Catalogue
from iobench.base.errors import InputError
from iobench.results.files.tables import save_tables
from iobench.results.measured.measurement import Flow, Measurement
from iobench.runner.output.reopening import load_whole
from tests.support.files import call, refused
from tests.support.summaries import empty_summary, finding, save_summary


@pytest.fixture
def saved(tmp_path):
    numbers = count()

    def save(metrics, found=None, kind="run", status="complete", **more):
        (folder := tmp_path / str(next(numbers))).mkdir()
        if found:
            save_tables(folder, found)
        return save_summary(folder, empty_summary(kind, "job", status) | {"metrics": metrics} | more)

    return save


def seconds_of(**series):
    """A measurement with the given amount in each second."""
    found = Measurement.empty(range(1))
    for name, amounts in series.items():
        starts = np.arange(len(amounts), dtype=float)
        name = {"reads": "read/load/target"}.get(name, name)
        found.timeline.add(name, np.zeros(len(amounts), int), starts, starts + 1, np.array(amounts, float))
    return found


def span(name, start, end, number=0):
    return {"name": name, "place": "", "number": number, "start": start, "end": end}


def noise_in(result):
    return RunNoise(load_whole(result), Catalogue(result.record.definitions))


@pytest.fixture
def reading(saved):
    return lambda *rates: saved({"read.throughput": sum(rates) / 5, "elapsed": 5.0}, seconds_of(reads=rates))


@pytest.fixture
def contract(saved):
    def make(**tests):
        def test(name, rates):
            runs = [{"folder": "gone", "status": "complete", "metrics": {"read.throughput": rate}} for rate in rates]
            return {"name": name, "metrics": {"read.throughput": float(np.median(rates))}, "runs": runs}

        return saved({}, kind="contract", tests=[test(name, rates) for name, rates in tests.items()])

    return make


def verdicts(old, new, tolerance=0.1):
    return {row["test"] or row["metric"]: row["verdict"] for row in compare(old, new, tolerance)["changes"]}


def test_noise_of_a_rate_is_the_spread_of_its_fifths(reading):
    # The deviations are -10, 10, -10, 10 and 0, so the variance is 400 / 4.
    old, new = reading(90, 110, 90, 110, 100), reading(45, 55, 45, 55, 50)
    assert noise_in(old).of("read.throughput") == (pytest.approx(0.1), 4)
    (row,) = compare(old, new, 0.1)["changes"]
    assert row["change"] == -0.5
    assert row["noise"] == pytest.approx(1 - math.exp(-3.36 * 0.1 * math.sqrt(2)))
    assert row["verdict"] == "regression"


@pytest.mark.parametrize(
    ("rates", "tolerance", "expected"),
    [
        ((90,) * 5, 0.1, "within tolerance"),
        ((80,) * 5, 0.1, "regression"),
        ((80,) * 5, 0.25, "within tolerance"),
        ((60, 100, 60, 100, 80), 0.1, "within noise"),
        ((200,) * 5, 0.1, "better"),
    ],
)
def test_a_regression_is_beyond_both_tolerance_and_noise(reading, rates, tolerance, expected):
    assert verdicts(reading(*[100] * 5), reading(*rates), tolerance) == {"read.throughput": expected}


@pytest.mark.parametrize("rate", [75, 50, 28])
def test_a_steady_loss_is_a_regression_however_quick_the_requests_are(saved, reading, rate):
    metrics = {"read.throughput": rate, "elapsed": 5.0, "read.latency_p50": 0.002, "client.loop_lag_p99": 0.004}
    slower = saved(metrics, seconds_of(reads=[rate] * 5))
    assert verdicts(reading(*[100] * 5), slower) == {"read.throughput": "regression"}


def test_a_loss_that_the_noise_could_hide_is_not_called_unchanged(reading):
    steady, jumpy = reading(*[100] * 5), reading(60, 100, 60, 100, 80)
    assert compare(steady, jumpy, 0.1)["undecided"] == ["read.throughput"]
    assert compare(jumpy, steady, 0.1)["undecided"] == []
    outcome = call("compare", steady.folder, jumpy.folder)
    assert outcome.code == 0 and "Cannot tell" in outcome.out and "No regression." not in outcome.out


def test_a_loss_that_a_short_runs_start_hides_is_not_called_unchanged(saved):
    flattered = finding("too-short") | {"worst_case": {"gpu.utilization": 0.75}}
    old, new = saved({"gpu.utilization": 1.0}), saved({"gpu.utilization": 0.93}, findings=[flattered])
    assert compare(old, new, 0.1)["undecided"] == ["gpu.utilization"]
    assert compare(new, new, 0.1)["undecided"] == []


def test_prefetch_bursts_do_not_hide_a_starved_loader(saved):
    def training(utilization, **series):
        metrics = {"gpu.utilization": utilization, "steps": 50}
        return saved(
            metrics,
            seconds_of(**series),
            facts={"step_time": 0.1, "readers": 1, "prefetch": 2},
            spans=[span("load", 0, 5)],
        )

    fed = training(1.0, reads=[300, 20, 150, 20, 10])
    starved = training(0.5, reads=[50] * 5, waiting=[0.9, 0.1, 0.9, 0.1, 0.5])
    one_pause = training(0.82, reads=[300, 20, 150, 20, 10], waiting=[0, 0, 0.9, 0, 0])
    assert verdicts(fed, starved) == {"gpu.utilization": "regression"}
    assert verdicts(fed, one_pause) == {"gpu.utilization": "within noise"}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ((1, 1.02, 0.98), (2, 2.04, 1.96), "regression"),
        ((1, 1.02, 0.98), (1, 4, 1), "within noise"),
        ((0.01, 0.01, 0.01), (0.2, 0.2, 0.2), "too small"),
        ((0.1,), (0.5,), "too small"),
        ((1,), (2,), "regression"),
    ],
)
def test_save_times(saved, before, after, expected):
    def saves(times):
        spans = [span("blocked", 10 * number, 10 * number + time, number) for number, time in enumerate(times)]
        return saved({"checkpoint.blocked_time": sum(times) / len(times)}, spans=spans)

    assert verdicts(saves(before), saves(after)) == {"checkpoint.blocked_time": expected}


def test_look_ups_that_move_no_bytes_are_not_noise(saved):
    found = seconds_of(**{"read/files-read/target": [0, 0, 90, 110, 90, 110, 100]})
    result = saved({}, found, spans=[span("files-stat", 0, 2), span("files-read", 2, 7)])
    assert noise_in(result).of("files.load_time") == (pytest.approx(0.1), 4)


def test_noise_of_a_percentile_comes_from_order_statistics(saved):
    found = Measurement.empty(range(1))
    found.traffic[Flow("read", "load", "target")].by_gpu[0].latency.add(np.arange(1, 101) / 1000)
    noise = noise_in(saved({}, found))
    # The median of 100 has a rank of 50, give or take 5.
    assert noise.of("read.latency_p50").share == pytest.approx(math.log(55 / 45) / 2, abs=0.01)
    assert noise.of("read.latency_p999") is None


def test_tails_and_small_shares_never_fail_but_errors_do(saved):
    good = {"read.throughput": 100, "read.latency_max": 0.01, "gpu.data_stall": 0.0001, "requests.errors": 0}
    tails = saved(good | {"read.latency_max": 5.0, "gpu.data_stall": 0.01})
    assert compare(saved(good), tails, 0.1)["verdict"] == "no regression"
    assert verdicts(saved(good), tails)["read.latency_max"] == "worse"
    assert verdicts(saved(good), saved(good | {"requests.errors": 1}))["requests.errors"] == "regression"


def test_contracts_are_judged_test_by_test_on_their_repeats(contract):
    old = contract(steady=[99, 100, 101], jumpy=[60, 100, 140], dropped=[1, 1, 1])
    new = contract(steady=[69, 70, 71], jumpy=[50, 70, 90])
    assert verdicts(old, new) == {"steady": "regression", "jumpy": "within noise"}
    comparison = compare(old, new, 0.1)
    band = 4.60 * math.hypot(1 / 100, 1 / 70) / math.sqrt(3)
    assert comparison["changes"][0]["noise"] == pytest.approx(1 - math.exp(-band))
    assert comparison["unlike"] == ["only OLD has the test dropped"]


def test_unlike_runs_are_named_and_still_judged(saved):
    def run(rate, gpus, client, findings):
        targets, pattern = [{"url": "s3://a", "client": client}], {"dataset": {"shards": gpus * 2}}
        return saved({"read.throughput": rate}, gpus=gpus, pattern=pattern, targets=targets, findings=findings)

    comparison = compare(run(100, 8, "native", []), run(50, 4, "s3fs", [finding("client-bound", doubts=[""])]), 0.1)
    assert comparison["verdict"] == "regression"
    assert comparison["unlike"] == [
        "client differs: native in OLD, s3fs in NEW",
        "gpus differs: 8 in OLD, 4 in NEW",
        "dataset.shards differs: 16 in OLD, 8 in NEW",
        "NEW was client-bound, so its storage may be faster",
    ]


def test_results_with_nothing_to_judge_are_refused(saved, contract):
    run = saved({"read.throughput": 1})
    for old, message in (
        (contract(a=[1]), "two of a kind"),
        (saved({}, kind="sweep"), "one of its runs"),
        (saved({}, status="failed"), "OLD did not finish"),
        (saved({"shuffle.time": 1}), "share no headline metric"),
    ):
        with pytest.raises(InputError, match=message):
            compare(old, run, 0.1)


def test_command(saved):
    old, slow = (saved({"read.throughput": rate}).folder for rate in (100e6, 50e6))
    unfinished = saved({"read.throughput": 100e6}, status="interrupted").folder
    tolerated, failed = (
        call("compare", old, slow, "--tolerance", "60%"),
        call("compare", old, slow, "--format", "markdown"),
    )
    assert tolerated.code == 0 and "No regression." in tolerated.out
    assert failed.code == 1 and "| read.throughput | 100 MB/s | 50 MB/s | -50.0% | – | **REGRESSION** |" in failed.out
    cut_short = call("compare", old, unfinished, "--json")
    assert (cut_short.code, cut_short.json["verdict"]) == (1, "unfinished")
    assert "--tolerance" in refused("compare", old, slow, "--tolerance", "10")
