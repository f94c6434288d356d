"""Qwen 1.5 to 3, dense and as mixtures of experts."""

from pydantic import AliasChoices, Field

from iobench.analysis.models.families import Keys, Natural, Positive, WithWindows, attention_biases

# `transformers` reads both names, and has written both.
_EXPERTS = AliasChoices("num_experts", "num_local_experts")


class _Qwen(WithWindows):
    num_key_value_heads: Positive | None = 32
    use_sliding_window: bool = False
    sliding_window: Natural | None = 4096
    max_window_layers: Natural = 28

    def slides(self, layer: int) -> bool:
        return layer >= self.max_window_layers

    def shape(self) -> Keys:
        return super().shape() | (self.window() if self.use_sliding_window else {})


class _Mixture(_Qwen):
    num_experts: Natural = Field(validation_alias=_EXPERTS)
    num_experts_per_tok: Positive
    moe_intermediate_size: Positive
    decoder_sparse_step: Positive = 1
    mlp_only_layers: list[int] | None = None

    def mixture(self) -> Keys:
        step, layers = self.decoder_sparse_step, self.num_hidden_layers
        sparse = set(range(step - 1, layers, step)) - set(self.mlp_only_layers or ())
        keys = {
            "experts": self.num_experts,
            "experts_per_token": self.num_experts_per_tok,
            "expert_ffn_size": self.moe_intermediate_size,
            "dense_layers": layers - len(sparse),
        }
        return keys if self.num_experts and sparse else {}


class Qwen2(_Qwen):
    family = "qwen2"

    def shape(self) -> Keys:
        return super().shape() | {"extras": ["qkv-bias"]}


class Qwen2Moe(_Mixture):
    family = "qwen2_moe"

    num_key_value_heads: Positive | None = 16
    shared_expert_intermediate_size: Natural = 5632
    qkv_bias: bool = True

    def slides(self, layer: int) -> bool:
        return layer % 2 == 0 and layer < self.max_window_layers

    def shape(self) -> Keys:
        mixture = self.mixture()
        shared = {"shared_ffn_size": self.shared_expert_intermediate_size} if mixture else {}
        extras = ["shared-gate", "qkv-bias"] if self.qkv_bias else ["shared-gate"]
        return super().shape() | mixture | shared | {"extras": extras}


class Qwen3(_Qwen):
    family = "qwen3"

    head_dim: Positive | None = 128
    attention_bias: bool = False

    def shape(self) -> Keys:
        return super().shape() | {"extras": ["qk-norm", *attention_biases(self.attention_bias)]}


class Qwen3Moe(_Mixture):
    family = "qwen3_moe"

    num_key_value_heads: Positive | None = 4
    attention_bias: bool = False

    def slides(self, layer: int) -> bool:
        return True

    def shape(self) -> Keys:
        return super().shape() | self.mixture() | {"extras": ["qk-norm", *attention_biases(self.attention_bias)]}
