"""Models' files, written without iobench."""

import json
import math
import struct
from pathlib import Path

BYTES = {"BF16": 2, "F32": 4, "F8_E4M3": 1, "U8": 1, "I32": 4}
# The values of the published files that decide a size.
QWEN3_235B = {
    "model_type": "qwen3_moe",
    "architectures": ["Qwen3MoeForCausalLM"],
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "num_hidden_layers": 94,
    "vocab_size": 151936,
    "num_attention_heads": 64,
    "num_key_value_heads": 4,
    "head_dim": 128,
    "sliding_window": None,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 1536,
    "torch_dtype": "bfloat16",
}
DEEPSEEK_V3 = {
    "model_type": "deepseek_v3",
    "hidden_size": 7168,
    "intermediate_size": 18432,
    "num_hidden_layers": 61,
    "vocab_size": 129280,
    "num_attention_heads": 128,
    "num_key_value_heads": 128,
    "kv_lora_rank": 512,
    "q_lora_rank": 1536,
    "n_routed_experts": 256,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 2048,
    "n_shared_experts": 1,
    "first_k_dense_replace": 3,
    "torch_dtype": "bfloat16",
}
GPT_OSS_120B = {
    "model_type": "gpt_oss",
    "hidden_size": 2880,
    "intermediate_size": 2880,
    "num_hidden_layers": 36,
    "vocab_size": 201088,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "head_dim": 64,
    "sliding_window": 128,
    "num_local_experts": 128,
    "num_experts_per_tok": 4,
}
PUBLISHED = {"qwen3-235b-a22b": QWEN3_235B, "deepseek-v3": DEEPSEEK_V3, "gpt-oss-120b": GPT_OSS_120B}


def write_config(folder, config):
    Path(folder).mkdir(parents=True, exist_ok=True)
    (path := Path(folder, "config.json")).write_text(json.dumps(config))
    return str(path)


def safetensors(tensors):
    """`tensors` has a type and a shape by name. They hold zeros."""
    header, end = {"__metadata__": {"format": "pt"}}, 0
    for name, (dtype, *shape) in tensors.items():
        start, end = end, end + BYTES[dtype] * math.prod(shape)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    return with_header(header, end)


def with_header(header, data_bytes):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + bytes(data_bytes)


def write_weights(folder, *files):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, tensors in enumerate(files, 1):
        Path(folder, f"model-{number:05d}-of-{len(files):05d}.safetensors").write_bytes(safetensors(tensors))
    return str(folder)
