"""DeepSeek-V2, V3 and R1: latent attention, and shared experts beside the routed ones.

As in `transformers`, the layer that predicts a second token is no part of the model.
"""

from iobench.analysis.models.families import Decoder, Keys, Natural, Positive, attention_biases


class DeepseekV3(Decoder):
    family = "deepseek_v3"

    n_routed_experts: Positive
    num_experts_per_tok: Positive
    moe_intermediate_size: Positive
    n_shared_experts: Natural | None = 1
    first_k_dense_replace: Natural = 3
    kv_lora_rank: Positive = 512
    q_lora_rank: Positive | None = 1536
    qk_nope_head_dim: Positive = 128
    qk_rope_head_dim: Positive = 64
    v_head_dim: Positive = 128
    attention_bias: bool = False

    def shape(self) -> Keys:
        return super().shape() | {
            "head_size": self.qk_nope_head_dim,
            "experts": self.n_routed_experts,
            "experts_per_token": self.num_experts_per_tok,
            "expert_ffn_size": self.moe_intermediate_size,
            "shared_ffn_size": (self.n_shared_experts or 0) * self.moe_intermediate_size,
            "dense_layers": min(self.first_k_dense_replace, self.num_hidden_layers),
            "kv_latent_size": self.kv_lora_rank,
            "q_latent_size": self.q_lora_rank,
            "rope_size": self.qk_rope_head_dim,
            "value_size": self.v_head_dim,
            "extras": attention_biases(self.attention_bias),
        }


class DeepseekV2(DeepseekV3):
    family = "deepseek_v2"

    n_shared_experts: Natural | None = 2
    first_k_dense_replace: Natural = 0
    mlp_bias: bool = False

    def shape(self) -> Keys:
        keys = super().shape()
        return keys | {"extras": [*keys["extras"], "ffn-bias"]} if self.mlp_bias else keys
