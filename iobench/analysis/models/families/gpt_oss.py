"""OpenAI's gpt-oss: experts with biases, attention sinks, and a window in every other layer."""

from pydantic import AliasChoices, Field

from iobench.analysis.models.families import Keys, Natural, Positive, WithWindows, attention_biases


class GptOss(WithWindows):
    family = "gpt_oss"

    num_local_experts: Positive = Field(validation_alias=AliasChoices("num_local_experts", "num_experts"))
    num_experts_per_tok: Positive = 4
    num_key_value_heads: Positive | None = 8
    head_dim: Positive | None = 64
    sliding_window: Natural | None = 128
    attention_bias: bool = True

    def slides(self, layer: int) -> bool:
        return layer % 2 == 0

    def shape(self) -> Keys:
        experts = {"experts": self.num_local_experts, "experts_per_token": self.num_experts_per_tok}
        extras = [*attention_biases(self.attention_bias), "expert-bias", "sinks"]
        return super().shape() | self.window() | experts | {"extras": extras}
