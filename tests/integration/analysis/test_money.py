"""Lost GPU time and the storage's bill, against values worked by hand."""

import math
import re

import pytest
from pytest import approx

from iobench.analysis.job.joint_costs import joint_costs, median_costs
from iobench.config.patterns import load_target
from iobench.reports import markdown
from iobench.reports.outline import outline
from iobench.results.costs import JobCosts
from iobench.results.summary import RunSummary
from tests.support.files import call
from tests.support.simulation import Store, shared_link, simulate
from tests.support.workloads import loader

GIB, DAY, MTTF = 2**30, 86_400, 7.9 * 3600
# 1,024 GPUs at 2 an hour.
WHOLE = 49_152
PRICED = {"gpus": 1024, "price_per_gpu_hour": 2}
FAILING = PRICED | {"mttf": MTTF, "restart": 300, "interval": 1800}
# Each of 4 GPUs takes 10 MB/s, in requests of 1 MB.
LOADER = loader(gpus=4, shards=40, readers=1, prefetch=1, job=PRICED)
# For storage that keeps up, where the batches fetched before the first step change nothing.
SHORT = LOADER | {"dataset": LOADER["dataset"] | {"shards": 4}}
SAVES = {"pattern": "checkpoint", "gpus": 4, "size_per_gpu": "100MB", "count": 2, "job": FAILING}
PRICES = {"currency": "usd", "per_gb_month": 0.023, "per_1000_puts": 0.005, "per_1000_gets": 0.0004}


def daly(save, restore, interval=1800):
    return interval / (MTTF * math.exp((300 + restore) / MTTF) * math.expm1((interval + save) / MTTF))


def text_of(summary):
    return markdown.write(outline(RunSummary(**summary)))


def test_lost_work_and_restarts_are_priced_beside_the_saves():
    """A save and a restore take 100 s each."""
    run = simulate(SAVES | {"job": FAILING | {"currency": "eur"}}, Store(shared_link(4e6)))
    metrics, parts = run["metrics"], run["costs"]["scaled"]
    assert metrics["job.lost_cost_per_day"] == approx(WHOLE * (1 - daly(100, 100)))
    restarts = 1 - math.exp(-400 / MTTF)
    saves = (1 - restarts) * 100 / 1900
    assert [parts[name] for name in ("stalls", "saves", "restarts")] == approx([0, saves, restarts])
    assert metrics["job.storage_cost_per_day"] == approx(WHOLE * saves)
    assert parts["lost_work"] == approx(1 - daly(100, 100) - saves - restarts)
    assert "4,754 EUR a day in lost GPU time, for a job of 1,024 GPUs" in text_of(run)
    assert "| If the storage grows | 2,551 EUR | 1,517 EUR | 686 EUR | 4,754 EUR |" in text_of(run)


@pytest.fixture(scope="module")
def reads_and_saves():
    """The loader gets half of its demand, and a save takes 100 s."""
    pattern = LOADER | {"checkpoint": {"size_per_gpu": "100MB", "every": 500}, "job": FAILING}
    pattern |= {"target": {"url": "s3://b", "prices": PRICES}}
    return simulate(pattern, {"target": Store(shared_link(20e6)), "checkpoint": Store(shared_link(4e6))})


def test_stalls_and_failures_multiply_and_saves_count_at_the_jobs_interval(reads_and_saves):
    run = reads_and_saves
    assert run["metrics"]["job.lost_cost_per_day"] == approx(WHOLE * (1 - 0.5 * daly(100, 100)), rel=0.005)
    # Of each 1,900 s in which the job runs, 900 s go into stalls and 100 s into a save.
    assert run["metrics"]["job.storage_cost_per_day"] == approx(WHOLE * math.exp(-400 / MTTF) * 1000 / 1900, rel=0.005)


def test_a_trial_that_is_fed_says_what_happens_if_the_storage_does_not_grow():
    run = simulate(SHORT | {"prefetch": 2}, Store(shared_link(1.024e8)), probes=True)
    names = ("job.lost_cost_per_day", "job.utilization_unscaled", "job.lost_cost_per_day_unscaled")
    assert [run["metrics"][name] for name in names] == approx([0, 0.01, WHOLE * 0.99], rel=0.01, abs=1e-6)
    text = text_of(run)
    assert re.search(r"(?s)0.00 USD a day.*it cannot serve that many.*If it does not . 48,66\d USD", text)
    assert (
        "For 1,024 GPUs, the provider must guarantee at least 9.73 GB/s of reads in all, for 95.0% utilization" in text
    )


