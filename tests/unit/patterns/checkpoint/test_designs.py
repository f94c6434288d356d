"""Background saves, replicas, the table of designs and the remedies of a slow save, on a virtual clock."""

import re

import pytest
from pytest import approx

from iobench import InputError, plan
from iobench.cli.terminal import documents as terminal
from iobench.config.overrides import Setting
from iobench.config.patterns import open_pattern
from iobench.reports.outline import outline
from iobench.reports.outline.designs import designs_section
from iobench.results.parts import Goodput
from iobench.results.summary import RunSummary
from tests.support.simulation import Store, at_rate, limited, shared_link, simulate

JOB = {"gpus": 1024, "mttf": "7.9h", "price_per_gpu_hour": 2}
NVME = {"name": "nvme", "target": "a", "survives_node_loss": False}
S3 = {"name": "s3", "target": "null://"}


def checkpoint(**keys):
    return {"pattern": "checkpoint", "size_per_gpu": "4MB", "count": 3, "interval": 1800} | keys


@pytest.mark.parametrize(("processes", "hosts"), [(1, 1), (4, 1), (1, 2)])
def test_the_published_background_save(processes, hosts):
    """It blocked for 0.78 s, and slowed training from 700 to 320 tokens a second for 436 s."""
    keys = {"gpus": 2, "mode": "async", "staging_rate": 4e6 / 0.78, "background_slowdown": 380 / 700}
    pattern = checkpoint(**keys, job={"interval": 1800, "mfu": 0.5})
    metrics = simulate(pattern, Store(at_rate(4e6 / 436)), processes, hosts)["metrics"]
    slowed = 436 * 380 / 700
    assert (metrics["checkpoint.blocked_time"], metrics["checkpoint.durable_time"]) == approx((0.78, 436.78))
    # No step follows the last save.
    assert metrics["gpu.utilization"] == approx(5400 / (5400 + 3 * 0.78 + 2 * slowed))
    assert metrics["job.mfu"] == approx(0.5 * 1800 / (1800 + 0.78 + slowed))


@pytest.mark.parametrize("overshoot", [0, 0.001])
def test_each_step_beside_a_save_is_slower(overshoot):
    saves = {"size": "5MB", "every": 10, "mode": "async", "background_slowdown": "50%", "staging_rate": 1e15}
    pattern = {"pattern": "training-read", "dataset": {"shards": 30, "sample_size": 1}, "batch_size": 1, "step_time": 1}
    pattern["checkpoint"] = saves | {"writers": 1}
    summary = simulate(pattern, Store(at_rate(1e6, ["write"])), overshoot=overshoot)
    # Two of the three saves run beside steps, for 5 s at half speed.
    assert summary["metrics"]["gpu.utilization"] == approx(30 / 35, rel=0.002)


def test_a_save_that_outlasts_the_interval_sets_the_pace():
    pattern = checkpoint(mode="async", staging_rate=1e15, background_slowdown=0.5, interval=1, count=101)
    summary = simulate(pattern, Store(at_rate(1e6)))
    assert summary["metrics"]["gpu.utilization"] == approx(101 / 401)


def designs(tiers, **keys):
    """A save to nvme takes 2 s and a restore 1 s. On s3 they take 100 s and 50 s."""

    def store(seconds):
        return Store(lambda operation, *_: {"write": seconds, "read": seconds / 2}.get(operation, 0.0))

    pattern = checkpoint(tiers=tiers, job=JOB, staging_rate="8MB/s", **keys)
    summary = simulate(pattern, {"nvme": store(2), "s3": store(100)})
    rows = summary["goodput"]["designs"]
    return summary, {(*row["tiers"], row["replicas"], row["in_background"]): row for row in rows}


