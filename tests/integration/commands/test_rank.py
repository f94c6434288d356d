"""`iobench rank`, on providers whose speed and prices are known."""

import json
import math
import re
from functools import partial
from pathlib import Path

import pytest
from pytest import approx

from iobench.analysis.compare.evidence import Estimate, difference
from iobench.analysis.compare.noise import Noise
from iobench.config.contracts import load_contract
from iobench.config.patterns import open_pattern
from tests.support.files import call, in_empty_folder, refused  # noqa: F401
from tests.support.paths import FIXTURES
from tests.support.simulation import shared_link
from tests.support.stored import saved_contract, saved_run
from tests.support.workloads import loader

MTTF = 8 * 3600
JOB = {"gpus": 1000, "price_per_gpu_hour": 2, "currency": "USD", "mttf": MTTF, "restart": 0, "interval": 1000}
# Two GPUs take 20 MB/s, in 20 requests a second.
READS = loader(gpus=2, shards=2, readers=1, prefetch=1, job=JOB)
SAVES = {"pattern": "checkpoint", "gpus": 2, "size_per_gpu": "200MB", "count": 2, "job": JOB}


def provider(name, link, prices=None, reads=READS, repeats=1, **ending):
    """`link` is its rate, or an iterator with a rate for each run."""
    tests = [
        {"name": "Reads", "run": reads, "require": {"gpu.utilization": ">= 90%"}},
        {"name": "Saves", "run": SAVES, "require": {"checkpoint.durable_time": "<= 60s"}},
    ]
    target = {"url": f"s3://{len(name)}-bucket", "prices": prices}
    contract = load_contract({"tests": tests, "target": target, "repeats": repeats})
    saved_contract(name, contract, lambda: shared_link(link if isinstance(link, float) else next(link)), **ending)
    return name


def goodput(save):
    return 1000 / (MTTF * math.exp(save / MTTF) * math.expm1((1000 + save) / MTTF))


def test_each_figure_of_two_providers_by_hand():
    # Long enough that the batches fetched before the first step do not show.
    reads = READS | {"dataset": READS["dataset"] | {"shards": 12}}
    slow, fast = (
        provider("slow", 10e6, {"currency": "USD"}, reads),
        provider("fast", 40e6, {"per_gb_read": 0.001}, reads),
    )
    ranking = call("rank", slow, fast, "--json").json
    first, second = ranking["providers"]
    assert [(one["name"], one["place"]) for one in (first, second)] == [("fast", 1), ("slow", 2)]
    assert (ranking["basis"], ranking["unlike"], ranking["within_noise"]) == ("total", [], [])
    assert [one[key] for one in (first, second) for key in ("utilization", "goodput")] == approx(
        [1, goodput(10), 0.5, goodput(40)], rel=0.003
    )
    lost = [48_000 * (1 - goodput(10)), 48_000 * (1 - 0.5 * goodput(40))]
    # 10 GB/s while the GPUs step, and three restores of 200 GB.
    bill = (10e9 * 86_400 * math.exp(-10 / MTTF) * 1000 / 1010 + 3 * 200e9) / 2**30 * 0.001
    assert [one["metrics"]["job.lost_cost_per_day"] for one in (first, second)] == approx(lost, rel=0.003)
    assert (first["total_per_day"], second["total_per_day"]) == approx((lost[0] + bill, lost[1]), rel=0.003)
    assert [row["verdicts"] for row in ranking["rows"]] == [["pass", "fail"], ["pass", "pass"]]
    text = call("rank", slow, fast).out
    assert ranking["difference_per_year"] == approx(365 * (lost[1] - lost[0] - bill), rel=0.004)
    assert "fast comes first, ahead of slow" in text and "Verdict: Ranked" in text
    assert f"{ranking['difference_per_year']:,.0f} USD a year less with fast" in text


def test_a_bill_can_outweigh_the_stalls_and_a_failed_clause_is_not_hidden():
    results = provider("dear", 40e6, {"per_1000_gets": 0.04}), provider("cheap", 10e6, {"per_gb_month": 0.01})
    text = call("rank", *results).out
    assert "cheap comes first" in text and "But cheap held only 1 of 2 clauses" in text


@pytest.mark.parametrize("prices", [None, {"currency": "EUR", "per_1000_gets": 1}])
def test_a_bill_that_is_unknown_or_in_another_currency_is_not_taken_for_nothing(prices):
    results = provider("a", 40e6, prices), provider("b", 10e6, {"per_gb_month": 0.01})
    assert call("rank", *results, "--json").json["basis"] == "lost money"
    assert "not known" in call("rank", *results).out


def test_a_difference_within_the_repeats_spread_is_too_close_to_call():
    def varying(name, *rates):
        return provider(name, iter([*rates, 20e6, 20e6, 20e6]), repeats=3)

    results = varying("a", 14e6, 15e6, 16e6), varying("b", 14.5e6, 15.5e6, 16.5e6), varying("c", 4e6, 4.1e6, 4.2e6)
    ranking = call("rank", *results, "--json").json
    assert (ranking["within_noise"], ranking["rows"][0]["within_noise"]) == ([["b", "a"]], [["a", "b"]])
    assert "Too close to call" in call("rank", *results).out


