"""Generated jobs get one answer from every command, and from a trial of any size."""

import random
from functools import partial

import pytest
from pytest import approx

import iobench as api
from iobench.commands.sweep.command import SweepRuns
from iobench.commands.sweep.points import Sweep
from iobench.config.contracts import load_contract
from iobench.config.patterns import open_pattern
from tests.support.files import in_empty_folder  # noqa: F401
from tests.support.simulation import Store, at_rate, shared_link, simulate
from tests.support.stored import saved_contract, saved_run

LOADERS = [None, "webdataset", "webdataset-s3fs", "hf-datasets", "litdata", "mosaic-streaming", "s3torchconnector"]
SAVERS = [None, "torch-save", "dcp", "dcp-s3torchconnector"]
SHAPE = {"hidden_size": 512, "ffn_size": 2048, "layers": 4, "heads": 8, "vocabulary": 4000}
PRICES = {"per_gb_month": 0.02, "per_1000_gets": 0.0004, "per_1000_puts": 0.005}
STEPS = 48


def drawn_job(seed, savers=SAVERS):
    """A function from the trial's size to the pattern, and the rate at which one GPU is starved a little."""
    draw = random.Random(seed)
    job = {"gpus": draw.choice([128, 512, 2048]), "mttf": draw.choice(["12h", "40h"]), "mfu": 0.4}
    job |= {"price_per_gpu_hour": 2, "dataset_size": "300TB"} | draw.choice([{}, {"interval": "20min"}])
    model = SHAPE | {"zero_stage": draw.choice([0, 1, 3]), "pipeline_parallel": draw.choice([1, 2])}
    saves = draw.choice([{"size_per_gpu": draw.choice(["20MB", "45MB"])}, {"model": model}])
    saves |= {"mode": draw.choice(["sync", "async"]), "library": savers[seed % len(savers)], "every": STEPS}
    keys = {"pattern": "training-read", "library": LOADERS[seed % len(LOADERS)], "checkpoint": saves, "job": job}
    keys |= {"batch_size": draw.choice([1, 2]), "step_time": draw.choice([0.5, 2]), "readers": draw.choice([1, 2])}
    keys["target"] = {"url": "s3://bucket", "prices": PRICES}
    dataset = {"samples_per_shard": draw.choice([2, 6]) * keys["batch_size"], "sample_size": "400kB"}

    def pattern(gpus):
        shards = gpus * STEPS * keys["batch_size"] // dataset["samples_per_shard"]
        return keys | {"gpus": gpus, "dataset": dataset | {"shards": shards}}

    return pattern, draw.uniform(0.6, 0.9) * keys["batch_size"] * 400e3 / keys["step_time"]


def of_the_job(metrics, prefix=""):
    own = {name.removeprefix(prefix): value for name, value in metrics.items()}
    return {name: value for name, value in own.items() if name.startswith(("job.", "need."))}


def needs_in(metrics):
    return {name: value for name, value in metrics.items() if name.startswith("need.")}


def sweep_of(pattern, runs):
    series = SweepRuns(Sweep.of(open_pattern(pattern), {"gpus": [str(run.gpus) for run in runs]}), {})
    for step, run in zip(series.all_steps(), runs, strict=True):
        series.runs[step.folder] = run
    return series.summary(None)


@pytest.mark.parametrize("seed", range(7))
def test_every_command_gives_the_same_figures_and_the_parts_add_up(seed):
    pattern, rate = drawn_job(seed)
    link, needs = partial(shared_link, 2 * rate), api.needs(pattern(2))
    small, result = (
        saved_run(f"run-{gpus}", open_pattern(pattern(gpus)).build(), link, probes=True) for gpus in (1, 2)
    )
    figures, costs = of_the_job(result.metrics), result.record.costs
    assert len(needs) == 5 and needs_in(figures) == needs and not result.record.problems
    assert (costs.guarantee.read_throughput, costs.guarantee.write_throughput) == tuple(needs.values())[:2]

    test = {"name": "all", "run": pattern(2), "require": {"requests.errors": "<= 0"}}
    contract = saved_contract("contract", load_contract({"tests": [test], "repeats": 2}), link, probes=True)
    assert of_the_job(contract.record.tests[0].metrics) == approx(figures) and needs_in(contract.metrics) == needs
    without_bill = {name: value for name, value in figures.items() if name != "job.storage_bill_per_day"}
    assert api.goodput(result)["metrics"] == approx(without_bill)
    sweep = sweep_of(pattern(2), [small.record, result.record])
    assert (sweep.metrics, sweep.costs) == (needs, costs)
    assert sweep.scaling.required_bandwidth == needs["need.read_throughput"]
    assert sweep.scaling.utilization == approx(figures["job.utilization_unscaled"])
    again = saved_contract("again", load_contract({"tests": [test]}), link, probes=True)
    for provider in api.rank([contract, again])["providers"]:
        assert provider["metrics"] | {"job.interval": figures["job.interval"]} == approx(figures)
        assert provider["total_per_day"] == approx(
            figures["job.lost_cost_per_day"] + figures["job.storage_bill_per_day"]
        )

    price, scaled = costs.cost_per_day, costs.scaled
    for parts in (scaled, costs.unscaled):
        assert parts.stalls + parts.saves + parts.lost_work + parts.restarts == approx(1 - parts.fed * parts.kept)
    assert figures["job.lost_cost_per_day"] == approx(price * (1 - scaled.fed * figures["job.goodput"]))
    assert figures["job.storage_cost_per_day"] == approx(price * (scaled.stalls + scaled.saves))
    assert figures["job.mfu"] == approx(0.4 * scaled.utilization)
    findings = result.record.findings
    # Causes of under 2% are not looked into.
    unnamed = figures["job.storage_cost_per_day"] - sum(finding.cost_per_day for finding in findings)
    assert -1e-6 <= unnamed <= 0.04 * price
    assert sum(finding.mfu_points_lost for finding in findings) <= 100 * (0.4 - figures["job.mfu"]) + 1e-9


@pytest.mark.parametrize("seed", range(28))
def test_the_needs_are_the_same_for_a_trial_of_any_size(seed):
    pattern, _ = drawn_job(seed)
    alike = [api.needs(pattern(64) | {"gpus": gpus}) for gpus in (1, 3, 8, 64)]
    assert alike == [approx(alike[0], rel=1e-9)] * 4


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 6, 7, 8])
def test_the_costs_are_the_same_from_1_to_64_gpus_where_the_storage_grows_with_the_trial(seed):
    # A host's GPUs share Mosaic's downloads, so a trial on less than a node really is another load.
    pattern, rate = drawn_job(seed)
    names = ("job.lost_cost_per_day", "job.storage_cost_per_day", "job.goodput", "job.mfu", "job.storage_bill_per_day")
    found = []
    for gpus in (1, 5, 64):
        stores = {"target": Store(at_rate(rate / 2)), "checkpoint": Store(shared_link(gpus * 20 * rate))}
        metrics = simulate(pattern(gpus), stores, probes=True)["metrics"]
        found.append({name: metrics[name] for name in names} | needs_in(metrics))
    assert found == [approx(found[0], rel=0.01)] * 3
