"""Google's Gemma 1 to 3. The files of Gemma 3 leave out every key that has its default."""

from pydantic import BaseModel

from iobench.analysis.models.families import Config, Keys, Layers, Natural, Positive, WithWindows, attention_biases


class Gemma(WithWindows):
    family = "gemma"

    num_key_value_heads: Positive | None = 16
    head_dim: Positive | None = 256
    tie_word_embeddings: bool = True
    attention_bias: bool = False

    def shape(self) -> Keys:
        return super().shape() | {"extras": attention_biases(self.attention_bias)}


class Gemma2(Gemma):
    family = "gemma2"

    num_key_value_heads: Positive | None = 4
    sliding_window: Natural | None = 4096

    def slides(self, layer: int) -> bool:
        return layer % 2 == 0

    def shape(self) -> Keys:
        keys = super().shape()
        return keys | self.window() | {"extras": [*keys["extras"], "post-norms"]}


class Gemma3Text(Gemma2):
    family = "gemma3_text"

    hidden_size: Positive = 2304
    intermediate_size: Positive = 9216
    num_hidden_layers: Layers = 26
    num_attention_heads: Positive = 8
    vocab_size: Positive = 262_208
    sliding_window_pattern: Positive = 6

    def slides(self, layer: int) -> bool:
        return (layer + 1) % self.sliding_window_pattern != 0

    def shape(self) -> Keys:
        keys = super().shape()
        return keys | {"extras": [*keys["extras"], "qk-norm"]}


class _Siglip(BaseModel):
    """The tower that turns an image into tokens."""

    hidden_size: Positive = 768
    intermediate_size: Positive = 3072
    num_hidden_layers: Layers = 12
    num_channels: Positive = 3
    image_size: Positive = 224
    patch_size: Positive = 16
    vision_use_head: bool = True

    @property
    def parameters(self) -> int:
        hidden, norm = self.hidden_size, 2 * self.hidden_size
        patches = (self.image_size // self.patch_size) ** 2
        embeddings = hidden * (self.num_channels * self.patch_size**2 + 1 + patches)
        attention = 4 * hidden * (hidden + 1)
        feed_forward = 2 * hidden * self.intermediate_size + self.intermediate_size + hidden
        layer = attention + feed_forward + 2 * norm
        pooling = hidden + attention + norm + feed_forward if self.vision_use_head else 0
        return embeddings + self.num_hidden_layers * layer + norm + pooling


class Gemma3(Config):
    family = "gemma3"

    text_config: Gemma3Text
    vision_config: _Siglip
    tie_word_embeddings: bool = True

    def shape(self) -> Keys:
        text, vision = self.text_config, self.vision_config
        projector = vision.hidden_size * (text.hidden_size + 1)
        own = {"vision_parameters": vision.parameters + projector, "tied_embeddings": self.tie_word_embeddings}
        return text.shape() | own
