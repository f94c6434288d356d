"""The first screen, against values worked by hand."""

import re
from functools import partial

import pytest
from pytest import approx

from iobench.config.contracts import load_contract
from iobench.reports import markdown
from iobench.reports.outline import outline
from iobench.results.summary import RunSummary
from tests.support.profiles import Script, analyse, summary_of
from tests.support.simulation import Store, limited, shared_link, simulate
from tests.support.stored import saved_contract
from tests.support.workloads import loader

# A day of these GPUs costs 4,800.
JOB = {"gpus": 100, "price_per_gpu_hour": 2}
# Two GPUs take 20 MB/s.
LOADER = loader(gpus=2, shards=4, readers=1, prefetch=1, job=JOB)
SAVING = LOADER | {"checkpoint": {"size_per_gpu": "10MB", "every": 20}, "job": JOB | {"mttf": "8h", "mfu": "40%"}}


def answers(summary):
    return {answer.question: str(answer) for answer in outline(RunSummary(**summary)).answers}


def page(summary):
    return markdown.write(outline(RunSummary(**summary)))


def test_a_link_of_half_the_speed():
    found = answers(simulate(LOADER, Store(shared_link(10e6)), probes=True))
    assert list(found) == ["GPUs fed", "Cost", "Why", "Next"]
    assert re.fullmatch(r"No\. They were busy 50\.\d% of the time\. \(measured, imitated load\)", found["GPUs fed"])
    assert re.fullmatch(r"2,[34]\d\d USD a day in lost GPU time, for a job of 100 GPUs\. \(modelled\)", found["Cost"])
    assert found["Why"].startswith("The storage or its link is full. That takes 49.")
    assert found["Next"].startswith("Get 20 MB/s")


def test_a_run_that_is_fed_names_no_cause():
    found = answers(simulate(LOADER, Store(shared_link(80e6))))
    assert (found["GPUs fed"][:4], found["Why"]) == ("Yes.", "No bottleneck was found.")
    assert "`iobench needs`" in found["Next"]


def test_the_users_own_clause_decides_whether_the_gpus_are_fed():
    lenient = LOADER | {"require": {"gpu.utilization": ">= 40%"}}
    assert answers(simulate(lenient, Store(shared_link(10e6))))["GPUs fed"].startswith("Yes. They were busy 50.")


def test_without_a_price_the_cost_is_in_gpu_hours():
    cost = answers(simulate(LOADER | {"job": {"gpus": 100}}, Store(shared_link(10e6))))["Cost"]
    assert re.match(r"1,(19|20)\d GPU-hours a day are lost on 100 GPUs", cost)


def test_a_profiled_job_that_waits_three_quarters_of_the_time_loses_18_hours_a_day(tmp_path):
    job = Script()
    for _ in range(10):
        job.train(0.3, 0.1)
    fed, cost, _, _ = map(str, outline(summary_of(analyse(tmp_path, job.calls))).answers)
    assert fed.startswith("No. They were busy 25.0% of the time.")
    assert cost.startswith("18 GPU-hours a day are lost on the job's 1 GPU")


def test_one_sum_stands_before_the_findings_and_one_utilization_on_the_page():
    summary = simulate(SAVING, Store(shared_link(10e6)), probes=True)
    opening, _, rest = page(summary).partition("## Findings")
    assert summary["costs"]["unscaled"] and len(re.findall(r"\d USD", opening)) == 1
    of_the_job = f"{summary['costs']['scaled']['utilization']:.1%}"
    assert of_the_job != f"{summary['metrics']['gpu.utilization']:.1%}" and of_the_job not in opening + rest


@pytest.mark.parametrize(("given", "shown"), [({}, "USD"), ({"currency": "EUR"}, "EUR")])
def test_money_always_has_a_currency(given, shown):
    text = page(simulate(SAVING | {"job": SAVING["job"] | given}, Store(shared_link(10e6))))
    assert re.findall(r"\d a day", text) == [] and f"costs 2.00 {shown} an hour" in text
    assert ("USD is assumed" in text) == (not given)


def test_failures_are_the_cause_where_they_cost_most():
    found = answers(simulate(SAVING, Store(shared_link(800e6))))
    assert found["Why"].startswith("Failures undo work and force restarts. That takes 1.")


@pytest.mark.parametrize(("rate", "advice"), [(1e6, "Save to target in the background"), (1e9, "Keep this way")])
def test_the_next_step_for_saves_is_a_design_that_is_clearly_better(rate, advice):
    saves = {"pattern": "checkpoint", "gpus": 2, "size_per_gpu": "20MB", "job": JOB | {"mttf": "8h"}}
    assert answers(simulate(saves, Store(shared_link(rate))))["Next"].startswith(advice)


def test_a_scaled_run_answers_for_the_full_size():
    pattern = {"pattern": "model-load", "size": "1GB", "scale": "10%"}
    found = answers(simulate(pattern, Store(shared_link(100e6))))
    assert found["Result"] == "Model load: 10 s at the job's full size. (modelled)"