def test_each_useful_design_has_a_row():
    summary, rows = designs([NVME | {"replicas": 2, "copy_rate": "8MB/s"}, S3], background_slowdown=0.5)
    # A node has 8 GPUs of 4 MB, so one copy takes 4 s. A drain reads for 1 s before it writes.
    assert {key: (row["blocked_time"], row["safe_time"], row["restart_time"]) for key, row in rows.items()} == {
        ("nvme", 2, False): approx((2, 10, 305)),
        ("nvme", 2, True): approx((0.5, 10.5, 305)),
        ("nvme", "s3", 0, False): approx((2, 103, 350)),
        ("nvme", "s3", 0, True): approx((0.5, 103.5, 350)),
        ("s3", 0, False): approx((101, 101, 350)),
        ("s3", 0, True): approx((0.5, 101.5, 350)),
    }
    assert next(iter(rows)) == ("nvme", 2, True)
    assert [row["goodput"] for row in rows.values()] == sorted((row["goodput"] for row in rows.values()), reverse=True)
    assert all(row["lost_cost_per_day"] == approx(49_152 * (1 - row["goodput"])) for row in rows.values())
    measured = {key: row["measured"] for key, row in rows.items() if row["measured"]}
    assert measured == {("nvme", 2, False): ["blocked_time"], ("nvme", "s3", 0, False): ["blocked_time", "safe_time"]}
    assert summary["metrics"]["tier.nvme.copy_time"] == approx(8) and "tier.nvme.copy_time" in summary["modelled"]

    table, _, advice = designs_section(Goodput(**summary["goodput"])).blocks
    assert [row[:3] for row in table.rows[:2]] == [
        ["async: nvme + 2 replicas", "~500 ms", "~10.5 s"],
        ["sync: nvme + 2 replicas", "2 s", "~10 s"],
    ]
    assert advice.text.startswith("Best choice, in the first row: save to nvme in the background every")


def test_a_blocking_row_has_dalys_interval_goodput_and_cost():
    """By hand, for a save of 101 s, a restart of 350 s, a failure every 7.9 h and GPUs that cost 49,152 a day."""
    _, rows = designs([NVME, S3])
    row = rows["s3", 0, False]
    assert row["best_interval"] == approx(2330, abs=1)
    assert row["goodput"] == approx(0.9068, abs=0.0001)
    assert row["lost_cost_per_day"] == approx(4579, abs=2)


def test_the_answer_is_a_table_that_fits_a_small_terminal(capsys, monkeypatch):
    summary, _ = designs([NVME | {"replicas": 1}, S3], library="dcp")
    monkeypatch.setattr(terminal, "_WIDTH_OF_A_FILE", 80)
    terminal.show(outline(RunSummary(**summary)))
    answer = re.search(r"(?s)Ways to save.*Design +Blocked.*Best choice.*(?=Assumptions)", capsys.readouterr().out)
    assert len(answer[0].splitlines()) <= 24


@pytest.mark.parametrize("keys", [{"scale": 0.5}, {"mode": "async"}, {"library": "dcp"}])
def test_nothing_counts_as_measured_that_the_job_would_not_do_just_so(keys):
    _, rows = designs([NVME, S3], **keys)
    assert len(rows) == 4 and not any(row["measured"] for row in rows.values())


def test_replicas_let_a_local_tier_survive_and_a_slow_copy_costs():
    alone, quick, slow = (
        designs([NVME | keys])[0] for keys in ({}, {"replicas": 1}, {"replicas": 1, "copy_rate": "100kB/s"})
    )
    assert (
        0 == alone["metrics"]["job.goodput"] < slow["metrics"]["job.goodput"] < quick["metrics"]["job.goodput"] - 0.005
    )
    assert designs_section(Goodput(**alone["goodput"])).blocks[-1].text.startswith("No choice survives")


def test_where_saves_slow_the_steps_enough_blocking_is_best():
    assert next(iter(designs([S3], background_slowdown=0.999)[1])) == ("s3", 0, False)


def stall_of(pattern, seconds):
    summary = simulate(pattern, Store(seconds), probes=True)
    return next(finding for finding in summary["findings"] if finding["id"] == "checkpoint-stall")


def applied(pattern, change):
    return open_pattern(pattern).with_settings(*(Setting(*pair, "--set") for pair in change["set"].items())).build()


SLOW_SAVES = {"size_per_gpu": "400MiB", "gpus": 2, "interval": 5, "restore": False, "target": "null://"}


