"""`iobench needs`, against hand-worked totals, and against storage that gives just what it asks."""

import json
import math
from functools import partial

import pytest
import yaml
from pytest import approx

from iobench.base.units import parse_rate
from iobench.commands.sweep.summary import add_scaling, point_of
from iobench.config.contracts import load_contract
from iobench.config.overrides import Setting
from iobench.config.patterns import open_pattern
from iobench.results.summary import RunSummary, SweepSummary
from tests.support.files import call
from tests.support.simulation import Store, shared_link, simulate
from tests.support.stored import saved_contract
from tests.support.workloads import loader

MIB, GIB = 2**20, 2**30
JOB = {"gpus": 1024, "mttf": "7.9h", "restart": 300}
# Each GPU takes 10 MB/s, in requests of 1 MB.
LOADER = loader(gpus=2, shards=60, readers=2, job=JOB)
SAVES = {"pattern": "checkpoint", "gpus": 2, "size_per_gpu": "256MiB", "count": 2, "job": JOB}
BOTH = LOADER | {"checkpoint": {"size_per_gpu": "256MiB", "every": 1000}}
TIERS = [{"name": "nvme", "target": "/n", "survives_node_loss": False}, {"name": "far", "target": "/f", "every": 2}]
OF_A_MODEL = {"pattern": "checkpoint", "gpus": 4, "count": 1, "job": JOB}


@pytest.fixture
def needs(iobench, monkeypatch):
    monkeypatch.chdir(iobench.folder)

    def run(patterns, *flags, expect=0):
        outcome = call("needs", *(iobench.write(one) if isinstance(one, dict) else one for one in patterns), *flags)
        assert outcome.code == expect, outcome.err
        return outcome

    return run


def totals(needs, patterns, *flags):
    return json.loads(needs(patterns, "--json", *flags).out)["metrics"]


def daly(save, restore, mttf=7.9 * 3600, restart=300):
    """The best goodput, by trying every second as the interval."""
    cycle = mttf * math.exp((restart + restore) / mttf)
    return max(interval / cycle / math.expm1((interval + save) / mttf) for interval in range(1, 20_000))


def test_a_loaders_totals_by_hand(needs):
    assert totals(needs, [LOADER], "--utilization", "90%") == approx(
        {"need.read_throughput": 9.216e9, "need.requests_per_second": 9216, "need.capacity": 6e9}
    )
    retinanet = totals(needs, ["retinanet-b200"], "--set", "job.gpus=1024", "--utilization", "100%")
    assert retinanet["need.requests_per_second"] == approx(24 / 0.04755 * 1024)


@pytest.mark.parametrize(("flags", "ratio"), [((), 1), (("--restore-ratio", "4"), 4)])
def test_the_totals_of_saves_give_the_goal_by_dalys_formula(needs, flags, ratio):
    found, size = totals(needs, [SAVES], "--goodput", "93%", *flags), 256 * GIB
    write, restore = found["need.write_throughput"], found["need.restore_throughput"]
    assert (daly(size / write, size / restore), restore) == approx((0.93, ratio * write), rel=1e-6)
    # Two are kept, and one is being written. A restore reads 8 MiB at a time.
    assert (found["need.capacity"], found["need.requests_per_second"]) == approx(
        (3 * size, max(write / (4 * MIB), restore / (8 * MIB)))
    )


def test_the_working_has_each_step(needs):
    text = " ".join(needs([BOTH]).out.split())
    # 35.1 s is the save that gives 94% by Daly's formula. Restarts lose 1 - exp(-335 s / 7.9 h).
    assert daly(35.1, 35.1) == approx(0.94, abs=5e-5)
    parts = [
        "Each GPU fetches 977 KiB for a step of 100 ms, which is 10 MB/s. For 1,024 GPUs, that makes 10.2 GB/s.",
        "95.0% of that is 9.73 GB/s. In requests of 977 KiB, that is 9,728 a second.",
        "The readers have 2,048 requests in flight, so one may take 211 ms on average.",
        "A save may take 35.1 s: 256 GiB at 7.83 GB/s.",
        "Restarts and restores lose 1.2% of the time, and saves and lost work 4.8%, which leaves 94.0%.",
        "the dataset's 5.59 GiB and 3 saves of 256 GiB",
    ]
    assert [part for part in parts if part not in text] == [], text


