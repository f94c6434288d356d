"""A model's tensors, in the order in which a job saves them."""

from collections.abc import Iterator
from typing import NamedTuple

from iobench.analysis.job.shapes import PRECISION_BYTES, ModelSpec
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


class Cut(NamedTuple):
    """Which part of a model's tensors one GPU has."""

    # A pipeline stage, or None for all.
    stage: int | None
    # Of each tensor.
    share: float
    scale: float
    is_replicated: bool = False


def _pieces(model: ModelSpec, cut: Cut, kind: str, bytes_each: float) -> list[Tensor]:
    found = [
        Tensor(f"{kind}.{name}", max(1, round(count * bytes_each * cut.share)), cut.is_replicated)
        for name, count in _parameters(model, cut.stage)
    ]
    return _shrunk(found, cut.scale)


def weights(model: ModelSpec, cut: Cut) -> list[Tensor]:
    return _pieces(model, cut, "model", PRECISION_BYTES[model.precision])


def optimizer(model: ModelSpec, cut: Cut) -> list[Tensor]:
    kinds = _OPTIMIZER_STATES[: ceil_div(model.optimizer_bytes, _STATE_BYTES)]
    return [tensor for kind in kinds for tensor in _pieces(model, cut, kind, model.optimizer_bytes / len(kinds))]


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
