"""`together`: hand-worked shares on the virtual clock, and its keys."""

import numpy as np
import pytest
import yaml

import iobench as api
from iobench.base.errors import InputError
from iobench.config.contracts import load_contract
from iobench.config.overrides import Setting
from iobench.config.patterns import open_pattern
from iobench.engine.layout import apportion
from iobench.runner.series.concurrent import placements_of
from tests.support.simulation import Store, at_rate, shared_link, simulate
from tests.support.together import jobs, loader, neighbours, weights
from tests.support.workloads import paced, small


@pytest.mark.parametrize(("rate", "gpus", "hosts"), [(4.4e6, 1, 1), (10e6, 2, 2)])
def test_two_equal_loaders_halve_a_link_that_feeds_one(rate, gpus, hosts):
    summary = simulate(jobs(True, a=loader(400, gpus), b=loader(400, gpus)), Store(shared_link(rate)), 1, hosts)
    found, share = summary["metrics"], rate / 2 / (4e6 * gpus)
    for name, other in ("ab", "ba"):
        assert found[f"jobs.{name}.alone.gpu.utilization"] > 0.97
        assert found[f"jobs.{name}.gpu.utilization"] == pytest.approx(share, abs=0.01)
        assert found[f"jobs.{name}.interference.{other}.slowdown"] == pytest.approx(1 - share, abs=0.02)
        assert neighbours(summary)[name]["gpu_time_lost"] == pytest.approx(1 - share, abs=0.02)
    assert found["read.bytes"] == 2 * found["jobs.a.read.bytes"] == 2 * gpus * 80e6
    assert [gpu["rank"] for gpu in summary["per_gpu"]] == list(range(2 * gpus))
    assert "gpu.utilization" not in found


def test_a_late_job_is_blamed_for_its_own_time_only_and_without_a_run_alone():
    # For 5 s each gets half of 4 MB/s, so the loader waits 2.5 s beside its 20 s of compute.
    store = Store(shared_link(4.05e6))
    summary = simulate(jobs(starts={"load": 5}, train=loader(400), load=weights(10e6)), store)
    found = summary["metrics"]
    assert min(entry[4] for entry in store.log if "weights" in entry[1]) == pytest.approx(5)
    assert found["jobs.load.model_load.time"] == pytest.approx(5, abs=0.2)
    assert found["jobs.train.interference.load.slowdown"] == pytest.approx(2.5 / 22.5, abs=0.02)
    assert "between 5 s and 9.9" in neighbours(summary)["train"]["evidence"] and "load" not in neighbours(summary)
    assert [one["id"] for one in summary["findings"] if one["severity"] != "info"] == ["noisy-neighbour"]
    assert "What the others cost load is not known" in summary["headline"][-1]
    before, during = summary["own_sections"][1]["blocks"][-1]["rows"]
    assert before[3] == "–" and 50 <= int(during[2].split()[2].rstrip("%")) <= 56
    rates = [float(cell.split()[0]) for cell in (before[2], *during[2:])]
    assert rates == pytest.approx([4, 2, 2], rel=0.05)
    chart = summary["own_sections"][1]["blocks"][0]
    (busy,) = chart["lines"].values()
    periods = (np.linspace(start, start + 4) for start in (0.5, 5.5, 11))
    means = [np.interp(moments, chart["along"], busy).mean() for moments in periods]
    assert means == pytest.approx([1, 0.5, 1], abs=0.02)


def test_blame_goes_to_those_that_were_there_in_proportion():
    pattern = jobs(
        True,
        {"long": 2, "short": 14, "after": 40},
        train=loader(400),
        long=weights(12e6),
        short=weights(4e6),
        after=weights(8e6),
    )
    summary = simulate(pattern, Store(shared_link(4.05e6)))
    long, short, after = (
        summary["metrics"][f"jobs.train.interference.{n}.slowdown"] for n in ("long", "short", "after")
    )
    assert (long / (long + short), after) == (pytest.approx(0.75, abs=0.04), 0)
    assert set(neighbours(summary)) == {"train", "long", "short"}


