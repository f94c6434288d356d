"""The job's checkpoint, by the kinds of GPU that it has. Its size then costs no time, and no trial shows in it."""

from collections import Counter
from fractions import Fraction
from typing import NamedTuple

from iobench.analysis.job.shapes import ModelSpec


class Stage(NamedTuple):
    """Pipeline stages that are alike. A job without a model has one."""

    number: int
    gpus: float
    # Those of its GPUs that belong to one replica.
    holders: int
    # Of each GPU: the bytes that it alone has, and those that it has in common with the other replicas.
    sharded: float
    replicated: int


class WholeJob(NamedTuple):
    gpus: int
    model: ModelSpec | None
    # Where there is no model.
    bytes_per_gpu: float
    # The GPUs that restore, over those that save.
    resharding: Fraction

    @property
    def restorers(self) -> float:
        return max(1.0, float(self.gpus * self.resharding))

    @property
    def stages(self) -> list[Stage]:
        model = self.model
        if model is None:
            return [Stage(0, self.gpus, 1, self.bytes_per_gpu, 0)]
        count, first_alike = model.pipeline_parallel, dict[tuple[int, bool, bool], int]()
        kinds = ((len(model.layers_of(stage)), stage == 0, stage == count - 1) for stage in range(count))
        alike = Counter(first_alike.setdefault(kind, stage) for stage, kind in enumerate(kinds))
        return [
            Stage(
                stage,
                self.gpus * stages / count,
                stages * model.tensor_parallel,
                model.sharded_bytes(self.gpus),
                model.replicated_bytes(stage * model.tensor_parallel),
            )
            for stage, stages in alike.items()
        ]

    @property
    def state_bytes(self) -> float:
        return sum(stage.gpus * stage.sharded + stage.holders * stage.replicated for stage in self.stages)
