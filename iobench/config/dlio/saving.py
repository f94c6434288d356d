"""DLIO's model and checkpoint sections, as sizes and a schedule."""

from dataclasses import dataclass
from typing import Any

from iobench.analysis.models.named import MLPERF_MODELS
from iobench.analysis.models.shape import DTYPES
from iobench.analysis.models.spec import ModelSpec
from iobench.analysis.models.tensor_groups import bits_of
from iobench.base.units import ceil_div, counted, parse_count, parse_size, parse_time
from iobench.config.dlio.translation import Translation, counts, one_of, or_unset, positive, word
from iobench.config.validation import validate

_DATATYPES = one_of("uint8", *DTYPES)
# DLIO's key, the pattern's, and DLIO's default.
_SHAPE = (
    ("hidden_size", "hidden_size", 2048),
    ("ffn_hidden_size", "ffn_size", 8192),
    ("num_attention_heads", "heads", 32),
    ("num_kv_heads", "kv_heads", 8),
    ("vocab_size", "vocabulary", 32000),
)


@dataclass(frozen=True)
class ListedSizes:
    """A checkpoint that the file gives in bytes. Some parts are saved by every GPU, so the sum depends on them."""

    each_gpu: int
    each_replica: int
    once: int
    replica_gpus: int
    fewest_replicas: int
    zero_stage: int

    def job_gpus(self, gpus: int) -> int:
        return max(self.fewest_replicas, ceil_div(gpus, self.replica_gpus)) * self.replica_gpus

    def total(self, gpus: int) -> int:
        """What `gpus` GPUs save. Fewer than the job has save their share of it."""
        job = self.job_gpus(gpus)
        writers = job if self.zero_stage else self.replica_gpus
        copies = job // self.replica_gpus if self.zero_stage == 3 else 1
        return (self.each_gpu * writers + self.each_replica * copies + self.once) * gpus // job


def translate_model(file: Translation, prefix: str) -> ListedSizes | None:
    """Sets the GPU count, and the `model` key where a transformer's shape says all."""
    parallelism = _parallelism(file)
    # DLIO's ranks each write their files with one `torch.save` after another.
    file.put(f"{prefix}writers", 1)
    tensor, pipeline = parallelism["tensor_parallel"], parallelism["pipeline_parallel"]
    layers = file.take("model.num_layers", or_unset(parse_count), 0)
    groups = file.take("model.optimization_groups", counts, ())
    per_layer = file.take("model.layer_parameters", counts, ()) if layers else ()
    is_transformer = file.take("model.type", word, "") == "transformer"
    extra = 0 if is_transformer else file.take("model.model_size_bytes", parse_size, 0 if layers else 10240, not layers)
    shape = _shape(file, layers) | parallelism if layers and not (groups and per_layer) else {}
    _put_gpus(file, shape, parallelism)
    if shape and not (groups or per_layer or extra):
        file.put(f"{prefix}model", shape, "model")
        file.note("A checkpoint holds each parameter once. DLIO repeats a few small tensors on every GPU as well.")
        return None
    if not (shape or groups or extra):
        raise file.error("model", "this gives a checkpoint no size. Add num_layers or model_size_bytes")
    once = 0
    if shape:
        model = validate(ModelSpec, shape, file.pattern)
        once = (0 if per_layer else model.weight_bytes) + (0 if groups else model.optimizer_state_bytes)
    if parallelism["zero_stage"] == 0 and tensor * pipeline == 1:
        file.put(f"{prefix}layout", "rank-zero")
    else:
        file.note("The listed checkpoint sizes are summed over the job, and then shared evenly among the GPUs.")
    return ListedSizes(
        # DLIO saves each optimization group twice, and then all of them joined.
        each_gpu=extra + 3 * sum(groups),
        each_replica=layers * tensor * sum(size // tensor for size in per_layer),
        once=once,
        replica_gpus=tensor * pipeline,
        fewest_replicas=parallelism.get("data_parallel", 1),
        zero_stage=parallelism["zero_stage"],
    )


def _parallelism(file: Translation) -> dict[str, int]:
    found = {
        "tensor_parallel": file.take("model.parallelism.tensor", positive, 1),
        "pipeline_parallel": file.take("model.parallelism.pipeline", positive, 1),
        "zero_stage": int(file.take("model.parallelism.zero_stage", or_unset(one_of("0", "1", "2", "3")), "0")),
    }
    if replicas := file.take("model.parallelism.data", or_unset(parse_count), 0):
        found["data_parallel"] = replicas
        file.take("checkpoint.mode", one_of("default", "subset"), "default")
    return found


def _shape(file: Translation, layers: int) -> dict[str, Any]:
    shape: dict[str, Any] = {
        key: file.take(f"model.transformer.{name}", positive, default, tell_default=True)
        for name, key, default in _SHAPE
    }
    optimizer = file.take("model.optimizer_datatype", _DATATYPES, "fp32").removeprefix("u")
    precision = file.take("model.model_datatype", _DATATYPES, "fp16").removeprefix("u")
    # Adam keeps a master copy and two moments of each parameter.
    return shape | {"layers": layers, "precision": precision, "optimizer_bytes": 3 * bits_of(DTYPES[optimizer]) // 8}


def _put_gpus(file: Translation, shape: dict[str, Any], parallelism: dict[str, int]) -> None:
    """A DLIO file leaves the GPU count to mpirun, so it is taken from the job that the file describes."""
    replicas, reason = parallelism.get("data_parallel", 1), "the fewest that the model's parallelism allows"
    for name, known in MLPERF_MODELS.items():
        if "data_parallel" not in shape and all(
            shape.get(key) == known[key] for key in known.keys() - {"data_parallel"}
        ):
            replicas, reason = known["data_parallel"], f"as in MLPerf Storage's {name} job"
    gpus = parallelism["tensor_parallel"] * parallelism["pipeline_parallel"] * replicas
    file.put("gpus", gpus, "model.parallelism")
    if gpus > 1:
        file.note(f"Without --gpus, this is {counted(gpus, 'GPU')}, {reason}.")


def translate_saves(file: Translation) -> None:
    """The loop of a file that only saves and restores."""
    saves = file.take("checkpoint.num_checkpoints_write", or_unset(parse_count), 0)
    reads = file.take("checkpoint.num_checkpoints_read", or_unset(parse_count), 0)
    file.put("count", saves or 1, "checkpoint.num_checkpoints_write")
    if not saves:
        file.note("checkpoint.num_checkpoints_write asks for no save; iobench makes one, as it reads only its own.")
    file.carry("checkpoint.time_between_checkpoints", "interval", or_unset(parse_time), 0)
    file.put("restore", reads > 0)
    if reads > 1:
        file.note(f"checkpoint.num_checkpoints_read is {reads}, but only the newest checkpoint is restored, once.")