@pytest.mark.parametrize(
    ("keys", "rate", "settings", "measured"),
    [
        ({"writers": 1}, 50e6, {"writers": 4}, True),
        ({"writers": 1}, 10e6, {"writers": 4}, False),
        ({"writers": 1, "layout": "rank-zero", "size_per_gpu": "16MiB"}, 4e6, {"layout": "per-gpu"}, True),
        ({"library": "dcp"}, 50e6, {"library": "dcp-s3torchconnector"}, True),
        ({"library": "torch-save"}, 50e6, {"library": "dcp-s3torchconnector"}, True),
    ],
)
def test_a_tried_remedy_gives_what_it_promises(keys, rate, settings, measured):
    pattern = checkpoint(**SLOW_SAVES | keys)
    change = stall_of(pattern, at_rate(rate))["change"]
    assert (change["set"], change["measured"]) == (settings, measured)
    again = simulate(applied(pattern, change), Store(at_rate(rate)))
    assert again["metrics"]["gpu.utilization"] == approx(change["utilization"], abs=0.001 if measured else 0.05)


def test_larger_parts_are_offered_where_requests_are_capped():
    pattern = checkpoint(**SLOW_SAVES, library="dcp-s3torchconnector")
    assert stall_of(pattern, limited(request_rate=10))["change"]["set"] == {"library.part_size": 32 * 2**20}


def test_beside_a_loader_the_change_names_the_checkpoints_key():
    pattern = {"pattern": "training-read", "dataset": {"shards": 20, "sample_size": 1}, "batch_size": 1, "step_time": 1}
    pattern["checkpoint"] = {"size": "128MiB", "every": 5, "writers": 1}
    assert stall_of(pattern, at_rate(20e6, ["write"]))["change"]["set"] == {"checkpoint.writers": 4}


def test_on_a_full_link_no_setting_is_promised():
    stall = stall_of(checkpoint(**SLOW_SAVES, writers=1), shared_link(100e6))
    assert "was not clearly quicker" in stall["evidence"] and stall["change"]["set"] == {"mode": "async"}


def test_storage_that_recovered_proves_no_remedy():
    def seconds(operation, key, size, now):
        return size / (500e6 if key.startswith("save-") else 50e6) if operation == "write" else 0.0

    stall = stall_of(checkpoint(**SLOW_SAVES, writers=1), seconds)
    assert "a save with the same settings was quicker too" in stall["evidence"] and not stall["change"]["measured"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"library": "dcp-s3torchconnector"}, "cannot save to a folder"),
        ({"library": "dcp", "layout": "shared-file"}, "Use per-gpu"),
        ({"library": "dcp", "target": "memory://a"}, "only on S3 and folders"),
        ({"library": "webdataset"}, "Choose from dcp, dcp-s3torchconnector, megatron, torch-save"),
        ({"library": {"name": "dcp", "block_size": "1MiB"}}, "no part below 5 MiB"),
        ({"library": {"name": "dcp", "threads": 2}}, "Did you mean 'thread_count'"),
        ({"library": "dcp", "size_per_gpu": "1PB"}, "up to 1 TiB a GPU"),
        ({"library": "dcp-s3torchconnector", "size_per_gpu": "100GB", "target": "null://"}, "over 10,000 parts"),
        ({"gpus": 8, "restore_gpus": 512}, "counts simulated GPUs"),
        ({"restore_gpus": 2, "restore": False}, "nothing is restored"),
        ({"restore_gpus": 2, "tiers": [NVME]}, "only a shared tier"),
        ({"background_slowdown": "100%"}, "Use mode: sync"),
        ({"tiers": [{"name": "a", "target": "s3://bucket", "replicas": 1}]}, "for a node-local tier"),
        ({"job": {"mttf": "1h", "failures_per_1000_node_days": 1}}, "Remove one of the two"),
        ({"job": {"failures_per_1000_node_days": 0}}, "more than zero"),
    ],
)
def test_keys_that_cannot_work_are_refused_with_the_fix(keys, cause):
    with pytest.raises(InputError, match=cause):
        plan(checkpoint(**keys))