def test_runs_that_were_not_alike_are_named():
    other = READS | {"readers": 2, "gpus": 4}
    text = " ".join(call("rank", provider("a", 80e6), provider("b", 10e6, reads=other)).out.split())
    assert "Reads: gpus differs: 2 in a, 4 in b" in text and "Reads: readers differs: 1 in a, 2 in b" in text
    assert "The runs were not alike" in text and "target differs" not in text


def test_a_trial_that_did_not_finish_gets_no_place():
    results = provider("cut", 40e6, status="failed"), provider("a", 10e6), provider("b", 20e6)
    found = [(one["name"], one["place"]) for one in call("rank", *results, "--json").json["providers"]]
    assert found == [("b", 1), ("a", 2), ("cut", None)]


def test_runs_without_a_job_are_ranked_by_their_lost_time():
    pattern = open_pattern({key: value for key, value in READS.items() if key != "job"}).build()
    for name, link in (("x/result", 5e6), ("y/result", 10e6)):
        saved_run(name, pattern, partial(shared_link, link))
    ranking = call("rank", "x/result", "y/result", "--json").json
    assert (ranking["basis"], [one["name"] for one in ranking["providers"]]) == ("lost time", ["y/result", "x/result"])


def test_the_page_shows_names_as_text_and_replaces_nothing():
    results = provider("<img src=x>", 40e6), provider("b", 10e6)
    assert call("rank", *results, "--out", "page.html").code == 0
    page = Path("page.html").read_text()
    assert "<img" not in page and 'data-chart="costs"' in page
    assert "exists" in refused("rank", *results, "--out", "page.html")
    assert "own data" in refused("rank", *results, "--out", "b/summary.json", "--force")
    assert call("rank", *results, "--out", "page.md").code == 0 and Path("page.md").read_text().startswith("# iobench")


def test_a_result_of_format_1_can_be_ranked():
    outcome = call("rank", FIXTURES / "contract-1", provider("new", 40e6), "--format", "markdown")
    assert outcome.code == 0 and "only new has the test Reads" in outcome.out


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["result-1"], "two or more"),
        (["result-1", "result-1/."], "twice"),
        (["result-1", "contract-1"], "only contracts or only runs"),
        (["result-1", "sweep-1"], "a sweep cannot"),
        (["result-1", "missing"], "no result folder"),
    ],
)
def test_what_cannot_be_ranked_is_refused(names, cause):
    assert cause in refused("rank", *(FIXTURES / name for name in names))


def test_no_provider_wins_by_having_measured_or_priced_less():
    whole, part = (
        provider("whole", 40e6, {"per_gb_month": 1}),
        provider("part", 40e6, {"per_gb_month": 1}, skipped=["Saves"]),
    )
    assert [(one["name"], one["place"]) for one in call("rank", part, whole, "--json").json["providers"]] == [
        ("whole", 1),
        ("part", None),
    ]
    reads_alone = load_contract({"tests": [{"run": READS, "require": {"gpu.utilization": ">= 90%"}}]})
    saved_contract("other", reads_alone, partial(shared_link, 40e6))
    assert call("rank", "other", whole, "--json").json["basis"] == "nothing"
    unpriced = provider("unpriced", 40e6, {"per_gb_month": 1}, READS | {"target": "s3://elsewhere"})
    assert call("rank", unpriced, whole, "--json").json["basis"] == "lost money"
    for name, gpus in (("half", 500), ("full", 1000)):
        saved_run(name, open_pattern(SAVES | {"job": JOB | {"gpus": gpus}}).build(), partial(shared_link, gpus * 1e4))
    assert "full comes first" in call("rank", "half", "full").out


SAVES_ALONE = {"run": SAVES, "require": {"checkpoint.durable_time": "<= 100s"}}


@pytest.mark.parametrize(("seconds", "is_clear"), [(59, False), (62, True)])
def test_the_noise_in_money_ends_where_students_t_says(seconds, is_clear):
    """Three repeats, 10% apart, on each side. That is six degrees of freedom, for which t is 3.707."""
    contract = load_contract({"tests": [SAVES_ALONE], "repeats": 3})
    for name, middle in (("a", 40), ("b", seconds)):
        links = (shared_link(400e6 / (middle * share)) for share in (0.9, 1, 1.1))
        saved_contract(name, contract, partial(next, links))
    less, more, reach = 1 - goodput(40), 1 - goodput(seconds), 3.707 * 0.1 / math.sqrt(3)
    band = math.hypot(less * reach, more * -math.expm1(-reach))
    assert (more - less) / band == approx(1.05 if is_clear else 0.95, abs=0.04)
    ranking = call("rank", "a", "b", "--json").json
    assert ranking["within_noise"] == []
    assert ranking["noise_per_year"] == approx(365 * 48_000 * band, rel=0.05)
    assert ranking["too_few_samples"] == ([] if is_clear else [{"providers": ["a", "b"], "repeats_needed": 4}])


