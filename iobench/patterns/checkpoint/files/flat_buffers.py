"""An optimizer that lays a replica's state end to end, and gives each replica one stretch of it.

A GPU then has a few whole tensors and parts of two more, where otherwise it has a thin slice of every tensor.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from iobench.analysis.models.spec import Held, ModelSpec
from iobench.engine.layout import portion
from iobench.patterns.imitation import tensors
from iobench.patterns.imitation.tensors import Cut, Tensor

# A layer's queries, keys and values are one parameter, and so are its two projections into the FFN.
_FUSED = {"qkv": re.compile(r"\b[qkv](_proj)?\b"), "gate_up": re.compile(r"\b(gate|up)(_proj)?\b")}
_IN_A_LAYER = re.compile(r"\.\d+\.")


class Flat(NamedTuple):
    # In parameters. With one, the first pipeline stage's buffer is cut into buckets, and each is shared out by itself.
    bucket_size: int | None


class Piece(NamedTuple):
    tensor: Tensor
    # Where it lies in the GPU's stretch of its bucket, in shares of that.
    start: float
    stop: float


class _Buffer(NamedTuple):
    # The GPUs that have one copy of it together.
    holders: int
    # The optimizer's moments and its master copy, which all lie alike.
    kinds: list[str]
    # For each bucket, the offsets at which its parameters begin and end.
    buckets: list[list[int]]


def _in_buffer_order(parameters: list[Tensor]) -> list[int]:
    """Their sizes, in the order of the backward pass."""
    sizes: Counter[str] = Counter()
    for name, size, _ in parameters:
        for fused, parts in _FUSED.items():
            name = parts.sub(fused, name)
        sizes[name] += size
    forward = sorted(sizes, key=lambda name: 1 if _IN_A_LAYER.search(name) else 0 if "embed" in name else 2)
    return [sizes[name] for name in reversed(forward)]


def _buffer(model: ModelSpec, stage: int, held: Held, flat: Flat) -> _Buffer:
    of_kind: dict[str, list[Tensor]] = {}
    for tensor in tensors.optimizer(model, Cut(stage, 1 / model.split_in_a_stage(held), 1.0, held)):
        of_kind.setdefault(tensor.name.partition(".")[0], []).append(tensor)
    buckets: list[list[int]] = []
    for size in _in_buffer_order(next(iter(of_kind.values()), [])):
        parameters = buckets[-1][-1] * len(of_kind) / model.optimizer_bytes if buckets else 0
        if not buckets or (flat.bucket_size and stage == 0 and parameters >= flat.bucket_size):
            buckets.append([0])
        buckets[-1].append(buckets[-1][-1] + size)
    return _Buffer(model.gpus_holding(held), list(of_kind), buckets)


def _cuts(buffer: _Buffer, replica: int, replicas: int, scale: float) -> Iterator[list[int]]:
    """For each bucket, the bounds of the replica's pieces. A scale leaves out the later ones."""
    stretches = [portion(bounds[-1], replica, replicas) for bounds in buffer.buckets]
    left = max(1, round(scale * sum(map(len, stretches))))
    for bounds, stretch in zip(buffer.buckets, stretches, strict=True):
        if kept := stretch[:left]:
            left -= len(kept)
            yield [kept.start, *bounds[bisect_right(bounds, kept.start) : bisect_left(bounds, kept.stop)], kept.stop]


class FlatBuffers:
    """Of one pipeline stage. Experts that are split apart from the rest have a buffer of their own."""

    def __init__(self, model: ModelSpec, stage: int, job_gpus: int, flat: Flat) -> None:
        self._buffers = [_buffer(model, stage, held, flat) for held in model.replicated_parts]
        self._job_gpus = job_gpus

    def pieces_of(self, rank: int, scale: float) -> tuple[Piece, ...]:
        found: list[Piece] = []
        for buffer in self._buffers:
            cuts = list(_cuts(buffer, rank // buffer.holders, self._job_gpus // buffer.holders, scale))
            for kind, bounds in ((kind, bounds) for bounds in cuts for kind in buffer.kinds):
                first, length = bounds[0], bounds[-1] - bounds[0]
                for start, stop in pairwise(bounds):
                    tensor = Tensor(f"{kind}.{len(found)}", stop - start)
                    found.append(Piece(tensor, (start - first) / length, (stop - first) / length))
        return tuple(found)
