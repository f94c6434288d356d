"""`model-load`: every replica streams the same weights at once, as at a cold start of inference."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Self

from pydantic import model_validator

from iobench.analysis.models import ModelSpec
from iobench.analysis.run import Run
from iobench.base.section import Count, KeyProblem, PositiveShare, Size
from iobench.base.units import GIB, MIB, ceil_div
from iobench.engine.gpu import Gpu
from iobench.engine.layout import portion
from iobench.engine.storage import Range
from iobench.engine.target import Target
from iobench.patterns.datasets.objects import PlainObjects
from iobench.patterns.pattern import GeneratedData, InFlight, Pattern, Plan
from iobench.patterns.transfers import read_in_parallel, stretch_of
from iobench.results.metric import Metric, Timing
from iobench.results.workload import Workload

# Weights ship as files of about this size.
_FILE_SIZE = 4 * GIB
_LOADING = "model-load"
_METRICS = {"model_load.time": Metric("seconds", "lower", title="Model load", timing=Timing((_LOADING,)))}


class ModelLoad(Pattern):
    metric_definitions = _METRICS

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

    def gpus_per_group(self) -> int:
        return self.gpus_per_replica

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        size = self._weights.total_bytes
        metrics = {
            "dataset.bytes": size,
            "read.bytes": size * self.gpus // self.gpus_per_replica,
            "read.requests": self.gpus * ceil_div(size, self.gpus_per_replica * self.request_size),
        }
        plan = Plan(dict(metrics), {"target": size}, min(size, self.readers * self.request_size))
        plan.workload = Workload(in_flight=self.readers)
        plan.facts["concurrency"] = self.readers
        if self.scale != 1:
            plan.assumptions.append(f"The weights are scaled by {self.scale:g}; times are those of the smaller size.")
        if targets["target"].page_cached and self.gpus > self.gpus_per_replica:
            plan.assumptions.append("Replicas on one host share its page cache, so the storage sends each byte once.")
        return plan

    def _requests(self, gpu: Gpu, reader: int) -> Iterator[Range]:
        wanted = portion(self._weights.total_bytes, gpu.rank % self.gpus_per_replica, self.gpus_per_replica)
        for start, length in stretch_of(reader, self.readers, wanted, self.request_size):
            for file in range(start // _FILE_SIZE, (start + length - 1) // _FILE_SIZE + 1):
                first, stop = max(0, start - file * _FILE_SIZE), min(_FILE_SIZE, start + length - file * _FILE_SIZE)
                yield self._weights.blob(file), first, stop - first

    async def run(self, gpu: Gpu) -> None:
        await gpu.evict(gpu.storage_for(_LOADING), self._weights.count, self._weights.blob)
        async with gpu.span(_LOADING):
            await read_in_parallel(
                gpu, lambda: gpu.storage_for(_LOADING), self.readers, lambda reader: self._requests(gpu, reader)
            )

    def own_metrics(self, run: Run) -> Mapping[str, float]:
        times = run.phase_times(_LOADING)
        return {"model_load.time": times[0]} if times else {}

    def own_headline(self, run: Run, general: list[str]) -> list[str]:
        if "model_load.time" not in run.metrics:
            return general
        return [f"The slowest GPU had its weights after {run.shown('model_load.time')}.", *general]
