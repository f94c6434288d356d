"""Saves of a mixture of experts, whose experts are split over more GPUs than its other weights."""

import pytest
from pytest import approx

from iobench import InputError, needs, plan
from tests.support.simulation import Store, simulate

# Outside the experts: 2 * 100 * 40 + 40, and in each of two layers 4 * 1,600 + 80 + 8 * 40.
DENSE, EXPERTS = 8040 + 2 * 6800, 2 * 8 * 3 * 40 * 1000
MODEL = {"hidden_size": 40, "ffn_size": 1000, "layers": 2, "heads": 4, "vocabulary": 100, "experts": 8}
MODEL |= {"experts_per_token": 2, "tensor_parallel": 2, "expert_parallel": 4, "data_parallel": 4, "zero_stage": 1}
SAVES = {"pattern": "checkpoint", "model": MODEL, "count": 1, "interval": 0}


@pytest.mark.parametrize("library", [None, "dcp", "torch-save"])
def test_each_weight_is_saved_once_and_each_gpu_restores_only_its_own_experts(library):
    metrics = simulate(SAVES | {"library": library}, Store())["metrics"]
    assert metrics["checkpoint.bytes"] == 14 * (DENSE + EXPERTS)
    restored = 12 * (DENSE + EXPERTS) + 8 * (2 * DENSE / 2 + 2 * EXPERTS / 4)
    # A library's archives have about 1.5 kB around each tensor.
    assert metrics["read.bytes"] == approx(restored, rel=0.1 if library else 0) and metrics["read.bytes"] >= restored


def test_the_first_ranks_write_the_weights():
    metrics, optimizer = plan(SAVES), 12 * (DENSE + EXPERTS) / 8
    assert metrics["checkpoint.bytes_largest_gpu"] == optimizer + 2 * DENSE / 2 + 2 * EXPERTS / 4
    assert metrics["checkpoint.bytes_smallest_gpu"] == optimizer


@pytest.mark.parametrize("library", [None, "dcp"])
def test_the_whole_job_has_the_same_checkpoint_as_its_ranks(library):
    job = SAVES | {"library": library, "gpus": 2, "keep": 1, "job": {"gpus": 8, "mttf": "1d"}}
    whole = plan(SAVES | {"library": library})["write.bytes"]
    assert needs(job)["need.capacity"] == approx(2 * whole, rel=0.001)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"expert_parallel": 3}, "cannot be split evenly"),
        ({"data_parallel": 3}, "the experts span 2 replicas"),
        ({"experts": None, "experts_per_token": None}, "has no experts"),
        ({"experts_per_token": None}, "experts_per_token: this key is required"),
        ({"experts_per_token": 9}, "only 8 experts"),
    ],
)
def test_a_split_that_no_job_can_have_is_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        plan(SAVES | {"model": MODEL | keys})
