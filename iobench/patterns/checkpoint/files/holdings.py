"""The tensors that each simulated GPU hands to a library."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from itertools import product

from iobench.analysis.models.spec import Held, ModelSpec
from iobench.patterns.checkpoint.files.flat_buffers import Flat, FlatBuffers, Piece
from iobench.patterns.checkpoint.shards import SavedShards
from iobench.patterns.imitation import tensors
from iobench.patterns.imitation.tensors import Cut, Tensor


@dataclass(frozen=True, eq=False)
class Holding:
    """GPUs with the same tensors share one, so that what follows from it is worked out once."""

    tensors: tuple[Tensor, ...]
    # Of those that lie in a flat buffer. Any other is a slice that runs through the whole of the GPU's stretch.
    places: Mapping[Tensor, Piece] = field(default_factory=dict)

    @classmethod
    def of_pieces(cls, pieces: tuple[Piece, ...]) -> "Holding":
        return cls(tuple(piece.tensor for piece in pieces), {piece.tensor: piece for piece in pieces})

    def outside(self, start: float, stop: float) -> set[Tensor]:
        """Those that a restorer has no use for, if it needs only that part of the GPU's stretch."""
        return {piece.tensor for piece in self.places.values() if piece.stop <= start or stop <= piece.start}

    @cached_property
    def share_at_a_cut(self) -> float:
        """What two restorers both read of its sharded state, on average, if their stretches meet in it."""
        pieces = self.places.values()
        return sum(piece.tensor.size * (piece.stop - piece.start) for piece in pieces) / self.size if pieces else 1.0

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
    # For the same, the tensors.
    replicated: dict[tuple[Held, int], list[Tensor]] = field(default_factory=dict)


def sharded_tensors(model: ModelSpec, cut: Cut) -> list[Tensor]:
    found = tensors.weights(model, cut) if model.zero_stage == 3 else []
    return found + tensors.optimizer(model, cut) if model.zero_stage else []


def is_flat(model: ModelSpec) -> bool:
    """True if only the optimizer's state is sharded, so that it can lie in flat buffers."""
    return model.zero_stage in (1, 2)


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


def _sharded(model: ModelSpec, shards: SavedShards, stages: list[int], flat: Flat | None) -> list[Holding]:
    if flat and is_flat(model):
        buffers = {stage: FlatBuffers(model, stage, shards.job_gpus, flat) for stage in set(stages)}
        pieces = (buffers[stage].pieces_of(shards.rank_of(gpu), shards.scale) for gpu, stage in enumerate(stages))
        return list(map(cache(Holding.of_pieces), pieces))
    share = model.pipeline_parallel / shards.job_gpus
    by_stage = {stage: Holding(tuple(sharded_tensors(model, Cut(stage, share, shards.scale)))) for stage in set(stages)}
    return [by_stage[stage] for stage in stages]


def _of_model(model: ModelSpec, shards: SavedShards, spreads: bool, flat: Flat | None) -> Holdings:
    stages = [model.stage_of(shards.rank_of(gpu)) for gpu in range(shards.gpus)]
    found = Holdings(_sharded(model, shards, stages, flat), {})
    replicas: defaultdict[tuple[Held, int], list[int]] = defaultdict(list)
    for held, gpu in product(reversed(shards.parts), range(shards.gpus)):
        replicas[held, shards.holder_for(gpu, held)].append(gpu)
    for (held, holder), gpus in replicas.items():
        cut = Cut(stages[holder], 1 / model.split_in_a_stage(held), shards.scale, held)
        found.replicated[held, holder] = replicated_tensors(model, cut)
        dealt = deal(found.replicated[held, holder], gpus if spreads else [holder])
        found.writers[held, holder] = list(dealt)
        for gpu, pieces in dealt.items():
            found.of_gpu[gpu] = replace(found.of_gpu[gpu], tensors=(*pieces, *found.of_gpu[gpu].tensors))
    return found


def _gathered(spread: Holdings) -> Holdings:
    sizes: Counter[tuple[str, Held]] = Counter()
    for holding, gpus in Counter(spread.of_gpu).items():
        for tensor in holding.tensors:
            sizes[tensor.name, tensor.held] += gpus * tensor.size
    whole = Holding(tuple(Tensor(name, size, held) for (name, held), size in sizes.items()))
    of_gpu = [whole, *[Holding(())] * (len(spread.of_gpu) - 1)]
    return Holdings(of_gpu, {part: [0] for part in spread.writers}, spread.replicated)


@lru_cache(maxsize=8)
def holdings_of(shards: SavedShards, spreads: bool, is_gathered: bool, flat: Flat | None) -> Holdings:
    """With `spreads`, the replicas share the writing of what they all have. With `is_gathered`, GPU 0 has all."""
    if shards.model:
        found = _of_model(shards.model, shards, spreads, flat)
    else:
        by_size = {size: Holding(tuple(tensors.assumed(size))) for size in set(shards.sizes)}
        found = Holdings([by_size[size] for size in shards.sizes], {})
    return _gathered(found) if is_gathered else found
