"""A model as it is served."""

from typing import Self

from pydantic import model_validator

from iobench.analysis.models.named import NAMED_MODELS
from iobench.analysis.models.spec import ModelSpec
from iobench.base.section import KeyProblem


class ServedModel(ModelSpec):
    """A model's name, its files or its shape. Other keys change that."""

    # MLPerf Storage's shape has 128 heads, which would halve the cache of Meta's own model.
    named = NAMED_MODELS | {"llama3-70b": NAMED_MODELS["llama3-70b"] | {"heads": 64}}

    @model_validator(mode="after")
    def _check_cache_is_known(self) -> Self:
        if not (self.bytes_per_token or self.knows_attention or (self.layers and self.values_per_layer)):
            raise KeyProblem(
                "bytes_per_token",
                "the model's files do not say what a token leaves in the cache. Give this, or layers, heads, "
                "kv_heads and head_size",
            )
        return self
