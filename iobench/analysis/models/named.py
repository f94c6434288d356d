"""The models that iobench knows by name."""

from typing import Any

_SHAPE = ("hidden_size", "ffn_size", "layers", "heads", "kv_heads")
_PARALLELISM = ("tensor_parallel", "pipeline_parallel", "data_parallel", "zero_stage")
# Meta's own 70B model has 64 heads, not 128.
MLPERF_MODELS = {
    name: dict(zip(_SHAPE + _PARALLELISM, values, strict=True))
    for name, values in {
        "llama3-8b": (4096, 14336, 32, 32, 8, 1, 1, 8, 3),
        "llama3-70b": (8192, 28672, 80, 128, 8, 8, 1, 8, 3),
        "llama3-405b": (16384, 53248, 126, 128, 8, 8, 32, 2, 1),
        "llama3-1t": (25872, 98304, 128, 192, 32, 8, 64, 2, 1),
    }.items()
}
NAMED_MODELS: dict[str, dict[str, Any]] = {
    **MLPERF_MODELS,
    "qwen3-235b-a22b": {
        **dict(zip(_SHAPE, (4096, 12288, 94, 64, 4), strict=True)),
        "head_size": 128,
        "vocabulary": 151_936,
        "extras": ("qk-norm",),
        "experts": 128,
        "experts_per_token": 8,
        "expert_ffn_size": 1536,
    },
    "deepseek-v3": {
        **dict(zip(_SHAPE, (7168, 18432, 61, 128, 128), strict=True)),
        "head_size": 128,
        "vocabulary": 129_280,
        "experts": 256,
        "experts_per_token": 8,
        "expert_ffn_size": 2048,
        "shared_ffn_size": 2048,
        "dense_layers": 3,
        "kv_latent_size": 512,
        "q_latent_size": 1536,
        "rope_size": 64,
        "value_size": 128,
    },
    "gpt-oss-120b": {
        **dict(zip(_SHAPE, (2880, 2880, 36, 64, 8), strict=True)),
        "head_size": 64,
        "vocabulary": 201_088,
        "extras": ("qkv-bias", "o-bias", "expert-bias", "sinks"),
        "experts": 128,
        "experts_per_token": 4,
        "sliding_window": 128,
        "sliding_layers": 18,
    },
}
