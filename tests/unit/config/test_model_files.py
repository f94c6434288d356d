"""`model` as a path: a config.json or safetensors files, sound and unsound."""

import json
import random
import struct
from pathlib import Path

import pytest
import yaml
from pytest import approx

from tests.support.files import call, in_empty_folder, planned, refused, sets, write  # noqa: F401
from tests.support.models import (
    DEEPSEEK_V3,
    GPT_OSS_120B,
    PUBLISHED,
    QWEN3_235B,
    safetensors,
    with_header,
    write_config,
    write_weights,
)

# 800 + 2 * (64 + 4 * 128) bytes, and 400 + 2 * (16 + 4 * 128) parameters.
MIXTURE = {
    "model.embed_tokens.weight": ("BF16", 50, 8),
    **{f"model.layers.{layer}.norm.weight": ("F32", 16) for layer in range(2)},
    **{
        f"model.layers.{layer}.mlp.experts.{expert}.up_proj.weight": ("F8_E4M3", 16, 8)
        for layer in range(2)
        for expert in range(4)
    },
}


def saved(model, *settings):
    return planned("llama3-8b", *sets(f"model={model}", "gpus=1", "job=null", *settings))["metrics"]


def why_not(model, pattern="llama3-8b", *settings):
    return refused("plan", pattern, *sets(f"model={model}", *settings))


@pytest.mark.parametrize(
    ("name", "billions", "active", "cached"),
    [("qwen3-235b-a22b", 235, 22, 192_512), ("deepseek-v3", 671, 37, 70_272), ("gpt-oss-120b", 117, 5.7, 73_728)],
)
def test_a_config_and_its_named_shape_have_the_published_sizes(name, billions, active, cached):
    """OpenAI's 5.1 billion active parameters leave out the 0.58 of the input's embeddings."""
    for model in (name, write_config(name + "-files", PUBLISHED[name])):
        metrics = saved(model, "model.optimizer_bytes=0")
        assert metrics["checkpoint.bytes"] == 2 * metrics["model.parameters"] == approx(2e9 * billions, rel=0.002)
        assert metrics["model.active_parameters"] == approx(1e9 * active, rel=0.02)
        of_a_cache = planned("kv-cache", *sets(f"model={model}", "chunk_tokens=64", "requests=1"))["metrics"]
        assert of_a_cache["kv.chunk_bytes"] == 64 * cached


def test_a_sliding_layer_caches_only_its_window():
    """18 layers have all 1,000 tokens, and 18 the 127 that the next one looks back on. Each takes 2,048 bytes."""
    metrics = planned("kv-cache", *sets("model=gpt-oss-120b", "chunk_tokens=1000", "requests=1"))["metrics"]
    assert metrics["kv.chunk_bytes"] == 18 * (1000 + 127) * 2048


def test_fewer_layers_keep_their_kinds():
    """Of four layers of gpt-oss, two slide. Two layers of DeepSeek-V3 are both dense."""
    settings = sets("model=gpt-oss-120b", "model.layers=4", "chunk_tokens=1000", "requests=1")
    assert planned("kv-cache", *settings)["metrics"]["kv.chunk_bytes"] == 2 * (1000 + 127) * 2048
    metrics = saved(write_config("v3", DEEPSEEK_V3), "model.layers=2")
    assert metrics["model.parameters"] == metrics["model.active_parameters"]


def test_a_shape_with_experts_may_be_written_by_hand():
    """Embeddings 2 * 10 * 4 + 4. A layer: q and o 2 * 24, k and v 2 * 12, norms 8, router 16, experts 4 * 3 * 20."""
    shape = "hidden_size: 4, ffn_size: 99, layers: 3, heads: 2, kv_heads: 1, head_size: 3, vocabulary: 10"
    metrics = saved(f"{{{shape}, experts: 4, experts_per_token: 1, expert_ffn_size: 5}}")
    assert metrics["model.parameters"] == 84 + 3 * (96 + 240)
    assert metrics["model.active_parameters"] == 84 + 3 * (96 + 60)


def test_mfu_counts_the_active_parameters_of_the_model_that_is_saved():
    job = "job={gpu: h100, gpus: 1024, tokens_per_step: 4194304, sequence_length: 4096, step_time: 1ms}"
    flops = 6 * saved("qwen3-235b-a22b")["model.active_parameters"] + 12 * 94 * 64 * 128 * 4096
    mfu = 4194304 / 0.001 * flops / (1024 * 989e12)
    assert f"an MFU of {100 * mfu:,.0f}%" in why_not("qwen3-235b-a22b", "llama3-8b", job)