def test_the_unscaled_figures_are_those_of_the_whole_job_on_the_trials_link():
    job = FAILING | {"gpus": 16}
    for pattern in (LOADER, SAVES):
        small_, whole = (
            simulate(pattern | {"gpus": n, "job": job}, Store(shared_link(20e6)), probes=True) for n in (4, 16)
        )
        assert "job.utilization_unscaled" not in whole["metrics"]
        lost = whole["metrics"]["job.lost_cost_per_day"]
        assert small_["metrics"]["job.lost_cost_per_day_unscaled"] == approx(lost, rel=0.01)
    # A save of 1.6 GB takes 80 s.
    assert small_["metrics"]["job.utilization_unscaled"] == approx(1800 / 1880, abs=0.001)


def test_storage_that_each_host_has_to_itself_grows_with_the_job():
    run = simulate(SHORT | {"target": {"url": "/local", "shared": False}}, Store())
    assert run["metrics"]["job.utilization_unscaled"] == approx(1)


def test_without_a_failure_rate_saves_cost_what_they_did_in_the_run():
    run = simulate(SAVES | {"job": PRICED | {"gpus": 8}, "interval": 300}, Store(shared_link(4e6)), probes=True)
    names = ("job.lost_cost_per_day", "job.storage_cost_per_day", "job.utilization_unscaled")
    assert [run["metrics"][name] for name in names] == approx([384 / 4, 384 / 4, 300 / 500], rel=0.01)
    assert "Lost work and restarts are not included" in text_of(run)


def bill_of(run):
    return {line["charge"]: line["cost_per_day"] for line in run["costs"]["bill"]["lines"]}


def test_retinanets_requests_cost_17862_a_day_on_the_shipped_profile(monkeypatch):
    monkeypatch.setenv("IOBENCH_BUCKET", "bucket")
    prices = load_target("aws-s3").prices
    dataset = {"shards": 2400, "sample_size": 322_957}
    pattern = {"pattern": "training-read", "dataset": dataset, "order": "random-samples", "batch_size": 24}
    pattern |= {"step_time": 0.04755, "job": PRICED, "target": {"url": "s3://b", "prices": prices.model_dump()}}
    run = simulate(pattern, Store())
    assert bill_of(run) == approx({"gets": 17_862, "space": 2400 * 322_957 / GIB * 0.023 * 24 / 730}, rel=1e-4)
    assert "The storage's bill is 17,862 USD a day" in text_of(run) and prices.date in text_of(run)


@pytest.mark.parametrize("profile", ["coreweave", "coreweave-lota"])
def test_the_other_providers_profiles_have_dated_prices(monkeypatch, profile):
    monkeypatch.setenv("IOBENCH_BUCKET", "bucket")
    prices = load_target(profile).prices
    assert (prices.per_gb_month, prices.per_1000_gets, prices.currency) == (0.06, 0, "USD") and prices.date


def test_starved_gpus_send_fewer_requests():
    target = {"url": "s3://b", "prices": {"per_1000_gets": 1, "per_gb_read": 1}}
    run = simulate(LOADER | {"target": target}, Store(shared_link(20e6)))
    gets = 1024 * 5 * DAY
    assert bill_of(run) == approx({"gets": gets / 1000, "bytes read": gets * 1e6 / GIB}, rel=0.005)