def test_jobs_on_storages_of_their_own_hurt_no_one_and_a_slow_one_is_not_blamed_on_the_other():
    pattern = jobs(True, a=loader() | {"target": "/a"}, b=loader() | {"target": "/b"})
    summary = simulate(pattern, {"a.target": Store(shared_link(5e6)), "b.target": Store(shared_link(2e6))})
    assert summary["metrics"]["jobs.b.gpu.utilization"] == pytest.approx(0.5, abs=0.01)
    assert neighbours(summary) == {} and {one["member"] for one in summary["findings"]} == {"b"}


def test_a_trickle_is_not_blamed_for_a_storage_that_was_faster_later():
    def seconds(operation, key, size, now):
        return size / (1e8 if now < 5 else 1e9)

    summary = simulate(jobs(True, train=loader(100), load=weights(2e8)), Store(seconds))
    assert summary["metrics"]["jobs.load.interference.slowdown"] == pytest.approx(0.9)
    assert neighbours(summary) == {} and "no other job did enough" in summary["headline"][1]


def test_clauses_are_judged_by_the_job_that_they_name():
    shrunk = weights(8e6, scale=0.5, require={"model_load.time": "<= 1min"})
    require = {
        "Jobs.Big-1.GPU.Utilization": ">= 99%",
        "jobs.Big-1.alone.gpu.utilization": ">= 97%",
        "jobs.Big-1.interference.slowdown": "<= 1%",
        "jobs.Big-1.read.latency_p999": "<= 1min",
        "requests.errors": "<= 0",
    }
    summary = simulate(jobs(True, load=shrunk, **{"Big-1": loader()}) | {"require": require}, Store(shared_link(4.1e6)))
    assert {check["metric"]: check["verdict"] for check in summary["checks"]} == {
        "jobs.load.model_load.time": "inconclusive",
        "jobs.Big-1.gpu.utilization": "fail",
        "jobs.Big-1.alone.gpu.utilization": "pass",
        "jobs.Big-1.interference.slowdown": "fail",
        "jobs.Big-1.read.latency_p999": "inconclusive",
        "requests.errors": "pass",
    }


def test_a_clause_that_names_no_job_says_how_to():
    pattern = jobs(load=weights(8e6), train=loader()) | {"require": {"gpu.utilization": ">= 1%"}}
    (check,) = simulate(pattern, Store(shared_link(4.1e6)))["checks"]
    assert check["verdict"] == "inconclusive" and check["reason"].endswith("as jobs.train.gpu.utilization")


def test_the_planned_time_is_that_of_the_last_to_end_and_of_each_alone():
    steps = {"pattern": "training-read", "dataset": paced("")["dataset"], "batch_size": 1, "step_time": 0.1}
    pattern = jobs(True, {"short": 8}, long=steps | {"steps": 100}, short=steps | {"steps": 30})
    assert api.plan(pattern | {"target": "null://"})["plan.time"] == pytest.approx((8 + 3) + 10 + 3)


def test_a_job_keeps_the_figures_that_it_has_by_itself():
    keys = small("checkpoint", seed=0)
    by_itself = simulate(keys, Store(at_rate(1e8)))["metrics"]
    found = simulate(jobs(starts={"a": 3}, a=keys, b=loader(20)), Store(at_rate(1e8)))["metrics"]
    assert {name: found[f"jobs.a.{name}"] for name in by_itself} == pytest.approx(by_itself, rel=0.011)