def test_headers_give_each_tensors_own_type():
    names = list(MIXTURE)
    write_weights("weights", *({name: MIXTURE[name] for name in own} for own in (names[:5], names[5:])))
    metrics = saved("weights")
    assert (metrics["model.parameters"], metrics["checkpoint.bytes"]) == (1456, 1952 + 12 * 1456)
    assert "model.active_parameters" not in metrics
    assert saved("weights", "model.experts=4", "model.experts_per_token=1")["model.active_parameters"] == 432 + 256


def test_tensors_that_follow_no_order_are_all_counted():
    for seed in range(20):
        choose, tensors = random.Random(seed), {}
        for _ in range(40):
            parts = choose.choices(["layers.0", "layers.1", "layers.3", "h.01", "experts.0", "experts.2", "x"], k=3)
            tensors[".".join([*parts, "w"])] = (choose.choice(["BF16", "F32"]), choose.randint(1, 2))
        size = sum((2 if dtype == "BF16" else 4) * length for dtype, length in tensors.values())
        assert saved(write_weights(f"w{seed}", tensors), "model.optimizer_bytes=0")["checkpoint.bytes"] == size


def test_a_stored_mask_takes_space_but_is_no_parameter():
    write_weights("gpt2", {"h.0.attn.bias": ("F32", 1, 1, 4, 4), "h.0.attn.c_attn.bias": ("F32", 6)})
    metrics = saved("gpt2")
    assert (metrics["model.parameters"], metrics["checkpoint.bytes"]) == (6, 4 * 22 + 12 * 6)


def test_packed_weights_have_their_stored_size_and_their_configs_parameters():
    write_weights("oss", {"model.layers.0.mlp.experts.down_proj_blocks": ("U8", 4, 8, 16)})
    assert "neither are its parameters" in why_not("oss")
    assert "model.parameters" not in saved("oss", "model.optimizer_bytes=0")
    write_config("oss", GPT_OSS_120B)
    metrics = saved("oss", "model.optimizer_bytes=0")
    assert (metrics["checkpoint.bytes"], metrics["model.parameters"]) == (512, approx(116.8e9, rel=0.001))


def test_a_quantized_config_says_which_sizes_it_gives():
    write_config("v3", DEEPSEEK_V3 | {"quantization_config": {"quant_method": "fp8"}})
    assert "stored as fp8" in " ".join(planned("model-load", *sets("model=v3"))["assumptions"])


def test_a_second_copy_of_the_weights_is_not_counted():
    write_weights("mistral", {"a": ("U8", 10)})
    write(safetensors({"b": ("U8", 10)}), "mistral/consolidated.safetensors")
    write(safetensors({"c": ("U8", 10)}), "mistral/original/model.safetensors")
    assert saved("mistral")["model.parameters"] == 10
    write(json.dumps({"weight_map": {"b": "consolidated.safetensors"}}), "mistral/model.safetensors.index.json")
    assert planned("model-load", *sets("model=mistral"))["pattern"]["model"]["tensors"][0]["name"] == "b"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_is_read_as_editors_save_it(encoding):
    write(json.dumps(QWEN3_235B, indent="\t").replace("\n", "\r\n").encode(encoding), "my model/config.json")
    assert saved("my model") == saved("qwen3-235b-a22b")


def test_a_path_in_a_file_is_beside_it_and_one_that_is_typed_is_not():
    write_config("jobs", QWEN3_235B)
    write_config(".", GPT_OSS_120B)
    write("pattern: model-load\nmodel: config.json", "jobs/load.yaml")
    assert planned("jobs/load.yaml")["metrics"]["model.parameters"] == approx(235e9, rel=0.01)
    assert planned("jobs/load.yaml", *sets("model=config.json"))["metrics"]["model.parameters"] < 120e9


def test_a_job_among_others_finds_its_model_beside_its_own_file():
    write_config("jobs", GPT_OSS_120B)
    write("pattern: model-load\nmodel: config.json", "jobs/load.yaml")
    write("pattern: together\njobs: [{name: a, run: jobs/load.yaml}, {name: b, run: quickstart}]")
    assert planned("job.yaml")["metrics"]["jobs.a.model.parameters"] == approx(116.8e9, rel=0.001)


def test_the_files_that_are_read_are_the_models_own():
    write_weights("mine", MIXTURE)
    assert "give their path there too" in refused("plan", "model-load", *sets("weights=mine"))
    assert "Lower scale" in why_not(
        write_config("huge", QWEN3_235B | {"vocab_size": 10**12}), "model-load", "library=safetensors"
    )
    assert planned("model-load", *sets("model=mine", "target.direct=true"))["pattern"]["weights"].endswith("mine")
    assert "weights" not in planned("model-load", "--target", "s3://bucket/a", *sets("model=mine"))["pattern"]