def test_two_patterns_need_what_one_with_both_does(needs):
    assert totals(needs, [LOADER, SAVES]) == approx(totals(needs, [BOTH]))


def test_the_need_does_not_depend_on_the_trial(needs):
    whole = {key: value for key, value in SAVES.items() if key != "size_per_gpu"} | {"size": "512MiB"}
    alike = [totals(needs, [SAVES | {"gpus": 16}]), totals(needs, [SAVES | {"scale": 0.1}]), totals(needs, [whole])]
    assert alike == [approx(totals(needs, [SAVES]))] * 3


def test_a_patterns_own_clause_is_the_goal_unless_a_flag_gives_one(needs):
    pattern = LOADER | {"require": {"gpu.utilization": ">= 50%"}}
    assert totals(needs, [pattern])["need.read_throughput"] == approx(5.12e9)
    assert totals(needs, [pattern], "--utilization", "1")["need.read_throughput"] == approx(10.24e9)


def test_a_quick_local_tier_lowers_what_shared_storage_must_give(needs):
    alone, helped = (totals(needs, [SAVES | {"tiers": TIERS}], *flags) for flags in ((), ("--local-rate", "2GB/s")))
    assert helped["need.write_throughput"] < alone["need.write_throughput"] / 5


def trial(needs, patterns, gpus, share, *flags):
    """The written contract's tests, each on links that have this share of what the trial's GPUs need."""
    found = totals(needs, patterns, "--gpus", gpus, "--out", name := f"contract-{share}.yaml", *flags)
    for test in load_contract(name).tests:
        rate = share * gpus / 1024 * found["need.write_throughput" if "Saves" in test.name else "need.read_throughput"]
        yield simulate(test.pattern, {place: Store(shared_link(rate)) for place in test.pattern.named_targets()})


CASES = {
    "a loader": ([LOADER], 3),
    "saves": ([SAVES], 8),
    "both in one pattern": ([BOTH], 2),
    "both in two": ([LOADER, SAVES], 1),
    "saves in the background": ([SAVES | {"mode": "async", "background_slowdown": "30%"}], 4),
    "at a given interval": ([SAVES | {"job": JOB | {"interval": "30min"}}], 2),
    "two tiers": ([SAVES | {"tiers": TIERS, "interval": "10min"}], 2),
    "a model": ([OF_A_MODEL | {"model": "llama3-8b"}], 8),
}


@pytest.mark.parametrize(("patterns", "gpus"), CASES.values(), ids=CASES)
def test_just_the_need_gives_the_goal_and_a_fifth_less_fails_the_contract(needs, patterns, gpus):
    goals = {"gpu.utilization": 0.92, "job.goodput": 0.935}
    flags = ("--utilization", "92%", "--goodput", "93.5%")
    checks = [check for run in trial(needs, patterns, gpus, 1.0, *flags) for check in run["checks"]]
    of_goals = [check for check in checks if check["metric"] in goals]
    assert of_goals and [check["value"] for check in of_goals] == approx(
        [goals[one["metric"]] for one in of_goals], abs=0.002
    )
    if "tiers" in patterns[0]:
        # A drain must read its first parts before it can write them, which the need leaves out.
        checks = [check for run in trial(needs, patterns, gpus, 1.05, *flags) for check in run["checks"]]
    assert [check for check in checks if check["verdict"] != "pass"] == []
    assert {check["verdict"] for run in trial(needs, patterns, gpus, 0.8, *flags) for check in run["checks"]} == {
        "fail"
    }


def test_a_job_that_reads_and_saves_in_one_run_gets_both_goals(needs):
    found = totals(needs, [BOTH])
    links = {"target": found["need.read_throughput"], "checkpoint": found["need.write_throughput"]}
    run = simulate(BOTH, {place: Store(shared_link(rate * 2 / 1024)) for place, rate in links.items()})
    assert (run["costs"]["scaled"]["fed"], run["metrics"]["job.goodput"]) == approx((0.95, 0.94), abs=0.002)