@pytest.mark.parametrize(
    ("paused", "bound"), [([], ""), (["quick"], "At least "), (["slow"], "At most "), (["quick", "slow"], None)]
)
def test_a_pause_in_a_save_makes_the_difference_a_bound(paused, bound):
    """The saves take 10 s and 40 s."""
    pattern = open_pattern(SAVES | {"count": 1, "interval": 5}).build()
    for name, rate in (("quick", 40e6), ("slow", 10e6)):
        saved_run(name, pattern, partial(shared_link, rate), pauses=[(6.0, 14.0)] if name in paused else [])
    text = " ".join(call("rank", "quick", "slow").out.split())
    difference = re.search(r"Difference:? (At least |At most |)([\d,]+) USD a year less with quick", text)
    if bound is None:
        assert not difference and "In both trials, some of the lost time was the test's own" in text
    else:
        assert difference[1] == bound
        assert int(difference[2].replace(",", "")) == approx(365 * 48_000 * (goodput(10) - goodput(40)), rel=0.003)


def uneven_link(rate, slower):
    """The second save takes so many times as long as the first."""
    link = shared_link(rate)
    return lambda operation, key, size, now: link(operation, key, size * (slower if "000002" in key else 1), now)


def test_two_unlike_saves_do_not_hide_a_fivefold_difference():
    pattern = open_pattern(SAVES | {"job": JOB | {"mttf": "400h"}}).build()
    for name, rate in (("quick", 40e6), ("slow", 6e6)):
        saved_run(name, pattern, partial(uneven_link, rate, 1.5))
    quick, slow = (
        one["metrics"]["job.lost_cost_per_day"] for one in call("rank", "quick", "slow", "--json").json["providers"]
    )
    assert 4 < slow / quick < 7 and "Verdict: Ranked" in call("rank", "quick", "slow").out


def test_too_little_evidence_is_no_tie_and_says_how_much_it_takes():
    pattern = open_pattern(SAVES).build()
    for name, rate in (("a", 40e6), ("b", 20e6)):
        saved_run(name, pattern, partial(uneven_link, rate, 3))
    text, (few,) = call("rank", "a", "b").out, call("rank", "a", "b", "--json").json["too_few_samples"]
    text = " ".join(text.split())
    assert "Verdict: Too few samples" in text and "close" not in text and "within noise" not in text
    assert f"It takes {few['repeats_needed']} repeats" in text and few["repeats_needed"] > 2


def test_no_offer_is_charged_the_whole_cluster_for_a_limit_that_no_one_measured():
    text = call("rank", provider("a", 40e6), provider("b", 30e6)).out
    rows = [line.rstrip() for line in text.splitlines() if line.startswith(("  a ", "  b "))]
    assert [row.endswith("not known") for row in rows] == [True, True] and "Lost if" in text


def test_stored_totals_that_depended_on_the_trials_size_are_not_ranked():
    stored = Path(provider("old", 40e6), "summary.json")
    summary = json.loads(stored.read_text())
    costs = summary["costs"]
    del costs["ideal_mfu"], costs["why_not_unscaled"]
    costs |= {"unscaled": costs["scaled"] | {"stalls": 0.9}, "guarantee": {"read_throughput": 1.0}}
    stored.write_text(json.dumps(summary))
    old, new = call("rank", "old", provider("new", 10e6), "--json").json["providers"]
    assert new["metrics"]["need.read_throughput"] > 1e9 and "job.lost_cost_per_day" in old["metrics"]
    assert not {"need.read_throughput", "job.utilization_unscaled"} & old["metrics"].keys()


@pytest.mark.parametrize(("high", "is_a_tie"), [(105, True), (200, False)])
def test_three_noisy_repeats_make_a_tie_only_of_near_figures(high, is_a_tie):
    found = difference(Estimate(100, Noise(150, 2), 3), Estimate(high, Noise(150, 2), 3))
    assert not found.is_clear and (found.repeats_needed is None) == is_a_tie
    assert is_a_tie or found.repeats_needed > 30


def test_a_price_without_a_currency_is_not_set_against_one_in_another():
    for name, price in (("a", {"price_per_gpu_hour": 2}), ("b", {"price_per_gpu_hour": 300, "currency": "JPY"})):
        saved_run(name, open_pattern(READS | {"job": price}).build(), partial(shared_link, 10e6))
    ranking = call("rank", "a", "b", "--json").json
    assert (ranking["basis"], ranking["difference_per_year"]) == ("lost time", None)


def test_the_first_must_be_clear_of_every_other_provider():
    rates = {"steady": [15e6] * 3, "next": [14e6] * 3, "wild": [9e6, 13.9e6, 19.9e6]}
    results = [provider(name, iter([*own, 20e6, 20e6, 20e6]), repeats=3) for name, own in rates.items()]
    assert "Verdict: Ranked" in call("rank", *results[:2]).out
    assert "steady and wild" in call("rank", *results).out.partition("Difference")[0]
