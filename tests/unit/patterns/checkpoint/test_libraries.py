"""The schedules of the checkpoint libraries on a virtual clock, against answers worked out by hand."""

import hypothesis
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from iobench import plan
from iobench.analysis.job.facts import facts_of
from iobench.config.patterns import open_pattern
from tests.support.libraries import one_save, transformer
from tests.support.simulation import Store, at_rate, simulate

MIB = 2**20
NO_CPU = {"save_tensor_time": 0, "restore_tensor_time": 0, "save_rate": 1e18, "restore_rate": 1e18}
# 21 tensors of parameters.
SMALL = transformer(hidden_size=8, ffn_size=16, layers=2, vocabulary=21) | {"optimizer_bytes": 12}
PARAMETERS = 2 * 21 * 8 + 8 + 2 * (2 * 64 + 2 * 32 + 3 * 128 + 16)


def saved(library, settings=None, seconds=None, **keys):
    store = Store(seconds or at_rate(10 * MIB))
    pattern = one_save(library, None, 1, NO_CPU | (settings or {}), size="160MiB", target="null://") | keys
    return simulate({key: value for key, value in pattern.items() if value is not None}, store), store


@pytest.mark.parametrize(
    ("library", "settings", "seconds", "in_flight"),
    [
        ("dcp", {}, 16, 1),
        ("dcp", {"thread_count": 2}, 8, 2),
        ("torch-save", {}, 16, 1),
        # Twenty parts of 8 MiB and a sliver, all at once.
        ("dcp-s3torchconnector", {}, 0.8, 21),
        # 33 parts take two rounds on 25 connections.
        ("dcp-s3torchconnector", {"part_size": "5MiB"}, 1.0, 25),
    ],
)
def test_a_save_has_as_many_streams_as_its_library(library, settings, seconds, in_flight):
    summary, store = saved(library, settings, restore=False)
    assert (summary["metrics"]["checkpoint.blocked_time"], store.most_in_flight) == (
        approx(seconds, rel=0.002),
        in_flight,
    )


def test_s3fs_sends_a_part_once_a_tensor_has_filled_its_block():
    _, store = saved("torch-save")
    assert [round(entry[3] / MIB) for entry in store.of("write")] == [64, 64, 32]


def test_the_librarys_cpu_time_comes_between_the_requests_of_one_stream():
    summary, _ = saved("dcp", {"save_tensor_time": 0.1, "save_rate": 80 * MIB}, restore=False)
    assert summary["metrics"]["checkpoint.blocked_time"] == approx(16 + 10 * 0.1 + 2, rel=0.002)


def test_a_background_save_waits_for_the_librarys_copy_of_each_tensor():
    settings = {"staging_tensor_time": 0.01, "host_copy_rate": 320 * MIB}
    summary, _ = saved("dcp", settings, mode="async", staging_rate=1600 * MIB)
    assert summary["metrics"]["checkpoint.blocked_time"] == approx(10 * 0.01 + 0.5 + 0.1)


@pytest.mark.parametrize(("library", "copy"), [("torch-save", 2), ("dcp", 0)])
def test_only_torch_save_makes_a_blocking_save_wait_for_the_copy_from_the_gpu(library, copy):
    metrics = saved(library, staging_rate=80 * MIB)[0]["metrics"]
    assert metrics["checkpoint.blocked_time"] == approx(16 + copy, rel=0.002)
    scaled = saved(library, staging_rate=80 * MIB, scale=0.5)[0]["metrics"]
    assert scaled["checkpoint.full_size_blocked_time"] == approx(16 + copy, rel=0.002)


def test_the_jobs_model_has_torch_saves_copy_once():
    def saves(**keys):
        pattern = one_save("torch-save", None, 1, NO_CPU, size="160MiB", target="null://", staging_rate=80 * MIB)
        return facts_of(open_pattern(pattern | keys).build(), None, 1).saves

    (tier,) = saves().tiers
    assert (tier.job.save.own_time, tier.added_by_library(1e9, 1e9)[0]) == (approx(2), approx(2, rel=0.001))
    assert saves(mode="async").tiers[0].job.save.own_time == approx(0, abs=1e-6)


@pytest.mark.parametrize(("restore_gpus", "factor"), [(1, 1), (2, 1), (3, 2), (4, 2), (6, 3)])
def test_a_restore_on_other_gpus_reads_whole_pieces(restore_gpus, factor):
    summary, _ = saved("dcp-s3torchconnector", gpus=2, restore_gpus=restore_gpus)
    assert summary["metrics"]["restore.read_amplification"] == approx(factor, rel=0.001)
    assert ("read-amplification" in [finding["id"] for finding in summary["findings"]]) == (factor > 1)