def test_a_librarys_own_work_is_allowed_for(needs):
    pattern = SAVES | {"library": {"name": "torch-save", "save_rate": "20MB/s", "restore_rate": "20MB/s"}}
    assert totals(needs, [pattern])["need.write_throughput"] > 1.3 * totals(needs, [SAVES])["need.write_throughput"]
    (run,) = trial(needs, [pattern], 2, 1.0)
    assert {check["verdict"] for check in run["checks"]} == {"pass"}


@pytest.mark.parametrize(
    ("pattern", "flags", "cause"),
    [
        # With no save time, only restarts lose time: exp(-300 s / 7.9 h).
        (SAVES, ("--goodput", "99%"), "the job would get 99.0%. A failure every 7.9 h, with 5 min to restart"),
        (SAVES | {"job": JOB | {"interval": "2h"}}, (), "half of job.interval"),
        (SAVES | {"tiers": TIERS[:1]}, (), "no tier survives the loss of a node"),
        (SAVES | {"job": {"gpus": 8}}, (), "Give job.mttf"),
        # Two readers decode a batch in 250 ms each.
        (LOADER | {"decode_time": "25ms"}, (), "the most is 80.0%, even where reads take no time. Raise readers"),
        (LOADER | {"step_time": 0}, (), "Set step_time"),
        (LOADER | {"dataset": {"url": "/data"}}, (), "add --inspect"),
        (LOADER, ("--gpus", "2048", "--out", "c.yaml"), "the job has only 1,024 GPUs"),
        (LOADER, ("--utilization", "95"), "more than 100%"),
        (LOADER, ("--utilization", "0"), "more than zero"),
        ("quickstart", (), "there is no `job:`"),
        ("shuffle", (), "no need follows from shuffle"),
    ],
)
def test_where_there_is_no_answer_it_says_why(needs, tmp_path, pattern, flags, cause):
    assert cause in needs([pattern], *flags, expect=2).err
    assert not (tmp_path / "c.yaml").exists()


def test_the_contract_keeps_the_users_words_and_overwrites_nothing(needs, tmp_path):
    needs([BOTH | {"target": "./here"}], "--gpus", "8", "--out", "c.yaml")
    before = (tmp_path / "c.yaml").read_text()
    reads, flat_out, saves = (test["run"] for test in yaml.safe_load(before)["tests"])
    assert (reads["step_time"], reads["target"], reads["dataset"]["shards"]) == ("100ms", "./here", 80)
    assert (flat_out["step_time"], saves["size_per_gpu"], saves["gpus"]) == (0, "256MiB", 8)
    assert "exists" in needs([LOADER], "--out", "c.yaml", expect=2).err
    assert (tmp_path / "c.yaml").read_text() == before and not (tmp_path / "here").exists()


@pytest.mark.parametrize("link", [1e7, 1e9])
def test_a_sweeps_total_for_saves_is_the_need_whatever_was_measured(needs, link):
    runs = [RunSummary(**simulate(SAVES | {"gpus": gpus}, Store(shared_link(link)))) for gpus in (1, 2)]
    sweep = SweepSummary(
        name="", status="complete", plotted="write.throughput", points=[point_of({}, "", run) for run in runs]
    )
    add_scaling(sweep, open_pattern(SAVES).build(), runs[-1])
    assert sweep.scaling.required_bandwidth == approx(totals(needs, [SAVES])["need.write_throughput"])
    assert "must guarantee 7.83 GB/s in all for saves and restores, for 94.0% goodput" in sweep.scaling.text


def test_a_trial_of_another_size_is_warned_of(needs):
    needs([LOADER], "--out", "c.yaml")
    assert "anew" not in call("validate", "c.yaml", "--dry-run").out
    assert "are the share of 2 GPUs, and not of 4" in call("validate", "c.yaml", "--dry-run", "--gpus", "4").out


