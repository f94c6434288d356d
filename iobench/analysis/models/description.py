"""What a model is, wherever it runs: its weights, its parameters, its work and its cache for a token."""

import contextlib
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from iobench.analysis.models import tensor_groups
from iobench.analysis.models.named import NAMED_MODELS
from iobench.analysis.models.shape import DTYPES, REQUIRED, Shape
from iobench.analysis.models.tensor_groups import ModelTensor, TensorGroup, bits_of
from iobench.base.section import Count, KeyProblem, Size, nearest
from iobench.base.units import ceil_div, parse_count

# A contract carries them, and a file has only so many values.
MOST_GROUPS = 2000
# Llama 3's.
_VOCABULARY = 128_256
NO_PARAMETERS = "its weights are packed, and its architecture is not known, so neither are its parameters"


def plain_name(name: object) -> str:
    return str(name or "").strip().lower().replace("_", "-")


def changed(shape: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Another number of layers keeps the dense ones that fit, and the share of the sliding ones."""
    keys = dict(shape)
    with contextlib.suppress(KeyError, ValueError):
        layers = parse_count(changes["layers"])
        if "dense_layers" in shape:
            keys["dense_layers"] = min(layers, shape["dense_layers"])
        if "sliding_layers" in shape:
            keys["sliding_layers"] = ceil_div(layers * shape["sliding_layers"], shape["layers"])
    return keys | dict(changes)


class ModelDescription(Shape):
    named: ClassVar[Mapping[str, Mapping[str, object]]] = NAMED_MODELS

    name: str | None = None
    # The reader of a pattern file puts what it finds there in this key's place.
    source: str | None = None
    tensors: Annotated[tuple[TensorGroup, ...], Field(min_length=1, max_length=MOST_GROUPS)] | None = None
    quantization: Annotated[str, Field(max_length=40)] | None = None
    active_parameters: Count | None = None
    values_per_layer: Count | None = None
    bytes_per_token: Size | None = None

    @classmethod
    def from_shorthand(cls, value: object) -> object:
        return {"name": value}

    @classmethod
    def with_defaults(cls, values: dict[str, object]) -> dict[str, object]:
        name = plain_name(values.get("name"))
        if values.get("source"):
            raise KeyProblem("source", "a model's files are read only where a pattern's own keys name them")
        if name in cls.named:
            values = changed(cls.named[name], values) | {"name": name}
        elif name and not values.keys() & {"hidden_size", "tensors"}:
            advice = f"Give the path of its config.json or its weights, or a known name. {nearest(name, cls.named)}"
            raise KeyProblem("name", f"'{name}' is not a known model. {advice}")
        return values if values.get("tensors") or values.get("vocabulary") else values | {"vocabulary": _VOCABULARY}

    @model_validator(mode="after")
    def _check_is_described(self) -> Self:
        if self.tensors:
            if not self.weight_bytes:
                raise KeyProblem("tensors", "they hold no bytes. Check the files")
            return self
        for key in (*REQUIRED, *(["experts_per_token"] if self.experts else [])):
            if not getattr(self, key):
                raise KeyProblem(key, "this key is required. Add it")
        return self

    @cached_property
    def weights(self) -> list[TensorGroup]:
        """As they are stored."""
        return list(self.tensors) if self.tensors else self.tensors_of_shape()

    @cached_property
    def trained(self) -> list[TensorGroup] | None:
        """With an element for each parameter. None where those are not known."""
        return tensor_groups.parameters_among(self.weights) or (self.tensors_of_shape() if self.is_whole else None)

    @cached_property
    def depth(self) -> int:
        """The layers that have tensors."""
        return max(1, *(group.in_layers.stop for group in self.weights))

    def each_tensor(self) -> Iterator[ModelTensor]:
        groups = tensor_groups.in_order(self.weights, range(self.depth))
        return (tensor for group, layer in groups for tensor in group.tensors(layer))

    @property
    def tensor_count(self) -> int:
        return sum((group.layers or 1) * (group.experts or 1) for group in self.weights)

    @cached_property
    def weight_bytes(self) -> int:
        return tensor_groups.total(self.weights, "size")

    @cached_property
    def parameters(self) -> int | None:
        return tensor_groups.total(self.trained, "elements") if self.trained else None

    @cached_property
    def routed_experts(self) -> int:
        """Those of a layer. Where they are stacked in one tensor, they are its first dimension."""
        counts = (group.experts or (*group.shape, 1)[0] for group in self.weights if group.is_of_experts)
        return (self.experts or max(counts)) if any(group.is_of_experts for group in self.weights) else 0

    @cached_property
    def active(self) -> int | None:
        """The parameters that one token of text passes through, with the embeddings."""
        if self.active_parameters or not (self.trained and self.parameters):
            return self.active_parameters
        of_text = self.parameters - (self.vision_parameters or 0)
        if not self.routed_experts:
            return of_text
        if not self.experts_per_token:
            return None
        of_experts = tensor_groups.total((group for group in self.trained if group.is_of_experts), "elements")
        return of_text - of_experts + of_experts * self.experts_per_token // self.routed_experts

    @property
    def metrics(self) -> dict[str, float]:
        found = {"model.parameters": self.parameters, "model.active_parameters": self.active}
        return {name: count for name, count in found.items() if count}

    @property
    def assumptions(self) -> list[str]:
        if not self.quantization:
            return []
        return [
            f"The model's sizes are those in {self.precision}, though its config.json says that it is stored as "
            f"{self.quantization}. For the stored sizes, give its safetensors files as `model`."
        ]

    def flops_per_token(self, sequence_length: int) -> int:
        """In training."""
        assert self.active
        return 6 * self.active + self.attention_flops(sequence_length)

    def cached_bytes(self, tokens: int) -> int:
        """What a KV cache holds after so many tokens."""
        if self.bytes_per_token:
            return tokens * self.bytes_per_token
        values = self.values_per_layer or self.cached_values
        return self.seen_in_all_layers(tokens) * values * bits_of(DTYPES[self.precision]) // 8