def test_the_headers_alone_give_the_experts_to_split():
    assert "4 experts cannot be split evenly" in why_not(
        write_weights("m", MIXTURE), "model-load", "model.expert_parallel=3"
    )


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (QWEN3_235B | {"model_type": "llama4"}, "'llama4' is not known. Give the folder with its safetensors files"),
        ({"hidden_size": 8}, "it has no model_type"),
        (QWEN3_235B | {"architectures": ["Qwen3MoeForSequenceClassification"]}, "another head"),
        (QWEN3_235B | {"hidden_size": "4096"}, "hidden_size: input should be a valid integer"),
        (QWEN3_235B | {"num_hidden_layers": 10**9}, "num_hidden_layers"),
        ({key: value for key, value in QWEN3_235B.items() if key != "num_experts"}, "num_experts: field required"),
        ([], "expected a JSON object"),
    ],
)
def test_an_architecture_is_never_guessed(config, cause):
    assert cause in why_not(write_config("model", config))


def entry(shape, start, stop, dtype="U8"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, stop]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (struct.pack("<Q", 2**62) + b"{}", "its header claims over"),
        (struct.pack("<Q", 1000) + b"{}", "cut short"),
        (safetensors(MIXTURE)[:-1], "cut short"),
        (with_header({"a": entry([2**40], 0, 2**40)}, 4), "cut short"),
        (with_header({"a": entry([2**40], 0, 4)}, 4), "disagree"),
        (with_header({"a": entry([4], 0, 4), "b": entry([4], 0, 4)}, 8), "disagree"),
        (with_header({"a": entry([-4], 0, 4)}, 4), "does not list tensors"),
        (with_header({"a": entry([4], 0, 4, "TEXT")}, 4), "no type of safetensors"),
        (with_header([], 0), "does not list tensors"),
        (struct.pack("<Q", 100_000) + b"[" * 100_000, "does not list tensors"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_no_size_in_a_header_is_believed(content, cause):
    write(content, "model/model.safetensors")
    assert cause in why_not("model")


def test_a_damaged_header_never_gives_a_traceback():
    sound, choose = safetensors(MIXTURE), random.Random(0)
    for _ in range(60):
        damaged = bytearray(sound)
        damaged[choose.randrange(len(sound) - 1952)] = choose.randrange(256)
        write(bytes(damaged), "model/model.safetensors")
        outcome = call("plan", "model-load", "--json", *sets("model=model"))
        assert outcome.code == 2 or outcome.metrics["dataset.bytes"] == 1952, outcome.err


def test_a_set_of_files_must_be_one_whole_model():
    write_weights("model", {"a": ("U8", 1)}, {"a": ("U8", 1)})
    assert "has the tensor 'a' too" in why_not("model")
    Path("model/model-00002-of-00002.safetensors").unlink()
    assert "only 1 of the 2 files" in why_not("model")
    write(json.dumps({"weight_map": {"a": "../elsewhere.safetensors"}}), "model/model.safetensors.index.json")
    assert "outside its folder" in why_not("model")


def test_what_the_files_do_not_say_is_asked_for():
    write_weights("model", MIXTURE)
    assert "model.bytes_per_token" in why_not("model", "kv-cache")
    assert "prefill_speed" in why_not("model", "kv-cache", "model.bytes_per_token=100")
    assert "the safetensors files decide this" in why_not("model", "llama3-8b", "model.precision=fp8")
    assert "Did you mean 'qwen3-235b-a22b'" in why_not("Qwen/Qwen3-235B-A22B")


@pytest.mark.parametrize("pattern", ["checkpoint", "model-load"])
def test_a_contract_carries_the_description_and_not_the_path(pattern):
    write_weights("my-weights", MIXTURE)
    write(f"pattern: {pattern}\nmodel: my-weights\ngpus: 2\njob: {{gpus: 64, mttf: 1d}}")
    before = planned("job.yaml")["metrics"]
    assert call("needs", "job.yaml", "--load-time", "10s", "--out", "contract.yaml").code == 0
    Path("my-weights").rename("gone")
    assert "my-weights" not in Path("contract.yaml").read_text()
    write(yaml.safe_dump(yaml.safe_load(Path("contract.yaml").read_text())["tests"][0]["run"]), "test.yaml")
    after = planned("test.yaml")["metrics"]
    assert all(
        after.get(name) == before.get(name) for name in ("model.parameters", "checkpoint.bytes", "dataset.bytes")
    )
