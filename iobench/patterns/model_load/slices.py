"""The part of each tensor that one GPU of a replica takes, as vLLM and Megatron split a layer."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from iobench.analysis.models.tensor_groups import ModelTensor
from iobench.base.units import MIB
from iobench.engine.layout import portion

# Every GPU needs these whole: the routers, and the projections into a latent.
_WHOLE = re.compile(r"\b(router|mlp\.gate|block_sparse_moe\.gate|shared_(expert_)?gate)\b|_a_proj|_latent")
# These end a block, and are split by their inputs. A GPU then takes a piece of every row.
_BY_COLUMNS = re.compile(r"\b(o|down|w2|wo|o_proj|out_proj|down_proj|fc2)\b")
# Norms and biases are smaller. A longer vector is one of the flat tensors that stand for a size.
_LONGEST_VECTOR = MIB // 4


class Split(NamedTuple):
    """One GPU among those of a replica."""

    rank: int
    gpus: int
    # With expert parallelism: the experts of a layer, each of which one GPU then has whole.
    experts: int | None = None


class Slice(NamedTuple):
    """Stretches of a tensor's bytes that lie `stride` apart."""

    start: int
    length: int
    rows: int = 1
    stride: int = 0


def _by_rows(tensor: ModelTensor, split: Split) -> Slice:
    rows, row = portion(tensor.shape[0], split.rank, split.gpus), tensor.size // tensor.shape[0]
    return Slice(rows.start * row, len(rows) * row)


def _by_columns(tensor: ModelTensor, split: Split) -> Slice:
    rows = math.prod(tensor.shape[:-1])
    own = portion(tensor.size // rows, split.rank, split.gpus)
    return Slice(own.start, len(own), rows, tensor.size // rows)


def _within_each_expert(tensor: ModelTensor, split: Split) -> Slice:
    each = tensor.size // tensor.shape[0]
    own = portion(each, split.rank, split.gpus)
    return Slice(own.start, len(own), tensor.shape[0], each)


def _slice(tensor: ModelTensor, split: Split) -> Slice:
    whole, are_stacked = Slice(0, tensor.size), tensor.is_of_experts and tensor.expert is None and len(tensor.shape) > 1
    if split.experts and tensor.expert is not None:
        return whole if tensor.expert in portion(split.experts, split.rank, split.gpus) else Slice(0, 0)
    if split.experts and are_stacked:
        return _by_rows(tensor, split)
    if split.gpus == 1 or _WHOLE.search(tensor.name) or (len(tensor.shape) < 2 and tensor.size <= _LONGEST_VECTOR):
        return whole
    if len(tensor.shape) > 1 and _BY_COLUMNS.search(tensor.name):
        return _by_columns(tensor, split)
    return _within_each_expert(tensor, split) if are_stacked else _by_rows(tensor, split)


def slices_of(tensor: ModelTensor, split: Split) -> Iterator[Slice]:
    """One, or none."""
    if tensor.size and (found := _slice(tensor, split)).length:
        yield found