def test_a_librarys_contract_holds_on_another_kind_of_storage(needs):
    """On a folder it reads in small pieces, and on S3 a shard in one request."""
    pattern = LOADER | {"library": "webdataset", "dataset": LOADER["dataset"] | {"shards": 8}}
    del pattern["request_size"]
    assert "For an object store, add --target" in needs([pattern], "--out", "c.yaml").out
    assert "For an object store" not in needs([pattern], "--target", "s3://bucket").out
    flat_out = load_contract("c.yaml", Setting("target", "s3://bucket", "")).tests[1].pattern
    assert list(flat_out.require) == ["read.throughput"]


def test_a_contracts_result_has_the_totals_that_it_was_written_for(needs, tmp_path):
    flags = ("--goodput", "92%", "--restore-ratio", "3", "--utilization", "90%")
    found = totals(needs, [BOTH | {"steps": 1000}], "--gpus", "4", "--out", "c.yaml", *flags)
    contract = load_contract("c.yaml", None, (Setting("repeats", 1, ""),))
    result = saved_contract(tmp_path / "result", contract, partial(shared_link, 1.024e8), probes=True)
    assert {name: result.metrics[name] for name in found} == approx(found)
    costs = result.record.costs
    assert (costs.scaled.fed, costs.unscaled.fed) == (1, approx(0.01, rel=0.01))


# Its 16 model-parallel ranks have 128 replicas, which share the writing of the weights.
REPLICATED = {
    "pattern": "checkpoint",
    "mode": "async",
    "target": "s3://bucket",
    "model": {"hidden_size": 4096, "ffn_size": 196_608, "layers": 94, "heads": 64, "kv_heads": 4}
    | {"tensor_parallel": 2, "pipeline_parallel": 8, "zero_stage": 1},
    "job": {"gpus": 2048, "gpus_per_node": 4, "interval": "30min", "mttf": "12h"},
}


@pytest.mark.parametrize(("library", "least"), [(None, 0.999), ("dcp", 0.9)])
def test_a_slice_with_more_than_its_share_of_the_bytes_is_asked_for_its_share_of_the_rate(needs, library, least):
    """A library's own work lengthens the save, so the rate that a trial shows on its share of the link is lower."""
    patterns = [[REPLICATED | {"library": library, "gpus": gpus}] for gpus in (2, 64)]
    found = totals(needs, patterns[0], "--goodput", "90%", "--out", "c.yaml")
    assert totals(needs, patterns[1], "--goodput", "90%") == approx(found)
    clause = load_contract("c.yaml").tests[0].pattern.require["tier.target.write_throughput"]
    assert least <= parse_rate(clause.removeprefix(">= ")) / (found["need.write_throughput"] * 2 / 2048) <= 1


@pytest.mark.parametrize("library", ["webdataset", "webdataset-s3fs", "hf-datasets", "litdata", "mosaic-streaming"])
def test_a_librarys_contract_is_long_enough_to_tell_the_need_from_a_fifth_less(needs, library):
    dataset = {"shards": 8, "samples_per_shard": 8, "sample_size": "100kB"}
    pattern = LOADER | {"library": library, "dataset": dataset, "batch_size": 4, "target": "s3://b"}
    pattern |= {"job": {"gpus": 1024, "gpus_per_node": 2}}
    just, less = (next(trial(needs, [pattern], 2, share))["metrics"]["gpu.utilization"] for share in (1.0, 0.8))
    assert just == approx(0.95, abs=0.02) and less < 0.93


def test_work_that_overlaps_a_save_is_not_added_to_it(needs):
    """The connector sends many parts while it serializes the next, which takes 27 s for a save."""
    library = {"name": "dcp-s3torchconnector", "save_rate": "10MB/s", "part_size": "5MiB"}
    pattern = SAVES | {"library": library, "target": "s3://b"}
    (run,) = trial(needs, [pattern], 2, 1.0)
    assert run["metrics"]["job.goodput"] == approx(0.94, abs=0.003)


