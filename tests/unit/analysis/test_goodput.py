"""The goodput model, against published figures and a failure simulation that shares no code with it."""

import json
import random
from itertools import product

import pytest
from pytest import approx

from iobench import InputError, plan
from iobench.analysis.job.goodput import Failures, Strategy, TierTimes, goodput
from iobench.cli.main import invoke
from tests.support.simulation import Store, shared_link, simulate

HOUR = 3600


def command(capsys, *arguments):
    assert invoke(["goodput", "--json", *map(str, arguments)]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("mttf", "save", "interval", "share"),
    [("7.9h", 17, 972, 0.9557), ("7.9h", 129, 2623, 0.8982), ("87.84h", 17, 3268, 0.9887)],
)
def test_one_tier_gives_dalys_figures(capsys, mttf, save, interval, share):
    found = command(capsys, "--mttf", mttf, "--save", save, "--restart", "300s")
    assert found["interval"] == approx(interval, abs=1)
    assert found["goodput"] == approx(share, abs=0.00005)


def test_a_given_interval_is_judged_as_it_is(capsys):
    found = command(capsys, "--mttf", "1h", "--save", 0, "--restart", 0, "--interval", "1h")
    assert (found["goodput"], found["interval"]) == (approx(1 / (2.718281828 - 1)), HOUR)


@pytest.mark.parametrize("arguments", [["--save", "17"], ["--mttf", "1h"], ["--save", "1GB", "--mttf", "1h"]])
def test_missing_or_wrong_inputs_are_refused(capsys, arguments):
    assert invoke(["goodput", *arguments]) == 2
    assert capsys.readouterr().err.count("\n") == 1


def simulate_failures(interval, write, staging, drain, every, restores, failures, count=20_000):
    """Walks a job through time, save by save. Work is counted in saves."""
    draw = random.Random(1)
    blocked = write if staging is None else staging
    lag = 0 if staging is None else write
    local = durable = 0
    drains = []
    clock, restore = 0.0, restores[0]
    for failure in range(count):
        dies = clock + failures.mttf * draw.expovariate(1)
        now = clock + failures.restart + restore
        # Later drains supersede those of all but the last saves.
        early = max(0, int((dies - now - lag - drain) / (interval + blocked)) - every)
        now, local = now + early * (interval + blocked), local + early
        while (now := now + interval + blocked) + lag <= dies:
            local += 1
            restore = restores[0]
            if local % every == 0:
                drains.append((now + lag + drain, local))
        while drains and drains[0][0] <= dies:
            durable = drains.pop(0)[1]
        if draw.random() < failures.node_loss_share or failure == count - 1:
            local, drains, restore = durable, [], restores[1]
        clock = dies
    return durable * interval / clock


GRID = list(product((1.8 * HOUR, 7.9 * HOUR), (0.1, 0.5, 1.0), ((5, None), (60, 2)), ((120, 1), (900, 6))))


@pytest.mark.parametrize(("mttf", "loss", "first", "second"), GRID)
def test_two_tiers_agree_with_a_failure_simulation(mttf, loss, first, second):
    (write, staging), (drain, every) = first, second
    failures = Failures(mttf, 300, loss)
    strategy = Strategy(TierTimes("local", write, 10, False), TierTimes("safe", drain, 200, True, every), staging)
    simulated = simulate_failures(400, write, staging, drain, every, (10, 200), failures)
    assert goodput(strategy, failures, 400) == approx(simulated, abs=0.005)


def simulate_background_saves(interval, staging, write, slowdown, copy, restores, failures, count=20_000):
    """Walks a job whose steps slow beside each save, and whose saves are then copied to a peer. Work is in saves."""
    draw = random.Random(2)
    local = safe = 0
    copies = []
    period = write + max(0.0, interval - write * (1 - slowdown)) + staging
    clock, restore = 0.0, restores[0]
    for failure in range(count):
        dies = clock + failures.mttf * draw.expovariate(1)
        now = saving_until = clock + failures.restart + restore
        while True:
            done_beside_the_save = (saving_until - now) * (1 - slowdown)
            now = saving_until + max(0.0, interval - done_beside_the_save) + staging
            saving_until = now + write
            if saving_until > dies:
                break
            local, restore = local + 1, restores[0]
            # Later copies supersede those of all but the last saves.
            early = max(0, int((dies - saving_until - copy) / period))
            now, saving_until, local = now + early * period, saving_until + early * period, local + early
            copies.append((saving_until + copy, local))
        while copies and copies[0][0] <= dies:
            safe = copies.pop(0)[1]
        if draw.random() < failures.node_loss_share or failure == count - 1:
            local, copies, restore = safe, [], restores[1]
        clock = dies
    return safe * interval / clock


