"""Transformer shapes, and how much of its state each rank of a job saves."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from iobench.base.section import Count, CountOrZero, KeyProblem, Section, choice, nearest
from iobench.base.units import ceil_div
from iobench.engine.layout import portion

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

    named: ClassVar[Mapping[str, Mapping[str, object]]] = NAMED_MODELS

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
        if name in cls.named:
            return {**cls.named[name], **values, "name": name}
        if name and "hidden_size" not in values:
            raise KeyProblem("name", f"'{name}' is not a known model; {nearest(name, cls.named)}")
        return values

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.pipeline_parallel > self.layers:
            raise KeyProblem("pipeline_parallel", f"there are only {self.layers} layers to share; lower it")
        return self

    @property
    def layer_tensors(self) -> dict[str, int]:
        """The parameters in each tensor of one layer."""
        hidden = self.hidden_size
        key_value = hidden // self.heads * (self.kv_heads or self.heads)
        rows = {"q": hidden, "k": key_value, "v": key_value, "o": hidden}
        rows |= dict.fromkeys(("gate", "up", "down"), self.ffn_size)
        rows |= {"norm1": 1, "norm2": 1}
        return {name: count * hidden for name, count in rows.items()}

    @property
    def _layer_parameters(self) -> int:
        return sum(self.layer_tensors.values())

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

    def job_gpus(self, simulated: int, given: int | None = None) -> int:
        """The size of the job that `simulated` GPUs are all of, or a slice of. `given` is `job.gpus`."""
        if given and self.zero_stage == 3:
            return max(given, simulated)
        wanted = given or (self.data_parallel or 1) * self.replica_gpus
        return ceil_div(max(wanted, simulated), self.replica_gpus) * self.replica_gpus

    def stage_of(self, rank: int) -> int:
        """Ranks count through tensor, then pipeline, then data parallelism."""
        return rank // self.tensor_parallel % self.pipeline_parallel

    def layers_of(self, stage: int) -> range:
        return portion(self.layers, stage, self.pipeline_parallel)

    def _stage_parameters(self, stage: int) -> int:
        parameters, embedding = len(self.layers_of(stage)) * self._layer_parameters, self.vocabulary * self.hidden_size
        if stage == 0:
            parameters += embedding
        if stage == self.pipeline_parallel - 1:
            parameters += embedding + self.hidden_size
        return parameters

    def sharded_bytes(self, job_gpus: int) -> int:
        """What each rank has of the state that no other rank has."""
        if self.zero_stage == 3:
            return self.state_bytes // job_gpus
        return self.parameters * self.optimizer_bytes // job_gpus if self.zero_stage else 0

    def replicated_bytes(self, rank: int) -> int:
        """What a rank has of the state that every replica has."""
        if self.zero_stage == 3:
            return 0
        own = self._stage_parameters(self.stage_of(rank))
        weights = own * PRECISION_BYTES[self.precision] // self.tensor_parallel
        return weights if self.zero_stage else weights + own * self.optimizer_bytes // self.tensor_parallel

    def flops_per_token(self, sequence_length: int) -> int:
        return 6 * self.parameters + 12 * self.layers * self.hidden_size * sequence_length
