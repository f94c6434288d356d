"""Mistral, and its mixture of experts, Mixtral."""

from iobench.analysis.models.families import Keys, Natural, Positive, WithWindows


class Mistral(WithWindows):
    family = "mistral"

    num_key_value_heads: Positive | None = 8
    sliding_window: Natural | None = 4096

    def shape(self) -> Keys:
        return super().shape() | self.window()


class Mixtral(Mistral):
    family = "mixtral"

    sliding_window: Natural | None = None
    num_local_experts: Positive = 8
    num_experts_per_tok: Positive = 2

    def shape(self) -> Keys:
        return super().shape() | {"experts": self.num_local_experts, "experts_per_token": self.num_experts_per_tok}