@pytest.mark.parametrize("scale", [1, 0.25])
def test_the_bill_of_saves_is_at_the_jobs_size_and_interval(scale):
    """Each GPU writes 6 parts of up to 16 MiB, and reads 12 ranges of 8 MiB."""
    prices = PRICES | {"per_gb_written": 0.0032, "per_gb_read": 0.0006}
    run = simulate(SAVES | {"scale": scale, "target": {"url": "s3://b", "prices": prices}}, Store(shared_link(4e6)))
    saves, restores, size = DAY * math.exp(-400 / MTTF) / 1900, DAY / MTTF, 1024 * 1e8 / GIB
    # The start and end of each upload, and a marker.
    small_requests = 2 * 1024 + 1
    assert bill_of(run) == approx(
        {
            "space": 2 * size * 0.023 * 24 / 730,
            "puts": saves * (1024 * 6 + small_requests) * 0.005 / 1000,
            "gets": restores * 1024 * 12 * 0.0004 / 1000,
            "bytes written": saves * size * 0.0032,
            "bytes read": restores * size * 0.0006,
        },
        rel=1e-3,
    )
    assert run["metrics"]["job.storage_bill_per_day"] == approx(sum(bill_of(run).values()))


def test_two_currencies_are_never_added():
    pattern = LOADER | {"target": {"url": "s3://b", "prices": PRICES}}
    alike, unlike = (
        text_of(simulate(pattern | {"job": PRICED | {"currency": one}}, Store())) for one in ("USD", "EUR")
    )
    assert "With the lost GPU time, that makes 354 USD" in alike and "that makes" not in unlike


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("job.currency=dollars", "three letters"),
        ("target.prices.per_gb_month=-1", "negative"),
        ("target.prices.per_gb_month=0,023", "decimals with a point"),
        ("target.prices.per_1000_get=1", "Did you mean 'per_1000_gets'"),
    ],
)
def test_a_bad_price_is_refused_with_the_fix(setting, cause):
    outcome = call("plan", "quickstart", "--set", setting)
    assert outcome.code == 2 and cause in outcome.err


def test_a_contracts_tests_together_cost_what_one_run_with_both_does(reads_and_saves):
    target = {"url": "s3://b", "prices": PRICES}
    reads = [simulate(LOADER | {"target": target}, Store(shared_link(link))) for link in (10e6, 20e6, 40e6)]
    saves = simulate(SAVES | {"target": target}, Store(shared_link(4e6)))
    tests = [median_costs([JobCosts(**run["costs"]) for run in reads]), JobCosts(**saves["costs"])]
    joint, expected = joint_costs([JobCosts(**reads[-1]["costs"]), *tests]), JobCosts(**reads_and_saves["costs"])
    assert joint.scaled.model_dump() == approx(expected.scaled.model_dump(), rel=0.005)
    assert (joint.total_per_day, joint.bill.per_day) == approx(
        (expected.total_per_day, expected.bill.per_day), rel=0.005
    )
    assert (joint.unscaled, joint.why_not_unscaled, joint.guarantee) == (
        None,
        expected.why_not_unscaled,
        expected.guarantee,
    )
    assert joint_costs([tests[0], tests[1].model_copy(update={"job_gpus": 8})]) is None


def test_a_short_runs_money_is_not_passed_on_its_head_start():
    """The link feeds half of the demand, but all 10 batches of each GPU come with its first request."""
    keys = {"dataset": {"shards": 4, "samples_per_shard": 100, "sample_size": "100kB"}, "request_size": "10MB"}
    run = simulate(LOADER | keys | {"require": {"job.lost_cost_per_day": "<= 1000"}}, Store(shared_link(20e6)))
    worst = next(finding["worst_case"] for finding in run["findings"] if finding["worst_case"])
    assert (run["metrics"]["job.lost_cost_per_day"], run["checks"][0]["verdict"]) == (
        approx(0, abs=1e-6),
        "inconclusive",
    )
    assert [worst["job.lost_cost_per_day"], worst["job.storage_cost_per_day"]] == approx([WHOLE / 2] * 2, rel=0.1)


def test_saves_that_follow_each_other_at_once_are_all_billed():
    """A save takes 100 s, and each of the 1,024 GPUs writes 100 MB in it."""
    target = {"url": "s3://b", "prices": {"per_gb_written": 1}}
    run = simulate(SAVES | {"interval": 0, "job": PRICED, "target": target}, Store(shared_link(4e6)))
    assert bill_of(run) == approx({"bytes written": 864 * 1024e8 / GIB})
    assert run["metrics"]["job.lost_cost_per_day"] == WHOLE