def test_a_loader_that_reads_in_bursts_needs_more_than_its_mean(needs):
    """A request brings 10 batches, and is sent 2 steps before the first is due. At 90%, it may take 2 + 10/9 steps."""
    pattern = LOADER | {"readers": 1, "request_size": "10MB"}
    flags = ("--utilization", "90%")
    by_hand = 1024 * 10e6 / (0.1 * (2 + 10 / 9))
    assert totals(needs, [pattern], *flags)["need.read_throughput"] == approx(by_hand, rel=0.01)
    assert "idle between bursts" in needs([pattern], *flags).out
    paced, _ = trial(needs, [pattern], 2, 1.0, *flags)
    assert paced["metrics"]["gpu.utilization"] == approx(0.9, abs=0.002)


def test_a_loader_that_waits_for_its_own_decoding_cannot_be_helped(needs):
    pattern = LOADER | {"prefetch": 0, "decode_time": "5ms"}
    assert "even where reads take no time" in needs([pattern], expect=2).err


def test_bursts_of_thousands_of_steps_follow_the_same_sum(needs):
    """A request brings 5,000 batches of 10 kB."""
    dataset = {"shards": 8, "samples_per_shard": 50_000, "sample_size": "1kB"}
    pattern = LOADER | {"dataset": dataset, "request_size": "50MB"}
    by_hand = 1024 * 50e6 / (0.1 * (2 + 5000 / 9))
    assert totals(needs, [pattern], "--utilization", "90%")["need.read_throughput"] == approx(by_hand, rel=0.005)


def test_the_interval_in_the_working_is_dalys(needs):
    save, mttf = 35.1, 7.9 * 3600
    ratio = save / (2 * mttf)
    best = math.sqrt(2 * save * mttf) * (1 + math.sqrt(ratio) / 3 + ratio / 9) - save
    assert f"every {best / 60:.3g} min" in " ".join(needs([SAVES]).out.split())


def test_background_saves_add_their_requests_to_the_reads(needs):
    """A save to a folder has parts of 4 MiB."""
    found = totals(needs, [LOADER, SAVES | {"mode": "async"}])
    assert found["need.requests_per_second"] == approx(9728 + found["need.write_throughput"] / (4 * MIB))


def test_a_librarys_own_time_in_the_working_by_hand(needs):
    """256 MiB at 20 MB/s, and at 40 MB/s."""
    times = {"save_tensor_time": 0, "restore_tensor_time": 0}
    library = {"name": "torch-save", "save_rate": "20MB/s", "restore_rate": "40MB/s"} | times
    text = " ".join(needs([SAVES | {"library": library}]).out.split())
    assert "and the library's own 13.4 s" in text and ", and 6.71 s" in text


def test_one_gpu_that_gathers_needs_the_whole_total(needs):
    pattern = SAVES | {"layout": "rank-zero"}
    write = totals(needs, [pattern], "--out", "c.yaml")["need.write_throughput"]
    assert daly(256 * GIB / write, 256 * GIB / write) == approx(0.94, rel=1e-6)
    assert load_contract("c.yaml").tests[0].pattern.require["tier.target.write_throughput"] == ">= 7.832 GB/s"


def test_replicated_weights_are_saved_once_and_restored_by_every_gpu(needs):
    """Llama 3 8B under ZeRO-1: 12 bytes a parameter are sharded, and each of 16 GPUs needs the other 2."""
    pattern = OF_A_MODEL | {"model": {"name": "llama3-8b", "zero_stage": 1}, "job": JOB | {"gpus": 16}}
    rate, parameters = totals(needs, [pattern])["need.write_throughput"], 8_030_261_248
    assert daly(14 * parameters / rate, (12 + 2 * 16) * parameters / rate) == approx(0.94, rel=1e-6)


def test_planning_in_the_working_by_hand(needs):
    """Each GPU has 16 tensors, so the job has 16,384 pieces."""
    library = {"name": "dcp", "save_plan_time": "100us", "restore_plan_time": "200us"}
    text = " ".join(needs([SAVES | {"library": library}]).out.split())
    assert "adds 1.64 s to a save, and 3.28 s to a restore" in text
