"""The tensors that each simulated GPU hands to a library."""

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product

from iobench.analysis.models.spec import Held, ModelSpec
from iobench.patterns.checkpoint.shards import SavedShards
from iobench.patterns.imitation import tensors
from iobench.patterns.imitation.tensors import Cut, Tensor


@dataclass(frozen=True, eq=False)
class Holding:
    """GPUs with the same tensors share one, so that what follows from it is worked out once."""

    tensors: tuple[Tensor, ...]

    @cached_property
    def size(self) -> int:
        return sum(tensor.size for tensor in self.tensors)

    @cached_property
    def sizes(self) -> dict[Held, int]:
        return {held: sum(tensor.size for tensor in self.tensors if tensor.held is held) for held in Held}


@dataclass(frozen=True)
class Holdings:
    of_gpu: list[Holding]
    # For each part of the replicated state and each of its holders, the GPUs that write some of it.
    writers: dict[tuple[Held, int], list[int]]


def sharded_tensors(model: ModelSpec, cut: Cut) -> list[Tensor]:
    found = tensors.weights(model, cut) if model.zero_stage == 3 else []
    return found + tensors.optimizer(model, cut) if model.zero_stage else []


def replicated_tensors(model: ModelSpec, cut: Cut) -> list[Tensor]:
    """Of one of the model's `replicated_parts`, which the cut names."""
    found = tensors.weights(model, cut)
    return found if model.zero_stage else found + tensors.optimizer(model, cut)


def deal(pieces: list[Tensor], takers: list[int]) -> dict[int, list[Tensor]]:
    """Each goes to the taker that has the fewest bytes so far."""
    dealt: defaultdict[int, list[Tensor]] = defaultdict(list)
    loads = [(0, taker) for taker in takers]
    for tensor in pieces:
        load, taker = loads[0]
        dealt[taker].append(tensor)
        heapq.heapreplace(loads, (load + tensor.size, taker))
    return dict(dealt)


def _of_model(model: ModelSpec, shards: SavedShards, spreads: bool) -> Holdings:
    stages = [model.stage_of(shards.rank_of(gpu)) for gpu in range(shards.gpus)]
    share = model.pipeline_parallel / shards.job_gpus
    by_stage = {stage: Holding(tuple(sharded_tensors(model, Cut(stage, share, shards.scale)))) for stage in set(stages)}
    found = Holdings([by_stage[stage] for stage in stages], {})
    replicas: defaultdict[tuple[Held, int], list[int]] = defaultdict(list)
    for held, gpu in product(reversed(shards.parts), range(shards.gpus)):
        replicas[held, shards.holder_for(gpu, held)].append(gpu)
    for (held, holder), gpus in replicas.items():
        cut = Cut(stages[holder], 1 / model.split_in_a_stage(held), shards.scale, held)
        dealt = deal(replicated_tensors(model, cut), gpus if spreads else [holder])
        found.writers[held, holder] = list(dealt)
        for gpu, pieces in dealt.items():
            found.of_gpu[gpu] = Holding((*pieces, *found.of_gpu[gpu].tensors))
    return found


def _gathered(spread: Holdings) -> Holdings:
    sizes: Counter[tuple[str, Held]] = Counter()
    for holding, gpus in Counter(spread.of_gpu).items():
        for tensor in holding.tensors:
            sizes[tensor.name, tensor.held] += gpus * tensor.size
    whole = Holding(tuple(Tensor(name, size, held) for (name, held), size in sizes.items()))
    return Holdings([whole, *[Holding(())] * (len(spread.of_gpu) - 1)], {part: [0] for part in spread.writers})


@lru_cache(maxsize=8)
def holdings_of(shards: SavedShards, spreads: bool, is_gathered: bool) -> Holdings:
    """With `spreads`, the replicas share the writing of what they all have. With `is_gathered`, GPU 0 has all."""
    if shards.model:
        found = _of_model(shards.model, shards, spreads)
    else:
        by_size = {size: Holding(tuple(tensors.assumed(size))) for size in set(shards.sizes)}
        found = Holdings([by_size[size] for size in shards.sizes], {})
    return _gathered(found) if is_gathered else found