def test_planning_for_the_jobs_other_ranks_is_modelled_and_not_waited_for():
    settings = {"save_plan_time": 0.001, "restore_plan_time": 0.002}
    summary, _ = saved("dcp-s3torchconnector", settings, job={"gpus": 1001})
    metrics = summary["metrics"]
    assert metrics["checkpoint.blocked_time"] == approx(0.8 + 0.01, rel=0.002)
    assert metrics["checkpoint.full_size_blocked_time"] == approx(metrics["checkpoint.blocked_time"] + 10)
    # The job's index of 10,000 more pieces adds 1.5 MB to the 168 MB that a restore reads in 1.6 s.
    assert metrics["restore.full_size_time"] == approx(metrics["restore.time"] + 20 + 1.6 * 1.5 / 168, rel=0.0001)


@pytest.mark.parametrize("library", ["dcp", "torch-save"])
def test_a_scaled_run_foresees_the_full_one(library):
    """Its blocks do not shrink, and nor does the wait for its index."""

    def seconds(operation, key, size, now):
        return 0.2 if "metadata" in key else size / 1e7

    keys = {"size": None, "model": transformer(1024, 2816, 8, 8000), "gpus": 2}
    full, small = (saved(library, {"save_tensor_time": 0.001}, seconds, scale=scale, **keys)[0] for scale in (1, 0.01))
    assert small["metrics"]["checkpoint.full_size_blocked_time"] == approx(
        full["metrics"]["checkpoint.blocked_time"], rel=0.06
    )
    assert small["metrics"]["restore.full_size_time"] == approx(full["metrics"]["restore.time"], rel=0.02)


@pytest.mark.parametrize(("library", "writers"), [("dcp", 3), ("torch-save", 1)])
def test_replicas_share_the_writing_only_with_dcp_and_all_restore_everything(library, writers):
    summary, _ = saved(library, size=None, model=SMALL | {"zero_stage": 0}, gpus=3)
    assert sum(gpu["metrics"]["write.bytes"] > 0 for gpu in summary["per_gpu"]) == writers
    metrics = summary["metrics"]
    assert metrics["checkpoint.bytes"] == 16 * PARAMETERS
    assert metrics["restore.bytes"] / metrics["restore.read_amplification"] == approx(3 * 16 * PARAMETERS)


@hypothesis.settings(max_examples=40)
@given(
    library=st.sampled_from(["dcp", "dcp-s3torchconnector", "torch-save", "megatron"]),
    stage=st.integers(0, 3),
    parallelism=st.sampled_from([(1, 1), (2, 1), (1, 2), (2, 2)]),
    gpus=st.integers(1, 5),
    restore_gpus=st.integers(1, 5),
    job_gpus=st.sampled_from([None, 8, 13]),
    layout=st.sampled_from([(1, 1), (7, 1), (1, 2)]),
)
def test_any_job_reads_only_what_it_wrote_and_leaves_only_what_it_keeps(
    library, stage, parallelism, gpus, restore_gpus, job_gpus, layout
):
    model = SMALL | {"zero_stage": stage, "tensor_parallel": parallelism[0], "pipeline_parallel": parallelism[1]}
    tiers = [{"name": "nvme", "target": "a", "replicas": 1}, {"name": "s3", "target": "null://"}]
    pattern = one_save(library, model, gpus, restore_gpus=restore_gpus, tiers=tiers, count=2, keep=1, interval=1)
    pattern["job"] = {"gpus": job_gpus, "mttf": "5h"}
    stores = {"nvme": Store(at_rate(1e9)), "s3": Store(at_rate(1e8))}
    metrics = simulate(pattern, stores, *layout)["metrics"]
    for store in stores.values():
        sizes = {key: offset + size for _, key, offset, size, *_ in store.of("write")}
        assert all(offset + size <= sizes[key] for _, key, offset, size, *_ in store.of("read"))
        assert {key[:17] for key in store.objects} == {"checkpoint-000002"}
    assert metrics["restore.read_amplification"] >= 1 and 0 < metrics["job.goodput"] < 1
    if layout[1] == 1:
        planned = plan(pattern)
        assert (planned["write.bytes"], planned["read.bytes"]) == (metrics["write.bytes"], metrics["read.bytes"])


@pytest.mark.parametrize("library", ["dcp", "dcp-s3torchconnector", "torch-save"])
def test_memory_does_not_grow_with_the_largest_tensor(library):
    model = {"name": "llama3-8b", "data_parallel": 2}
    metrics = plan(one_save(library, model, 1, target="s3://bucket/a", verify="full"))
    idle = plan(one_save(library, model, 1, target="null://"))["plan.memory"]
    assert metrics["checkpoint.bytes"] > 50e9 and metrics["plan.memory"] - idle <= 384 * MIB
