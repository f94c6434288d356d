"""How many bytes of the job's state each simulated GPU saves, and whose it needs in a restore."""

from collections.abc import Iterator
from fractions import Fraction
from functools import cache, cached_property, lru_cache, partial
from itertools import accumulate
from operator import add
from typing import NamedTuple

from iobench.analysis.models.spec import Held, ModelSpec
from iobench.base.units import ceil_div


class Sizing(NamedTuple):
    """The keys that decide the shards. One of the first three is given."""

    per_gpu: int | None
    whole: int | None
    model: ModelSpec | None
    scale: float
    gpus: int
    job_gpus: int | None


class NeededPart(NamedTuple):
    """A stretch of the state that one GPU alone saved, in shares of it."""

    gpu: int
    start: Fraction
    stop: Fraction


def _scaled(size: int, scale: float) -> int:
    return size and max(1, round(size * scale))


class SavedShards:
    """A shard begins with what every replica needs, if its GPU is the one to write that."""

    def __init__(self, sizing: Sizing) -> None:
        self.model, self.scale, self.gpus = model, scale, gpus = sizing.model, sizing.scale, sizing.gpus
        self.job_gpus = model.job_gpus(gpus, sizing.job_gpus) if model else max(gpus, sizing.job_gpus or 0)
        self.parts = model.replicated_parts if model else ()
        self.replicated = (0,) * gpus
        if model:
            # For each part, where it ends in each shard at full size.
            self._ends: dict[Held, list[int]] = {}
            written = [0] * gpus
            for held in self.parts:
                self._ends[held] = written = list(map(add, written, self._written(model, held)))
            sharded = model.sharded_bytes(self.job_gpus)
            self.replicated = tuple(_scaled(size, scale) for size in written)
            self.sizes = tuple(_scaled(size + sharded, scale) for size in written)
        elif sizing.whole:
            each, over = divmod(max(gpus, round(sizing.whole * scale)), gpus)
            self.sizes = (each + 1,) * over + (each,) * (gpus - over)
        else:
            self.sizes = (_scaled(sizing.per_gpu or 0, scale),) * gpus

    def _written(self, model: ModelSpec, held: Held) -> list[int]:
        of_stage, holders = cache(partial(model.replicated_bytes, held=held)), model.gpus_holding(held)
        return [of_stage(model.stage_of(rank)) if rank < holders else 0 for rank in map(self.rank_of, range(self.gpus))]

    def stretches_for(self, gpu: int) -> Iterator[tuple[int, range]]:
        """Its replicated state: the GPU that wrote each part, and where that is in its shard."""
        for at, held in enumerate(self.parts):
            holder = self.holder_for(gpu, held)
            start = self._ends[self.parts[at - 1]][holder] if at else 0
            yield holder, range(_scaled(start, self.scale), _scaled(self._ends[held][holder], self.scale))

    @cached_property
    def offsets(self) -> list[int]:
        """Where each shard begins in one file of them all, and then where the file ends."""
        return [0, *accumulate(self.sizes)]

    def rank_of(self, gpu: int) -> int:
        """A slice takes evenly spaced ranks, so that it has the job's mix of large and small shards."""
        return gpu * self.job_gpus // self.gpus

    def holder_for(self, gpu: int, held: Held) -> int:
        """The GPU of the first replica that has this part of this one's state. A slice may have only a near one."""
        assert self.model
        replica_gpus = self.model.gpus_holding(held)
        last_holder = ceil_div(replica_gpus * self.gpus, self.job_gpus) - 1
        return min(last_holder, ceil_div(self.rank_of(gpu) % replica_gpus * self.gpus, self.job_gpus))

    def needs(self, restorer: int, restorers: int) -> list[NeededPart]:
        """The restorers cut the sharded state anew, into equal stretches."""
        start, stop = Fraction(restorer * self.gpus, restorers), Fraction((restorer + 1) * self.gpus, restorers)
        savers = range(restorer * self.gpus // restorers, ceil_div((restorer + 1) * self.gpus, restorers))
        return [NeededPart(gpu, max(Fraction(0), start - gpu), min(Fraction(1), stop - gpu)) for gpu in savers]

    def restorers_on(self, gpu: int, restorers: int) -> range:
        """Those whose stretches begin in this GPU's shard."""
        return range(ceil_div(gpu * restorers, self.gpus), ceil_div((gpu + 1) * restorers, self.gpus))


@lru_cache(maxsize=8)
def shards_of(sizing: Sizing) -> SavedShards:
    return SavedShards(sizing)
