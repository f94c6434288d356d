"""`model-load`: every replica streams the same weights at once, as at a cold start of inference."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Self

from pydantic import model_validator

from iobench.core.context import Gpu
from iobench.core.layout import share
from iobench.core.models import ModelSpec
from iobench.core.pattern import GeneratedData, InFlight, Pattern, Plan
from iobench.core.section import Count, KeyProblem, PositiveShare, Size
from iobench.core.storage import Range
from iobench.core.target import Target
from iobench.core.units import GIB, MIB
from iobench.patterns.datasets.objects import PlainObjects
from iobench.patterns.transfers import read_in_parallel, stretch_of

# Weights ship as files of about this size.
_FILE_SIZE = 4 * GIB


class ModelLoad(Pattern):
    model: ModelSpec | None = None
    size: Size | None = None
    scale: PositiveShare = 1.0
    gpus_per_replica: Count = 1
    request_size: Size = 16 * MIB
    readers: InFlight = 4

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.model) == bool(self.size):
            raise ValueError("give either a model, such as llama3-70b, or a size, such as 16GiB")
        if self.gpus % self.gpus_per_replica:
            raise KeyProblem("gpus_per_replica", f"{self.gpus} GPUs do not make whole replicas; change one of the two")
        return self

    @cached_property
    def _weights(self) -> PlainObjects:
        size = self.model.weight_bytes if self.model else self.size or 0
        return PlainObjects("weights", max(self.gpus_per_replica, round(size * self.scale)), _FILE_SIZE, self.seed)

    def generated_data(self) -> GeneratedData:
        return self._weights

    def most_parts(self) -> int:
        return self.readers

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        size = self._weights.total_bytes
        metrics = {
            "dataset.bytes": size,
            "read.bytes": size * self.gpus // self.gpus_per_replica,
            "read.requests": self.gpus * -(-size // (self.gpus_per_replica * self.request_size)),
        }
        plan = Plan(dict(metrics), {"target": size}, min(size, self.readers * self.request_size))
        plan.facts["concurrency"] = self.readers
        if self.scale != 1:
            plan.assumptions.append(f"The weights are scaled by {self.scale:g}; times are those of the smaller size.")
        if targets["target"].page_cached and self.gpus > self.gpus_per_replica:
            plan.assumptions.append("Replicas on one host share its page cache, so the storage sends each byte once.")
        return plan

    def _requests(self, gpu: Gpu, reader: int) -> Iterator[Range]:
        wanted = share(self._weights.total_bytes, gpu.rank % self.gpus_per_replica, self.gpus_per_replica)
        for start, length in stretch_of(reader, self.readers, wanted, self.request_size):
            for file in range(start // _FILE_SIZE, (start + length - 1) // _FILE_SIZE + 1):
                first, stop = max(0, start - file * _FILE_SIZE), min(_FILE_SIZE, start + length - file * _FILE_SIZE)
                yield self._weights.blob(file), first, stop - first

    async def run(self, gpu: Gpu) -> None:
        await gpu.evict(gpu.storage("model-load"), self._weights.count, self._weights.blob)
        async with gpu.phase("model-load"):
            await read_in_parallel(
                gpu, lambda: gpu.storage("model-load"), self.readers, lambda reader: self._requests(gpu, reader)
            )
