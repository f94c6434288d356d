"""The `model:` section: a model, and how much of its state each rank of a job holds."""

import math
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import Annotated, Self

from pydantic import Field, model_validator

from iobench.analysis.models import tensor_groups
from iobench.analysis.models.description import ModelDescription
from iobench.analysis.models.tensor_groups import TensorGroup
from iobench.base.section import Count, CountOrZero, KeyProblem
from iobench.base.units import ceil_div, counted
from iobench.engine.layout import portion


class Held(Enum):
    """Which GPUs have a piece of the state."""

    ALONE = auto()
    # One in each replica of the tensor and pipeline split.
    BY_REPLICAS = auto()
    # One in each replica of the experts, which are split over more GPUs than the rest.
    BY_EXPERT_REPLICAS = auto()


class ModelSpec(ModelDescription):
    """A model's name, its files or its shape. Other keys change that, or say how the job splits it."""

    optimizer_bytes: CountOrZero = 12
    tensor_parallel: Count = 1
    pipeline_parallel: Count = 1
    expert_parallel: Count | None = None
    data_parallel: Count | None = None
    zero_stage: Annotated[CountOrZero, Field(le=3)] = 3

    @model_validator(mode="after")
    def _check_split(self) -> Self:
        if self.pipeline_parallel > self.depth:
            raise KeyProblem("pipeline_parallel", f"there are only {self.depth} layers to share. Lower it")
        split = self.expert_parallel or 1
        if split > 1 and not self.routed_experts:
            raise KeyProblem("expert_parallel", "the model has no experts. Remove this key")
        if (experts := self.routed_experts) % split:
            raise KeyProblem("expert_parallel", f"{experts} experts cannot be split evenly by {split}. Change it")
        fewest = self.replica_gpus // self.gpus_holding(Held.BY_REPLICAS)
        if self.data_parallel and self.data_parallel % fewest:
            raise KeyProblem("data_parallel", f"the experts span {counted(fewest, 'replica')}. Give a multiple of that")
        return self

    @property
    def state_bytes(self) -> int:
        return self.weight_bytes + self.optimizer_state_bytes

    @property
    def optimizer_state_bytes(self) -> int:
        return (self.parameters or 0) * self.optimizer_bytes

    def split_in_a_stage(self, held: Held) -> int:
        """Among how many GPUs. Experts are not cut further, unless tensor parallelism has more GPUs for them."""
        return self.tensor_parallel if held is Held.BY_REPLICAS else self._expert_split

    @property
    def _expert_split(self) -> int:
        return math.lcm(self.tensor_parallel, self.expert_parallel or 1)

    def gpus_holding(self, held: Held) -> int:
        """The first so many ranks have one whole copy."""
        return self.split_in_a_stage(held) * self.pipeline_parallel

    @property
    def replica_gpus(self) -> int:
        return self.gpus_holding(Held.BY_EXPERT_REPLICAS)

    @property
    def replicated_parts(self) -> tuple[Held, ...]:
        if self.zero_stage == 3:
            return ()
        are_apart = self._expert_split > self.tensor_parallel
        return (Held.BY_REPLICAS, Held.BY_EXPERT_REPLICAS) if are_apart else (Held.BY_REPLICAS,)

    def job_gpus(self, simulated: int, given: int | None = None) -> int:
        """The size of the job that `simulated` GPUs are all of, or a slice of. `given` is `job.gpus`."""
        if given and self.zero_stage == 3:
            return max(given, simulated)
        wanted = given or (self.data_parallel or 1) * self.gpus_holding(Held.BY_REPLICAS)
        return ceil_div(max(wanted, simulated), self.replica_gpus) * self.replica_gpus

    def stage_of(self, rank: int) -> int:
        """Ranks count through tensor, then pipeline, then data parallelism."""
        return rank // self.tensor_parallel % self.pipeline_parallel

    def _stage(self, stage: int) -> tuple[range, bool, bool]:
        return portion(self.depth, stage, self.pipeline_parallel), stage == 0, stage == self.pipeline_parallel - 1

    def _of_part(self, groups: Sequence[TensorGroup], held: Held) -> Sequence[TensorGroup]:
        if held is Held.ALONE or Held.BY_EXPERT_REPLICAS not in self.replicated_parts:
            return groups
        return [group for group in groups if group.is_of_experts == (held is Held.BY_EXPERT_REPLICAS)]

    def in_stage(
        self, groups: Sequence[TensorGroup], stage: int | None, held: Held
    ) -> Iterator[tuple[TensorGroup, int]]:
        """Those of the groups that are held so, each with a layer's number. None stands for all stages."""
        layers, *ends = (range(self.depth), True, True) if stage is None else self._stage(stage)
        own = [group for group in self._of_part(groups, held) if group.layers or group.copies_in(layers, *ends)]
        return tensor_groups.in_order(own, layers)

    def stage_bytes(self, stage: int, held: Held) -> tuple[int, int]:
        """Of the weights, and of the optimizer's state."""
        place = self._stage(stage)
        weights = sum(group.size * group.copies_in(*place) for group in self._of_part(self.weights, held))
        trained = self._of_part(self.trained or (), held)
        return weights, self.optimizer_bytes * sum(group.elements * group.copies_in(*place) for group in trained)

    def sharded_bytes(self, job_gpus: int) -> int:
        """What each rank has of the state that no other rank has."""
        if self.zero_stage == 3:
            return self.state_bytes // job_gpus
        return self.optimizer_state_bytes // job_gpus if self.zero_stage else 0

    def replicated_bytes(self, stage: int, held: Held) -> int:
        """What a rank of this stage has of one of the `replicated_parts`."""
        weights, optimizer = (size // self.split_in_a_stage(held) for size in self.stage_bytes(stage, held))
        return weights if self.zero_stage else weights + optimizer
