"""A model's tensors, in the order in which a job saves them. The optimizer's step counters are left out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from iobench.analysis.models.spec import Held, ModelSpec
from iobench.analysis.models.tensor_groups import EXPERT, LAYER, TensorGroup
from iobench.base.section import KeyProblem
from iobench.base.units import GIB, MIB, ceil_div, format_size
from iobench.engine.layout import portion

# Where only a size is given. A shard of a large model has tensors of about this size.
ASSUMED_TENSOR = 16 * MIB
# A library works tensor by tensor, and so must its imitation. These keep a plan to a few seconds.
_MOST_LAYERS, _LARGEST_SIZE = 1000, 1024 * GIB
# Adam's two moments and the master copy, each of this many bytes a parameter.
_OPTIMIZER_STATES, _STATE_BYTES = ("exp_avg", "exp_avg_sq", "master"), 4


class Tensor(NamedTuple):
    """One GPU's piece of a tensor."""

    name: str
    size: int
    held: Held = Held.ALONE


def check_size(model: ModelSpec | None, size_per_gpu: int) -> None:
    if model and model.depth > _MOST_LAYERS:
        raise KeyProblem("library", f"a library is imitated for up to {_MOST_LAYERS:,} layers. Lower model.layers")
    if size_per_gpu > _LARGEST_SIZE:
        raise KeyProblem(
            "library", f"a library is imitated for up to {format_size(_LARGEST_SIZE)} a GPU. Lower the size"
        )


class Cut(NamedTuple):
    """Which part of a model's tensors one GPU has."""

    # A pipeline stage, or None for all.
    stage: int | None
    # Of each tensor.
    share: float
    scale: float
    held: Held = Held.ALONE


def _pieces(
    model: ModelSpec, groups: Sequence[TensorGroup], cut: Cut, kind: str, size_of: Callable[[TensorGroup], float]
) -> list[Tensor]:
    """A GPU's experts in a layer are one tensor, as trainers hold them."""
    found = []
    for group, layer in model.in_stage(groups, cut.stage, cut.held):
        name = group.name.replace(LAYER, str(layer)).replace(f".{EXPERT}", "")
        found.append(Tensor(f"{kind}.{name}", max(1, round(size_of(group) * cut.share)), cut.held))
    return _shrunk(found, cut.scale)


def weights(model: ModelSpec, cut: Cut) -> list[Tensor]:
    return _pieces(model, model.weights, cut, "model", lambda group: group.size)


def optimizer(model: ModelSpec, cut: Cut) -> list[Tensor]:
    kinds = _OPTIMIZER_STATES[: ceil_div(model.optimizer_bytes, _STATE_BYTES)]

    def size_of(group: TensorGroup) -> float:
        return group.elements * model.optimizer_bytes / len(kinds)

    return [tensor for kind in kinds for tensor in _pieces(model, model.trained or (), cut, kind, size_of)]


def _shrunk(tensors: list[Tensor], scale: float) -> list[Tensor]:
    """Fewer tensors and not smaller ones, so that a library's requests and its work for each byte stay as they are."""
    if scale == 1:
        return tensors
    left, kept = max(1, round(scale * sum(tensor.size for tensor in tensors))), []
    # From the end, which has the layers. The embeddings are too large to stand for the rest.
    for tensor in reversed(tensors):
        kept.append(tensor._replace(size=min(tensor.size, left)))
        left -= kept[-1].size
        if not left:
            break
    return kept[::-1]


def assumed(size: int) -> list[Tensor]:
    """Equal tensors that add up to `size`."""
    count = ceil_div(size, ASSUMED_TENSOR)
    return [Tensor(f"{index:09d}", len(portion(size, index, count))) for index in range(count)]
