"""Meta's Llama 2 and 3."""

from iobench.analysis.models.families import Decoder, Keys, attention_biases


class Llama(Decoder):
    family = "llama"

    attention_bias: bool = False
    mlp_bias: bool = False

    def shape(self) -> Keys:
        extras = attention_biases(self.attention_bias) + (["ffn-bias"] if self.mlp_bias else [])
        return super().shape() | {"extras": extras}
