"""A model's tensors in short: those that differ only in their layer or their expert are written once."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Annotated, NamedTuple

from pydantic import Field, field_validator

from iobench.base.section import Count, CountOrZero, Section
from iobench.engine.layout import overlap

MOST_LAYERS, MOST_EXPERTS = 100_000, 65_536
LAYER, EXPERT = "{layer}", "{expert}"
# As safetensors names the types. The first number is that of the bits.
_DTYPE = re.compile(r"BOOL|(?:BF|[FIUC])(4|6|8|16|32|64)(?:_\w{1,16})?", re.ASCII)
_LAYER_NUMBER = re.compile(r"\b(?:layers?|blocks?|h)\.(0|[1-9][0-9]{0,3})(?=\.)")
_EXPERT_NUMBER = re.compile(r"\bexperts\.(0|[1-9][0-9]{0,3})(?=\.)")
_IS_OF_EXPERTS = re.compile(r"\bexperts\.")
# GPTQ and AWQ, MXFP4, compressed-tensors, bitsandbytes and NVFP4 put several parameters in one element.
_SHOWS_PACKING = re.compile(r"(qweight|_blocks|weight_packed|absmax|weight_scale_2)$")
# Stored, but not trained: a quantization's scales, a router's running bias, rotary frequencies and GPT-2's causal mask.
_IS_NOT_TRAINED = re.compile(
    r"(weight_scale|weight_scale_inv|input_scale|e_score_correction_bias|inv_freq|\.(attn|attention)\.(masked_)?bias)$"
)


def bits_of(dtype: str) -> int:
    if not (match := _DTYPE.fullmatch(dtype)):
        raise ValueError(f"'{dtype[:40]}' is no type of safetensors. Write one such as BF16 or F8_E4M3")
    return int(match[1] or 8)


class ModelTensor(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str

    @property
    def size(self) -> int:
        return math.prod(self.shape) * bits_of(self.dtype) // 8

    @property
    def expert(self) -> int | None:
        """Its number, where each expert has tensors of its own."""
        match = _EXPERT_NUMBER.search(self.name)
        return int(match[1]) if match else None

    @property
    def is_of_experts(self) -> bool:
        return bool(_IS_OF_EXPERTS.search(self.name))


class TensorGroup(Section):
    """Its name has `{layer}` and `{expert}` where their numbers stand."""

    name: Annotated[str, Field(max_length=1000)]
    shape: Annotated[tuple[CountOrZero, ...], Field(max_length=8)]
    dtype: str
    first_layer: Annotated[CountOrZero, Field(le=MOST_LAYERS)] = 0
    layers: Annotated[Count, Field(le=MOST_LAYERS)] | None = None
    experts: Annotated[Count, Field(le=MOST_EXPERTS)] | None = None

    @field_validator("dtype")
    @classmethod
    def _check_dtype(cls, dtype: str) -> str:
        bits_of(dtype.upper())
        return dtype.upper()

    @property
    def in_layers(self) -> range:
        return range(self.first_layer, self.first_layer + (self.layers or 0))

    @property
    def elements(self) -> int:
        """In one layer, over all its experts. So is `size`."""
        return math.prod(self.shape) * (self.experts or 1)

    @property
    def size(self) -> int:
        return self.elements * bits_of(self.dtype) // 8

    @property
    def is_of_experts(self) -> bool:
        return bool(_IS_OF_EXPERTS.search(self.name))

    def copies_in(self, layers: range, is_first: bool, is_last: bool) -> int:
        """In a pipeline stage. The first has the embeddings, and the last all else that is outside the layers."""
        if self.layers:
            return len(overlap(self.in_layers, layers))
        return is_first if "embed" in self.name else is_last

    def tensors(self, layer: int) -> Iterator[ModelTensor]:
        name = self.name.replace(LAYER, str(layer))
        for expert in range(self.experts or 1):
            yield ModelTensor(name.replace(EXPERT, str(expert)), self.shape, self.dtype)


def total(groups: Iterable[TensorGroup], amount: str) -> int:
    """`amount` is "elements" or "size"."""
    return sum(getattr(group, amount) * (group.layers or 1) for group in groups)


def in_order(groups: Sequence[TensorGroup], layers: range) -> Iterator[tuple[TensorGroup, int]]:
    """Each with a layer's number: first what is outside the layers, and then layer after layer."""
    yield from ((group, 0) for group in groups if not group.layers)
    layered = [(layer, at) for at, group in enumerate(groups) for layer in overlap(group.in_layers, layers)]
    yield from ((groups[at], layer) for layer, at in sorted(layered))


def parameters_among(groups: Sequence[TensorGroup]) -> list[TensorGroup] | None:
    """None where a quantization has packed them, so that elements are no parameters."""
    if any(_SHOWS_PACKING.search(group.name) for group in groups):
        return None
    return [group for group in groups if not _IS_NOT_TRAINED.search(group.name)]


def _without_number(name: str, number: re.Pattern[str], mark: str) -> tuple[str, int | None]:
    if not (match := number.search(name)):
        return name, None
    return name[: match.start(1)] + mark + name[match.end(1) :], int(match[1])


def _by_experts(tensors: Iterable[ModelTensor]) -> Iterator[tuple[ModelTensor, int | None]]:
    """Only experts that are numbered from 0, without a gap, are joined."""
    numbers: defaultdict[ModelTensor, list[int | None]] = defaultdict(list)
    for tensor in tensors:
        name, expert = _without_number(tensor.name, _EXPERT_NUMBER, EXPERT)
        numbers[tensor._replace(name=name)].append(expert)
    for tensor, experts in numbers.items():
        if set(experts) == set(range(len(experts))):
            yield tensor, len(experts)
        else:
            yield from ((tensor._replace(name=tensor.name.replace(EXPERT, str(one))), None) for one in experts)


def grouped(tensors: Iterable[ModelTensor]) -> list[dict[str, object]]:
    """The keys of their groups."""
    layers: defaultdict[tuple[ModelTensor, int | None], list[int]] = defaultdict(list)
    found: list[dict[str, object]] = []
    for tensor, experts in _by_experts(tensors):
        name, layer = _without_number(tensor.name, _LAYER_NUMBER, LAYER)
        if layer is None:
            found.append(tensor._asdict() | {"experts": experts})
        else:
            layers[tensor._replace(name=name), experts].append(layer)
    for (tensor, experts), numbers in layers.items():
        for _, run in groupby(enumerate(sorted(numbers)), key=lambda counted: counted[1] - counted[0]):
            own = [layer for _, layer in run]
            found.append(tensor._asdict() | {"first_layer": own[0] or None, "layers": len(own), "experts": experts})
    return [{key: value for key, value in keys.items() if value is not None} for keys in found]
