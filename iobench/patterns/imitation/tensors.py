"""A model's tensors, in the order in which a job saves them."""

from collections.abc import Iterator
from typing import NamedTuple

from iobench.analysis.models import PRECISION_BYTES, ModelSpec
from iobench.base.section import KeyProblem
from iobench.base.units import GIB, MIB, ceil_div, format_size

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
    # True if every replica needs it.
    is_replicated: bool = False


def check_size(model: ModelSpec | None, size_per_gpu: int) -> None:
    if model and model.layers > _MOST_LAYERS:
        raise KeyProblem("library", f"a library is imitated for up to {_MOST_LAYERS:,} layers; lower model.layers")
    if size_per_gpu > _LARGEST_SIZE:
        raise KeyProblem(
            "library", f"a library is imitated for up to {format_size(_LARGEST_SIZE)} a GPU; lower the size"
        )


def _parameters(model: ModelSpec, stage: int | None) -> Iterator[tuple[str, int]]:
    embedding = model.vocabulary * model.hidden_size
    if stage in (None, 0):
        yield "embed", embedding
    if stage in (None, model.pipeline_parallel - 1):
        yield "norm", model.hidden_size
        yield "head", embedding
    in_a_layer = model.layer_tensors
    for layer in range(model.layers) if stage is None else model.layers_of(stage):
        for name, count in in_a_layer.items():
            yield f"layers.{layer}.{name}", count


def _pieces(model: ModelSpec, stage: int | None, kind: str, bytes_each: float, is_replicated: bool) -> list[Tensor]:
    return [
        Tensor(f"{kind}.{name}", max(1, round(count * bytes_each)), is_replicated)
        for name, count in _parameters(model, stage)
    ]


def weights(model: ModelSpec, stage: int | None, share: float, is_replicated: bool = False) -> list[Tensor]:
    """`share` of each tensor of one pipeline stage, or of all."""
    return _pieces(model, stage, "model", share * PRECISION_BYTES[model.precision], is_replicated)


def optimizer(model: ModelSpec, stage: int, share: float, is_replicated: bool = False) -> list[Tensor]:
    kinds = _OPTIMIZER_STATES[: ceil_div(model.optimizer_bytes, _STATE_BYTES)]
    return [
        tensor
        for kind in kinds
        for tensor in _pieces(model, stage, kind, share * model.optimizer_bytes / len(kinds), is_replicated)
    ]


def assumed(size: int, scale: float) -> list[Tensor]:
    """Equal tensors that add up to `size`, which is already scaled."""
    count = min(size, ceil_div(round(size / scale), ASSUMED_TENSOR))
    each, extra = divmod(size, count)
    return [Tensor(f"{index:09d}", each + (index < extra)) for index in range(count)]