@pytest.mark.parametrize(
    ("mttf", "loss", "write", "slowdown", "replicas"),
    list(product((1.8 * HOUR, 7.9 * HOUR), (0.3, 1.0), (67, 436, 900), (0.2, 0.54), (1, 2))),
)
def test_replicas_and_slowdown_agree_with_a_failure_simulation(mttf, loss, write, slowdown, replicas):
    failures, local = Failures(mttf, 300, loss), TierTimes("local", write, 20, False, replicas=replicas, copy=45)
    strategy = Strategy(local, local.on_peers, 0.78, slowdown)
    simulated = simulate_background_saves(600, 0.78, write, slowdown, replicas * 45, (20, 65), failures, count=8000)
    assert goodput(strategy, failures, 600) == approx(simulated, abs=0.005)


def test_a_run_ranks_its_tiers_and_a_saved_result_gives_the_same(capsys, tmp_path):
    tiers = [{"name": "nvme", "target": "null://", "survives_node_loss": False}, {"name": "s3", "target": "null://"}]
    job = {"gpus": 1024, "mttf": "7.9h", "mfu": "40%", "price_per_gpu_hour": 2}
    pattern = {"pattern": "checkpoint", "size_per_gpu": "8MB", "interval": 200, "tiers": tiers, "job": job}
    summary = simulate(pattern, {"nvme": Store(shared_link(4e6)), "s3": Store(shared_link(8e6 / 129))})
    choices = summary["goodput"]["choices"]
    assert [choice["tiers"] for choice in choices] == [["nvme", "s3"], ["s3"], ["nvme"]]
    assert choices[2]["goodput"] == 0
    interval = summary["metrics"]["job.interval"]
    assert summary["metrics"]["job.mfu"] == approx(0.4 * interval / (interval + 2))
    running = 1 - summary["costs"]["scaled"]["restarts"]
    assert summary["metrics"]["job.storage_cost_per_day"] == approx(1024 * 2 * 24 * running * 2 / (interval + 2))
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    found = command(capsys, tmp_path)
    assert found["goodput"] == summary["metrics"]["job.goodput"]
    assert any("storage scales from the 1 GPU measured to 1,024" in note for note in found["assumptions"])
    assert command(capsys, tmp_path, "--mttf", "87h")["goodput"] > found["goodput"]


def test_mfu_follows_from_the_model_and_its_tokens():
    # 6 × 8,030,261,248 + 12 × 32 × 4,096 × 8,192 FLOP a token, 65,536 tokens a second, on 8 H100s.
    ideal = (6 * 8_030_261_248 + 12 * 32 * 4096 * 8192) * 65_536 / (8 * 989e12)
    job = {"gpu": "H100", "gpus": 8, "model": "llama3-8b", "tokens_per_step": 65_536, "price_per_gpu_hour": 3}
    dataset = {"shards": 100, "sample_size": 1000}
    pattern = {
        "pattern": "training-read",
        "dataset": dataset,
        "batch_size": 1,
        "step_time": 1,
        "readers": 1,
        "job": job,
    }
    summary = simulate(pattern, Store(lambda *_: 2.0))
    busy = 100 / 199
    assert summary["metrics"]["job.mfu"] == approx(ideal * busy)
    assert summary["findings"][0]["mfu_points_lost"] == approx(100 * ideal * (1 - busy))
    assert summary["findings"][0]["cost_per_day"] == approx(8 * 3 * 24 * (1 - busy))


@pytest.mark.parametrize(("keys", "cause"), [({}, "Add job.step_time"), ({"step_time": 5}, "Set job.gpus")])
def test_an_mfu_that_cannot_be_derived_or_cannot_be_true_is_refused(keys, cause):
    job = {"gpu": "h100", "model": "llama3-70b", "tokens_per_step": 4_000_000} | keys
    with pytest.raises(InputError, match=cause):
        plan({"pattern": "checkpoint", "size": "1MB", "job": job})


def test_a_lone_node_local_tier_has_no_goodput_but_a_sound_interval():
    pattern = {"pattern": "checkpoint", "size": "10MB", "job": {"mttf": "3h", "mfu": 0.4}}
    safe, local = (
        simulate(
            pattern | {"tiers": [{"name": "a", "target": "a", "survives_node_loss": survives}]},
            {"a": Store(shared_link(1e6))},
        )
        for survives in (True, False)
    )
    assert (local["metrics"]["job.goodput"], local["metrics"]["job.mfu"]) == (0, approx(safe["metrics"]["job.mfu"]))
    assert any(note.startswith("No tier survives") for note in local["assumptions"])
