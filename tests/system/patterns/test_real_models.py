"""Models' descriptions against what `transformers` builds from the same files."""

import os
import random

import pytest

from iobench import plan
from iobench.analysis.models.families import families
from tests.support.libraries import run_transformers_job
from tests.support.models import PUBLISHED, write_config
from tests.support.needs import need_modules

TOKENS, BF16 = 13, 2
# Set it for a longer search.
SEEDS = range(int(os.environ.get("MODEL_SEEDS", 2)))


def random_config(family, seed):
    choose = random.Random(f"{family}{seed}")
    kv_heads, layers, experts = choose.randint(1, 3), choose.randint(2, 7), 2 * choose.randint(2, 4)
    heads = kv_heads * choose.randint(1, 3)
    config = {"hidden_size": 4 * heads * choose.randint(1, 4), "num_attention_heads": heads, "pad_token_id": 0}
    config |= {"intermediate_size": 8 * choose.randint(1, 9), "vocab_size": choose.randint(20, 99)}
    config |= {"num_hidden_layers": layers, "num_key_value_heads": kv_heads}
    optional = {"tie_word_embeddings": choose.random() < 0.5, "head_dim": 2 * choose.randint(2, 9)}
    optional |= {"attention_bias": choose.random() < 0.5, "mlp_bias": choose.random() < 0.5}
    window = {"sliding_window": choose.randint(3, 20)}
    mixture = {"num_experts_per_tok": choose.randint(1, 3), "moe_intermediate_size": 8 * choose.randint(1, 5)}
    if family.startswith("qwen"):
        optional |= window | {"use_sliding_window": True, "max_window_layers": choose.randint(0, layers)}
    elif family not in ("llama", "gemma") and not family.startswith("deepseek"):
        optional |= window
    if family.endswith("_moe"):
        config |= mixture | {"num_experts": experts, "shared_expert_intermediate_size": 8 * choose.randint(1, 5)}
        optional |= {"decoder_sparse_step": 2, "mlp_only_layers": [choose.randrange(layers)], "qkv_bias": False}
    if family in ("mixtral", "gpt_oss"):
        config |= {"num_local_experts": experts, "num_experts_per_tok": mixture["num_experts_per_tok"]}
    if family.startswith("deepseek"):
        del optional["head_dim"]
        config |= mixture | {"n_routed_experts": experts, "n_group": 1, "topk_group": 1, "num_key_value_heads": heads}
        config |= {"kv_lora_rank": 2 * choose.randint(2, 15), "q_lora_rank": choose.choice([None, 12, 20])}
        config |= {key: 2 * choose.randint(2, 9) for key in ("qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim")}
        optional |= {"n_shared_experts": choose.randint(1, 3), "first_k_dense_replace": choose.randrange(layers)}
    if family.startswith("gemma3"):
        optional |= {"sliding_window_pattern": choose.randint(2, 4)}
    config |= {key: value for key, value in optional.items() if choose.random() < 0.7}
    if family == "gemma3":
        vision = {"hidden_size": 8 * choose.randint(1, 3), "intermediate_size": 24, "num_hidden_layers": 2}
        vision |= {"num_attention_heads": 2, "image_size": 32, "patch_size": 8, "vision_use_head": seed % 2 == 0}
        config = {"text_config": config, "vision_config": vision, "mm_tokens_per_image": 4}
    return config | {"model_type": family}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """By the name of a case: its folder, its parameters and the values in its cache."""
    need_modules("transformers")
    root = tmp_path_factory.mktemp("models")
    cases = {f"{family}-{seed}": (random_config(family, seed), TOKENS) for family in families() for seed in SEEDS}
    cases |= {name: (config, 0) for name, config in PUBLISHED.items()}
    for name, (config, _) in cases.items():
        write_config(root / name, config)
    found = run_transformers_job([[str(root / name), tokens] for name, (_, tokens) in cases.items()])
    return {name: (root / name, *figures) for name, figures in zip(cases, found, strict=True)}


def served(model):
    return plan({"pattern": "kv-cache", "model": str(model), "chunk_tokens": TOKENS, "requests": 1})


def test_parameters_and_caches_are_those_that_transformers_builds(built):
    """One test, since each worker that ran another would build them all again."""
    ours, theirs = {}, {}
    for name, (folder, parameters, cached) in built.items():
        # The named shape, or else the files that the library wrote.
        for source in (folder / "config.json", name if name in PUBLISHED else folder / "saved"):
            metrics = served(source)
            ours[source] = (metrics["model.parameters"], cached and metrics["kv.chunk_bytes"])
            # The library writes its models in 32 bits.
            theirs[source] = (parameters, cached and cached * BF16 * (2 if source == folder / "saved" else 1))
    assert {name: (found, theirs[name]) for name, found in ours.items() if found != theirs[name]} == {}
