"""Megatron's checkpoint on a virtual clock, against answers worked out by hand."""

import pytest
from pytest import approx

from iobench import plan
from iobench.analysis.models.spec import ModelSpec
from iobench.base.errors import InputError
from iobench.patterns.checkpoint.files.flat_buffers import Flat, FlatBuffers
from tests.support.libraries import one_save, transformer
from tests.support.simulation import Store, at_rate, simulate

TIMES = ("save_start", "save_tensor", "restore_tensor", "staging_tensor", "save_plan", "restore_plan", "replica_plan")
NO_CPU = {f"{name}_time": 0 for name in TIMES} | dict.fromkeys(("save_rate", "restore_rate", "host_copy_rate"), 1e18)
# A matrix of 1,024 by 1,024 has this many parameters, and a norm a 1,024th of that.
M, NORM = 2**20, 2**10
# Backwards: the head 4, the norm, two norms, down 1, gate and up 2, o 1, qkv 2, and the embeddings 4.
MODEL = transformer(1024, 1024, 1, 4096, "bf16", 12) | {"zero_stage": 1}
PARAMETERS, WEIGHTS = 14 * M + 3 * NORM, 12


def stretch(rank, gpus, bucket=None, scale=1.0, stage=0, **keys):
    """The parameters in each piece of Adam's first moment."""
    pieces = FlatBuffers(ModelSpec.model_validate(MODEL | keys), stage, gpus, Flat(bucket)).pieces_of(rank, scale)
    return [piece.tensor.size // 4 for piece in pieces if piece.tensor.name.startswith("exp_avg.")]


def pattern_of(gpus, settings=None, model=MODEL, **keys):
    return one_save("megatron", model, gpus, NO_CPU | (settings or {}), target="folder") | keys


def saved(*arguments, **keys):
    store = Store(at_rate(10 * M))
    return simulate(pattern_of(*arguments, **keys), store), store


def test_each_replica_has_one_stretch_of_the_parameters_in_backward_order():
    assert stretch(0, 1) == [4 * M, NORM, NORM, NORM, M, 2 * M, M, 2 * M, 4 * M]
    # Half is 7 M and one and a half norms, which ends just before gate and up do.
    assert stretch(0, 2) == [4 * M, NORM, NORM, NORM, M, 2 * M - 3 * NORM // 2]
    assert stretch(1, 2) == [3 * NORM // 2, M, 2 * M, 4 * M]


def test_tensor_ranks_of_one_replica_have_the_same_stretch_of_their_halves():
    assert stretch(2, 4, tensor_parallel=2) == stretch(3, 4, tensor_parallel=2) == [3 * NORM // 4, M // 2, M, 2 * M]


def test_each_bucket_is_shared_out_by_itself_but_only_in_the_first_stage():
    # A bucket closes once it has 5 M: after down, after qkv, and at the end.
    assert stretch(0, 2, 5 * M) == [(5 * M + 3 * NORM) // 2, 2 * M, M // 2, 2 * M]
    stages = {"layers": 2, "pipeline_parallel": 2}
    assert stretch(1, 4, 5 * M, stage=1, **stages) == stretch(1, 4, stage=1, **stages)


def test_a_scale_leaves_out_the_later_pieces():
    assert stretch(1, 2, scale=(2 * M + 3 * NORM // 2) / (PARAMETERS / 2)) == [3 * NORM // 2, M, M]


def test_experts_that_are_split_apart_have_a_buffer_of_their_own():
    # Each of two GPUs has one of the two experts, and shares it with nobody: down 1, and gate and up 2.
    assert stretch(0, 2, experts=2, experts_per_token=1, expert_parallel=2)[-2:] == [M, 2 * M]


def test_each_rank_writes_two_files_at_once():
    summary, store = saved(2, restore=False)
    assert store.most_in_flight == 4
    assert summary["metrics"]["checkpoint.bytes"] == 14 * PARAMETERS
    # 12 weights, and the three states of the 6 and the 4 pieces above.
    assert [size for _, key, _, size, *_ in store.of("write") if "metadata" in key] == [3000 + 290 * (WEIGHTS + 3 * 10)]


@pytest.mark.parametrize(("is_parallel", "weights"), [(True, 1), (False, 2)])
def test_without_a_fully_parallel_save_the_first_replica_writes_all_weights(is_parallel, weights):
    summary, _ = saved(2, {"fully_parallel_save": is_parallel})
    assert summary["metrics"]["checkpoint.bytes_largest_gpu"] == approx((6 + weights) * PARAMETERS, rel=0.001)


@pytest.mark.parametrize("saves_in_parallel", [True, False])
@pytest.mark.parametrize(("is_parallel", "readers"), [(True, 1), (False, 4)])
def test_a_fully_parallel_load_reads_the_weights_once(saves_in_parallel, is_parallel, readers):
    settings = {"fully_parallel_load": is_parallel, "fully_parallel_save": saves_in_parallel}
    metrics = saved(4, settings)[0]["metrics"]
    assert metrics["restore.bytes"] == approx((12 + 2 * readers) * PARAMETERS, rel=0.002)
    assert metrics["restore.read_amplification"] == approx(1, abs=0.002)
    assert plan(pattern_of(4, settings))["read.bytes"] == metrics["read.bytes"]


def test_a_restore_on_more_gpus_reads_twice_only_the_pieces_that_it_cuts():
    metrics = saved(1, restore_gpus=2)[0]["metrics"]
    assert metrics["restore.bytes"] == approx((12 + 2 * 2) * PARAMETERS + 12 * 2 * M, rel=0.001)


def test_planning_grows_with_the_pieces_and_with_every_replicas_weights():
    settings = {"save_start_time": 100, "save_plan_time": 1, "restore_plan_time": 2, "replica_plan_time": 10}
    idle, planning = (saved(2, own)[0]["metrics"] for own in ({}, settings))
    pieces, copies = WEIGHTS + 3 * 10, 2 * WEIGHTS
    assert planning["checkpoint.blocked_time"] - idle["checkpoint.blocked_time"] == approx(100 + pieces + 10 * copies)
    assert planning["restore.time"] - idle["restore.time"] == approx(2 * pieces + 10 * copies)
    in_background = saved(2, settings, mode="async", staging_rate=1e18)[0]["metrics"]
    assert in_background["checkpoint.blocked_time"] == approx(pieces + 10 * copies)


def test_in_a_large_job_a_gpu_has_one_piece_of_each_state():
    def blocked(settings):
        return saved(1, settings, job={"gpus": 1024})[0]["metrics"]["checkpoint.full_size_blocked_time"]

    assert blocked({"save_plan_time": 1}) - blocked({}) == approx(WEIGHTS + 3 * 1024)


@pytest.mark.parametrize("is_parallel", [True, False])
def test_a_scaled_run_foresees_the_full_one(is_parallel):
    model, settings = MODEL | {"layers": 8}, {"fully_parallel_load": is_parallel}
    full, small = (saved(4, settings, model, scale=scale)[0]["metrics"] for scale in (1, 0.5))
    assert small["checkpoint.full_size_blocked_time"] == approx(full["checkpoint.blocked_time"], rel=0.05)
    assert small["restore.full_size_time"] == approx(full["restore.time"], rel=0.05)


def test_a_bucket_is_refused_with_the_fix():
    with pytest.raises(InputError, match=r"only on folders\. Give one, or choose dcp"):
        plan(pattern_of(1, target="s3://bucket/a"))


def test_the_jobs_restore_on_other_gpus_is_foreseen_from_a_scaled_run():
    model = MODEL | {"layers": 32}
    full, small = (saved(2, {}, model, scale=scale, restore_gpus=3)[0]["metrics"] for scale in (1, 0.5))
    assert small["restore.full_size_time"] == approx(full["restore.time"], rel=0.05)
