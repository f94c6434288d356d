"""From a `config.json` to the keys of a shape. Each family of models is a file here.

A key that a file leaves out has the default that `transformers` gives it.
"""

from functools import cache
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field, StrictInt, ValidationError

from iobench.analysis.models.tensor_groups import MOST_LAYERS
from iobench.base.registry import subclasses_in

Positive = Annotated[StrictInt, Field(gt=0)]
Natural = Annotated[StrictInt, Field(ge=0)]
Layers = Annotated[Positive, Field(le=MOST_LAYERS)]
Keys = dict[str, Any]
_PRECISIONS = {"float64": "fp64", "float32": "fp32", "bfloat16": "bf16", "float16": "fp16"}
_GENERATES_TEXT = ("ForCausalLM", "ForConditionalGeneration")
_INSTEAD = "the folder with its safetensors files, or its size"


class UnknownArchitecture(ValueError):
    pass


class Config(BaseModel):
    model_config = ConfigDict(defer_build=True)

    # The `model_type` that it is for.
    family: ClassVar[str]

    def shape(self) -> Keys:
        raise NotImplementedError


class Decoder(Config):
    """What nearly all families have."""

    hidden_size: Positive
    intermediate_size: Positive
    num_hidden_layers: Layers
    num_attention_heads: Positive
    vocab_size: Positive
    num_key_value_heads: Positive | None = None
    head_dim: Positive | None = None
    tie_word_embeddings: bool = False

    def shape(self) -> Keys:
        return {
            "hidden_size": self.hidden_size,
            "ffn_size": self.intermediate_size,
            "layers": self.num_hidden_layers,
            "heads": self.num_attention_heads,
            "kv_heads": self.num_key_value_heads,
            "head_size": self.head_dim or self.hidden_size // self.num_attention_heads,
            "vocabulary": self.vocab_size,
            "tied_embeddings": self.tie_word_embeddings,
        }


class WithWindows(Decoder):
    sliding_window: Natural | None = None
    layer_types: list[str] | None = None

    def slides(self, layer: int) -> bool:
        """Where no `layer_types` say so."""
        return True

    def window(self) -> Keys:
        sliding = sum(map(self.slides, range(self.num_hidden_layers)))
        if self.layer_types is not None:
            sliding = self.layer_types.count("sliding_attention")
        is_used = sliding and self.sliding_window
        return {"sliding_window": self.sliding_window, "sliding_layers": sliding} if is_used else {}


def attention_biases(has_them: bool) -> list[str]:
    return ["qkv-bias", "o-bias"] if has_them else []


@cache
def families() -> dict[str, type[Config]]:
    return {kind.family: kind for kind in subclasses_in(__name__, Config) if "family" in vars(kind)}


def _family_of(config: Keys) -> type[Config]:
    name, classes = config.get("model_type"), config.get("architectures") or []
    if not (isinstance(name, str) and name in families()):
        found = f"the architecture {str(name)[:60]!r} is not known" if name else "it has no model_type"
        raise UnknownArchitecture(f"{found}. Give {_INSTEAD}. Known are {', '.join(sorted(families()))}")
    if not (isinstance(classes, list) and all(str(one).endswith(_GENERATES_TEXT) for one in classes)):
        raise UnknownArchitecture(f"{str(classes)[:60]} has another head than a language model. Give {_INSTEAD}")
    return families()[name]


def precision_in(config: Keys) -> str | None:
    return _PRECISIONS.get(str(config.get("dtype") or config.get("torch_dtype")))


def quantization_in(config: Keys) -> str | None:
    section = config.get("quantization_config")
    return str(section.get("quant_method") or "quantized")[:40] if isinstance(section, dict) else None


def shape_in(config: Keys) -> Keys:
    """Raises ValueError with the cause and the fix."""
    try:
        keys = _family_of(config).model_validate(config).shape()
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        raise ValueError(f"{key}: {problem['msg'].lower()}. Correct the file, or give {_INSTEAD}") from None
    keys["precision"] = precision_in(config)
    return {key: value for key, value in keys.items() if value}