def frozen(key, now):
    return 14 - now if 4 <= now < 14 else 0.0


def test_iobenchs_own_pause_has_no_price():
    summary = simulate(LOADER, Store(limited(extra=frozen)), pauses=[(4.0, 14.0)])
    (finding,) = summary["findings"]
    assert summary["metrics"]["gpu.utilization"] == approx(2 / 3, abs=0.01)
    assert (finding["id"], finding["cost_per_day"], finding["mfu_points_lost"]) == ("client-bound", None, None)
    assert summary["metrics"]["job.lost_cost_per_day"] == approx(0, abs=24)
    assert answers(summary)["GPUs fed"].startswith("Not known.")


@pytest.mark.parametrize("pattern", [LOADER, SAVING | {"checkpoint": {"size_per_gpu": "1MB", "every": 150}}])
def test_a_pause_leaves_the_storages_price_as_it_was(pattern):
    steady = simulate(pattern, Store(limited(bandwidth=10e6)))
    paused = simulate(pattern, Store(limited(bandwidth=10e6, extra=frozen)), pauses=[(4.0, 14.0)])
    stalls = paused["costs"]["scaled"]["stalls"]
    assert stalls == approx(steady["costs"]["scaled"]["stalls"], rel=0.2)
    priced = [one["cost_per_day"] or 0 for one in paused["findings"] if one["id"] != "checkpoint-stall"]
    assert sum(priced) == approx(4800 * stalls, rel=0.01)


def test_a_pause_in_a_save_makes_the_cost_unknown():
    saves = {"pattern": "checkpoint", "size_per_gpu": "10MB", "count": 1, "interval": 5, "job": JOB}
    summary = simulate(saves, Store(shared_link(1e6)), pauses=[(6.0, 14.0)])
    assert answers(summary)["Cost"].startswith("Not known.") and "upper bounds" in page(summary)


def test_a_ceiling_on_utilization_does_not_decide_whether_the_gpus_are_fed():
    summary = simulate(LOADER | {"require": {"gpu.utilization": "<= 50%"}}, Store(shared_link(80e6)))
    assert answers(summary)["GPUs fed"].startswith("Yes.")


def test_a_target_without_io_gives_no_answer():
    summary = simulate(LOADER, Store(shared_link(80e6)))
    summary["targets"] = [{"name": "target", "url": "null://", "client": "native", "kind": "null (no I/O)"}]
    found = answers(summary)
    assert found["GPUs fed"].startswith("Not known.") and found["Cost"].startswith("Not known.")


def test_a_pause_in_a_cold_epoch_is_not_blamed_on_the_storage():
    summary = simulate(LOADER, Store(shared_link(80e6)))
    epochs = {"cold.read.throughput": 1e7, "cold.gpu.utilization": 0.5, "warm.read.throughput": 2e7}
    summary["metrics"] |= epochs | {"warm.gpu.utilization": 1.0}
    assert answers(summary)["GPUs fed"].startswith("No. They were busy 50.0% of the time on cold data")
    summary["metrics"]["client.paused_share"] = 0.1
    assert re.match("Not known.*on cold data, but iobench itself stood still", answers(summary)["GPUs fed"])


def test_a_storage_that_feeds_only_the_trial_is_the_cause():
    found = answers(simulate(LOADER, Store(limited(bandwidth=200e6)), probes=True))
    assert re.match(r"This storage feeds the trial, but not yet the whole job.* 80\.\d% of its GPU time", found["Why"])


def test_steps_that_waited_for_a_part_of_the_bytes_have_no_price():
    pattern = {"pattern": "weight-sync", "size": "1GB", "scale": "10%", "job": JOB}
    found = answers(simulate(pattern, Store(shared_link(100e6))))
    assert found["GPUs fed"].startswith("Not known.") and found["Cost"].startswith("Not known.")


def test_a_target_that_existing_data_replaced_is_named():
    summary = simulate(LOADER, Store(shared_link(80e6))) | {"command": "iobench run job.yaml --target s3://b"}
    summary["pattern"] |= {"target": {"url": "s3://b"}, "dataset": {"url": "/data"}}
    summary["targets"] = [{"name": "target", "url": "/data", "client": "native"}]
    assert "was not measured" in page(summary)
    summary["targets"][0]["url"] = "s3://b"
    assert "was not measured" not in page(summary)


def test_a_contract_answers_with_the_test_that_starved(tmp_path):
    lenient = {"name": "Lenient", "run": LOADER | {"step_time": "50ms"}, "require": {"gpu.utilization": ">= 20%"}}
    contract = load_contract({"tests": [lenient, {"name": "Plain", "run": LOADER}]})
    result = saved_contract(tmp_path / "result", contract, partial(shared_link, 10e6))
    fed, _, why, _ = map(str, outline(result.record).answers)
    assert re.match(r"No\. They were busy 50\.\d% of the time in the test Plain", fed) and "in the test Plain" in why