def test_a_job_that_never_gets_past_its_restart_loses_everything():
    keys = {"job": FAILING | {"mttf": 1}, "target": {"url": "s3://b", "prices": PRICES}}
    both = LOADER | keys | {"steps": 10, "checkpoint": {"size_per_gpu": "1MB", "every": 5}}
    tests = [JobCosts(**simulate(one, Store(shared_link(4e6)))["costs"]) for one in (SAVES | keys, both)]
    assert joint_costs(tests).lost_per_day == approx(WHOLE)


def test_two_tiers_restart_and_are_billed_by_the_share_of_failures_that_lose_a_node():
    """The local tier takes 10 s, and the shared one 100 s. One failure in four loses a node."""
    far = {"name": "far", "target": {"url": "s3://b", "prices": {"per_gb_read": 1, "per_gb_written": 1}}, "every": 2}
    tiers = [{"name": "nvme", "target": "/n", "survives_node_loss": False}, far]
    pattern = SAVES | {"tiers": tiers, "job": FAILING | {"node_loss_share": 0.25}}
    run = simulate(pattern, {"nvme": Store(shared_link(40e6)), "far": Store(shared_link(4e6))})
    restarts = 0.75 * (1 - math.exp(-310 / MTTF)) + 0.25 * (1 - math.exp(-400 / MTTF))
    drains, size = DAY * (1 - restarts) / 1810 / 2, 1024e8 / GIB
    assert run["costs"]["scaled"]["restarts"] == approx(restarts)
    assert bill_of(run) == approx({"bytes written": drains * size, "bytes read": 0.25 * DAY / MTTF * size})


@pytest.mark.parametrize(("prices", "each"), [({"per_1000_gets": 1}, 1), ({"per_1000_heads": 3}, 3)])
def test_look_ups_cost_as_much_as_gets_unless_they_have_a_price(prices, each):
    """Mosaic looks each shard up once, and a shard lasts a GPU for 10 s."""
    pattern = {key: value for key, value in LOADER.items() if key != "request_size"}
    pattern |= {"library": {"name": "mosaic-streaming", "cpu_scale": 0}}
    pattern |= {"gpus": 1, "target": {"url": "s3://b", "prices": prices}}
    assert bill_of(simulate(pattern, Store()))["heads"] == approx(each * 1024 * DAY / 10 / 1000, rel=0.01)


@pytest.mark.parametrize("library", [None, "torch-save", "dcp", "dcp-s3torchconnector"])
def test_the_billed_requests_of_a_save_are_those_that_the_whole_job_sends(library):
    """But for the few around a library's index."""
    prices = dict.fromkeys(("per_1000_puts", "per_1000_heads", "per_1000_lists", "per_1000_deletes"), 1000)
    pattern = SAVES | {"library": library, "target": {"url": "s3://b", "prices": prices}, "restore": False}
    pattern |= {"count": 2, "keep": 1, "job": {"gpus": 200, "interval": DAY}}
    trial, whole = (simulate(pattern | {"gpus": gpus}, Store(shared_link(gpus * 1e9)))["metrics"] for gpus in (1, 200))
    sent = sum(whole.get(f"{kind}.requests", 0) for kind in ("write", "commit", "miss", "stat", "list")) / 2
    # The test's target makes an upload's parts durable with a request of their own, which S3 does not.
    sent += whole["delete.requests"] - 200
    assert trial["job.storage_bill_per_day"] == approx(sent, rel=0.005)


def test_a_node_local_tier_grows_with_the_job_though_the_shared_one_does_not():
    """The local tier takes 10 s at any size. The shared one would take the job 400 s, not 100."""
    tiers = [{"name": "nvme", "target": "/n", "survives_node_loss": False}, {"name": "far", "target": "/f"}]
    pattern = SAVES | {"count": 1, "tiers": tiers, "job": FAILING | {"gpus": 16, "node_loss_share": 0.25}}
    run = simulate(pattern, {"nvme": Store(shared_link(40e6)), "far": Store(shared_link(4e6))}, probes=True)
    restarts = 0.75 * (1 - math.exp(-310 / MTTF)) + 0.25 * (1 - math.exp(-700 / MTTF))
    assert run["costs"]["unscaled"]["restarts"] == approx(restarts, rel=0.01)
    assert run["metrics"]["job.utilization_unscaled"] == approx(1800 / 1810)
