"""The keys of a transformer's shape, and the tensors that follow from them."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from iobench.analysis.models.tensor_groups import EXPERT, LAYER, MOST_EXPERTS, MOST_LAYERS, TensorGroup
from iobench.base.section import Count, CountOrZero, KeyProblem, Section, choice

DTYPES = {"fp64": "F64", "fp32": "F32", "bf16": "BF16", "fp16": "F16", "fp8": "F8_E4M3", "int8": "I8"}
REQUIRED = ("hidden_size", "ffn_size", "layers", "heads")
_EXTRAS = ("qkv-bias", "o-bias", "ffn-bias", "expert-bias", "qk-norm", "post-norms", "sinks", "shared-gate")
Extra = Annotated[
    Literal["qkv-bias", "o-bias", "ffn-bias", "expert-bias", "qk-norm", "post-norms", "sinks", "shared-gate"],
    choice(*_EXTRAS),
]
# Each of these keys means nothing without the second.
_BELONGS_TO = {
    **dict.fromkeys(("experts_per_token", "expert_ffn_size", "shared_ffn_size", "dense_layers"), "experts"),
    **dict.fromkeys(("q_latent_size", "rope_size", "value_size"), "kv_latent_size"),
    "sliding_layers": "sliding_window",
}
# A tensor's name within its layer, and its shape.
_Shaped = tuple[str, tuple[int, ...]]


def _linear(name: str, outputs: int, inputs: int, has_bias: bool = False) -> Iterator[_Shaped]:
    yield name, (outputs, inputs)
    if has_bias:
        yield f"{name}_bias", (outputs,)


def _feed_forward(prefix: str, hidden: int, width: int, has_bias: bool) -> Iterator[_Shaped]:
    yield from _linear(f"{prefix}gate", width, hidden, has_bias)
    yield from _linear(f"{prefix}up", width, hidden, has_bias)
    yield from _linear(f"{prefix}down", hidden, width, has_bias)


class Shape(Section):
    hidden_size: Count | None = None
    ffn_size: Count | None = None
    layers: Annotated[Count, Field(le=MOST_LAYERS)] | None = None
    heads: Count | None = None
    kv_heads: Count | None = None
    head_size: Count | None = None
    vocabulary: Count | None = None
    precision: Annotated[Literal["fp64", "fp32", "bf16", "fp16", "fp8", "int8"], choice(*DTYPES)] = "bf16"
    tied_embeddings: bool | None = None
    experts: Annotated[Count, Field(le=MOST_EXPERTS)] | None = None
    experts_per_token: Count | None = None
    expert_ffn_size: Count | None = None
    shared_ffn_size: Count | None = None
    dense_layers: CountOrZero | None = None
    kv_latent_size: Count | None = None
    q_latent_size: Count | None = None
    rope_size: Count | None = None
    value_size: Count | None = None
    sliding_window: Count | None = None
    sliding_layers: CountOrZero | None = None
    extras: tuple[Extra, ...] | None = None
    vision_parameters: Count | None = None

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        for key, other in _BELONGS_TO.items():
            if getattr(self, key) and not getattr(self, other):
                raise KeyProblem(key, f"this means nothing without {other}. Add that, or remove this")
        if self.experts and (self.experts_per_token or 0) > self.experts:
            raise KeyProblem("experts_per_token", f"there are only {self.experts} experts. Lower it")
        for key in ("dense_layers", "sliding_layers"):
            if self.layers and (count := getattr(self, key) or 0) > self.layers:
                raise KeyProblem(key, f"it is {count}, but there are only {self.layers} layers. Lower it")
        return self

    @property
    def is_whole(self) -> bool:
        return all(getattr(self, key) for key in (*REQUIRED, "vocabulary"))

    @property
    def knows_attention(self) -> bool:
        return bool(self.layers and self.heads and (self.head_size or self.hidden_size))

    def _has(self, extra: Extra) -> bool:
        return extra in (self.extras or ())

    @property
    def _head_size(self) -> int:
        assert self.heads
        return self.head_size or max(1, (self.hidden_size or 0) // self.heads)

    @property
    def _key_width(self) -> int:
        """Of all heads' keys or values, as they are cached."""
        return self._head_size * (self.kv_heads or self.heads or 0)

    @property
    def _attention_widths(self) -> tuple[int, int]:
        """Of all heads' queries, and of their outputs."""
        assert self.heads
        if self.kv_latent_size:
            query, value = self._head_size + (self.rope_size or 0), self.value_size or self._head_size
            return self.heads * query, self.heads * value
        width = self.heads * self.head_size if self.head_size else self.hidden_size or 0
        return width, width

    @property
    def cached_values(self) -> int:
        """Of one token in one layer."""
        return self.kv_latent_size + (self.rope_size or 0) if self.kv_latent_size else 2 * self._key_width

    def seen_in_all_layers(self, tokens: int) -> int:
        """How many of so many earlier tokens the next one looks at, summed over the layers."""
        assert self.layers
        if not self.sliding_window:
            return self.layers * tokens
        sliding = self.layers if self.sliding_layers is None else self.sliding_layers
        return (self.layers - sliding) * tokens + sliding * min(tokens, self.sliding_window - 1)

    def attention_flops(self, sequence_length: int) -> int:
        """Of one token in training."""
        return 6 * sum(self._attention_widths) * self.seen_in_all_layers(sequence_length)

    def _latent_attention(self, hidden: int, latent: int) -> Iterator[_Shaped]:
        (queries, outputs), has_bias = self._attention_widths, self._has("qkv-bias")
        if self.q_latent_size:
            yield from _linear("q_latent", self.q_latent_size, hidden, has_bias)
            yield "q_norm", (self.q_latent_size,)
        yield from _linear("q", queries, self.q_latent_size or hidden)
        yield from _linear("kv_latent", self.cached_values, hidden, has_bias)
        yield "kv_norm", (latent,)
        yield from _linear("kv", (self.heads or 0) * self._head_size + outputs, latent)

    def _attention(self, hidden: int) -> Iterator[_Shaped]:
        queries, outputs = self._attention_widths
        if self.kv_latent_size:
            yield from self._latent_attention(hidden, self.kv_latent_size)
        else:
            for name, width in (("q", queries), ("k", self._key_width), ("v", self._key_width)):
                yield from _linear(name, width, hidden, self._has("qkv-bias"))
        yield from _linear("o", hidden, outputs, self._has("o-bias"))
        if self._has("qk-norm"):
            yield from ((name, (self._head_size,)) for name in ("q_norm", "k_norm"))
        if self._has("sinks"):
            yield "sinks", (self.heads or 0,)

    def _mixture(self, hidden: int, experts: int, width: int) -> Iterator[_Shaped]:
        yield from _linear("router", experts, hidden, self._has("expert-bias"))
        yield from _feed_forward(f"experts.{EXPERT}.", hidden, width, self._has("expert-bias"))
        if self.shared_ffn_size:
            yield from _feed_forward("shared.", hidden, self.shared_ffn_size, self._has("ffn-bias"))
        if self._has("shared-gate"):
            yield "shared_gate", (1, hidden)

    def _in_layers(self, tensors: Iterator[_Shaped], layers: range) -> Iterator[TensorGroup]:
        for name, shape in tensors if layers else ():
            yield TensorGroup(
                name=f"layers.{LAYER}.{name}",
                shape=shape,
                dtype=DTYPES[self.precision],
                first_layer=layers.start,
                layers=len(layers),
                experts=self.experts if EXPERT in name else None,
            )

    def tensors_of_shape(self) -> list[TensorGroup]:
        hidden, layers = self.hidden_size, range(self.layers or 0)
        assert hidden and self.ffn_size and self.vocabulary
        outside = {"embed": (self.vocabulary, hidden), "norm": (hidden,)}
        outside |= {} if self.tied_embeddings else {"head": (self.vocabulary, hidden)}
        outside |= {"vision_embed": (self.vision_parameters,)} if self.vision_parameters else {}
        found = [TensorGroup(name=name, shape=shape, dtype=DTYPES[self.precision]) for name, shape in outside.items()]
        dense = (self.dense_layers or 0) if self.experts else len(layers)
        norms = ((f"norm{number + 1}", (hidden,)) for number in range(4 if self._has("post-norms") else 2))
        found += self._in_layers(self._attention(hidden), layers)
        found += self._in_layers(_feed_forward("", hidden, self.ffn_size, self._has("ffn-bias")), layers[:dense])
        if self.experts:
            mixture = self._mixture(hidden, self.experts, self.expert_ffn_size or self.ffn_size)
            found += self._in_layers(mixture, layers[dense:])
        return [*found, *self._in_layers(norms, layers)]
