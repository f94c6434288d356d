"""Transformer shapes, and how much of its state each rank of a job saves."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from iobench.base.section import Count, CountOrZero, KeyProblem, Section, choice, nearest
from iobench.base.units import ceil_div

_SHAPE = ("hidden_size", "ffn_size", "layers", "heads", "kv_heads")
_PARALLELISM = ("tensor_parallel", "pipeline_parallel", "data_parallel", "zero_stage")
# The models of MLPerf Storage. Meta's own 70B model has 64 heads, not 128.
NAMED_MODELS = {
    name: dict(zip(_SHAPE + _PARALLELISM, values, strict=True))
    for name, values in {
        "llama3-8b": (4096, 14336, 32, 32, 8, 1, 1, 8, 3),
        "llama3-70b": (8192, 28672, 80, 128, 8, 8, 1, 8, 3),
        "llama3-405b": (16384, 53248, 126, 128, 8, 8, 32, 2, 1),
        "llama3-1t": (25872, 98304, 128, 192, 32, 8, 64, 2, 1),
    }.items()
}
PRECISION_BYTES = {"fp64": 8, "fp32": 4, "bf16": 2, "fp16": 2, "fp8": 1, "int8": 1}


class ModelSpec(Section):
    """A named model, a shape, or a name with some of its values changed."""

    name: str | None = None
    hidden_size: Count
    ffn_size: Count
    layers: Annotated[Count, Field(le=100_000)]
    heads: Count
    kv_heads: Count | None = None
    vocabulary: Count = 128_256
    precision: Annotated[Literal["fp64", "fp32", "bf16", "fp16", "fp8", "int8"], choice(*PRECISION_BYTES)] = "bf16"
    optimizer_bytes: CountOrZero = 12
    tensor_parallel: Count = 1
    pipeline_parallel: Count = 1
    data_parallel: Count | None = None
    zero_stage: Annotated[CountOrZero, Field(le=3)] = 3

    @classmethod
    def from_shorthand(cls, value: object) -> object:
        return {"name": value}

    @classmethod
    def with_defaults(cls, values: dict[str, object]) -> dict[str, object]:
        name = str(values.get("name") or "").strip().lower().replace("_", "-")
        if name in NAMED_MODELS:
            return {**NAMED_MODELS[name], **values, "name": name}
        if name and "hidden_size" not in values:
            raise KeyProblem("name", f"'{name}' is not a known model; {nearest(name, NAMED_MODELS)}")
        return values

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.pipeline_parallel > self.layers:
            raise KeyProblem("pipeline_parallel", f"there are only {self.layers} layers to share; lower it")
        return self

    @property
    def _layer_parameters(self) -> int:
        hidden = self.hidden_size
        key_value = hidden // self.heads * (self.kv_heads or self.heads)
        return 2 * hidden + hidden * (hidden + 2 * key_value) + hidden**2 + 3 * hidden * self.ffn_size

    @property
    def parameters(self) -> int:
        return (2 * self.vocabulary + 1) * self.hidden_size + self.layers * self._layer_parameters

    @property
    def weight_bytes(self) -> int:
        return self.parameters * PRECISION_BYTES[self.precision]

    @property
    def state_bytes(self) -> int:
        return self.weight_bytes + self.parameters * self.optimizer_bytes

    @property
    def replica_gpus(self) -> int:
        return self.tensor_parallel * self.pipeline_parallel

    def job_gpus(self, simulated: int) -> int:
        """The size of the job that `simulated` GPUs are all of, or a slice of."""
        replicas = max(self.data_parallel or 1, ceil_div(simulated, self.replica_gpus))
        return replicas * self.replica_gpus

    def _stage_parameters(self, stage: int) -> int:
        stages = self.pipeline_parallel
        layers, extra_layers = divmod(self.layers, stages)
        if stage < extra_layers:
            layers += 1
        parameters, embedding = layers * self._layer_parameters, self.vocabulary * self.hidden_size
        if stage == 0:
            parameters += embedding
        if stage == stages - 1:
            parameters += embedding + self.hidden_size
        return parameters

    def rank_bytes(self, rank: int, job_gpus: int) -> int:
        """What one rank saves. Ranks count through tensor, then pipeline, then data parallelism."""
        if self.zero_stage == 3:
            return self.state_bytes // job_gpus
        in_first_replica = rank < self.replica_gpus
        own = self._stage_parameters(rank // self.tensor_parallel) if in_first_replica else 0
        weights = own * PRECISION_BYTES[self.precision] // self.tensor_parallel
        if self.zero_stage == 0:
            return weights + own * self.optimizer_bytes // self.tensor_parallel
        return weights + self.parameters * self.optimizer_bytes // job_gpus

    def flops_per_token(self, sequence_length: int) -> int:
        return 6 * self.parameters + 12 * self.layers * self.hidden_size * sequence_length
