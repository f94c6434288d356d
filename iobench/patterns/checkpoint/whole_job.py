"""The job's checkpoint, by the kinds of GPU that it has. Its size then costs no time, and no trial shows in it."""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from iobench.analysis.models.spec import Held, ModelSpec


class ReplicatedPart(NamedTuple):
    held: Held
    # The GPUs that have one copy of it together, and the bytes of each.
    holders: int
    size: int


class Stage(NamedTuple):
    """Pipeline stages that are alike. A job without a model has one."""

    number: int
    gpus: float
    # The bytes that each of its GPUs alone has.
    sharded: float
    # The holders of each part are among those of the next.
    parts: tuple[ReplicatedPart, ...] = ()

    @property
    def replicated(self) -> int:
        """The bytes that each of its GPUs has in common with others."""
        return sum(part.size for part in self.parts)

    @property
    def shards(self) -> Iterator[tuple[float, float]]:
        """How many of its GPUs write how many bytes, where the first holder of a part writes it."""
        counted, size = 0, self.sharded + self.replicated
        for part in self.parts:
            yield part.holders - counted, size
            counted, size = part.holders, size - part.size
        yield self.gpus - counted, self.sharded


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
            return [Stage(0, self.gpus, self.bytes_per_gpu)]
        count, first_alike = model.pipeline_parallel, dict[tuple[int, int], int]()
        alike = Counter(first_alike.setdefault(model.stage_bytes(stage, Held.ALONE), stage) for stage in range(count))
        found = []
        for stage, stages in alike.items():
            parts = (
                ReplicatedPart(held, stages * model.split_in_a_stage(held), model.replicated_bytes(stage, held))
                for held in model.replicated_parts
            )
            found.append(Stage(stage, self.gpus * stages / count, model.sharded_bytes(self.gpus), tuple(parts)))
        return found

    @property
    def state_bytes(self) -> float:
        return sum(gpus * size for stage in self.stages for gpus, size in stage.shards)
