"""A model as it is served: the bytes that a token leaves in the cache, and the work of computing it."""

from iobench.analysis.job.shapes import NAMED_MODELS, PRECISION_BYTES, ModelSpec
from iobench.base.section import Count, Size

_AS_SERVED: dict[str, dict[str, int]] = {
    # MLPerf Storage's shape has 128 heads, which would halve the cache of Meta's own model.
    "llama3-70b": {**NAMED_MODELS["llama3-70b"], "heads": 64},
    # It keeps a latent of 576 values for each layer, and a token passes through only some of its experts.
    "deepseek-v3": {
        "hidden_size": 7168,
        "ffn_size": 18432,
        "layers": 61,
        "heads": 128,
        "values_per_layer": 576,
        "active_parameters": 37_000_000_000,
    },
}


class ServedModel(ModelSpec):
    """A named model, a shape, or a name with some of its values changed."""

    named = NAMED_MODELS | _AS_SERVED

    values_per_layer: Count | None = None
    bytes_per_token: Size | None = None
    active_parameters: Count | None = None

    @property
    def cached_bytes(self) -> int:
        """Of one token: a key and a value for each layer and KV head."""
        values = self.values_per_layer or 2 * (self.kv_heads or self.heads) * max(1, self.hidden_size // self.heads)
        return self.bytes_per_token or self.layers * values * PRECISION_BYTES[self.precision]

    @property
    def prefill_flops(self) -> int:
        """Of one token, without attention, whose cost grows with the prompt."""
        return 2 * (self.active_parameters or self.parameters)