def test_jobs_come_from_files_and_take_settings(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/t.jsonl").write_text('{"timestamp": 0, "input_length": 9, "hash_ids": [1]}')
    (tmp_path / "in/kv.yaml").write_text("pattern: kv-cache\ntrace: t.jsonl\ntarget: /replaced\n")
    listed = [
        {"name": "a", "run": "quickstart", "set": {"dataset.shards": 8, "checkpoint.every": 5}},
        {"name": "b", "run": "in/kv.yaml"},
        {"name": "c", "run": loader() | {"target": "/own"}},
    ]
    (file := tmp_path / "all.yaml").write_text(
        yaml.safe_dump({"pattern": "together", "target": "/all", "jobs": listed})
    )
    pattern = open_pattern(file).build()
    assert [(job.run.target.url, job.run.seed) for job in pattern.jobs] == [("/all", 0), ("/all", 1), ("/own", 2)]
    found = api.plan(file, {"jobs.a.dataset.samples_per_shard": 800, "jobs.c.run.step_time": "25ms", "gpus": 12})
    assert (found["jobs.a.dataset.samples"], found["jobs.a.steps"], found["jobs.c.read.demand_per_gpu"]) == (
        6400,
        25,
        8e6,
    )
    assert found["plan.space"] == sum(found[f"jobs.{name}.plan.space"] for name in "abc")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("jobs:\n- {name: a, run: quickstart}\n- {name: A, run: quickstart}", "two jobs are named"),
        ("jobs:\n- {name: a.b, run: quickstart}", "all.yaml:3: jobs.0.name: .*letters"),
        ("jobs:\n- {name: a, run: quikstart}", "all.yaml:3: .*Did you mean 'quickstart'"),
        ("jobs:\n- {name: a, run: all.yaml}", "give one workload"),
        ("jobs:\n- {name: a}", "run: this key is required"),
        ("jobs:\n- quickstart", "expected a mapping"),
        ("jobs: []", "at least 1"),
        ("jobs:\n- name: a\n  run:\n    pattern: shuffle\n    rouns: 2", "all.yaml:6: .*Did you mean 'rounds'"),
        ("jobs:\n- {name: a, run: quickstart, set: {readers: many}}", "all.yaml:3: readers"),
        ("jobs:\n- {name: a, run: quickstart}\nrequire: {jobs.b.steps: '> 1'}", "nothing runs as 'jobs.b'"),
        ("jobs:\n- {name: a, run: quickstart}\nrequire: {jobs.a.alone.steps: '> 1'}", "nothing runs as"),
        ("jobs:\n- {name: a, run: quickstart}\nrequire: {jobs.a.step: '> 1'}", "Did you mean 'jobs.a.steps'"),
        ("gpus: 1\njobs:\n- {name: a, run: shuffle}\n- {name: b, run: shuffle}", "this is the total"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    (file := tmp_path / "all.yaml").write_text(f"pattern: together\n{text}\n")
    with pytest.raises(InputError, match=cause):
        api.plan(file)


@pytest.mark.parametrize(("total", "counts"), [(4, [1, 1, 2]), (12, [7, 3, 2]), (16, [8, 4, 4])])
def test_a_total_of_gpus_is_shared_out_in_whole_groups(total, counts):
    pattern = open_pattern("shared-storage").with_settings(Setting("gpus", total, "--gpus")).build()
    assert [job.run.gpus for job in pattern.jobs] == counts
    assert open_pattern(jobs(a=loader(gpus=6), b=loader(gpus=2))).build().gpus_per_group() == 4


def test_a_saved_contract_follows_another_target_but_for_jobs_that_named_their_own():
    tiers = [{"name": "far", "target": "/tier"}]
    run = jobs(a=loader(), b=loader() | {"target": "/own"}, c=small("checkpoint", tiers=tiers))
    first = load_contract({"target": "/north", "tests": [{"run": run, "require": {"requests.errors": "<= 0"}}]})
    again = load_contract(first.written_out({}), Setting("target", "/south", "--target"))
    assert [place.target.url for place in again.tests[0].pattern.named_targets().values()] == [
        "/south",
        "/own",
        "/tier",
    ]


def test_a_difference_that_chance_explains_is_no_loss():
    def seconds(operation, key, size, now):
        return size / (1e8 if now < 0.015 else 2e8)

    found = simulate(jobs(True, a=weights(2e6), b=weights(2e6)), Store(seconds))["metrics"]
    assert found["jobs.a.model_load.time"] > 1.3 * found["jobs.b.alone.model_load.time"]
    assert found["jobs.a.interference.slowdown"] == found["jobs.b.interference.slowdown"] == 0


def test_hosts_are_dealt_by_gpus_where_there_are_enough():
    members = open_pattern(jobs(a=loader(gpus=6), b=loader(gpus=2))).build().at_once()
    assert placements_of(members, list("wxyz")) == {"a": (["w", "x", "y"], 1), "b": (["z"], 1)}
    assert placements_of(members, ["w"]) == {"a": (["w"], 2), "b": (["w"], 2)}
    assert (apportion(3, [100, 1, 1]), apportion(8, [4, 2, 2]), apportion(7, [1, 2])) == ([1, 1, 1], [4, 2, 2], [2, 5])
